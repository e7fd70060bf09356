package podgroup

import (
	"fmt"
	"slices"
	"strings"
)

// stayFlat undoes the nesting of each role that the stored group has without it. Its pods are
// marked by role alone, and a scheduler would set them aside, or wait for marked ones for ever.
func stayFlat(spec Spec, f facts) (_ Spec, warnings []Warning, _ error) {
	if f.stored == nil || f.stored.Spec.Adopted || !slices.ContainsFunc(spec.Roles, RoleSpec.isNested) {
		return spec, nil, nil
	}
	stored := make(map[string]RoleSpec, len(f.stored.Spec.Roles))
	for _, role := range f.stored.Spec.Roles {
		stored[role.Name] = role
	}
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role := &spec.Roles[i]
		held, hasPods, before := stored[role.Name], f.pods.byRole[role.Name].members() > 0, Spec{Roles: []RoleSpec{*role}}
		lose := func(feature Feature, field string) {
			if before.CarriesRequiredTopology(feature) {
				feature = FeatureRequiredTopology
			}
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: fmt.Sprintf("roles[%d].%s", i, field), Feature: feature,
				Message: "not added to a pod group that has the role without it; suspend the job, or create it anew",
			})
		}
		if role.isListed() && !held.isListed() && (held.MinMember > 0 || hasPods) {
			role.Subgroup, role.SubgroupIndexes, role.Excused = held.Subgroup, nil, nil
			lose(FeatureSubgroupIndexes, "subgroupIndexes")
		}
		if role.Topology != nil && held.Topology == nil && hasPods {
			role.Topology = nil
			lose(FeatureRoleTopology, "topology")
		}
	}
	if i := slices.IndexFunc(warnings, func(w Warning) bool { return w.Feature == FeatureRequiredTopology }); i >= 0 {
		return spec, nil, unsupported(warnings[i])
	}
	return spec, warnings, nil
}

// excuse lowers what listed replicas need, for a scheduler that has a minimum for each. A replica must
// not wait for its succeeded pods. Nor may it lack a pod where that gets the whole gang evicted.
func excuse(backend Description, spec Spec, f facts) (_ Spec, warnings []Warning) {
	evicts := f.stored != nil && f.stored.EvictsPartial
	if backend.CountsSucceededPods || (!evicts && f.pods.all.succeeded == 0) || !slices.ContainsFunc(spec.Roles, RoleSpec.isListed) {
		return spec, nil
	}
	spec.Roles = slices.Clone(spec.Roles)
	spec.editRoles(RoleSpec.isListed, func(role *RoleSpec) {
		size := role.Subgroup.Size
		role.Excused = map[string]int32{}
		for i, index := range role.SubgroupIndexes {
			pods, isSpare := f.pods.byReplica[replicaKey{role.Name, index}], int32(i)*size >= role.MinMember
			excused := min(pods.succeeded, max(size-pods.live, 0))
			if evicts && (isSpare || f.holdsNodes()) {
				excused = max(size-pods.bound, 0)
			}
			if excused > 0 {
				role.Excused[index] = excused
			}
			if evicts && isSpare && warnings == nil {
				warnings = []Warning{{
					Reason: WarningUnsupported, Field: "roles[*].subgroupIndexes", Feature: FeatureSubgroupIndexes,
					Message: "spare replicas are placed pod by pod: the scheduler would evict the gang if one of them had to wait",
				}}
			}
		}
	})
	return spec, warnings
}

// indexLabels returns the index label of each listed role, or nil.
func indexLabels(roles []Role) (labels map[string]string) {
	for _, role := range roles {
		if role.isListed() {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[strings.ToLower(role.Name)] = role.Subgroup.IndexLabel
		}
	}
	return labels
}
