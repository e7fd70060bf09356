package podgroup

import "cmp"

// An EnsureOption changes one call that keeps or follows a group, such as [Manager.Reconcile].
// Each call ignores those that do not concern it.
type EnsureOption struct {
	createOnly, withoutDelay, claimOrphan, keepQueueAndPriority bool
	pods                                                        *Pods
}

// CreateOnly creates a missing group and leaves an existing one as it is. Pods are decorated
// for the group as it is stored.
func CreateOnly() EnsureOption { return EnsureOption{createOnly: true} }

// KeepQueueAndPriority leaves a stored group's queue, priority class and preemptibility as they are,
// whatever the gang now says. Its size and other settings still follow the gang.
func KeepQueueAndPriority() EnsureOption { return EnsureOption{keepQueueAndPriority: true} }

// WithoutDelay lets pods be created before the group is admitted, so that a node
// autoscaler sees them. Pod creation is still delayed while the group is missing or terminating, and for
// [ReasonPodsTerminating]. So it is while another object owns the group, except in [Manager.Follow] and [Manager.Observe].
func WithoutDelay() EnsureOption { return EnsureOption{withoutDelay: true} }

// ClaimOrphan lets the job take over a group of its name that has no owner reference, as after
// a restore from a backup. Without it, such a group is [ErrNotOwned]: it may be one that
// someone made by hand. The backend must be a [Claimer].
// Use it only where nobody makes groups of the jobs' names by hand.
func ClaimOrphan() EnsureOption { return EnsureOption{claimOrphan: true} }

// WithPods gives [Manager.Observe] the pods in the group, so that its condition goes by them.
// They all count towards the stored minimum, whatever their roles.
func WithPods(pods Pods) EnsureOption { return EnsureOption{pods: &pods} }

func combined(options []EnsureOption) (all EnsureOption) {
	for _, option := range options {
		all.createOnly = all.createOnly || option.createOnly
		all.withoutDelay = all.withoutDelay || option.withoutDelay
		all.claimOrphan = all.claimOrphan || option.claimOrphan
		all.keepQueueAndPriority = all.keepQueueAndPriority || option.keepQueueAndPriority
		all.pods = cmp.Or(option.pods, all.pods)
	}
	return all
}
