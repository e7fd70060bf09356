package volcano

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

// Explain goes by the queue, and by the events of a group that is not admitted. Volcano
// writes nothing at all about a missing or closed queue, and gives any other cause only in an
// event. Neither is watched: that would need more RBAC permissions, and a cache of events is large.
func (b *backend) Explain(ctx context.Context, group *podgroup.PodGroup) (podgroup.Status, error) {
	stored, err := b.Get(ctx, podgroup.GetRequest{Key: group.Key(), Stale: true})
	if err != nil {
		return podgroup.Status{}, err
	}
	background, queue := b.Lifetime(ctx), cmp.Or(stored.Spec.Queue, v1beta1.DefaultQueue)
	found, queueErr := b.lookups.ask(ctx, background, question{topic{queue: queue}, group, queueMaxAge})
	if found.reason == "" && group.Status.Reason == podgroup.ReasonAwaitingAdmission {
		found, err = b.lookups.ask(ctx, background, question{topic{eventsIn: group.Namespace}, group, func(known finding) time.Duration {
			const most = 2 * time.Minute
			if known.reason != "" {
				return most
			}
			return min(max(time.Since(group.CreationTimestamp.Time)/8, 2*time.Second), most)
		}})
	}
	if found.reason == "" && group.Status.Reason == podgroup.ReasonAwaitingAdmission && queueErr == nil && err == nil {
		found = cmp.Or(b.suspectQueue(ctx, queue, group), finding{podgroup.ReasonAwaitingAdmission, cause.QueueSilent(queue)})
	}
	if found.reason == "" {
		return podgroup.Status{}, cmp.Or(queueErr, err)
	}
	status := podgroup.Status{State: group.Status.State, Reason: found.reason, Message: found.message}
	if status.State == podgroup.StateScheduled {
		status.State = podgroup.StateAdmitted
	}
	if found.reason == podgroup.ReasonOverCapacity { // from an event, which does not name the queue
		status.SchedulerMessage = found.message
		status.Message = cmp.Or(b.Interpret(podgroup.InterpretRequest{Spec: &podgroup.Spec{Queue: queue}, Message: found.message}), found.message)
	}
	return status, nil
}

func queueMaxAge(known finding) time.Duration {
	if known.reason != "" {
		return 5 * time.Second // someone may be fixing it
	}
	return 15 * time.Second
}

func (b *backend) read(ctx context.Context, t topic) (findings, error) {
	switch {
	case t.queue != "":
		return b.readQueue(ctx, t.queue)
	case t.childrenOf != "":
		return b.readChildren(ctx, t.childrenOf)
	default:
		return b.readRefusals(ctx, t.eventsIn)
	}
}

func (b *backend) readQueue(ctx context.Context, name string) (findings, error) {
	queue := &unstructured.Unstructured{}
	queue.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("Queue"))
	err := b.Cluster().GetAPIReader().Get(ctx, client.ObjectKey{Name: name}, queue)
	if apierrors.IsNotFound(err) {
		return findings{"": {podgroup.ReasonQueueNotFound, cause.QueueMissing(name)}}, nil
	} else if err != nil {
		return nil, err
	}
	state, _, err := unstructured.NestedString(queue.Object, "status", "state")
	if err != nil || state == string(v1beta1.QueueStateOpen) {
		return nil, err
	}
	return findings{"": {podgroup.ReasonQueueClosed, cause.QueueClosed(name, state)}}, nil
}

// readRefusals returns what an admission plugin last said of each pending group. Those events
// are Normal; the Warning beside them is the same for every cause.
func (b *backend) readRefusals(ctx context.Context, namespace string) (findings, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("EventList"))
	err := b.Cluster().GetAPIReader().List(ctx, list, client.InNamespace(namespace), client.MatchingFields{
		"type":   corev1.EventTypeNormal,
		"reason": string(v1beta1.PodGroupUnschedulableType),
	})
	if err != nil {
		return nil, err
	}
	found, times, messages := findings{}, map[types.UID]string{}, map[string]string{}
	for _, event := range list.Items {
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(event.Object, path...)
			return value
		}
		key := types.NamespacedName{Namespace: namespace, Name: text("involvedObject", "name")}
		group, err := b.Get(ctx, podgroup.GetRequest{Key: key, Brief: true, Stale: true})
		if err != nil || string(group.UID) != text("involvedObject", "uid") || group.Status.State != podgroup.StatePending {
			continue
		}
		// The times are in UTC, so they sort as text. Most gangs of a backlog share their message.
		at, message := text("lastTimestamp"), text("message")
		if message != "" && cmp.Or(strings.Compare(at, times[group.UID]), strings.Compare(message, found[group.UID].message)) > 0 {
			messages[message] = cmp.Or(messages[message], message)
			times[group.UID], found[group.UID] = at, finding{podgroup.ReasonOverCapacity, messages[message]}
		}
	}
	return found, nil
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
