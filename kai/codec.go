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
	native.TopologyConstraint = o.encodeTopology(spec.Topology)
	if spec.Adopted {
		return native
	}
	// Every role is listed, also with a share of zero, so that any pod can name its own.
	for _, role := range spec.Roles {
		subgroup := SubGroup{Name: role.Name, MinMember: new(int32(0)), TopologyConstraint: o.encodeTopology(role.Topology)}
		if !role.Late {
			subgroup.MinMember = new(role.MinMember)
		}
		if len(role.SubgroupIndexes) == 0 {
			native.SubGroups = append(native.SubGroups, subgroup)
		}
	}
	for _, replicas := range spec.Subgroups() {
		if len(replicas.Indexes) > 0 {
			native.SubGroups = append(native.SubGroups, o.encodeReplicas(replicas)...)
		}
	}
	return native
}

// encodeReplicas returns a parent, and a child for each replica.
func (o Options) encodeReplicas(replicas podgroup.SubgroupSpec) []SubGroup {
	needed := (replicas.MinMember + replicas.Size - 1) / replicas.Size
	all := []SubGroup{{Name: replicas.Name, TopologyConstraint: o.encodeTopology(replicas.RoleTopology)}}
	for _, index := range replicas.Indexes {
		pods := max(replicas.Size-replicas.Excused[index], 0)
		if pods == 0 && needed > 0 { // KAI counts this child as placed
			needed++
		}
		all = append(all, SubGroup{Name: replicaName(replicas.Name, index), Parent: replicas.Name, MinMember: &pods, TopologyConstraint: o.encodeTopology(replicas.Topology)})
	}
	all[0].MinSubGroup = new(min(needed, int32(len(replicas.Indexes))))
	return all
}

func replicaName(subgroup, index string) string { return subgroup + "-" + index }

func (o Options) encodeTopology(topology *podgroup.Topology) *TopologyConstraint {
	switch {
	case topology == nil:
		return nil
	case topology.Required:
		return &TopologyConstraint{Topology: o.Topology, RequiredTopologyLevel: topology.Level}
	default:
		return &TopologyConstraint{Topology: o.Topology, PreferredTopologyLevel: topology.Level}
	}
}

// decode leaves out replicas, which the store has in its record.
func decode(native *PodGroupSpec) podgroup.Spec {
	spec := podgroup.Spec{MinMember: native.MinMember, Queue: native.Queue, PriorityClassName: native.PriorityClassName}
	spec.Preemptible, spec.Topology = decodePreemptibility(native.Preemptibility), decodeTopology(native.TopologyConstraint)
	for _, subgroup := range native.SubGroups {
		if subgroup.Parent == "" && subgroup.MinSubGroup == nil {
			spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: subgroup.Name, MinMember: ptr.Deref(subgroup.MinMember, 0), Topology: decodeTopology(subgroup.TopologyConstraint)})
		}
	}
	return spec
}

func decodeTopology(constraint *TopologyConstraint) *podgroup.Topology {
	if constraint == nil || constraint.Topology == "" {
		return nil
	}
	return &podgroup.Topology{Level: cmp.Or(constraint.RequiredTopologyLevel, constraint.PreferredTopologyLevel), Required: constraint.RequiredTopologyLevel != ""}
}

const (
	preemptible    = "preemptible"
	nonPreemptible = "non-preemptible"
	// semiPreemptible protects the gang's minimum alone. The neutral model lacks it, so it stays a label.
	semiPreemptible = "semi-preemptible"
)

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
		status := podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: strings.TrimSpace(condition.Message), SchedulerMessage: condition.Message}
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
