package podgroup

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A ReleaseOption narrows one call of [Manager.Release].
type ReleaseOption struct {
	names []string
	only  bool
}

// Only releases no group but those named, here or in another Only.
func Only(names ...string) ReleaseOption { return ReleaseOption{names: names, only: true} }

// Except keeps the groups named, and so prunes those that are no longer wanted.
func Except(names ...string) ReleaseOption { return ReleaseOption{names: names} }

func selects(options []ReleaseOption, name string) bool {
	var narrowed, named bool
	for _, option := range options {
		listed := slices.Contains(option.names, name)
		if listed && !option.only {
			return false
		}
		narrowed, named = narrowed || option.only, named || listed
	}
	return named || !narrowed
}

// Release deletes the owner's groups, and reports whether it deleted any. Call it
// when a job is finished or suspended, once its pods are gone: a kept group goes on
// reserving room, and a pod without its group is never scheduled. With nothing to
// delete it costs no request. A deleted owner needs no call: its groups are
// garbage-collected.
func (m *Manager) Release(ctx context.Context, owner client.Object, options ...ReleaseOption) (bool, error) {
	if m.off {
		return false, nil
	}
	if err := validateOwner(owner); err != nil {
		return false, err
	}
	selected := func(name string) bool { return selects(options, name) }
	released, err := m.deleteOwned(ctx, owner.GetNamespace(), owner.GetUID(), selected)
	m.notes.forget(owner.GetUID(), selected)
	operation := OperationNone
	if released {
		operation = OperationReleased
	}
	m.metrics.count("release", operation, err)
	return released, err
}

func (m *Manager) deleteOwned(ctx context.Context, namespace string, owner types.UID, selected func(name string) bool) (bool, error) {
	groups, err := m.backend.List(ctx, ListRequest{Namespace: namespace, OwnerUID: owner, Brief: true})
	if errors.Is(err, ErrNotInstalled) {
		return false, nil // no group can exist, and a finalizer must not hang on that
	} else if err != nil {
		return false, err
	}
	var released bool
	var errs []error
	for _, group := range groups {
		if !selected(group.Name) || !group.OwnedBy(owner) || group.DeletionTimestamp != nil {
			continue
		}
		err := m.backend.Delete(ctx, DeleteRequest{Key: group.Key(), UID: group.UID})
		released = released || err == nil
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return released, errors.Join(errs...)
}
