package podgroup

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// A PodGroup is a scheduler's group object in neutral terms.
type PodGroup struct {
	metav1.ObjectMeta
	Spec   Spec
	Status Status
	// Started is set if the scheduler says that it has bound the gang at some time. In
	// Create, it says that the gang's pods are bound already.
	Started bool
	// EvictsPartial is set if the scheduler evicts this group's pods when fewer than its
	// minimum are bound. The Manager then never raises the minimum above the bound pods.
	EvictsPartial bool
	// MadeByScheduler is set on a group that the scheduler's own controller made for pods that
	// name none. It has their owner, and is not the operator's to delete.
	MadeByScheduler bool
	// Unkept is what the last [WriteResult] had. A write ignores it.
	Unkept []UnkeptField
	// Native is a copy of the stored object, set by Get and List. Each backend's
	// package has an Object function that gives it a type.
	Native *unstructured.Unstructured
}

// A Spec is a [Gang] with every default resolved. Read back from a backend, it
// holds as much as the native object does.
type Spec struct {
	// MinMember is how many pods must start together. It is at least 1.
	MinMember int32
	// MinResources is empty when the scheduler is to check none.
	MinResources corev1.ResourceList
	Roles        []RoleSpec
	// NeedsRoleMinimums is set when the job asked for a role's minimum that
	// MinMember alone does not guarantee.
	NeedsRoleMinimums bool
	// Adopted is set on a group that was created without per-role minimums, as by
	// other code. Its running pods may not name their roles, so it never gets any, nor subgroups.
	Adopted bool

	Queue             string
	PriorityClassName string
	Preemptible       *bool
	DisruptionMode    DisruptionMode
	// ScheduleTimeout is in whole seconds.
	ScheduleTimeout time.Duration
	Topology        *Topology
	RunID           string
	Extensions      []Extension
	// Inherited names the settings that came from the scheduler's own labels and annotations, such as
	// queue or labels[key]. A backend stores it with the group, so that a setting outlasts its label.
	Inherited []string
}

// A RoleSpec is a resolved [Role].
type RoleSpec struct {
	// Name is in lower case.
	Name     string
	Replicas int32
	// MinMember is the role's part of the group's minimum. Those of the roles that
	// are not late add up to the group's MinMember, unless they are all zero.
	MinMember int32
	// Late is set while the gang does not wait for the role's pods, and only keeps room for MinMember of them.
	Late bool
	// Deferred is the number of pods that cannot be created yet. The group keeps room for them beyond MinMember.
	Deferred int32
	// Varied is [Role.Varied].
	Varied bool
	// PodResources are the effective requests of one pod.
	PodResources corev1.ResourceList
	Topology     *Topology
	Subgroup     *Subgroup
	// SubgroupIndexes is empty unless the replicas are listed. See [Spec.Subgroups].
	SubgroupIndexes []string
	// Excused maps a subgroup's index to a number of its pods. The scheduler must not wait for
	// those, as when they have succeeded.
	Excused map[string]int32
	// SchedulerName is what the role's pods will have. It is empty if there is no
	// Template, or if neither that nor the backend names a scheduler.
	SchedulerName string
	// Template is the caller's own, or nil. A backend may read it during a call,
	// and must neither change nor keep it.
	Template *corev1.PodTemplateSpec
}

// Key returns the group's namespace and name.
func (g *PodGroup) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: g.Namespace, Name: g.Name}
}

// OwnedBy reports whether the group belongs to the object with that UID: the
// object is its controller or, if it has no controller, one of its owners.
func (g *PodGroup) OwnedBy(owner types.UID) bool {
	if controller := metav1.GetControllerOfNoCopy(g); controller != nil {
		return controller.UID == owner
	}
	return slices.ContainsFunc(g.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

// Role returns the role of that name, in any case, or nil.
func (s *Spec) Role(name string) *RoleSpec {
	for i := range s.Roles {
		if strings.EqualFold(s.Roles[i].Name, name) {
			return &s.Roles[i]
		}
	}
	return nil
}

// DeepCopy returns a copy that shares only the extensions, which are immutable.
func (g *PodGroup) DeepCopy() *PodGroup {
	if g == nil {
		return nil
	}
	out := &PodGroup{ObjectMeta: *g.ObjectMeta.DeepCopy(), Spec: g.Spec, Status: g.Status, Native: g.Native.DeepCopy()}
	out.Started = g.Started
	out.EvictsPartial = g.EvictsPartial
	out.MadeByScheduler = g.MadeByScheduler
	out.Unkept = slices.Clone(g.Unkept)
	out.Spec.MinResources = g.Spec.MinResources.DeepCopy()
	out.Spec.Topology = clone(g.Spec.Topology)
	out.Spec.Preemptible = clone(g.Spec.Preemptible)
	out.Spec.Inherited = slices.Clone(g.Spec.Inherited)
	out.Spec.Extensions = slices.Clone(g.Spec.Extensions)
	out.Spec.Roles = slices.Clone(g.Spec.Roles)
	for i := range out.Spec.Roles {
		role := &out.Spec.Roles[i]
		role.PodResources = role.PodResources.DeepCopy()
		role.Topology = clone(role.Topology)
		role.Subgroup = role.Subgroup.clone()
		role.SubgroupIndexes = slices.Clone(role.SubgroupIndexes)
		role.Excused = maps.Clone(role.Excused)
		role.Template = role.Template.DeepCopy()
	}
	return out
}

func clone[T Topology | bool](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

func (s *Subgroup) clone() *Subgroup {
	if s == nil {
		return nil
	}
	return &Subgroup{Name: s.Name, Size: s.Size, IndexLabel: s.IndexLabel, Topology: clone(s.Topology)}
}
