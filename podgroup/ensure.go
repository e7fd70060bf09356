package podgroup

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Ensure makes the owner's group match the gang, and says whether pods may be
// created. Call it on every reconcile of a job that should run: an unchanged job
// costs no request. A gang that has no pods or is opted out has its group released.
//
// Waiting is not an error. With an error, the Result delays and gives the reason, unless
// the job needs no group and only that release failed.
func (m *Manager) Ensure(ctx context.Context, owner client.Object, gang Gang, options ...EnsureOption) (Result, error) {
	var result Result
	err := m.ensure(ctx, owner, &gang, combined(options), &result)
	if err != nil && result.Status.Reason != ReasonNotRequired {
		result.fail(err)
	}
	m.metrics.count("ensure", result.Operation, err)
	return result, err
}

func (m *Manager) ensure(ctx context.Context, owner client.Object, gang *Gang, option EnsureOption, result *Result) error {
	if m.off {
		*result = m.offResult()
		if !isNil(owner) {
			result.generation = owner.GetGeneration()
		}
		return nil
	}
	if err := validateOwner(owner); err != nil {
		return err
	}
	result.owner, result.generation = owner.GetUID(), owner.GetGeneration()
	reference, err := m.referenceTo(owner)
	if err != nil {
		return err
	}
	r, err := m.resolve(ctx, owner, gang, m.options.Lookups)
	if err != nil {
		return err
	}
	result.marker = r.marker
	key := types.NamespacedName{Namespace: owner.GetNamespace()}
	if r.group != nil {
		key.Name = r.group.Name
		r.group.OwnerReferences = []metav1.OwnerReference{reference}
	} else {
		key.Name = gang.groupName(owner)
	}

	switch {
	case r.group == nil:
		result.needsNoGroup("gang scheduling is off for this job")
		err = m.releaseUnneeded(ctx, key, option, result)
	case r.quorum.size == 0:
		result.needsNoGroup("the job has no pods")
		err = m.releaseUnneeded(ctx, key, option, result)
	case owner.GetDeletionTimestamp() != nil:
		result.hold(ReasonOwnerDeleted, "the job is being deleted")
	case !m.stores:
		r.group.Status = AdmittedStatus()
		result.Group = r.group
	default:
		if err = m.converge(ctx, &r, option, result); lostRace(err) {
			// The backend now knows that its view was stale, and reads afresh.
			err = m.converge(ctx, &r, option, result)
		}
	}
	result.Warnings, result.quorum = r.warnings, r.quorum
	if err != nil {
		return err
	}

	live := slices.ContainsFunc(gang.Roles, func(role Role) bool { return role.Live > 0 })
	if result.Group != nil {
		result.Status = result.Group.Status
		result.goAhead = live || option.withoutDelay || !m.backend.DelayPodCreation(result.Group)
	}
	m.noteEnsured(ctx, key, reference, result, live)
	return nil
}

func lostRace(err error) bool {
	return err != nil && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}

// converge creates or updates the stored group, and sets result.Group if pods may join it.
func (m *Manager) converge(ctx context.Context, r *resolution, option EnsureOption, result *Result) error {
	group, ours := r.group, r.group.OwnerReferences[0]
	stored, err := m.backend.Get(ctx, GetRequest{Key: group.Key(), Brief: !option.createOnly})
	var written WriteResult
	operation := OperationUpdated
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case err != nil:
		if err := r.tryTemplates(); err != nil {
			return err
		}
		operation = OperationCreated
		group.UID, group.CreationTimestamp = "", metav1.Now()
		written, err = m.backend.Create(ctx, group)
	case stored.DeletionTimestamp != nil && (stored.OwnedBy(ours.UID) || isPredecessor(principalOwner(stored), ours)):
		result.holdForTermination(group)
		return nil
	case !stored.OwnedBy(ours.UID) && isPredecessor(principalOwner(stored), ours):
		result.hold(ReasonPreviousGroupExists, fmt.Sprintf("waiting for pod group %s of an earlier job of this name to be deleted", group.Name))
		return nil
	case !stored.OwnedBy(ours.UID):
		return notOwned(stored)
	case option.createOnly:
		group.CreationTimestamp = stored.CreationTimestamp
		written = WriteResult{UID: stored.UID, Status: stored.Status, Adopted: stored.Spec.Adopted, Unkept: stored.Unkept}
	default:
		group.UID, group.CreationTimestamp = stored.UID, stored.CreationTimestamp
		written, err = m.backend.Update(ctx, group)
	}
	if err != nil {
		return err
	}
	if written.Changed {
		result.Operation = operation
	}
	group.UID, group.Status = written.UID, written.Status
	result.Group = group
	return m.reportUnkept(r, written)
}

func (m *Manager) releaseUnneeded(ctx context.Context, key types.NamespacedName, option EnsureOption, result *Result) error {
	if option.createOnly {
		return nil
	}
	released, err := m.deleteOwned(ctx, key.Namespace, result.owner, func(name string) bool { return name == key.Name })
	if released {
		result.Operation = OperationReleased
	}
	return err
}
