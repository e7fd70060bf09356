package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

const gatesAtOnce = 16

var gate = corev1.PodSchedulingGate{Name: keys.Gang}

func isGated(pod *corev1.Pod) bool { return slices.Contains(pod.Spec.SchedulingGates, gate) }

// holdsAny reports whether one of the pods has a gate that is yet to be removed.
func (n *note) holdsAny(pods []corev1.Pod) bool {
	for i := range pods {
		if isGated(&pods[i]) && !n.ungated.Has(pods[i].UID) {
			return true
		}
	}
	return false
}

// ungate returns how many pods have lost their gate, and still have it in the cache.
func (c *Controller) ungate(ctx context.Context, p pass, n *note) (int, error) {
	ungated := sets.New[types.UID]()
	var due []*corev1.Pod
	for i := range p.pods {
		switch pod := &p.pods[i]; {
		case !isGated(pod):
		case n.ungated.Has(pod.UID):
			ungated.Insert(pod.UID)
		// A terminating pod is never bound, but on kube-scheduler its gate would hold back its whole group.
		case c.isUninstalling || pod.DeletionTimestamp != nil || p.holdsGate == nil || !p.holdsGate(pod):
			due = append(due, pod)
		}
	}

	errs := make([]error, len(due))
	workqueue.ParallelizeUntil(ctx, gatesAtOnce, len(due), func(i int) { errs[i] = c.removeGate(ctx, due[i]) })
	for i, pod := range due {
		if errs[i] == nil {
			ungated.Insert(pod.UID)
		}
	}
	n.ungated = ungated
	return ungated.Len(), errors.Join(append(errs, ctx.Err())...)
}

// removeGate leaves the gates of others, and a newer pod of the same name.
func (c *Controller) removeGate(ctx context.Context, pod *corev1.Pod) error {
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	target.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, gate.Name)
	return client.IgnoreNotFound(c.client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, patch)))
}
