package podgroup

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Preparer is a [Backend] whose scheduler has rules of its own.
type Preparer interface {
	// Prepare checks a resolved group against them and may complete its Spec. It
	// runs on every reconcile, so it does no I/O.
	Prepare(group *PodGroup) ([]Warning, error)
}

// A Renderer is a [Backend] that can show what Create would write.
type Renderer interface {
	// Render does no I/O.
	Render(group *PodGroup) ([]*unstructured.Unstructured, error)
}

// An Explainer is a [Backend] that can find out more than a group's Status says.
type Explainer interface {
	// Explain tells of a group that is not scheduled, or returns the zero Status if it has
	// nothing to add. It is called on every reconcile of every waiting job, so it should share
	// its reads among them, and not wait for a slow one.
	Explain(ctx context.Context, group *PodGroup) (Status, error)
}

// An Interpreter is a [Backend] that can put its scheduler's messages into plain words.
type Interpreter interface {
	// Interpret returns one sentence of at most 300 bytes that starts with the cause of the wait,
	// or "" if it does not recognise the message. It does no I/O.
	Interpret(request InterpretRequest) string
}

// An InterpretRequest is a scheduler's message about a gang.
type InterpretRequest struct {
	Spec *Spec
	// Message is from a pod, a group or a webhook.
	Message string
	// GroupMessage is the group's own [Status.SchedulerMessage], if it has one.
	GroupMessage string
	// Bound is how many of the group's pods are known to have a node.
	Bound int32
}

// A Nudger is a [Backend] whose scheduler can overlook a gang that has come to fit.
type Nudger interface {
	// Nudge makes the scheduler try the group's pods again, unless it did so
	// recently, and returns the time until the next nudge is due. It is called on every
	// reconcile of every job whose pods are refused. The group's Spec.MinMember is the
	// number of pods that wait, and it is Started if others are bound.
	Nudge(ctx context.Context, group *PodGroup) (time.Duration, error)
}

// An Acknowledger is a [Backend] whose scheduler shows which minimum it goes by.
type Acknowledger interface {
	// Acknowledged reports whether the scheduler has named the group's minimum since it was updated. It is called only for
	// a few seconds after that, and only while scheduling gates keep the gang below that minimum.
	Acknowledged(ctx context.Context, group *PodGroup, updated time.Time) (bool, error)
}

// A MemberReader is a [Backend] that can tell which group a pod is in. Without it, the Manager
// takes every pod of a job to be in the job's group.
type MemberReader interface {
	// ReadMember returns the group and the role that the scheduler reads from a pod, or
	// "" for either. Without [FeatureStorage], the group is the [Spec.RunID].
	ReadMember(pod *corev1.Pod) (group, role string)
}

// A Resizer is a [Backend] that can change a group's minimums and leave all else as it is. The
// Manager calls Resize when a job with pods opts out, or its edit is refused.
type Resizer interface {
	// Resize takes a group from Get, in whose Spec only MinMember, MinResources and the roles'
	// MinMember have been changed. If the stored UID is not group's, apierrors.IsConflict holds.
	Resize(ctx context.Context, group *PodGroup) error
}

// A Claimer is a [Backend] that can give an owner to a group that has none.
type Claimer interface {
	// Claim sets the stored group's owner references to group's. If the stored UID is not
	// group's, or the stored group has an owner, apierrors.IsConflict holds for the error.
	Claim(ctx context.Context, group *PodGroup) error
}

// A Checker is a [Backend] that can tell at start-up whether it will work.
type Checker interface {
	// Check returns the errors that [Manager.Check] documents.
	Check(ctx context.Context, request CheckRequest) error
}

// A CheckRequest says where an operator works.
type CheckRequest struct {
	// Namespace is empty for all namespaces.
	Namespace string
}

// A Syncer is a [Backend] that reads from a cache. [Manager.Source] makes the controller wait for it.
type Syncer interface {
	// WaitForSync returns when the cache has synced, or is known not to start.
	WaitForSync(ctx context.Context) error
}

// A ClusterProvider is a [Backend] made from a [Cluster]. The Manager takes its default
// scheme from there, and its default event recorder if the cluster is also a
// controller-runtime recorder.Provider.
type ClusterProvider interface {
	// Cluster may return nil.
	Cluster() Cluster
}
