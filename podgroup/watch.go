package podgroup

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// An Event says that a group is worth another look.
type Event struct {
	Key types.NamespacedName
	// Owners are the group's owners, and any that the change removed.
	Owners  []metav1.OwnerReference
	Deleted bool
}

// Watch returns at once, and calls handler until ctx ends whenever a group of any
// owner is admitted, changed or deleted. A status write that changes only pod
// counts is left out. The handler must not block.
func (m *Manager) Watch(ctx context.Context, handler func(Event)) error {
	if handler == nil {
		return invalid(field.Required(field.NewPath("handler"), ""))
	}
	return m.backend.Watch(ctx, func(event Event) {
		if event.Deleted {
			for _, owner := range event.Owners {
				m.forget(event.Key, owner.UID)
			}
		}
		handler(event)
	})
}

// WatchOwners is [Manager.Watch] for the groups of owners of ownerType's kind. It
// passes the owner's key, ready for a client-go work queue.
func (m *Manager) WatchOwners(ctx context.Context, ownerType client.Object, wake func(owner types.NamespacedName)) error {
	if isNil(ownerType) || wake == nil {
		return invalid(field.Required(field.NewPath("ownerType"), "an owner type and a function to wake are needed"))
	}
	if !m.stores {
		return nil
	}
	kind, err := m.kindOf(ownerType)
	if err != nil {
		return err
	}
	return m.Watch(ctx, func(event Event) {
		for _, owner := range event.Owners {
			// Not by UID: a job that waits for its predecessor's group to go must wake too.
			if groupKindOf(owner) == kind.GroupKind() {
				wake(types.NamespacedName{Namespace: event.Key.Namespace, Name: owner.Name})
			}
		}
	})
}

// Source is [Manager.WatchOwners] for a controller-runtime builder:
//
//	ctrl.NewControllerManagedBy(mgr).For(&Job{}).WatchesRawSource(gangs.Source(&Job{}))
func (m *Manager) Source(ownerType client.Object) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		return m.WatchOwners(ctx, ownerType, func(owner types.NamespacedName) {
			queue.Add(reconcile.Request{NamespacedName: owner})
		})
	})
}

// MappedSource is [Manager.Watch] for a controller that does not own the groups it
// waits for. toRequests names the objects to reconcile for an event.
func (m *Manager) MappedSource(toRequests func(context.Context, Event) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		if toRequests == nil {
			return invalid(field.Required(field.NewPath("toRequests"), ""))
		}
		return m.Watch(ctx, func(event Event) {
			for _, request := range toRequests(ctx, event) {
				queue.Add(request)
			}
		})
	})
}
