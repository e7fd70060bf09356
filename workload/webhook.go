package workload

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/podgroup"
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
		return patchBetween(pod, marked)
	})
}

// Handler returns a mutating admission handler for the creates and updates of workloads. It decorates
// those that have the [Label], and refuses those that can never get a gang. It suspends a Job that is new
// or resumed, as [Workload.SetDelayed] does.
//
// Adding or removing the label on a stored StatefulSet or LeaderWorkerSet changes its templates, which
// rolls its pods. The handler makes no request, unless the Manager has Lookups.
func Handler(gangs *podgroup.Manager) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		if request.SubResource != "" || (request.Operation != admissionv1.Create && request.Operation != admissionv1.Update) {
			return admission.Allowed("")
		}
		object, old := &unstructured.Unstructured{}, &unstructured.Unstructured{}
		err := object.UnmarshalJSON(request.Object.Raw)
		if err == nil && request.Operation == admissionv1.Update {
			err = old.UnmarshalJSON(request.OldObject.Raw)
		}
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if object.GetLabels()[Label]+old.GetLabels()[Label] == "" {
			return admission.Allowed("")
		}
		object.SetNamespace(request.Namespace)
		before := object.DeepCopy()
		warnings, err := admit(ctx, gangs, object, old)
		if err != nil {
			return admission.Denied(err.Error())
		}
		response := patchBetween(before, object)
		for _, warning := range warnings {
			response.Warnings = append(response.Warnings, warning.String())
		}
		return response
	})
}

// admit takes an empty old for a create.
func admit(ctx context.Context, gangs *podgroup.Manager, object, old *unstructured.Unstructured) ([]podgroup.Warning, error) {
	if old.Object == nil && object.GetName() == "" && object.GetGenerateName() != "" {
		// The API server would choose the name only after this, and the marks need it.
		const suffix, most = 5, 58
		prefix := object.GetGenerateName()
		object.SetName(prefix[:min(len(prefix), most)] + rand.String(suffix))
	}
	w, err := Read(object)
	switch {
	case err != nil:
		return nil, err
	case old.Object != nil:
		return admitUpdate(ctx, gangs, w, old)
	case !w.OptedIn():
		return nil, nil
	}
	warnings, err := w.Decorate(ctx, gangs)
	if err == nil {
		_, err = w.SetDelayed(true)
	}
	return warnings, err
}

// admitUpdate leaves unchanged templates as they are, so that no other edit is refused, or rolls the pods.
func admitUpdate(ctx context.Context, gangs *podgroup.Manager, w *Workload, old *unstructured.Unstructured) (warnings []podgroup.Warning, _ error) {
	was, err := Read(old)
	if err != nil {
		return nil, err
	}
	wantsGang := was.Decorated()
	if kind := w.object.GetKind(); (kind == statefulSetKind || kind == leaderWorkerSetKind) && w.OptedIn() != was.OptedIn() {
		wantsGang = w.OptedIn()
	}
	unchanged := slices.EqualFunc(w.templates, was.templates, func(a, b *template) bool { return equality.Semantic.DeepEqual(a.stored, b.stored) })
	switch {
	case wantsGang && (!unchanged || !was.Decorated()):
		warnings, err = w.Decorate(ctx, gangs)
	case !wantsGang && w.Decorated():
		err = w.Undecorate()
	}
	if err == nil && wantsGang && was.isSuspended() && !was.isDelayed() {
		_, err = w.suspendForGang(true)
	}
	return warnings, err
}

// patchBetween compares two encodings of its own, so that fields which are newer than the Go types stay.
func patchBetween[Object *corev1.Pod | *unstructured.Unstructured](before, after Object) admission.Response {
	from, err := json.Marshal(before)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	to, err := json.Marshal(after)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(from, to)
}
