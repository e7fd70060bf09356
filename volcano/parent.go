package volcano

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

// Volcano's capacity plugin schedules nothing at all while one group is in a parent queue, and says nothing of
// it. Under other plugins such a group runs. So a queue is only suspected once Volcano has been silent for a while.
const suspiciousSilence = 10 * time.Second

const rootQueue = "root"

// suspectQueue is for a group that Volcano has not admitted, and gives no cause for.
func (b *backend) suspectQueue(ctx context.Context, queue string, group *podgroup.PodGroup) finding {
	if time.Since(group.CreationTimestamp.Time) < suspiciousSilence {
		return finding{}
	}
	return b.askForChildren(ctx, queue, group)
}

func (b *backend) askForChildren(ctx context.Context, queue string, group *podgroup.PodGroup) finding {
	maxAge := func(finding) time.Duration { return 30 * time.Second }
	found, _ := b.lookups.ask(ctx, b.Lifetime(ctx), question{topic{childrenOf: queue}, group, maxAge}) // a queue is then taken for a leaf
	return found
}

func (b *backend) readChildren(ctx context.Context, name string) (findings, error) {
	queues := &unstructured.UnstructuredList{}
	queues.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("QueueList"))
	if err := b.Cluster().GetAPIReader().List(ctx, queues); err != nil {
		return nil, err
	}
	for _, queue := range queues.Items {
		parent, _, _ := unstructured.NestedString(queue.Object, "spec", "parent")
		if cmp.Or(parent, rootQueue) == name && queue.GetName() != name {
			b.hasMetParent.Store(true)
			return findings{"": {podgroup.ReasonQueueClosed, cause.QueueIs(name, "is a parent of other queues, and takes no gangs")}}, nil
		}
	}
	return nil, nil
}

// refuseParent reads again only a queue that has been found to be one.
func (b *backend) refuseParent(ctx context.Context, group *podgroup.PodGroup) error {
	queue := cmp.Or(group.Spec.Queue, v1beta1.DefaultQueue)
	if group.Started || b.lookups.last(topic{childrenOf: queue}).reason == "" {
		return nil
	}
	found := b.askForChildren(ctx, queue, group)
	if found.reason == "" {
		return nil
	}
	return &podgroup.RefusedError{Reason: found.reason, Err: errors.New(found.message)}
}

func (b *backend) Create(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	if group != nil && b.hasMetParent.Load() {
		if err := b.refuseParent(ctx, group); err != nil {
			return podgroup.WriteResult{}, err
		}
	}
	return b.Store.Create(ctx, group)
}

func (b *backend) Update(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	result, err := b.Store.Update(ctx, group)
	if err != nil || !b.hasMetParent.Load() || result.Status.State != podgroup.StatePending {
		return result, err
	}
	stored, err := b.Get(ctx, podgroup.GetRequest{Key: group.Key()}) // its queue may be from a webhook
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	refusal := b.refuseParent(ctx, stored)
	if refusal == nil {
		return result, nil
	}
	err = b.Delete(ctx, podgroup.DeleteRequest{Key: group.Key(), UID: group.UID})
	return podgroup.WriteResult{}, cmp.Or(client.IgnoreNotFound(err), refusal)
}
