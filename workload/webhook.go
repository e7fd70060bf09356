package workload

import (
	"context"
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/internal/patch"
)

// PodHandler returns a mutating admission handler for new pods, which calls [DecoratePod]. It makes no
// request, and allows every other pod as it is.
func PodHandler() admission.Handler {
	return admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		if request.Operation != admissionv1.Create || request.Kind.Kind != "Pod" {
			return admission.Allowed("")
		}
		pod := &corev1.Pod{}
		if err := json.Unmarshal(request.Object.Raw, pod); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		pod.Namespace = request.Namespace
		marked := pod.DeepCopy()
		DecoratePod(marked)
		return patch.Between(pod, marked)
	})
}
