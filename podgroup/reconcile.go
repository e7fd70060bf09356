package podgroup

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// reconcile is the one way through, for every call that keeps or follows a group. Each step
// is in the file of its name, and none changes what an earlier step returned. A step that
// fails passes its error on as a value, because a failure does not always hold pods.
func (m *Manager) reconcile(ctx context.Context, request request) (Result, error) {
	wanted := m.compile(ctx, request)
	facts := m.observe(ctx, wanted)
	decision := decide(m.description, wanted, facts)
	written := m.write(ctx, decision)
	return m.diagnose(wanted, facts, decision, written)
}

// reconcileAndReport adds what must happen once for each call: the retry of a write that
// lost a race, events and metrics.
func (m *Manager) reconcileAndReport(ctx context.Context, request request) (Result, error) {
	result, err := m.reconcile(ctx, request)
	if lostRace(err) {
		// The backend now knows that its cache was stale, and reads afresh.
		result, err = m.reconcile(ctx, request)
	}
	m.report(ctx, result, err)
	return result, err
}

func lostRace(err error) bool {
	return err != nil && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}
