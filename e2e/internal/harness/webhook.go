package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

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
	handler := admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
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
	})
	register(t, admin, namespace, handler, registrationv1.Create)
	Eventually(t, func() error { return Unless(probe(admin, namespace) != nil, "the webhook has not taken effect") })
}

// MutateVolcanoGroups edits a namespace's groups on every write.
func MutateVolcanoGroups(t T, admin client.Client, namespace string, edit func(*unstructured.Unstructured)) {
	t.Helper()
	var called atomic.Bool
	register(t, admin, namespace, admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		called.Store(true)
		group := &unstructured.Unstructured{}
		err := group.UnmarshalJSON(request.Object.Raw)
		edit(group)
		edited, marshalErr := group.MarshalJSON()
		if err := errors.Join(err, marshalErr); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		return admission.PatchResponseFromRaw(request.Object.Raw, edited)
	}), registrationv1.Create, registrationv1.Update)
	Eventually(t, func() error {
		err := probe(admin, namespace)
		return Unless(called.Load(), "the webhook has not taken effect: %v", err)
	})
}

func probe(admin client.Client, namespace string) error {
	group := SchedulerOf("volcano").Object()
	group.SetNamespace(namespace)
	group.SetName("probe")
	group.Object["spec"] = map[string]any{"queue": "no-such-queue"}
	return admin.Create(context.Background(), group, client.DryRunAll)
}

// register serves a webhook for a namespace's Volcano groups, on loopback.
func register(t T, admin client.Client, namespace string, handler admission.Handler, operations ...registrationv1.OperationType) {
	t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: handler})
	t.Cleanup(server.Close)
	Must(t, admin.Create(context.Background(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "podgroups.example.com",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: operations,
				Rule:       registrationv1.Rule{APIGroups: []string{v1beta1.GroupName}, APIVersions: []string{"*"}, Resources: []string{"podgroups"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}))
}
