package harness

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// A storedSpec has the fields of all schedulers' PodGroups, spelled as their sources do. The API
// server prunes those that a scheduler's own CRD lacks.
type storedSpec struct {
	MinMember         int32               `json:"minMember"`
	MinResources      corev1.ResourceList `json:"minResources"`
	Queue             string              `json:"queue"`
	PriorityClassName string              `json:"priorityClassName"`

	// Coscheduling
	ScheduleTimeoutSeconds int32 `json:"scheduleTimeoutSeconds"`

	// Volcano
	MinTaskMember   map[string]int32 `json:"minTaskMember"`
	NetworkTopology *networkTopology `json:"networkTopology"`
	SubGroupPolicy  []struct {
		LabelSelector struct {
			MatchLabels map[string]string `json:"matchLabels"`
		} `json:"labelSelector"`
		SubGroupSize    int32            `json:"subGroupSize"`
		MatchLabelKeys  []string         `json:"matchLabelKeys"`
		NetworkTopology *networkTopology `json:"networkTopology"`
	} `json:"subGroupPolicy"`

	// KAI
	Preemptibility     string              `json:"preemptibility"`
	TopologyConstraint *topologyConstraint `json:"topologyConstraint"`
	SubGroups          []struct {
		Name               string              `json:"name"`
		MinMember          int32               `json:"minMember"`
		TopologyConstraint *topologyConstraint `json:"topologyConstraint"`
	} `json:"subGroups"`

	// Kubernetes
	SchedulingPolicy struct {
		Gang struct {
			MinCount int32 `json:"minCount"`
		} `json:"gang"`
	} `json:"schedulingPolicy"`
	SchedulingConstraints struct {
		Topology []struct {
			Key string `json:"key"`
		} `json:"topology"`
	} `json:"schedulingConstraints"`
	DisruptionMode struct {
		All *struct{} `json:"all"`
	} `json:"disruptionMode"`
}

type networkTopology struct {
	Mode            string `json:"mode"`
	HighestTierName string `json:"highestTierName"`
}

func (t *networkTopology) neutral() *podgroup.Topology {
	if t == nil {
		return nil
	}
	return &podgroup.Topology{Level: t.HighestTierName, Required: t.Mode == "hard"}
}

type topologyConstraint struct {
	Topology  string `json:"topology"`
	Required  string `json:"requiredTopologyLevel"`
	Preferred string `json:"preferredTopologyLevel"`
}

func (t *topologyConstraint) neutral() *podgroup.Topology {
	if t == nil || t.Topology == "" { // KAI ignores the levels without a topology's name
		return nil
	}
	return &podgroup.Topology{Level: t.Required + t.Preferred, Required: t.Required != ""}
}

// ReadGroup reads what the conformance suite checks of a stored group, with no code of its backend.
func (s Scheduler) ReadGroup(ctx context.Context, admin client.Client, key types.NamespacedName) (podgroup.Spec, error) {
	var group struct {
		Spec storedSpec `json:"spec"`
	}
	object, err := s.Get(ctx, admin, key)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &group)
	}
	stored := group.Spec
	spec := podgroup.Spec{
		MinMember: stored.MinMember, MinResources: stored.MinResources, Queue: stored.Queue, PriorityClassName: stored.PriorityClassName,
		ScheduleTimeout: time.Duration(stored.ScheduleTimeoutSeconds) * time.Second,
	}
	switch s.Backend {
	case "volcano":
		stored.readVolcano(&spec, object.GetLabels())
	case "kai":
		stored.readKAI(&spec)
	case "native":
		stored.readKubernetes(&spec)
	}
	return spec, err
}

func (s storedSpec) readVolcano(spec *podgroup.Spec, labels map[string]string) {
	const task = "volcano.sh/task-spec"
	if value, found := labels["volcano.sh/preemptable"]; found {
		spec.Preemptible = new(value == "true")
	}
	spec.Topology = s.NetworkTopology.neutral()
	for name, minimum := range s.MinTaskMember {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: name, MinMember: minimum})
	}
	for _, policy := range s.SubGroupPolicy {
		switch role := spec.Role(policy.LabelSelector.MatchLabels[task]); {
		case role == nil || len(policy.MatchLabelKeys) != 1:
		case policy.MatchLabelKeys[0] == task:
			role.Topology = policy.NetworkTopology.neutral()
		default:
			role.Subgroup = &podgroup.Subgroup{Size: policy.SubGroupSize, IndexLabel: policy.MatchLabelKeys[0], Topology: policy.NetworkTopology.neutral()}
		}
	}
}

func (s storedSpec) readKAI(spec *podgroup.Spec) {
	spec.Preemptible = map[string]*bool{"preemptible": new(true), "non-preemptible": new(false)}[s.Preemptibility]
	spec.Topology = s.TopologyConstraint.neutral()
	for _, subgroup := range s.SubGroups {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: subgroup.Name, MinMember: subgroup.MinMember, Topology: subgroup.TopologyConstraint.neutral()})
	}
}

func (s storedSpec) readKubernetes(spec *podgroup.Spec) {
	spec.MinMember = s.SchedulingPolicy.Gang.MinCount
	for _, level := range s.SchedulingConstraints.Topology {
		spec.Topology = &podgroup.Topology{Level: level.Key, Required: true}
	}
	if s.DisruptionMode.All != nil {
		spec.DisruptionMode = podgroup.DisruptAll
	}
}
