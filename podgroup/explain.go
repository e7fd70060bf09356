package podgroup

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

const (
	// schedulerPatience is how long a scheduler may stay silent before it is
	// reported. A running one answers within a second or two.
	schedulerPatience = 15 * time.Second

	minRecheck = 2 * time.Second
	maxRecheck = 2 * time.Minute
)

// An Explanation says why a gang waits.
type Explanation struct {
	Status Status
	// RecheckAfter is when to ask again, because the cause can change with no event
	// on the group. It grows with the wait, and is zero if there is no need.
	RecheckAfter time.Duration

	result Result
	pods   Census
}

// Condition is as [Result.Condition].
func (e Explanation) Condition() metav1.Condition { return e.Status.condition(e.result.generation) }

// Explain finds out why a gang is not scheduled, from the result of Ensure or
// Observe and the census of its pods. The Status has a stable reason and the
// scheduler's own message. While the reason stays, the message changes at most once a
// minute, or to one that names the cause.
//
// It makes at most two reads, and none for a gang that is scheduled. If they fail,
// as for lack of rights, it gives the general reason of the result.
func (m *Manager) Explain(ctx context.Context, result Result, pods Census) Explanation {
	explanation := Explanation{Status: result.Status, result: result, pods: pods}
	if result.Group == nil {
		return explanation
	}
	explanation.Status = m.noteExplained(result, m.diagnose(ctx, result, pods))
	if explanation.Status.State != StateScheduled {
		since := result.Group.CreationTimestamp.Time
		if pods.newestUnbound.After(since) {
			since = pods.newestUnbound
		}
		explanation.RecheckAfter = min(max(time.Since(since)/2, minRecheck), maxRecheck)
	}
	return explanation
}

func (m *Manager) diagnose(ctx context.Context, result Result, pods Census) Status {
	group, status := result.Group, result.Status
	if result.quorum.metBy(pods.bound, pods) {
		return ScheduledStatus()
	}
	// Some schedulers never take "scheduled" back, so a refused or gated pod outranks it.
	gated := result.quorum.metBy(pods.present, pods) && !result.quorum.metBy(pods.ungated, pods)
	if status.State == StateScheduled && pods.refusal.Reason == "" && !gated {
		return status
	}
	if explainer, ok := m.backend.(Explainer); ok {
		found, err := explainer.Explain(ctx, group)
		if err != nil {
			klog.FromContext(ctx).V(2).Info("Could not find out why a gang waits", "podGroup", klog.KObj(group), "err", err)
			if status.State == StatePending {
				return status
			}
		} else if found.Reason != "" {
			return found
		}
	}

	switch {
	case status.Reason == ReasonAwaitingScheduler && time.Since(group.CreationTimestamp.Time) > schedulerPatience:
		return m.silence(StatePending, "the group")
	case status.State == StatePending:
		return status
	case !result.quorum.metBy(pods.present, pods):
		return Status{
			State: StateAdmitted, Reason: ReasonAwaitingPods,
			Message: fmt.Sprintf("not all of the %d pods that the gang needs exist", result.quorum.size),
		}
	case gated:
		return Status{
			State: StateAdmitted, Reason: ReasonSchedulingGated,
			Message: "pods that the gang needs have scheduling gates, or have not been tried since those were lifted",
		}
	case status.waits() && (status.Reason != ReasonUnschedulable || !isFitFailure(pods.refusal.Message)):
		return status
	case pods.refusal.Reason != "":
		return pods.refusal
	case time.Since(pods.newestUnbound) > schedulerPatience:
		return m.silence(StateAdmitted, "the pods")
	default:
		return status
	}
}

func (m *Manager) silence(state State, subject string) Status {
	return Status{
		State: state, Reason: ReasonSchedulerNotResponding,
		Message: fmt.Sprintf("no scheduler has looked at %s; check that the %s scheduler is running and that the pods name it", subject, m.description.Name),
	}
}
