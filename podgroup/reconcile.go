package podgroup

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reconcile creates, updates or deletes the owner's PodGroup to match the gang and its pods. Call it
// on every reconcile of a job, whether the job waits, runs, is suspended or has finished. An
// unchanged job that runs costs no API request.
//
// Use the Result even if there is an error. It says whether pods may be created, and builds or
// decorates them. It also has the job's condition, and when to requeue. If a change to a running
// gang is invalid or fails, the Result still allows the replacement pods that its minimum needs.
//
// Return the error to the work queue: a retry can help. Waiting is not an error. Nor is a job
// that is invalid or unsupported, which is in the condition and in [Result.Refusal].
//
// The controller must watch the job's pods, and its group through [Manager.Source].
func (m *Manager) Reconcile(ctx context.Context, owner client.Object, gang Gang, pods Pods, options ...EnsureOption) (Result, error) {
	set, err := m.reconcile(ctx, request{owner: owner, gangs: []Gang{gang}, pods: pods, option: combined(options), lookups: m.options.Lookups})
	return set.Results[0], err
}

// Follow is [Manager.Reconcile] for an object whose pods join a group that another object owns.
// gang.Name names that group, in the follower's namespace. By default it is the group of the
// follower's controller. Follow never creates, resizes or
// deletes it, so the gang's settings for the group are not used. The condition is about the
// follower's own roles and pods.
//
// The group is deleted when its owner is suspended or finishes. To keep it for the follower's pods,
// the owner must include them in its [PodsOf]. On a backend without [FeatureStorage], the follower must have
// the owner's run id: from [Result.DecorateObject], or in gang.RunID. One that has none, and
// names no group, is a gang of its own.
//
// [Manager.MappedSource] enqueues the follower when the group changes.
func (m *Manager) Follow(ctx context.Context, follower client.Object, gang Gang, pods Pods, options ...EnsureOption) (Result, error) {
	set, err := m.reconcile(ctx, request{owner: follower, gangs: []Gang{gang}, pods: pods, option: combined(options), lookups: m.options.Lookups, follows: true})
	return set.Results[0], err
}

// Observe is [Manager.Follow] for a caller that has no object and no roles, such as a tool. It reads
// a group whoever owns it, writes nothing, and needs [FeatureStorage]. A missing group delays. One
// that lacks a required topology, because the server dropped it, is an error.
//
// Without [WithPods], the condition gives only what the scheduler says of the group. Pass
// [WithoutDelay] once the gang has live pods, so that replacements do not wait for admission again.
func (m *Manager) Observe(ctx context.Context, key types.NamespacedName, options ...EnsureOption) (Result, error) {
	option := combined(options)
	set, err := m.reconcile(ctx, request{observed: &key, pods: ptr.Deref(option.pods, Pods{}), option: option, follows: true})
	return set.Results[0], cmp.Or(err, set.Results[0].Refusal)
}
