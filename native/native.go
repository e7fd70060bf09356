// Package native is the backend for Kubernetes' own gang scheduling
// (scheduling.k8s.io/v1beta1, from Kubernetes 1.37).
//
// # Group
//
// A PodGroup holds the minimum, the priority class, the disruption mode and a required topology.
//
// # Pods
//
// Pods get spec.schedulingGroup and the group's priority class: the scheduler refuses
// a gang whose priorities differ. A gang that names no class takes its templates'.
// Their creation is never delayed: the scheduler looks at a group only through its pods.
//
// # Limits
//
// The API server, scheduler and controller manager need the GenericWorkload gate, and
// topology needs TopologyAwareWorkloadScheduling. A server without that gate drops the topology, and the
// gang is then refused. A server before 1.37 gives [podgroup.ErrNotInstalled].
//
// Only the minimum can change; any other change is [podgroup.ErrImmutable]. A released group terminates until
// its pods are gone. If its job is created again, pods from a decorated template can bind under the
// old minimum before the next reconcile.
//
// Two priority classes in one gang are invalid even if their values are equal, and so are two scheduler
// names. Before Kubernetes 1.38, the system priority classes are too high for a group.
package native

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/backend/store"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "native"

var version = schema.GroupVersion{Group: "scheduling.k8s.io", Version: "v1beta1"}

// Options configure the backend. The zero value suits a stock cluster.
type Options struct {
	// SchedulerName is a kube-scheduler profile. By default pods keep their own.
	SchedulerName string
}

type backend struct {
	*store.Store[PodGroupSpec, PodGroupStatus]
	schedulerName string
}

var _ interface {
	podgroup.Preparer
	podgroup.Interpreter
	podgroup.MemberReader
} = (*backend)(nil)

// New returns the backend, and makes no request. With a nil cluster it can only
// plan, validate and decorate.
func New(cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	schedulerName := options.SchedulerName
	if err := names.Option("SchedulerName", schedulerName); err != nil {
		return nil, err
	}
	return &backend{schedulerName: schedulerName, Store: store.New(cluster, store.Kind[PodGroupSpec, PodGroupStatus]{
		Description: podgroup.Description{
			Name:          Name,
			SchedulerName: schedulerName,
			Features:      []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeaturePriority, podgroup.FeatureRequiredTopology, podgroup.FeatureDisruptionMode},

			CountsTerminatingPods: true,
		},
		Version: version,
		Fields: map[string]podgroup.Feature{
			"priorityClassName":     podgroup.FeaturePriority,
			"disruptionMode":        podgroup.FeatureDisruptionMode,
			"schedulingConstraints": podgroup.FeatureRequiredTopology,
		},
		Encode:       encode,
		Decode:       decode,
		DecodeStatus: decodeStatus,
	})}, nil
}

// Customize returns an extension that edits the native spec after gangkit has filled
// it in. edit must give the same result each time.
func Customize(edit func(*PodGroupSpec)) podgroup.Extension { return extension.New(Name, edit) }

// Object returns the native object of a group from Manager.Observe, Get or List.
func Object(group *podgroup.PodGroup) (*PodGroup, error) {
	return store.Object[PodGroup](group, version)
}

func encode(spec *podgroup.Spec) PodGroupSpec {
	native := PodGroupSpec{
		SchedulingPolicy:  SchedulingPolicy{Gang: &GangPolicy{MinCount: spec.MinMember}},
		PriorityClassName: spec.PriorityClassName,
	}
	if spec.Topology != nil {
		native.SchedulingConstraints = &SchedulingConstraints{Topology: []TopologyConstraint{{Key: spec.Topology.Level}}}
	}
	switch spec.DisruptionMode {
	case podgroup.DisruptSingle:
		native.DisruptionMode = &DisruptionMode{Single: &struct{}{}}
	case podgroup.DisruptAll:
		native.DisruptionMode = &DisruptionMode{All: &struct{}{}}
	}
	return native
}

func decode(native *PodGroupSpec) podgroup.Spec {
	spec := podgroup.Spec{MinMember: ptr.Deref(native.SchedulingPolicy.Gang, GangPolicy{}).MinCount, PriorityClassName: native.PriorityClassName}
	if constraints := native.SchedulingConstraints; constraints != nil && len(constraints.Topology) > 0 {
		spec.Topology = &podgroup.Topology{Level: constraints.Topology[0].Key, Required: true}
	}
	switch mode := ptr.Deref(native.DisruptionMode, DisruptionMode{}); {
	case mode.All != nil:
		spec.DisruptionMode = podgroup.DisruptAll
	case mode.Single != nil:
		spec.DisruptionMode = podgroup.DisruptSingle
	}
	return spec
}

func decodeStatus(native *PodGroupStatus) podgroup.Status {
	switch condition := meta.FindStatusCondition(native.Conditions, "PodGroupInitiallyScheduled"); {
	case condition == nil:
		return podgroup.AdmittedStatus()
	case condition.Status == metav1.ConditionTrue:
		return podgroup.ScheduledStatus()
	// From 1.38, a mix of priorities or of schedulers has a reason of its own.
	case condition.Reason == corev1.PodReasonSchedulerError || condition.Reason == "PodGroupError":
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonSchedulerError, Message: condition.Message, SchedulerMessage: condition.Message}
	default:
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: condition.Message, SchedulerMessage: condition.Message}
	}
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	edits := []decorate.Edit{
		decorate.SchedulerName(b.schedulerName, member.SchedulerPolicy),
		decorate.SchedulingGroup(member.Group.Name),
	}
	if member.Spec != nil { // also with no class, which a template's own would differ from
		edits = append(edits, decorate.PriorityClass(member.Spec.PriorityClassName))
	}
	return decorate.Apply(template, edits...)
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return ptr.Deref(ptr.Deref(pod.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName, ""), ""
}

// Prepare gives the group its pods' priority class. It refuses a mix of classes or of
// schedulers, which the API server would accept, and with which the gang would wait for ever.
func (b *backend) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	spec := &group.Spec
	var scheduler string
	for i, role := range spec.Roles {
		// An empty role counts too: the class cannot change when it is scaled up.
		if role.Template == nil {
			continue
		}
		class := role.Template.Spec.PriorityClassName
		if spec.PriorityClassName = cmp.Or(spec.PriorityClassName, class); class != "" && class != spec.PriorityClassName {
			return nil, mixed(i, "priorityClassName", class, spec.PriorityClassName)
		}
		own := cmp.Or(role.SchedulerName, corev1.DefaultSchedulerName)
		if scheduler = cmp.Or(scheduler, own); own != scheduler {
			return nil, mixed(i, "schedulerName", own, scheduler)
		}
	}
	return nil, nil
}

func mixed(role int, name, value, others string) error {
	return contract.Invalid(field.Invalid(field.NewPath("roles").Index(role).Child("template", "spec", name), value,
		fmt.Sprintf("must be %q like the rest of the gang: Kubernetes does not schedule a group whose members differ in this", others)))
}
