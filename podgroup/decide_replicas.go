package podgroup

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// stayFlat undoes the nesting of each role that the stored group has without it. Its pods are
// decorated by role alone, and a scheduler would set them aside, or wait for others for ever.
func stayFlat(spec Spec, g groupFacts) (Spec, []Warning, error) {
	if g.stored == nil || g.stored.Spec.Adopted || !slices.ContainsFunc(spec.Roles, RoleSpec.isNested) {
		return spec, nil, nil
	}
	stored := make(map[string]RoleSpec, len(g.stored.Spec.Roles))
	for _, role := range g.stored.Spec.Roles {
		stored[role.Name] = role
	}
	spec.Roles = slices.Clone(spec.Roles)
	var warnings []Warning
	for i := range spec.Roles {
		role := &spec.Roles[i]
		before := stored[role.Name]
		hasPods := g.pods.Role(role.Name).Members() > 0
		if role.isListed() && !before.isListed() && (before.MinMember > 0 || hasPods) {
			warnings = append(warnings, notNested(rolePath(i).Child("subgroupIndexes"), *role, FeatureSubgroupIndexes))
			role.Subgroup = before.Subgroup
			role.SubgroupIndexes = nil
		}
		if role.Topology != nil && before.Topology == nil && hasPods {
			warnings = append(warnings, notNested(rolePath(i).Child("topology"), *role, FeatureRoleTopology))
			role.Topology = nil
		}
	}
	for _, warning := range warnings {
		if warning.Feature == FeatureRequiredTopology {
			return Spec{}, nil, unsupported(warning)
		}
	}
	return spec, warnings, nil
}

func notNested(at *field.Path, role RoleSpec, lost Feature) Warning {
	if alone := (Spec{Roles: []RoleSpec{role}}); alone.CarriesRequiredTopology(lost) {
		lost = FeatureRequiredTopology
	}
	return Warning{
		Reason: WarningStoredKept, Field: at.String(), Feature: lost,
		Message: "not added to a pod group that has the role without it; suspend the job, or create it anew",
	}
}

// excuse lowers what listed replicas need, for a scheduler that has a minimum for each. A replica must
// not wait for its succeeded pods. Nor may it lack a pod where that gets the whole gang evicted.
func excuse(backend Description, spec Spec, g groupFacts) (Spec, []Warning) {
	if backend.CountsSucceededPods || !spec.listsReplicas() || (!g.evictsPartial() && g.pods.All.Succeeded == 0) {
		return spec, nil
	}
	spec.Roles = slices.Clone(spec.Roles)
	spec.editRoles(RoleSpec.isListed, func(role *RoleSpec) { role.Excused = excusedOf(role, g) })
	hasSpares := func(role RoleSpec) bool { return role.isListed() && role.isSpare(len(role.SubgroupIndexes)-1) }
	if !g.evictsPartial() || !slices.ContainsFunc(spec.Roles, hasSpares) {
		return spec, nil
	}
	return spec, []Warning{{
		Reason: WarningUnsupported, Field: "roles[*].subgroupIndexes", Feature: FeatureSubgroupIndexes,
		Message: "spare replicas are placed pod by pod: the scheduler would evict the gang if one of them had to wait",
	}}
}

func excusedOf(role *RoleSpec, g groupFacts) map[string]int32 {
	size := role.Subgroup.Size
	byIndex := map[string]int32{}
	for i, index := range role.SubgroupIndexes {
		pods := g.pods.Replica(role.Name, index)
		excused := min(pods.Succeeded, size-pods.Live)
		if g.evictsPartial() && (role.isSpare(i) || g.holdsNodes()) {
			excused = size - pods.Bound
		}
		if excused > 0 {
			byIndex[index] = excused
		}
	}
	return byIndex
}

func (r RoleSpec) isSpare(position int) bool {
	return !isNeededReplica(position, r.Subgroup.Size, r.MinMember)
}
