package podgroup

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// schedulerPatience is how long a scheduler may stay silent before it is
	// reported. A running one answers within a second or two.
	schedulerPatience = 15 * time.Second

	minRecheck = 2 * time.Second
	maxRecheck = 2 * time.Minute
)

// evidence is all that is known of a gang that has a group. Its methods do no I/O.
type evidence struct {
	backend Description
	group   *PodGroup
	quorum  quorum
	pods    Census
	now     time.Time
	// explained is what the backend's Explainer found, if anything.
	explained     Status
	explainFailed bool
}

func (e evidence) has(stage stage) bool { return e.quorum.metBy(e.pods, stage) }

func (e evidence) gated() bool { return e.has(live) && !e.has(ungated) }

// scheduled goes by the pods if they are known: some schedulers never take "scheduled" back.
func (e evidence) scheduled() bool {
	return e.has(bound) || (e.pods.source == fromNothing && e.group.Status.State == StateScheduled)
}

// groupStatus is the group's own status, unless that says scheduled and pods are missing.
func (e evidence) groupStatus() Status {
	if e.group.Status.State == StateScheduled && e.pods.source != fromNothing && !e.has(live) {
		return e.awaitingPods()
	}
	return e.group.Status
}

func (e evidence) awaitingPods() Status {
	return Status{
		State: StateAdmitted, Reason: ReasonAwaitingPods,
		Message: fmt.Sprintf("Waiting for pods to be created: the gang needs %d.", e.quorum.size),
	}
}

// status says whether the gang is scheduled, or else why it waits.
func (e evidence) status() Status {
	status, refusal := e.group.Status, e.backend.mostTelling(e.pods.refusals)
	if status.State == StateScheduled {
		status = AdmittedStatus()
	}
	switch {
	case e.scheduled():
		return ScheduledStatus()
	case e.explained.Reason != "":
		return e.explained
	case status.Reason == ReasonAwaitingScheduler && !e.explainFailed && e.now.Sub(e.group.CreationTimestamp.Time) > schedulerPatience:
		return e.silence(StatePending, "the group")
	case status.State == StatePending:
		return status
	case !e.has(live):
		return cmp.Or(e.pods.failure, e.awaitingPods())
	case e.gated():
		return Status{
			State: StateAdmitted, Reason: ReasonSchedulingGated,
			Message: "Waiting for scheduling gates: pods that the gang needs have them, or have not been tried since they were lifted.",
		}
	case status.waits() && (status.Reason != ReasonUnschedulable || !e.backend.namesCause(refusal.Message)):
		return status
	case refusal.Reason != "":
		return refusal
	// A fake client gives a pod no creation time.
	case e.pods.source == fromPods && !e.pods.newestUnbound.IsZero() && e.now.Sub(e.pods.newestUnbound) > schedulerPatience:
		return e.silence(StateAdmitted, "the pods")
	case e.pods.source == fromPods && status.Reason == ReasonAdmitted:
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
	waited := min(e.now.Sub(e.group.CreationTimestamp.Time), e.now.Sub(e.pods.newestUnbound))
	return min(max(waited/2, minRecheck), maxRecheck)
}

// awaitsPlacement reports whether pods for which the group keeps room wait only for the scheduler.
func (e evidence) awaitsPlacement() bool {
	lateArePlaced := e.pods.all.bound+e.pods.all.succeeded >= e.quorum.withLate() || e.pods.all.bound == e.pods.all.ungated
	return e.has(ungated) && (!e.has(bound) || !lateArePlaced)
}
