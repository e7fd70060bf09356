package podgroup

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/names"
)

// A ReleaseOption narrows one call of [Manager.Release].
type ReleaseOption struct {
	names []string
	only  bool
}

// Only releases no group but those named, here or in another Only.
func Only(names ...string) ReleaseOption { return ReleaseOption{names: names, only: true} }

// Except keeps the groups named, and so prunes those that are no longer wanted. Here and in
// Only, a gang's name also stands for the groups of its runs and spare replicas.
func Except(names ...string) ReleaseOption { return ReleaseOption{names: names} }

// selectorOf returns a test for the names of the groups to release.
func selectorOf(options []ReleaseOption) func(group string) bool {
	only := sets.New[string]()
	except := sets.New[string]()
	isNarrowed := false
	for _, option := range options {
		listed := except
		if option.only {
			listed = only
			isNarrowed = true
		}
		for _, name := range option.names {
			listed.Insert(name, names.SparePrefix(name), names.RunPrefix(name))
		}
	}
	return func(group string) bool {
		prefix := cmp.Or(names.PrefixOfSpare(group), names.PrefixOfRun(group), group)
		return !except.HasAny(group, prefix) && (!isNarrowed || only.HasAny(group, prefix))
	}
}

// Release deletes the owner's groups, and reports whether it deleted any. It does not look at
// pods, and a pod without its group is never scheduled: for a job that is finished or
// suspended, [Manager.Reconcile] waits until they are gone. With nothing to
// delete it costs no request. A deleted owner needs no call: its groups are
// garbage-collected. A group that is [PodGroup.MadeByScheduler] is left alone.
func (m *Manager) Release(ctx context.Context, owner client.Object, options ...ReleaseOption) (bool, error) {
	if m.isOff {
		return false, nil
	}
	if err := validateOwner(owner); err != nil {
		return false, err
	}
	operation, err := m.release(ctx, owner, selectorOf(options))
	m.count("release", operation, err)
	return operation == OperationReleased, err
}

func (m *Manager) release(ctx context.Context, owner client.Object, selects func(string) bool) (Operation, error) {
	if !m.stores {
		m.memories.ForgetIf(func(group types.NamespacedName, uid types.UID, _ bool) bool {
			return uid == owner.GetUID() && selects(group.Name)
		})
	}
	groups, err := m.ownGroups(ctx, owner)
	errs := []error{err}
	var operation Operation
	for _, group := range groups {
		if !selects(group.Name) {
			continue
		}
		m.memories.Forget(group.Key(), owner.GetUID())
		if group.DeletionTimestamp != nil {
			continue
		}
		deleted, err := m.delete(ctx, group)
		operation = cmp.Or(operation, deleted)
		errs = append(errs, err)
	}
	return operation, errors.Join(errs...)
}
