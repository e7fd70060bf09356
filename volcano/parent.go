package volcano

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/expiring"
	"github.com/gangkit/gangkit/podgroup"
)

// Volcano's capacity plugin schedules nothing at all while one group is in a parent queue, and says nothing of
// it. Under other plugins such a group runs. So a queue is only suspected once Volcano has been silent for a while.
const suspiciousSilence = 10 * time.Second

// banTime bounds the harm if the silence had another cause. Each new try can stop Volcano for some seconds.
const banTime = time.Hour

const rootQueue = "root"

// bans are the parent queues that get no group.
type bans struct {
	mu     sync.Mutex
	queues expiring.Map[string, bool]
	// exist spares every write the look for its queue, until there has been a ban.
	exist atomic.Bool
}

func (b *bans) add(queue string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues.Set(queue, true, banTime)
	b.exist.Store(true)
}

func (b *bans) has(queue string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, found := b.queues.Get(queue)
	return found
}

// suspectQueue is for a group that Volcano has not admitted, and gives no cause for.
func (b *backend) suspectQueue(ctx context.Context, queue string, group *podgroup.PodGroup) finding {
	if time.Since(group.CreationTimestamp.Time) < suspiciousSilence {
		return finding{}
	}
	found := b.askForChildren(ctx, queue, group)
	if found.reason != "" {
		b.bans.add(queue)
	}
	return found
}

func (b *backend) askForChildren(ctx context.Context, queue string, group *podgroup.PodGroup) finding {
	maxAge := func(finding) time.Duration { return 30 * time.Second }
	found, _ := b.lookups.ask(ctx, b.Lifetime(ctx), question{topic{childrenOf: queue}, group, maxAge}) // a queue is then taken for a leaf
	return found
}

// readChildren finds nothing against a queue that has running groups.
func (b *backend) readChildren(ctx context.Context, name string) (findings, error) {
	queues := &unstructured.UnstructuredList{}
	queues.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("QueueList"))
	if err := b.Cluster().GetAPIReader().List(ctx, queues); err != nil {
		return nil, err
	}
	var found findings
	for _, queue := range queues.Items {
		parent, _, _ := unstructured.NestedString(queue.Object, "spec", "parent")
		running, _, _ := unstructured.NestedInt64(queue.Object, "status", "running")
		switch {
		case queue.GetName() == name && running > 0:
			return nil, nil
		case queue.GetName() != name && cmp.Or(parent, rootQueue) == name:
			found = findings{"": {podgroup.ReasonQueueClosed, cause.QueueIs(name, "is a parent of other queues, and takes no gangs")}}
		}
	}
	return found, nil
}

// refuseParent reads again only a queue that has been found to be one.
func (b *backend) refuseParent(ctx context.Context, group *podgroup.PodGroup) error {
	queue := cmp.Or(group.Spec.Queue, v1beta1.DefaultQueue)
	if group.Started || !b.bans.has(queue) {
		return nil
	}
	found := b.askForChildren(ctx, queue, group)
	if found.reason == "" {
		return nil
	}
	return &podgroup.RefusedError{Reason: found.reason, Err: errors.New(found.message)}
}

func (b *backend) Create(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	if group != nil && b.bans.exist.Load() {
		if err := b.refuseParent(ctx, group); err != nil {
			return podgroup.WriteResult{}, err
		}
	}
	return b.Store.Create(ctx, group)
}

func (b *backend) Update(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	result, err := b.Store.Update(ctx, group)
	if err != nil || !b.bans.exist.Load() || result.Status.State != podgroup.StatePending {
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
