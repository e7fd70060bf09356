package podgroup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// maxListedReplicas keeps the list well within an annotation of the group.
const maxListedReplicas = 1000

// replicas checks the roles that list their replicas, or form them together.
func (v *validator) replicas(gang *Gang) {
	if !slices.ContainsFunc(gang.Roles, func(r Role) bool { return len(r.SubgroupIndexes) > 0 || (r.Subgroup != nil && r.Subgroup.Name != "") }) {
		return
	}
	if gang.MinMember != nil {
		v.add(field.Forbidden(field.NewPath("minMember"), "may not be set together with subgroupIndexes; set the roles' own"))
	}
	var listed int
	first := map[string]*Role{}
	for i := range gang.Roles {
		role := &gang.Roles[i]
		at := rolePath(i)
		listed += len(role.SubgroupIndexes)
		if listed > maxListedReplicas {
			v.add(field.TooMany(at.Child("subgroupIndexes"), listed, maxListedReplicas))
			return
		}
		if role.Subgroup == nil && len(role.SubgroupIndexes) > 0 {
			v.add(field.Required(at.Child("subgroup"), "the role has subgroupIndexes"))
		}
		if role.Subgroup == nil || role.Subgroup.Size < 1 {
			continue
		}
		if role.isListed() || role.Subgroup.Name != "" {
			v.listedRole(at, role)
		}
		name := role.Subgroup.nameIn(role.Name)
		switch other := first[name]; {
		case other == nil:
			first[name] = role
		case !formReplicasTogether(role, other):
			v.add(field.Invalid(at.Child("subgroup", "name"), role.Subgroup.Name,
				fmt.Sprintf("the role must have the same replicas, minimum of replicas, index label and topologies as role %s", other.Name)))
		}
	}
	for i, role := range gang.Roles {
		if name := strings.ToLower(role.Name); role.Subgroup == nil && first[name] != nil {
			v.add(field.Invalid(rolePath(i).Child("name"), role.Name, "is the name of a subgroup that the role is not in"))
		}
	}
}

func (v *validator) listedRole(at *field.Path, role *Role) {
	v.text(at, "subgroup.name", role.Subgroup.Name, validation.IsDNS1123Label)
	if role.Late || role.Remaining != nil {
		v.add(field.Forbidden(at.Child("subgroupIndexes"), "may not be set together with late or remaining"))
	}
	if want := role.Replicas / role.Subgroup.Size; len(role.SubgroupIndexes) != int(want) {
		v.add(field.Invalid(at.Child("subgroupIndexes"), len(role.SubgroupIndexes), fmt.Sprintf("must have %d entries, one for each replica", want)))
	}
	seen := sets.New[string]()
	for i, index := range role.SubgroupIndexes {
		v.requiredText(at, "subgroupIndexes["+strconv.Itoa(i)+"]", index, validation.IsValidLabelValue)
		if index != "" && seen.Has(index) {
			v.add(field.Duplicate(at.Child("subgroupIndexes").Index(i), index))
		}
		seen.Insert(index)
	}
}

func formReplicasTogether(a, b *Role) bool {
	needed := func(role *Role) int32 { return ptr.Deref(role.MinMember, role.Replicas) / role.Subgroup.Size }
	return needed(a) == needed(b) && slices.Equal(a.SubgroupIndexes, b.SubgroupIndexes) && a.Subgroup.IndexLabel == b.Subgroup.IndexLabel &&
		equality.Semantic.DeepEqual(a.Subgroup.Topology, b.Subgroup.Topology) && equality.Semantic.DeepEqual(a.Topology, b.Topology)
}
