package volcano

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/podgroup"
)

func (o Options) encode(spec *podgroup.Spec) v1beta1.PodGroupSpec {
	native := v1beta1.PodGroupSpec{
		MinMember:         spec.MinMember,
		Queue:             spec.Queue,
		PriorityClassName: spec.PriorityClassName,
		NetworkTopology:   encodeTopology(spec.Topology),
	}
	if len(spec.MinResources) > 0 {
		native.MinResources = new(spec.MinResources.DeepCopy())
		if o.QuotaKeys {
			addQuotaKeys(*native.MinResources, spec)
		}
	}
	if spec.Adopted {
		return native
	}
	// The shares add up to minMember. Were it less, Volcano would ignore them all.
	native.MinTaskMember = map[string]int32{}
	for _, role := range spec.Roles {
		share := role.MinMember
		if role.Late {
			share = 0
		}
		if share > 0 && namesTask(&role) {
			native.MinTaskMember[role.Name] = share
		}
		// Volcano has no level for a role. All of its pods have the same task, and so make one subgroup.
		if role.Topology != nil && role.Subgroup == nil {
			native.SubGroupPolicy = append(native.SubGroupPolicy, encodePolicy(podgroup.SubgroupSpec{
				Subgroup: podgroup.Subgroup{Name: role.Name, Size: max(share, 1), IndexLabel: taskKey, Topology: role.Topology},
				Roles:    []string{role.Name}, MinMember: share,
			}))
		}
	}
	for _, subgroup := range spec.Subgroups() {
		native.SubGroupPolicy = append(native.SubGroupPolicy, encodePolicy(subgroup))
	}
	return native
}

func encodePolicy(subgroup podgroup.SubgroupSpec) v1beta1.SubGroupPolicySpec {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{taskKey: subgroup.Roles[0]}}
	if len(subgroup.Roles) > 1 {
		selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: taskKey, Operator: metav1.LabelSelectorOpIn, Values: subgroup.Roles}}}
	}
	return v1beta1.SubGroupPolicySpec{
		Name:            subgroup.Name,
		SubGroupSize:    new(subgroup.Size),
		MinSubGroups:    new(subgroup.MinMember / subgroup.Size),
		LabelSelector:   selector,
		MatchLabelKeys:  []string{subgroup.IndexLabel},
		NetworkTopology: encodeTopology(subgroup.Topology),
	}
}

func addQuotaKeys(total corev1.ResourceList, spec *podgroup.Spec) {
	var pods int64
	for _, role := range spec.Roles {
		pods += int64(min(role.MinMember+role.Deferred, cmp.Or(role.Replicas, role.MinMember))) // a share also covers earlier waves
	}
	added := corev1.ResourceList{
		corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI),
		"count/pods":        *resource.NewQuantity(pods, resource.DecimalSI),
	}
	for name, amount := range total {
		if !podsize.IsQuotaKey(name) && name != corev1.ResourcePods {
			added[corev1.DefaultResourceRequestsPrefix+name] = amount
		}
	}
	for name, amount := range added {
		if _, given := total[name]; !given {
			total[name] = amount
		}
	}
}

func encodeTopology(topology *podgroup.Topology) *v1beta1.NetworkTopologySpec {
	if topology == nil {
		return nil
	}
	native := &v1beta1.NetworkTopologySpec{Mode: v1beta1.SoftNetworkTopologyMode}
	if topology.Required {
		native.Mode = v1beta1.HardNetworkTopologyMode
	}
	if tier, err := strconv.Atoi(topology.Level); err == nil {
		native.HighestTierAllowed = &tier
	} else {
		native.HighestTierName = topology.Level
	}
	return native
}

func decode(native *v1beta1.PodGroupSpec) podgroup.Spec {
	spec := podgroup.Spec{
		MinMember:         native.MinMember,
		MinResources:      ptr.Deref(native.MinResources, nil),
		Queue:             native.Queue,
		PriorityClassName: native.PriorityClassName,
		Topology:          decodeTopology(native.NetworkTopology),
	}
	for _, task := range slices.Sorted(maps.Keys(native.MinTaskMember)) {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: task, MinMember: native.MinTaskMember[task]})
	}
	for _, policy := range native.SubGroupPolicy {
		if policy.LabelSelector == nil || policy.LabelSelector.MatchLabels[taskKey] != policy.Name || len(policy.MatchLabelKeys) != 1 {
			continue // not a role's subgroups
		}
		if spec.Role(policy.Name) == nil {
			spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: policy.Name})
		}
		if policy.MatchLabelKeys[0] == taskKey {
			spec.Role(policy.Name).Topology = decodeTopology(policy.NetworkTopology)
			continue
		}
		spec.Role(policy.Name).Subgroup = &podgroup.Subgroup{
			Size:       ptr.Deref(policy.SubGroupSize, 1),
			IndexLabel: policy.MatchLabelKeys[0],
			Topology:   decodeTopology(policy.NetworkTopology),
		}
	}
	return spec
}

func decodeTopology(native *v1beta1.NetworkTopologySpec) *podgroup.Topology {
	if native == nil {
		return nil
	}
	topology := &podgroup.Topology{Level: native.HighestTierName, Required: native.Mode != v1beta1.SoftNetworkTopologyMode}
	if topology.Level == "" && native.HighestTierAllowed != nil {
		topology.Level = strconv.Itoa(*native.HighestTierAllowed)
	}
	return topology
}
