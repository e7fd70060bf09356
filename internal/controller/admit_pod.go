package controller

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/patch"
	"github.com/gangkit/gangkit/workload"
)

var errNoGang = errors.New("the label " + keys.Gang + " does nothing here: the pod needs a workload that has opted in, or a controller and the annotation " + annotation.MinMember)

// admitPod gives a new pod its scheduler, its group and the gate.
func (c *Controller) admitPod(ctx context.Context, request admission.Request) admission.Response {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(request.Object.Raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = request.Namespace
	admitted := pod.DeepCopy()
	// A pod is past any scheduler, or is from a decorated template.
	if pod.Spec.NodeName != "" || pod.Annotations[keys.Workload] != "" {
		workload.DecoratePod(admitted)
		return patch.Between(pod, admitted)
	}

	needsGate, err := c.decorate(ctx, admitted)
	if errors.Is(err, errNoGang) {
		return admission.Allowed("").WithWarnings(err.Error())
	}
	if err != nil {
		return admission.Denied(err.Error())
	}
	if admitted.Spec.PriorityClassName != pod.Spec.PriorityClassName {
		// The API server has filled these in from the old class, and does so again only if they are empty.
		admitted.Spec.Priority = nil
		admitted.Spec.PreemptionPolicy = nil
	}
	if needsGate && !isGated(admitted) {
		admitted.Spec.SchedulingGates = append(admitted.Spec.SchedulingGates, gate)
	}
	return patch.Between(pod, admitted)
}

func (c *Controller) decorate(ctx context.Context, pod *corev1.Pod) (needsGate bool, _ error) {
	o, found := workloadOf(pod)
	if !found {
		return c.decorateByMinimum(ctx, pod)
	}
	s, err := c.read(ctx, c.caches.labelled, o)
	if err != nil {
		return false, err
	}
	children, err := c.caches.siblings(ctx, o, pod)
	if err != nil {
		return false, err
	}
	// The cache may be behind, and even have the workload's predecessor, whose group is another.
	if !s.admitsPods() || !s.isKnownOwnerOf(pod) {
		s, err = c.read(ctx, c.live, o)
	}
	if err != nil {
		return false, err
	}
	if !s.admitsPods() {
		return c.decorateByMinimum(ctx, pod)
	}
	return s.AdmitPod(ctx, c.gangs, children, pod)
}

// isKnownOwnerOf is never true of a LeaderWorkerSet, whose pods have nothing of its UID.
func (s stored) isKnownOwnerOf(pod *corev1.Pod) bool {
	uid := s.object.GetUID()
	controller := metav1.GetControllerOfNoCopy(pod)
	return (controller != nil && controller.UID == uid) || pod.Labels["jobset.sigs.k8s.io/jobset-uid"] == string(uid)
}

func (s stored) admitsPods() bool { return s.object != nil && s.OptedIn() && s.Enrolled() }

// decorateByMinimum is for a pod that is of no workload.
func (c *Controller) decorateByMinimum(ctx context.Context, pod *corev1.Pod) (needsGate bool, _ error) {
	o := ownerOfChild(pod)
	if o.uid == "" {
		return false, errNoGang
	}
	if _, err := annotation.Read(pod.Annotations); err != nil {
		return false, err
	}
	children, err := c.caches.siblings(ctx, o, pod)
	if err != nil {
		return false, err
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, shapeAnnotation, shapeOf(pod))
	// To decorate a pod takes its own role and settings, and not the size of its gang.
	gang, _ := c.gangOfPods(o, []corev1.Pod{*pod})
	return c.gangs.AdmitPod(ctx, o.object(), gang, podsByShape(children.Pods), pod, roleOf(pod))
}
