package podgroup

import (
	"cmp"
	"context"
	"time"

	"github.com/gangkit/gangkit/internal/ability"
)

// Nudge is the part of [Manager.Reconcile] that keeps a scheduler trying a gang whose pods it
// has refused. Coscheduling needs that: it does not notice new nodes or freed capacity for up to
// five minutes. There all waiting gangs together cost at most one write in ten seconds. On
// other backends Nudge writes nothing.
//
// It returns when to reconcile the job again: after why.RecheckAfter, or sooner if a
// nudge will be due. Zero means that there is no need.
func (m *Manager) Nudge(ctx context.Context, why Explanation) (time.Duration, error) {
	due, err := m.nudge(ctx, why.evidence)
	if due == 0 || why.RecheckAfter == 0 {
		return cmp.Or(due, why.RecheckAfter), err
	}
	return min(due, why.RecheckAfter), err
}

// nudge returns the time until the next one, or zero if none is needed.
func (m *Manager) nudge(ctx context.Context, e evidence) (time.Duration, error) {
	nudger, ok := ability.Of[Nudger](m.backend)
	if !ok || e.group == nil || !e.awaitsPlacement() {
		return 0, nil
	}
	if e.pods.source == fromPods && len(e.pods.refusals) == 0 {
		return schedulerPatience / 3, nil
	}
	due, err := nudger.Nudge(ctx, e.group)
	m.metrics.count("nudge", OperationNone, err)
	return due, err
}
