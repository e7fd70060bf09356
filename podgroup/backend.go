package podgroup

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/decorate"
)

// A Backend speaks to one gang scheduler. Operators use it through a [Manager];
// package conformance checks an implementation.
//
// A Backend must:
//   - be safe for concurrent use;
//   - leave its arguments unchanged, except for the template that it decorates;
//   - keep no reference to an argument or to a result;
//   - show its own writes in later reads, also a write whose reply was lost;
//   - refuse a spec that needs a feature it lacks, as [Description.Supports] does.
//
// Its reads may lag behind other writers. It may assume that the Manager has checked who owns a group.
//
// This interface will never gain a method. Further abilities are the optional
// interfaces [Preparer], [Renderer], [Explainer], [Interpreter], [Nudger], [Acknowledger],
// [MemberReader], [Resizer], [Claimer], [SettingsDecorator], [Checker], [Syncer] and [ClusterProvider].
//
// A type that wraps a Backend, as for tracing, keeps those abilities by having the method
//
//	Unwrap() Backend
//
// The Manager uses each ability of the outermost Backend that has it.
type Backend interface {
	// Describe returns the same description on every call.
	Describe() Description

	// Create stores a new group, with an empty native status. If the name is
	// taken, apierrors.IsAlreadyExists holds for the error.
	Create(ctx context.Context, group *PodGroup) (WriteResult, error)
	// Get returns a group, or an error for which apierrors.IsNotFound holds.
	Get(ctx context.Context, request GetRequest) (*PodGroup, error)
	// Update makes the stored spec, labels and annotations match group's, and
	// writes nothing if they do. It removes what an earlier write set and group
	// lacks, except for the queue. It keeps the status, the owners and whatever
	// others set. If the stored UID is not group's, apierrors.IsConflict holds.
	Update(ctx context.Context, group *PodGroup) (WriteResult, error)
	// Delete deletes a group. If the stored UID is not the request's,
	// apierrors.IsConflict holds; if there is no group, apierrors.IsNotFound.
	Delete(ctx context.Context, request DeleteRequest) error
	// List returns groups ordered by namespace and name.
	List(ctx context.Context, request ListRequest) ([]*PodGroup, error)
	// Watch returns at once, and calls handler until ctx ends: when a group
	// appears, goes, or changes in its metadata, spec or neutral Status. Get shows
	// the change by then. The handler must not block.
	Watch(ctx context.Context, handler func(Event)) error

	// DelayPodCreation reports whether the scheduler has yet to admit the group.
	// It is true for nil.
	DelayPodCreation(group *PodGroup) bool
	// Decorate ties a template to its group, wholly or not at all, with no I/O.
	Decorate(template *corev1.PodTemplateSpec, member Member) error
}

// A Description is a backend as data.
type Description struct {
	// Name is the backend's value in flags and metrics, such as "volcano".
	Name string
	// SchedulerName is what pods get. When empty, any scheduler will do.
	SchedulerName string
	Features      []Feature
	// CountsSucceededPods is set if the scheduler counts succeeded pods towards the
	// minimum. The Manager sizes the group so that the pods still to run bind together either way.
	CountsSucceededPods bool
	// CountsTerminatingPods is set if it counts a pod for as long as that is on a node. The Manager then
	// raises the minimum by their number, so that their replacements bind together.
	CountsTerminatingPods bool
	// ReservesOnlyAtMinimum is set if the scheduler keeps no room for a started gang that is below its minimum, nor
	// for a pod with a scheduling gate. The pods of a later stage then join the stored minimum only as they are bound.
	ReservesOnlyAtMinimum bool
	// SiblingPhrases are substrings of the scheduler's messages. They identify a pod that was rejected
	// only because another pod of the gang did not fit. The Manager reports that other pod's message.
	SiblingPhrases []string
	// UsesPlaceholders is set if the scheduler reserves a gang's nodes with pods of its own, and says
	// nothing of the job's pods until those are placed.
	UsesPlaceholders bool
	// FailureReasons are the status.reason of pods that the scheduler fails when it gives their gang up.
	FailureReasons []string
	// PreemptionNeeds, if set, is a clause that says what the scheduler needs in order to
	// preempt for a gang. The Manager passes it on while a gang with a priority class waits.
	PreemptionNeeds string
	// Rules are the RBAC permissions that the backend uses.
	Rules []rbacv1.PolicyRule
}

// A GetRequest names a group to read.
type GetRequest struct {
	Key types.NamespacedName
	// Brief allows the backend to fill in only the group's name, namespace, UID,
	// creation and deletion times, owners, Status, Started, EvictsPartial, MadeByScheduler, Spec.Inherited
	// and the annotation gangkit.github.io/recovery.
	Brief bool
	// Stale allows an answer that lags behind the backend's own writes. It asks that no
	// request be made.
	Stale bool
	// LastDeleted asks for the owners and settings of a group that has just been deleted, whose gang
	// may still run. A backend that does not remember them returns NotFound.
	LastDeleted bool
}

// A ListRequest selects groups. The zero value selects all.
type ListRequest struct {
	Namespace string
	// OwnerUID selects groups that have an owner reference with this UID. The
	// cost must not grow with the number of other groups.
	OwnerUID types.UID
	// NamePrefix selects groups whose names start with it. Every reconcile can find the groups of
	// a gang's spare replicas and of its runs by it, so it should be cheap too.
	NamePrefix string
	// Brief is as in [GetRequest].
	Brief bool
}

// A DeleteRequest names a group to delete.
type DeleteRequest struct {
	Key types.NamespacedName
	// UID is required.
	UID types.UID
}

// A WriteResult describes a group after Create or Update.
type WriteResult struct {
	UID    types.UID
	Status Status
	// Changed is false if nothing had to be written.
	Changed bool
	// Adopted is the stored group's [Spec.Adopted].
	Adopted bool
	// Unkept lists what the server dropped or altered, such as a field that its
	// CRD is too old for. Every later Update with the same spec repeats it.
	Unkept []UnkeptField
}

// An UnkeptField is a native field that was written and not stored.
type UnkeptField struct {
	// Path is the native field, such as spec.subGroupPolicy.
	Path string
	// Feature is what the field expresses, if it is part of the neutral model. It is
	// FeatureRequiredTopology for any field that held a required topology.
	Feature Feature
}

// A Member places a pod in a group.
type Member struct {
	Group types.NamespacedName
	// Role may be in any case. It is empty for an object that has pods of several roles.
	Role string
	// Spec is the group's, or nil if the caller knows only names. A backend that
	// cannot do without it returns [errors.ErrUnsupported].
	Spec *Spec
	// PreviousRunID, if set, is the template's present run id, which Spec.RunID may replace.
	PreviousRunID string
	// SchedulerPolicy applies to a template that names another scheduler. A
	// Manager sets it from its [Options].
	SchedulerPolicy decorate.SchedulerPolicy
	// AllowsAffinity lets the backend add the label gangkit.github.io/group, and a pod affinity to it. It is set
	// for one new pod whose siblings have that label too. A template must be decorated alike by
	// every release, since a change can restart its pods.
	AllowsAffinity bool

	isPod bool
	// ownerName is set by MemberOf, so that a Manager can apply its convention.
	ownerName string
}
