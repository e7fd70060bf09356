package podgroup

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/memory"
)

// An Event says that a group's owner should be reconciled.
type Event struct {
	Key types.NamespacedName
	// Owners are the group's owners, and any that the change removed. [Manager.Watch] adds a
	// job that was refused the group's name.
	Owners  []metav1.OwnerReference
	Deleted bool
	// Orphaned is set if the group exists and has no owner.
	Orphaned bool
	// Unchanged is set if nothing has happened to the group: the event is from the informer's
	// first list, or the backend has learnt why the group waits. It can have a low priority.
	Unchanged bool
	// Echo is set for the creation of a group through this very backend, whose caller knows of it already.
	Echo bool
}

// Watch returns at once, and calls handler until ctx ends whenever a group of any
// owner is admitted, changed or deleted. A status write that changes only pod
// counts is left out. The handler must not block.
//
// Meanwhile it takes the reservation off each of gangkit's groups that has had no owner for a minute, as after an
// orphaning delete. The group stays, for its pods and for [ClaimOrphan].
func (m *Manager) Watch(ctx context.Context, handler func(Event)) error {
	if handler == nil {
		return invalid(field.Required(field.NewPath("handler"), ""))
	}
	orphans := &orphanWatch{manager: m}
	return m.backend.Watch(ctx, func(event Event) {
		orphans.note(ctx, event)
		if event.Deleted {
			for _, owner := range event.Owners {
				m.memories.Forget(event.Key, owner.UID)
			}
		}
		if blocked := m.blocked.Get(memory.Key{Group: event.Key}); blocked.UID != "" {
			event.Owners = append(slices.Clone(event.Owners), blocked)
		}
		handler(event)
	})
}

// WatchOwners is [Manager.Watch] for the groups of owners of ownerType's kind. It
// passes the owner's key, ready for a client-go work queue. An owner is not woken for the creation of its own group.
func (m *Manager) WatchOwners(ctx context.Context, ownerType client.Object, wake func(owner types.NamespacedName)) error {
	if wake == nil {
		return invalid(field.Required(field.NewPath("wake"), ""))
	}
	return m.watchOwners(ctx, ownerType, func(owner types.NamespacedName, _ Event) { wake(owner) })
}

func (m *Manager) watchOwners(ctx context.Context, ownerType client.Object, wake func(types.NamespacedName, Event)) error {
	if isNil(ownerType) {
		return invalid(field.Required(field.NewPath("ownerType"), ""))
	}
	if !m.stores {
		return nil
	}
	kind, err := m.kindOf(ownerType)
	if err != nil {
		return err
	}
	return m.Watch(ctx, func(event Event) {
		if event.Echo {
			return
		}
		for _, owner := range event.Owners {
			// Not by UID: a job that waits for its predecessor's group to go must wake too.
			if groupKindOf(owner) == kind.GroupKind() {
				wake(types.NamespacedName{Namespace: event.Key.Namespace, Name: owner.Name}, event)
			}
		}
	})
}
