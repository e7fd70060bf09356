package volcano

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/podgroup"
)

// Explain reads the queue, and the events of a group that is not admitted. Volcano
// writes nothing at all about a missing or closed queue, and gives any other cause
// only in an event. Both reads are live: a cache of all events would be too large.
func (b *backend) Explain(ctx context.Context, group *podgroup.PodGroup) (podgroup.Status, error) {
	stored, err := b.Get(ctx, podgroup.GetRequest{Key: group.Key()})
	if err != nil {
		return podgroup.Status{}, err
	}
	reason, message, queueErr := b.queueProblem(ctx, cmp.Or(stored.Spec.Queue, v1beta1.DefaultQueue))
	if reason == "" && group.Status.Reason == podgroup.ReasonAwaitingAdmission {
		if message, err = b.latestRefusal(ctx, group); message != "" {
			reason = podgroup.ReasonOverCapacity
		}
	}
	if reason == "" {
		return podgroup.Status{}, cmp.Or(queueErr, err)
	}
	state := group.Status.State
	if state == podgroup.StateScheduled {
		state = podgroup.StateAdmitted
	}
	return podgroup.Status{State: state, Reason: reason, Message: message}, nil
}

func (b *backend) queueProblem(ctx context.Context, name string) (podgroup.Reason, string, error) {
	queue := &unstructured.Unstructured{}
	queue.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("Queue"))
	err := b.Cluster().GetAPIReader().Get(ctx, client.ObjectKey{Name: name}, queue)
	if apierrors.IsNotFound(err) {
		return podgroup.ReasonQueueNotFound, fmt.Sprintf("Volcano queue %q does not exist", name), nil
	} else if err != nil {
		return "", "", err
	}
	state, _, err := unstructured.NestedString(queue.Object, "status", "state")
	if err != nil || state == string(v1beta1.QueueStateOpen) {
		return "", "", err
	}
	return podgroup.ReasonQueueClosed, fmt.Sprintf("Volcano queue %q is %s, not Open", name, cmp.Or(state, "without a state")), nil
}

// latestRefusal returns what an admission plugin last said. Those events are Normal;
// the Warning beside them is the same for every cause.
func (b *backend) latestRefusal(ctx context.Context, group *podgroup.PodGroup) (string, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("EventList"))
	err := b.Cluster().GetAPIReader().List(ctx, list, client.InNamespace(group.Namespace), client.MatchingFields{
		"involvedObject.uid": string(group.UID),
		"type":               corev1.EventTypeNormal,
		"reason":             string(v1beta1.PodGroupUnschedulableType),
	})
	if err != nil || len(list.Items) == 0 {
		return "", err
	}
	var events corev1.EventList
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &events); err != nil {
		return "", err
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), strings.Compare(a.Message, b.Message))
	}).Message, nil
}

// webhookRefusal goes by the text, because Volcano's webhook gives no reason or code.
func webhookRefusal(message string) podgroup.Reason {
	switch {
	case strings.Contains(message, "unable to find queue"):
		return podgroup.ReasonQueueNotFound
	case strings.Contains(message, "can only submit PodGroup to queue with state"):
		return podgroup.ReasonQueueClosed
	default:
		return ""
	}
}
