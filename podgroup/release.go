package podgroup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A ReleaseOption narrows one call of [Manager.Release].
type ReleaseOption struct {
	names []string
	only  bool
}

// Only releases no group but those named, here or in another Only.
func Only(names ...string) ReleaseOption { return ReleaseOption{names: names, only: true} }

// Except keeps the groups named, and so prunes those that are no longer wanted. Here and in
// Only, a gang's name also stands for the groups of its spare replicas.
func Except(names ...string) ReleaseOption { return ReleaseOption{names: names} }

func selects(options []ReleaseOption, name string) bool {
	var narrowed, named bool
	for _, option := range options {
		listed := slices.ContainsFunc(option.names, func(own string) bool {
			return own == name || (prefixOfSpare(name) != "" && prefixOfSpare(name) == sparePrefix(own))
		})
		if listed && !option.only {
			return false
		}
		narrowed, named = narrowed || option.only, named || listed
	}
	return named || !narrowed
}

// Release deletes the owner's groups, and reports whether it deleted any. It does not look at
// pods, and a pod without its group is never scheduled: for a job that is finished or
// suspended, [Manager.Reconcile] waits until they are gone. With nothing to
// delete it costs no request. A deleted owner needs no call: its groups are
// garbage-collected. A group that is [PodGroup.MadeByScheduler] is left alone.
func (m *Manager) Release(ctx context.Context, owner client.Object, options ...ReleaseOption) (bool, error) {
	if m.off {
		return false, nil
	}
	if err := validateOwner(owner); err != nil {
		return false, err
	}
	operation, err := m.release(ctx, owner, options)
	m.metrics.count("release", operation, err)
	return operation == OperationReleased, err
}

func (m *Manager) release(ctx context.Context, owner client.Object, options []ReleaseOption) (operation Operation, _ error) {
	if !m.stores {
		for _, memory := range m.memories() {
			memory.forgetIf(func(r remembered) bool { return r.owner == owner.GetUID() && selects(options, r.group.Name) })
		}
	}
	groups, err := m.backend.List(ctx, ListRequest{Namespace: owner.GetNamespace(), OwnerUID: owner.GetUID(), Brief: true})
	if errors.Is(err, ErrNotInstalled) {
		return OperationNone, nil // no group can exist, and a finalizer must not hang on that
	}
	errs := []error{err}
	for _, group := range groups {
		if !selects(options, group.Name) || !group.OwnedBy(owner.GetUID()) || group.MadeByScheduler {
			continue
		}
		m.forget(group.Key(), owner.GetUID())
		if group.DeletionTimestamp == nil {
			deleted, err := m.delete(ctx, group)
			operation, errs = cmp.Or(operation, deleted), append(errs, err)
		}
	}
	return operation, errors.Join(errs...)
}
