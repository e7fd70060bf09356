package podgroup

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
)

// A Result is the state of a gang in one reconcile. It is usable even if it came with an
// error. The zero value delays.
type Result struct {
	// Group is the group as the gang wants it, with the stored UID and Status. It is the
	// stored group if that is another object's, or could not take a change. It
	// is nil if there is no group that pods could join. Do not change it.
	Group *PodGroup
	// Operation is what the call did.
	Operation Operation
	Status    Status
	Warnings  []Warning

	// RequeueAfter is when to reconcile the job again, because no event may end its wait. It
	// is zero if there is no need, or there is an error.
	// It is half of the wait so far, between 2 seconds and 2 minutes, and no later than the next nudge or step of a stall. It is 10 seconds while
	// there is no group to join. So the work queue's default rate limiter will do.
	RequeueAfter time.Duration
	// Refusal is a terminal error: only an edit of the job can fix it. It matches [ErrInvalid],
	// [ErrImmutable] or [errors.ErrUnsupported], or is the API server's Invalid error. The condition
	// and one Warning event have its text.
	Refusal error

	decorator  decorator
	goAhead    bool
	liftsGates bool
	// heldBackMark is empty unless the gang gives way.
	heldBackMark string
	retriesPods  bool
	groupName    string
	generation   int64
}

// An Operation is what a call did to the stored group.
type Operation string

// The values of [Result.Operation].
const (
	OperationNone     Operation = ""
	OperationCreated  Operation = "Created"
	OperationUpdated  Operation = "Updated"
	OperationReleased Operation = "Released"
)

// DelayPodCreation reports whether the operator must not create pods now. Only
// creation waits: clean-up and status updates should go on.
func (r Result) DelayPodCreation() bool { return !r.goAhead }

// GiveWay reports whether the operator must delete the gang's unfinished pods now, because it has been stalled for
// longer than [Gang.Recovery] allows. That is no failure of the job. It stays true until they are all
// deleted, even if the gang looks mended, but for at most 16 minutes. Do not delete them by force: their processes may still run.
func (r Result) GiveWay() bool { return r.heldBackMark != "" }

// MustEnd is GiveWay for one of the gang's pods. It is false for one that has finished or terminates, and
// for one that [Manager.AdmitPod] has held back for the next attempt.
func (r Result) MustEnd(pod *corev1.Pod) bool {
	return r.GiveWay() && census.IsLive(pod) && pod.Annotations[keys.HeldBack] != r.heldBackMark
}

// RetryPodCreation is for pods that another controller creates, such as a Job's. That controller backs off after
// a pod has been refused. RetryPodCreation reports whether to wake it, because the gang lacks pods and has given way or will.
// It is true on every reconcile meanwhile, so leave some seconds between two wakings.
func (r Result) RetryPodCreation() bool { return r.retriesPods }

// HoldGates is for pods that were created with a scheduling gate, in place of a delay. It reports
// whether they must keep it: their group is not right yet, or some of its minimum do not exist.
func (r Result) HoldGates() bool { return !r.liftsGates }

// Condition returns the gang's state as a condition for meta.SetStatusCondition:
// True when it is scheduled or needs no gang, Unknown when it is admitted and the
// scheduler has said no more, and otherwise False.
func (r Result) Condition() metav1.Condition { return r.Status.condition(r.generation) }

// Decorate ties a template of the given role to the gang, wholly or not at all.
func (r Result) Decorate(template *corev1.PodTemplateSpec, role string) error {
	return r.decorator.decorate(template, Member{Role: role})
}

// DecorateObject is [Result.Decorate] for an object that has not been created yet. It decorates
// a Pod or a PodTemplateSpec, and the pod template of a typed Job, StatefulSet or Deployment.
// It refuses those kinds if they are unstructured, the other built-in kinds that have a pod template,
// a JobSet and a LeaderWorkerSet.
//
// A custom resource gets only the labels and annotations that a pod would, and role may then be empty.
// They tell its controller of the group. That controller must still decorate its own pods, with
// the Result of [Manager.Follow].
func (r Result) DecorateObject(object metav1.Object, role string) error {
	return r.decorator.decorateObject(object, role)
}

// NewPod returns a pod from the role's template, ready to be created. It is decorated, is
// controlled by the owner, and has the role label given to [PodsOf]. It has a GenerateName,
// which a Name overrides. NewPod fails while pod creation is delayed.
func (r Result) NewPod(role string) (*corev1.Pod, error) { return r.NewSubgroupPod(role, "") }

// NewSubgroupPod is [Result.NewPod] for a role with a [Subgroup]. The pod gets index as the value
// of its IndexLabel. Create the pods of spare replicas too: they wait until there is capacity for them.
func (r Result) NewSubgroupPod(role, index string) (*corev1.Pod, error) {
	if r.DelayPodCreation() {
		return nil, fmt.Errorf("pod creation is delayed: %s", r.Condition().Message)
	}
	return r.decorator.newPod(role, index)
}
