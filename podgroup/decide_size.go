package podgroup

import "slices"

// resize returns the spec to store, now that some of the gang's pods may have run. The minimum
// is what the scheduler must count before it binds the pods that are still to run.
func resize(backend Description, c compiled, pods Census) Spec {
	spec := c.group.Spec
	if !backend.Has(FeatureStorage) || pods.all.succeeded+pods.all.boundOutside == 0 {
		return spec
	}
	spec.Roles = slices.Clone(spec.Roles)
	shrunk := false
	for i, share := range c.quorum.shares {
		spec.Roles[i].MinMember = max(share.least-share.excused(pods), 0)
		shrunk = shrunk || spec.Roles[i].MinMember < share.least
	}
	// No share for a role that is done: KAI would hold a late role until it was filled.
	hasPodsToRun := func(i int) bool { return c.quorum.shares[i].excused(pods) < c.quorum.shares[i].replicas }
	if !backend.CountsSucceededPods {
		spec.sumShares(hasPodsToRun)
	}
	switch {
	case c.computesTotal:
		spec.MinResources = total(spec.Roles)
	case shrunk:
		spec.MinResources = nil // it was given for the whole gang, and the rest would wait for that much
	}

	if backend.CountsSucceededPods {
		for i, share := range c.quorum.shares {
			own, role := pods.byRole[share.role], &spec.Roles[i]
			if succeeded := own.succeededMembers(); role.MinMember > 0 {
				role.MinMember += succeeded
			} else {
				role.MinMember = min(share.least, succeeded)
			}
		}
		spec.sumShares(hasPodsToRun)
	}
	spec.MinMember = max(spec.MinMember, 1)
	return spec
}

// protect takes out of spec what would make the scheduler harm the gang's bound pods.
func protect(backend Description, spec Spec, f facts) (Spec, []Warning) {
	if !f.holdsNodes() {
		return spec, nil
	}
	if f.needsAdmissionAgain(backend) {
		spec.MinResources = nil
	}
	if f.stored == nil || !f.stored.EvictsPartial {
		return spec, nil
	}
	capped := withoutGrowth(spec, &f.stored.Spec, f.pods)
	if capped.MinMember == spec.MinMember {
		return capped, nil
	}
	return capped, []Warning{{
		Reason: WarningUnsupported, Field: "minMember",
		Message: "the new pods are placed one by one: the scheduler would evict the running pods if the minimum rose above their number",
	}}
}

// needsAdmissionAgain reports whether a total would strand the gang. Volcano takes back its
// admission when a gang is short of pods and none of them runs yet. It then asks for room for
// the whole total, beside the room that the bound pods hold.
func (f facts) needsAdmissionAgain(backend Description) bool {
	return f.holdsNodes() && backend.Has(FeatureAdmission) && (f.stored == nil || f.stored.Status.State == StatePending)
}

// withoutGrowth lets no minimum rise above what is stored or bound.
func withoutGrowth(spec Spec, stored *Spec, pods Census) Spec {
	if stored.Adopted {
		spec.MinMember = min(spec.MinMember, max(stored.MinMember, pods.all.bound-pods.all.boundOutside, 1))
		return spec
	}
	held := make(map[string]int32, len(stored.Roles))
	for _, role := range stored.Roles {
		held[role.Name] = role.MinMember
	}
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role, own := &spec.Roles[i], pods.byRole[spec.Roles[i].Name]
		role.MinMember = min(role.MinMember, max(held[role.Name], own.bound-own.boundOutside))
	}
	spec.sumShares(func(int) bool { return false })
	spec.MinMember = max(spec.MinMember, 1)
	return spec
}
