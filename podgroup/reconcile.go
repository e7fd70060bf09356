package podgroup

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reconcile keeps the owner's group right for the gang and its pods. Call it on every reconcile
// of a job, whether the job waits, runs, is suspended or has finished. An unchanged job that
// runs costs no request.
//
// The Result is always usable. It says whether pods may be created, builds or marks them, and
// holds the job's condition and the time until the next call. When a change to a gang is
// refused or fails, its stored group still gets the replacements that its minimum needs.
//
// The error is one that a retry can help. Waiting is not an error, and what only an edit of the
// job can mend is in [Result.Refusal].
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
// The owner's group goes when the owner is suspended or finishes, unless the owner passes the
// follower's pods as its own. On a backend without [FeatureStorage], the follower must have
// the owner's run id: from [Result.DecorateObject], or in gang.RunID. One that has none, and
// names no group, is a gang of its own.
//
// [Manager.MappedSource] wakes the follower when the group changes.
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
