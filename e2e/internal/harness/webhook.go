package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

// RefuseLikeVolcano refuses new groups in a namespace whose queue is missing or not
// open. Like Volcano's webhook, it gives a message and neither reason nor code.
func RefuseLikeVolcano(t T, admin client.Client, namespace string) {
	t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		var group v1beta1.PodGroup
		queue := &unstructured.Unstructured{}
		queue.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("Queue"))
		err := json.Unmarshal(request.Object.Raw, &group)
		if err == nil {
			err = admin.Get(ctx, client.ObjectKey{Name: group.Spec.Queue}, queue)
		}
		var message string
		if state, _, _ := unstructured.NestedString(queue.Object, "status", "state"); err != nil {
			message = "unable to find queue: " + err.Error()
		} else if state != "Open" {
			message = fmt.Sprintf("can only submit PodGroup to queue with state `Open`, queue `%s` status is `%s`. ", group.Spec.Queue, state)
		}
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Allowed: message == "", Result: &metav1.Status{Message: message}}}
	})})
	t.Cleanup(server.Close)
	Must(t, admin.Create(context.Background(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "podgroups.example.com",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{v1beta1.GroupName}, APIVersions: []string{"*"}, Resources: []string{"podgroups"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}))
	Eventually(t, func() error {
		probe := SchedulerOf("volcano").Object()
		probe.SetNamespace(namespace)
		probe.SetName("probe")
		probe.Object["spec"] = map[string]any{"queue": "no-such-queue"}
		return Unless(admin.Create(context.Background(), probe, client.DryRunAll) != nil, "the webhook has not taken effect")
	})
}
