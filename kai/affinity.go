package kai

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// KAI v0.17 ties new pods to a domain only through bound pods of their own role or replica. It would
// put a spare replica, or a role or replica that is recreated, into any domain that has room.
const (
	gangLabel     = keys.Group
	replicasLabel = keys.Prefix + "subgroup"
)

// keepInDomain adds a pod affinity for a required topology that spans several roles or replicas.
// The template's maps must be its own.
func keepInDomain(template *corev1.PodTemplateSpec, member podgroup.Member) {
	if !canLeaveDomain(member) {
		return
	}
	// There can be only one term, since a pod counts only if it matches all. A role's domain lies within the gang's.
	topology := member.Spec.Topology
	siblings := map[string]string{gangLabel: podgroup.GroupName(member.Group.Name)}
	if role := member.Spec.Role(member.Role); listsReplicas(*role) && role.Topology != nil && role.Topology.Required {
		name := strings.ToLower(cmp.Or(role.Subgroup.Name, role.Name))
		metav1.SetMetaDataLabel(&template.ObjectMeta, gangLabel, siblings[gangLabel])
		metav1.SetMetaDataLabel(&template.ObjectMeta, replicasLabel, name)
		if len(role.SubgroupIndexes) > 1 { // a sole replica that is recreated has only other roles to go by
			topology = role.Topology
			siblings[replicasLabel] = name
		}
	}
	requireAffinity(template, topology, siblings)
}

func canLeaveDomain(member podgroup.Member) bool {
	spec := member.Spec
	if spec == nil || spec.Adopted || spec.Role(member.Role) == nil {
		return false
	}
	if slices.ContainsFunc(spec.Roles, listsReplicas) {
		return true
	}
	// KAI's own annotations may name a level by an alias, which no node has as a label.
	mayBeAlias := spec.Topology != nil && slices.Contains(spec.Inherited, "topology") && !strings.Contains(spec.Topology.Level, "/")
	return member.AllowsAffinity && len(spec.Roles) > 1 && !mayBeAlias
}

func listsReplicas(role podgroup.RoleSpec) bool {
	return role.Subgroup != nil && len(role.SubgroupIndexes) > 0
}

func requireAffinity(template *corev1.PodTemplateSpec, topology *podgroup.Topology, siblings map[string]string) {
	if topology == nil || !topology.Required {
		return
	}
	for key, value := range siblings {
		metav1.SetMetaDataLabel(&template.ObjectMeta, key, value)
	}
	affinity := ptr.Deref(template.Spec.Affinity.DeepCopy(), corev1.Affinity{})
	affinity.PodAffinity = cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{})
	terms := &affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	term := corev1.PodAffinityTerm{TopologyKey: topology.Level, LabelSelector: &metav1.LabelSelector{MatchLabels: siblings}}
	if !slices.ContainsFunc(*terms, func(held corev1.PodAffinityTerm) bool { return equality.Semantic.DeepEqual(held, term) }) {
		*terms = append(*terms, term)
	}
	template.Spec.Affinity = &affinity
}
