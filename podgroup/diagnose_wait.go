package podgroup

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/report"
)

const (
	// schedulerPatience is how long a scheduler may stay silent before it is
	// reported. A running one answers within a second or two.
	schedulerPatience = 15 * time.Second

	minRecheck = 2 * time.Second
	maxRecheck = 2 * time.Minute
)

// evidence is all that is known of a group that pods can join. Its methods do no I/O.
type evidence struct {
	backend Description
	group   *PodGroup
	quorum  census.Quorum
	pods    *census.Census
	now     time.Time
	// explained is what the backend's Explainer found, if anything.
	explained     Status
	explainFailed bool
	// failure is what ended the gang's last run, if the scheduler did.
	failure Status
}

func (m *Manager) evidenceOf(w *wanted, f facts, done written) evidence {
	return evidence{
		backend: m.description, group: done.group, quorum: w.asStored(done.decided.quorum, done.group),
		pods: done.decided.pods, now: f.now, failure: f.ended.cause,
	}
}

func (e evidence) has(step census.Step) bool { return e.quorum.MetBy(e.pods, step) }

func (e evidence) isGated() bool { return e.has(census.Live) && !e.has(census.Ungated) }

// isScheduled goes by the pods if they are known: some schedulers never take "scheduled" back.
func (e evidence) isScheduled() bool {
	if e.pods.Source == census.FromNothing {
		return e.group.Status.State == StateScheduled
	}
	return e.has(census.Bound) && !e.quorum.LateRoleWaits(e.pods)
}

// lacksPods allows for a stored minimum that has been raised by the pods that are leaving, if only that is known.
func (e evidence) lacksPods() bool {
	if len(e.quorum.Shares) == 0 && e.backend.CountsTerminatingPods && e.pods.All.Live > e.pods.All.Bound {
		return e.pods.All.Live+e.pods.All.Leaving < e.quorum.Size
	}
	return e.pods.Source != census.FromNothing && !e.has(census.Live)
}

// withShortRole tells a gang that holds nodes while it waits from one that holds none.
func (e evidence) withShortRole(status Status) Status {
	if e.pods.All.Bound == 0 || !status.waits() {
		return status
	}
	if share, found := e.quorum.ShortRole(e.pods); found {
		note := fmt.Sprintf("the gang holds nodes meanwhile, and its role %s has %d of %s bound", share.Role, share.Reached(e.pods, census.Bound), cause.Count(int(share.Least), "pod"))
		status.Message = report.WithNote(status.Message, note)
	}
	return status
}

func (e evidence) awaitingPods() Status {
	return Status{
		State: StateAdmitted, Reason: ReasonAwaitingPods,
		Message: fmt.Sprintf("Waiting for pods to be created: the gang needs %d.", max(e.quorum.ToRun(e.pods), 1)),
	}
}

// status says whether the gang is scheduled, or else why it waits.
func (e evidence) status() Status {
	refusal := e.backend.mostTelling(e.pods.Refusals)
	status := e.group.Status
	if status.State == StateScheduled {
		status = AdmittedStatus()
	}
	switch {
	case e.isScheduled():
		return ScheduledStatus()
	case e.explained.Reason != "":
		return e.explained
	case status.Reason == ReasonAwaitingScheduler && !e.explainFailed && e.now.Sub(e.group.CreationTimestamp.Time) > schedulerPatience:
		return e.silence(StatePending, "the group")
	case status.State == StatePending:
		return status
	case e.lacksPods():
		return cmp.Or(e.failure, e.awaitingPods())
	case e.isGated():
		return Status{
			State: StateAdmitted, Reason: ReasonSchedulingGated,
			Message: "Waiting for scheduling gates: pods that the gang needs have them, or have not been tried since they were lifted.",
		}
	case status.waits() && (status.Reason != ReasonUnschedulable || !e.backend.namesCause(refusal.Message)):
		return status
	case refusal.Reason != "":
		return refusal
	// A fake client gives a pod no creation time.
	case e.pods.Source == census.FromPods && !e.pods.NewestUnbound.IsZero() && e.now.Sub(e.pods.NewestUnbound) > schedulerPatience:
		return e.silence(StateAdmitted, "the pods")
	case e.pods.Source == census.FromPods && status.Reason == ReasonAdmitted:
		return Status{State: StateAdmitted, Reason: ReasonAdmitted, Message: "Waiting for the scheduler to try the pods."}
	default:
		return status
	}
}

func (e evidence) silence(state State, subject string) Status {
	if e.backend.UsesPlaceholders {
		return Status{
			State: state, Reason: ReasonAwaitingPlaceholders,
			Message: fmt.Sprintf("Waiting for the %s scheduler to reserve nodes for the gang: its placeholder pods say why, and if there are none, check that it is running.", e.backend.Name),
		}
	}
	return Status{
		State: state, Reason: ReasonSchedulerNotResponding,
		Message: fmt.Sprintf("Waiting for a scheduler to look at %s: check that the %s scheduler is running and that the pods name it.", subject, e.backend.Name),
	}
}

// recheckAfter is half of the wait so far.
func (e evidence) recheckAfter() time.Duration {
	waited := min(e.now.Sub(e.group.CreationTimestamp.Time), e.now.Sub(e.pods.NewestUnbound))
	return min(max(waited/2, minRecheck), maxRecheck)
}

// awaitsPlacement reports whether pods for which the group keeps room wait only for the scheduler.
func (e evidence) awaitsPlacement() bool {
	pods := e.pods.All
	lateArePlaced := pods.Bound+pods.Succeeded >= e.quorum.WithLate() || pods.Bound == pods.Ungated
	// A pod that waits for a refused sibling still looks gated, since the scheduler has said nothing of it.
	isLetGo := e.has(census.Ungated) || (e.has(census.Live) && len(e.pods.Refusals) > 0)
	return isLetGo && (!e.has(census.Bound) || !lateArePlaced)
}
