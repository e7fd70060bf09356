package podgroup

import "slices"

// resize returns the spec to store, now that some of the gang's pods may have run. It takes
// succeeded pods out of the shares, for a scheduler that no longer sees them.
func resize(backend Description, c compiled, pods Census) Spec {
	spec := c.group.Spec
	if pods.all.succeeded == 0 || backend.CountsSucceededPods || !backend.Has(FeatureStorage) {
		return spec
	}
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role := &spec.Roles[i]
		done := min(pods.byRole[role.Name].succeeded, role.MinMember)
		role.MinMember -= done
		if !role.Late {
			spec.MinMember -= done
		}
	}
	spec.needOnePod(func(role RoleSpec) bool { return pods.byRole[role.Name].succeeded < role.Replicas })
	// No share for a role that is done: KAI would hold a late role until it was filled.
	spec.MinMember = max(spec.MinMember, 1)
	if c.computesTotal {
		spec.MinResources = total(spec.Roles)
	}
	return spec
}
