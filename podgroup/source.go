package podgroup

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/internal/ability"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source is [Manager.WatchOwners] for a controller-runtime builder:
//
//	ctrl.NewControllerManagedBy(mgr).For(&Job{}).WatchesRawSource(gangs.Source(&Job{}))
//
// Like controller-runtime's own sources, it gives a low priority to the groups that exist at
// start-up, and the controller waits until its cache has synced. The controller does not wait if the
// CRD is missing, or RBAC forbids a list in all namespaces. Each job then reports what is wrong.
//
// A builder's predicates do not reach a raw source, so pass here those that choose the controller's
// jobs. Each gets the owner from the cache, in a generic event. They need a backend that has a cluster.
//
// Where the controller does not wait, the first call does, for up to 30 seconds. A cache that has stopped is [ErrUnavailable].
func (m *Manager) Source(ownerType client.Object, predicates ...predicate.Predicate) source.Source {
	return groupSource{m.backend, func(ctx context.Context, queue workQueue) error {
		if len(predicates) > 0 && m.stores && clusterOf(m.backend) == nil {
			return invalid(field.Forbidden(field.NewPath("predicates"), "the backend has no cluster to read an owner from"))
		}
		return m.watchOwners(ctx, ownerType, func(owner types.NamespacedName, event Event) {
			if len(predicates) == 0 || m.passes(ctx, ownerType, owner, predicate.And(predicates...)) {
				enqueue(queue, event, reconcile.Request{NamespacedName: owner})
			}
		})
	}}
}

// passes is false for an owner that the cache lacks. If it comes to have it, the controller's own watch tells.
func (m *Manager) passes(ctx context.Context, ownerType client.Object, key types.NamespacedName, filter predicate.Predicate) bool {
	cluster := clusterOf(m.backend)
	var reader client.Reader = cluster.GetCache()
	if reader == nil { // the cluster of a unit test
		reader = cluster.GetClient()
	}
	owner := ownerType.DeepCopyObject().(client.Object)
	err := reader.Get(ctx, key, owner)
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not read the owner of a pod group, so it is not enqueued", "owner", key)
	}
	return err == nil && filter.Generic(event.GenericEvent{Object: owner})
}

// MappedSource is [Manager.Source] for a controller that does not own the groups it
// waits for. toRequests names the objects to reconcile for an event.
func (m *Manager) MappedSource(toRequests func(context.Context, Event) []reconcile.Request) source.Source {
	return groupSource{m.backend, func(ctx context.Context, queue workQueue) error {
		if toRequests == nil {
			return invalid(field.Required(field.NewPath("toRequests"), ""))
		}
		return m.Watch(ctx, func(event Event) {
			for _, request := range toRequests(ctx, event) {
				enqueue(queue, event, request)
			}
		})
	}}
}

func enqueue(queue workQueue, event Event, request reconcile.Request) {
	if prioritized, ok := queue.(priorityqueue.PriorityQueue[reconcile.Request]); ok && event.Unchanged {
		prioritized.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, request)
	} else {
		queue.Add(request)
	}
}

type groupSource struct {
	backend Backend
	start   func(context.Context, workQueue) error
}

var _ source.SyncingSource = groupSource{}

func (s groupSource) Start(ctx context.Context, queue workQueue) error { return s.start(ctx, queue) }

func (s groupSource) WaitForSync(ctx context.Context) error {
	syncing, ok := ability.Of[Syncer](s.backend)
	if !ok {
		return nil
	}
	if err := syncing.WaitForSync(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil // the operator is shutting down
}

// String is for the controller's log.
func (s groupSource) String() string {
	return "gangkit source: " + s.backend.Describe().Name + " pod groups"
}
