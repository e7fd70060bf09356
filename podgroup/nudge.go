package podgroup

import (
	"cmp"
	"context"
	"time"
)

// Nudge keeps a scheduler trying a gang whose pods it has refused. Coscheduling
// needs that: it does not notice new nodes or freed room for up to five minutes.
// There a waiting gang costs at most one write in ten seconds, and a bound gang none.
// On other backends Nudge writes nothing.
//
// It returns when to reconcile the job again: after why.RecheckAfter, or sooner if a
// nudge will be due. Zero means that there is no need.
func (m *Manager) Nudge(ctx context.Context, why Explanation) (time.Duration, error) {
	due, err := m.nudge(ctx, why.result, why.pods)
	if due == 0 || why.RecheckAfter == 0 {
		return cmp.Or(due, why.RecheckAfter), err
	}
	return min(due, why.RecheckAfter), err
}

// nudge returns the time until the next one, or zero if none is needed.
func (m *Manager) nudge(ctx context.Context, result Result, pods Census) (time.Duration, error) {
	nudger, ok := m.backend.(Nudger)
	if !ok || result.Group == nil {
		return 0, nil
	}
	quorum := result.quorum
	placed := quorum.metBy(pods.bound, pods) && pods.bound.all >= min(quorum.withLate(), pods.ungated.all)
	if placed || !quorum.metBy(pods.ungated, pods) {
		return 0, nil
	}
	if pods.refusal.Reason == "" {
		return schedulerPatience / 3, nil
	}
	due, err := nudger.Nudge(ctx, result.Group)
	m.metrics.count("nudge", OperationNone, err)
	return due, err
}
