package podgroup

import (
	"slices"

	"github.com/gangkit/gangkit/internal/census"
)

// resize returns the spec to store, now that some of the group's pods may have run. The minimum
// is what the scheduler must count before it binds the pods that are still to run.
func resize(backend Description, p part, pods *census.Census, computesTotal bool) Spec {
	spec := p.group.Spec
	if pods.All.Succeeded+pods.All.BoundOutside == 0 {
		return spec
	}
	shares := p.quorum.Shares
	spec.Roles = slices.Clone(spec.Roles)
	hasShrunk := false
	for i, share := range shares {
		spec.Roles[i].MinMember = max(share.Least-share.Excused(pods), 0)
		hasShrunk = hasShrunk || spec.Roles[i].MinMember < share.Least
	}
	// No share for a role that is done: KAI would hold a late role until it was filled.
	hasPodsToRun := func(role int) bool { return shares[role].Excused(pods) < shares[role].Replicas }
	if !backend.CountsSucceededPods {
		spec.sumShares(hasPodsToRun)
	}
	if computesTotal {
		spec.MinResources = total(spec.Roles)
	} else if hasShrunk {
		spec.MinResources = nil // it was given for the whole gang, and the rest would wait for that much
	}
	if backend.CountsSucceededPods {
		addSucceeded(spec.Roles, shares, pods)
		spec.sumShares(hasPodsToRun)
	}
	spec.MinMember = max(spec.MinMember, 1)
	return spec
}

func addSucceeded(roles []RoleSpec, shares []census.Share, pods *census.Census) {
	for i, share := range shares {
		succeeded := pods.Role(share.Role).SucceededMembers()
		if roles[i].MinMember > 0 || share.Replicas == 0 {
			roles[i].MinMember += succeeded
		} else {
			roles[i].MinMember = min(share.Least, succeeded)
		}
	}
}

// allowForOthers raises the minimum by the pods that the scheduler counts and the run does not, such as one that
// stays Terminating on a dead node. Otherwise so many of the run's own could be left out.
func allowForOthers(backend Description, spec Spec, quorum census.Quorum, pods *census.Census) Spec {
	others := backend.othersIn(pods.All)
	if others == 0 || quorum.Size-pods.All.Bound < 2 || quorum.MetBy(pods, census.Bound) {
		return spec
	}
	spec.MinMember += others
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		if role := &spec.Roles[i]; role.MinMember > 0 && !role.Late && role.Subgroup == nil {
			role.MinMember += backend.othersIn(pods.Role(role.Name))
		}
	}
	return spec
}

func (d Description) othersIn(pods census.Count) int32 {
	others := pods.Foreign
	if d.CountsTerminatingPods {
		others += pods.Leaving
	}
	if d.CountsSucceededPods {
		others += pods.ForeignSucceeded
	}
	return others
}

// protect takes out of spec what would make the scheduler harm the group's bound pods.
func protect(backend Description, spec Spec, g groupFacts) (Spec, []Warning) {
	if !g.holdsNodes() {
		return spec, nil
	}
	if g.needsAdmissionAgain(backend) {
		spec.MinResources = nil
	}
	if !g.evictsPartial() {
		return spec, nil
	}
	capped := withoutGrowth(spec, &g.stored.Spec, g.pods)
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
func (g groupFacts) needsAdmissionAgain(backend Description) bool {
	return g.holdsNodes() && backend.Has(FeatureAdmission) && (g.stored == nil || g.stored.Status.State == StatePending)
}

// withoutGrowth lets no minimum rise above what is stored or bound.
func withoutGrowth(spec Spec, stored *Spec, pods *census.Census) Spec {
	if stored.Adopted {
		spec.MinMember = min(spec.MinMember, max(stored.MinMember, pods.All.BoundMembers(), 1))
		return spec
	}
	kept := min(spec.MinMember, stored.MinMember) // a varied role has no stored minimum
	minimums := stored.roleMinimums()
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role := &spec.Roles[i]
		role.MinMember = min(role.MinMember, max(minimums[role.Name], pods.Role(role.Name).BoundMembers()))
	}
	spec.sumShares(noRole)
	if spec.hasVariedRole() {
		spec.MinMember = max(spec.MinMember, kept)
	}
	spec.MinMember = max(spec.MinMember, 1)
	return spec
}

func (s *Spec) roleMinimums() map[string]int32 {
	minimums := make(map[string]int32, len(s.Roles))
	for _, role := range s.Roles {
		minimums[role.Name] = role.MinMember
	}
	return minimums
}
