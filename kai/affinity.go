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

// KAI v0.17 ties new pods to a domain only through bound pods of their own replica. It would put
// a spare replica, or one that is recreated, into any domain that has room.
const (
	gangLabel     = keys.Prefix + "group"
	replicasLabel = keys.Prefix + "subgroup"
)

// keepInDomain adds a pod affinity for a required topology that spans several replicas.
// The template's maps must be its own.
func keepInDomain(template *corev1.PodTemplateSpec, member podgroup.Member) {
	spec := member.Spec
	if spec == nil || spec.Adopted || !slices.ContainsFunc(spec.Roles, listsReplicas) || spec.Role(member.Role) == nil {
		return
	}
	// There can be only one term, since a pod counts only if it matches all. A role's domain lies within the gang's.
	topology, siblings := spec.Topology, map[string]string{gangLabel: podgroup.GroupName(member.Group.Name)}
	if role := spec.Role(member.Role); listsReplicas(*role) && role.Topology != nil && role.Topology.Required {
		name := strings.ToLower(cmp.Or(role.Subgroup.Name, role.Name))
		metav1.SetMetaDataLabel(&template.ObjectMeta, gangLabel, siblings[gangLabel])
		metav1.SetMetaDataLabel(&template.ObjectMeta, replicasLabel, name)
		if len(role.SubgroupIndexes) > 1 { // a sole replica that is recreated has only other roles to go by
			topology, siblings[replicasLabel] = role.Topology, name
		}
	}
	requireAffinity(template, topology, siblings)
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
