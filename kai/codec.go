package kai

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/podgroup"
)

func (o Options) encode(spec *podgroup.Spec) PodGroupSpec {
	native := PodGroupSpec{
		MinMember: spec.MinMember, Queue: spec.Queue, PriorityClassName: spec.PriorityClassName, Preemptibility: encodePreemptibility(spec.Preemptible),
		StalenessGracePeriod: &metav1.Duration{Duration: -time.Second}, // never evict
	}
	switch topology := spec.Topology; {
	case topology == nil:
	case topology.Required:
		native.TopologyConstraint = &TopologyConstraint{Topology: o.Topology, RequiredTopologyLevel: topology.Level}
	default:
		native.TopologyConstraint = &TopologyConstraint{Topology: o.Topology, PreferredTopologyLevel: topology.Level}
	}
	if spec.Adopted {
		return native
	}
	// Every role is listed, also with a share of zero, so that any pod can name its own.
	for _, role := range spec.Roles {
		subgroup := SubGroup{Name: role.Name, MinMember: new(int32(0))}
		if !role.Late {
			subgroup.MinMember = new(role.MinMember)
		}
		native.SubGroups = append(native.SubGroups, subgroup)
	}
	return native
}

func decode(native *PodGroupSpec) podgroup.Spec {
	spec := podgroup.Spec{MinMember: native.MinMember, Queue: native.Queue, PriorityClassName: native.PriorityClassName}
	spec.Preemptible = decodePreemptibility(native.Preemptibility)
	if constraint := native.TopologyConstraint; constraint != nil && constraint.Topology != "" {
		spec.Topology = &podgroup.Topology{
			Level:    cmp.Or(constraint.RequiredTopologyLevel, constraint.PreferredTopologyLevel),
			Required: constraint.RequiredTopologyLevel != "",
		}
	}
	for _, subgroup := range native.SubGroups {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: subgroup.Name, MinMember: ptr.Deref(subgroup.MinMember, 0)})
	}
	return spec
}

const preemptible, nonPreemptible = "preemptible", "non-preemptible"

func encodePreemptibility(may *bool) string {
	switch {
	case may == nil:
		return ""
	case *may:
		return preemptible
	default:
		return nonPreemptible
	}
}

func decodePreemptibility(value string) *bool {
	if value != preemptible && value != nonPreemptible {
		return nil
	}
	return new(value == preemptible)
}

func inspect(object *unstructured.Unstructured, _ *PodGroupStatus) (started, evictsPartial bool) {
	_, started, _ = unstructured.NestedString(object.Object, "metadata", "annotations", lastStartAnnotation)
	gracePeriod, _, _ := unstructured.NestedString(object.Object, "spec", stalenessField)
	return started, !strings.HasPrefix(gracePeriod, "-")
}

func decodeStatus(native *PodGroupStatus) podgroup.Status {
	for _, condition := range native.SchedulingConditions {
		if condition.Type != "UnschedulableOnNodePool" || condition.Status != corev1.ConditionTrue {
			continue
		}
		status := podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: strings.TrimSpace(condition.Message)}
		for _, cause := range condition.Reasons {
			switch cause.Reason {
			case "QueueDoesNotExist":
				status.Reason = podgroup.ReasonQueueNotFound
			case "OverLimit", "NonPreemptibleOverQuota":
				status.Reason = podgroup.ReasonOverCapacity
			}
		}
		return status
	}
	return podgroup.AdmittedStatus()
}
