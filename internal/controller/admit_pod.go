package controller

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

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
	// A pod is past any scheduler, is in a gang of another's making, or is from a decorated template.
	if pod.Spec.NodeName != "" || pod.Spec.SchedulingGroup != nil || pod.Annotations[keys.Workload] != "" {
		workload.DecoratePod(admitted)
		return patch.Between(pod, admitted)
	}

	if err := c.decorate(ctx, admitted); errors.Is(err, errNoGang) {
		return admission.Allowed("").WithWarnings(err.Error())
	} else if err != nil {
		return admission.Denied(err.Error())
	}
	if admitted.Spec.PriorityClassName != pod.Spec.PriorityClassName {
		// The API server has filled these in from the old class, and does so again only if they are empty.
		admitted.Spec.Priority = nil
		admitted.Spec.PreemptionPolicy = nil
	}
	if !isGated(admitted) {
		admitted.Spec.SchedulingGates = append(admitted.Spec.SchedulingGates, gate)
	}
	return patch.Between(pod, admitted)
}

func (c *Controller) decorate(ctx context.Context, pod *corev1.Pod) error {
	if o, found := workloadOf(pod); found {
		s, err := c.read(ctx, c.caches.labelled, o)
		if err == nil && !s.admitsPods() { // the cache may be behind
			s, err = c.read(ctx, c.live, o)
		}
		if err != nil {
			return err
		}
		if s.admitsPods() {
			children, err := c.caches.children(ctx, o)
			if err != nil {
				return err
			}
			return s.AdmitPod(ctx, c.gangs, children, pod)
		}
	}
	return c.decorateByMinimum(ctx, pod)
}

func (s stored) admitsPods() bool { return s.object != nil && s.OptedIn() && s.Enrolled() }

// decorateByMinimum is for a pod that is of no workload.
func (c *Controller) decorateByMinimum(ctx context.Context, pod *corev1.Pod) error {
	o := ownerOfChild(pod)
	if o.uid == "" {
		return errNoGang
	}
	if _, err := annotation.Read(pod.Annotations); err != nil {
		return err
	}
	children, err := c.caches.children(ctx, o)
	if err != nil {
		return err
	}
	newest := pod.DeepCopy()
	newest.CreationTimestamp = metav1.Now()
	gang, _ := c.gangOfPods(o, slices.Concat(children.Pods, []corev1.Pod{*newest}))
	return c.gangs.AdmitPod(ctx, o.object(), gang, podsByShape(children.Pods), pod, shapeOf(pod))
}
