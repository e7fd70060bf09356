package podgroup

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	return settle(m.reconcileWithSpares(ctx, request{owner: owner, gang: &gang, pods: &pods, option: combined(options)}))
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
	return settle(m.reconcileGang(ctx, request{owner: follower, gang: &gang, pods: &pods, option: combined(options), follows: true}, nil))
}

// reconcile is the one way through, for every call that keeps or follows a group. Each step
// is in the file of its name, and none changes what an earlier step returned. A step that
// fails passes its error on as a value, because a failure does not always hold pods.
func (m *Manager) reconcile(ctx context.Context, request request) (Result, error) {
	wanted := m.compile(ctx, request)
	facts := m.observe(ctx, wanted)
	decision := decide(m.description, wanted, facts)
	written := m.write(ctx, wanted, decision)
	return m.diagnose(ctx, wanted, facts, decision, written)
}

// reconcileAndReport adds what must happen once for each call: a second pass after a failed
// write, events and metrics.
func (m *Manager) reconcileAndReport(ctx context.Context, request request) (Result, error) {
	result, err := m.reconcile(ctx, request)
	if lostRace(err) {
		// The backend now knows that its cache was stale, and reads afresh.
		result, err = m.reconcile(ctx, request)
	}
	if result.mayCarryOn {
		request.updateErr = err
		result, err = m.reconcile(ctx, request)
	}
	m.report(ctx, request, result, err)
	return result, err
}

func lostRace(err error) bool {
	return err != nil && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}
