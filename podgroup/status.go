package podgroup

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/report"
)

// ConditionType is the type of the condition that [Result.Condition] returns.
const ConditionType = "GangScheduled"

// A Status says how far a gang has come, and why no further.
type Status struct {
	State  State
	Reason Reason
	// Message is for the job's owner. That of a waiting gang starts with the cause, in one
	// sentence. If the backend does not recognise the scheduler's message, it is that message.
	Message string
	// SchedulerMessage is the scheduler's own text in full, if it gave any. It can change with
	// every attempt, so it is for logs and tools, and not for a job's status.
	SchedulerMessage string
}

// AdmittedStatus is for a [Backend] whose scheduler has said nothing against a group.
func AdmittedStatus() Status {
	return Status{State: StateAdmitted, Reason: ReasonAdmitted, Message: "pods may be created"}
}

// ScheduledStatus is for a [Backend] whose scheduler says that a group is placed.
func ScheduledStatus() Status {
	return Status{State: StateScheduled, Reason: ReasonScheduled, Message: "the gang's minimum is bound to nodes"}
}

// A State is a stage in a gang's life.
type State string

const (
	// StatePending means that the gang is not admitted.
	StatePending State = "Pending"
	// StateAdmitted means that the gang's pods may be created and are not known
	// to be placed. On a scheduler without admission, every group starts here.
	StateAdmitted State = "Admitted"
	// StateScheduled means that the gang's minimum is bound to nodes, or that the
	// job needs no gang.
	StateScheduled State = "Scheduled"
)

// A Reason is a stable word for a Status, fit for a condition or a metric label.
// Later releases may add reasons.
type Reason string

// Reasons of a gang that does not wait.
const (
	// ReasonScheduled means that every pod which the gang needs by now is bound.
	ReasonScheduled Reason = "Scheduled"
	// ReasonNotRequired means that gang scheduling is off, or the job has no pods.
	ReasonNotRequired Reason = "NotRequired"
	// ReasonAdmitted means that pods may be created, and the scheduler has said no more.
	ReasonAdmitted Reason = "Admitted"
	// ReasonSuspended goes with [Gang.Suspended].
	ReasonSuspended Reason = "Suspended"
	// ReasonFinished goes with [Gang.Finished].
	ReasonFinished Reason = "Finished"
)

// Reasons of a gang that waits.
const (
	// ReasonAwaitingScheduler means that no scheduler has looked at the group yet.
	ReasonAwaitingScheduler Reason = "AwaitingScheduler"
	// ReasonSchedulerNotResponding means that a running scheduler would have looked by now.
	ReasonSchedulerNotResponding Reason = "SchedulerNotResponding"
	// ReasonAwaitingAdmission means that the scheduler has seen the group and not admitted it.
	ReasonAwaitingAdmission Reason = "AwaitingAdmission"
	// ReasonOverCapacity means that the cluster, the queue or a quota has too little left.
	ReasonOverCapacity Reason = "OverCapacity"
	// ReasonQueueNotFound means that the gang's queue does not exist.
	ReasonQueueNotFound Reason = "QueueNotFound"
	// ReasonQueueClosed means that the gang's queue takes no work.
	ReasonQueueClosed Reason = "QueueClosed"
	// ReasonAwaitingPods means that some pods of the gang's minimum do not exist.
	ReasonAwaitingPods Reason = "AwaitingPods"
	// ReasonAwaitingPlaceholders means that the scheduler has yet to place the pods with which it
	// reserves the gang's nodes, or is not running.
	ReasonAwaitingPlaceholders Reason = "AwaitingPlaceholders"
	// ReasonGangFailed means that the scheduler timed the gang out or rejected it, and failed its pods.
	ReasonGangFailed Reason = "GangFailed"
	// ReasonSchedulingGated means that scheduling gates, such as Kueue's, hold pods that the gang needs.
	ReasonSchedulingGated Reason = "SchedulingGated"
	// ReasonUnschedulable means that the scheduler tried the pods, and they do not all fit.
	ReasonUnschedulable Reason = "Unschedulable"
	// ReasonSchedulerError means that the scheduler could not try the pods.
	ReasonSchedulerError Reason = "SchedulerError"
	// ReasonStalled means that the gang holds room and cannot use it; see [Recovery].
	ReasonStalled Reason = "Stalled"
	// ReasonGivingWay means that the gang was stalled for too long, and that its pods are being ended.
	ReasonGivingWay Reason = "GivingWay"
	// ReasonBackingOff means that the gang has given way, and waits before it starts again.
	ReasonBackingOff Reason = "BackingOff"
	// ReasonGroupTerminating means that the group is being deleted, and will be made anew.
	ReasonGroupTerminating Reason = "GroupTerminating"
	// ReasonPodsTerminating means that the job's earlier pods have yet to leave their nodes.
	ReasonPodsTerminating Reason = "PodsTerminating"
	// ReasonPreviousGroupExists means that an earlier job of this name still has the group.
	ReasonPreviousGroupExists Reason = "PreviousGroupExists"
	// ReasonGroupNotFound means that the group given to [Manager.Follow] or [Manager.Observe] does not exist.
	ReasonGroupNotFound Reason = "GroupNotFound"
	// ReasonOwnerDeleted means that the job is being deleted.
	ReasonOwnerDeleted Reason = "OwnerDeleted"
	// ReasonNotEnsured means that the [Result] is the zero value.
	ReasonNotEnsured Reason = "NotEnsured"
)

// Reasons that come with an error.
const (
	// ReasonInvalid goes with [ErrInvalid], a conflict in a template, and a group that the API server finds invalid.
	ReasonInvalid Reason = "Invalid"
	// ReasonUnsupported goes with [errors.ErrUnsupported].
	ReasonUnsupported Reason = "Unsupported"
	// ReasonImmutable goes with [ErrImmutable].
	ReasonImmutable Reason = "Immutable"
	// ReasonNotOwned goes with [ErrNotOwned].
	ReasonNotOwned Reason = "NotOwned"
	// ReasonNotInstalled goes with [ErrNotInstalled].
	ReasonNotInstalled Reason = "NotInstalled"
	// ReasonForbidden goes with an error for which apierrors.IsForbidden holds.
	ReasonForbidden Reason = "Forbidden"
	// ReasonRequestFailed goes with any other error.
	ReasonRequestFailed Reason = "RequestFailed"
)

func (s Status) condition(generation int64) metav1.Condition {
	if s.Reason == "" {
		s = Status{Reason: ReasonNotEnsured, Message: "the gang has not been ensured"}
	}
	status := metav1.ConditionFalse
	switch {
	case s.State == StateScheduled:
		status = metav1.ConditionTrue
	case s.Reason == ReasonAdmitted:
		status = metav1.ConditionUnknown
	}
	return metav1.Condition{
		Type:               ConditionType,
		Status:             status,
		Reason:             string(s.Reason),
		Message:            report.Truncated(s.Message),
		ObservedGeneration: generation,
	}
}

func (s Status) waits() bool {
	return s.State != StateScheduled && !slices.Contains([]Reason{ReasonAdmitted, ReasonSuspended, ReasonFinished, ReasonOwnerDeleted}, s.Reason)
}
