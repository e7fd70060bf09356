package podgroup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// shareOut decides which pods make up the minimum of a valid gang. The minimum is
// zero only if the gang has no pods.
func shareOut(gang *Gang) (Spec, error) {
	spec := Spec{Roles: make([]RoleSpec, len(gang.Roles))}
	var earlyPods int32
	for i := range gang.Roles {
		role := &gang.Roles[i]
		share := RoleSpec{
			Name:     strings.ToLower(role.Name),
			Replicas: role.Replicas,
			Late:     role.Late,
			Topology: clone(role.Topology),
			Subgroup: role.Subgroup.clone(),
			Template: role.Template,

			SubgroupIndexes: slices.Clone(role.SubgroupIndexes),
		}
		if role.Replicas == 0 && role.Subgroup != nil && role.Subgroup.Name != "" {
			share.Subgroup = nil // there is no replica to list
		}
		switch {
		case role.MinMember != nil:
			share.MinMember = *role.MinMember
		case gang.MinMember == nil || share.Late:
			share.MinMember = role.Replicas
		}
		if !share.Late {
			spec.MinMember += share.MinMember
			earlyPods += role.Replicas
		}
		spec.Roles[i] = share
	}
	if earlyPods == 0 {
		return spec, spec.allLate(gang.MinMember)
	}

	spec.NeedsRoleMinimums = !spec.minimumImplies(earlyPods, gang.MinMember)
	if gang.MinMember != nil {
		if err := spec.topUp(*gang.MinMember, earlyPods); err != nil {
			return Spec{}, err
		}
	}
	spec.sumShares(func(int) bool { return true })
	return spec, nil
}

// allLate sets the minimum of a gang in which no pod has to wait for another.
func (s *Spec) allLate(explicitTotal *int32) error {
	if !s.hasPods() {
		return nil
	}
	if explicitTotal != nil && *explicitTotal > 1 {
		return invalid(field.Invalid(field.NewPath("minMember"), *explicitTotal, "must not exceed 1 when every pod is late"))
	}
	s.MinMember = 1
	return nil
}

// minimumImplies reports whether any choice of pods that reaches the total also
// gives each role its present share.
func (s *Spec) minimumImplies(earlyPods int32, explicitTotal *int32) bool {
	total := s.MinMember
	if explicitTotal != nil {
		total = *explicitTotal
	}
	spare := earlyPods - total
	return !slices.ContainsFunc(s.Roles, func(r RoleSpec) bool {
		return !r.Late && r.MinMember > max(r.Replicas-spare, 0)
	})
}

// topUp raises the shares, in the listed order, until they add up to total.
func (s *Spec) topUp(total, earlyPods int32) error {
	refuse := func(format string, bound int32) error {
		return invalid(field.Invalid(field.NewPath("minMember"), total, fmt.Sprintf(format, bound)))
	}
	if total > earlyPods {
		return refuse("must not exceed the %d pods that start together", earlyPods)
	}
	if total < s.MinMember {
		return refuse("must not be below the roles' own minimums, which add up to %d", s.MinMember)
	}
	for i := range s.Roles {
		if role := &s.Roles[i]; !role.Late {
			more := min(total-s.MinMember, role.Replicas-role.MinMember)
			more -= more % role.step()
			role.MinMember += more
			s.MinMember += more
		}
	}
	if s.MinMember != total {
		return refuse("would split a subgroup; whole subgroups reach %d", s.MinMember)
	}
	return nil
}

// capAtRemaining leaves no role with more pods than it has completions still to run.
func (s *Spec) capAtRemaining(roles []Role) {
	if !slices.ContainsFunc(roles, func(role Role) bool { return role.Remaining != nil }) {
		return
	}
	for i := range s.Roles {
		if role, remaining := &s.Roles[i], roles[i].Remaining; remaining != nil {
			role.Replicas, role.MinMember = min(role.Replicas, *remaining), min(role.MinMember, *remaining)
		}
	}
	if s.sumShares(func(int) bool { return true }); s.hasPods() {
		s.MinMember = max(s.MinMember, 1) // all that is left may be late
	}
}

func (s *Spec) hasPods() bool {
	return slices.ContainsFunc(s.Roles, func(r RoleSpec) bool { return r.Replicas > 0 })
}

// sumShares sets the minimum from the roles' shares. Schedulers read zero as "no gang, no
// queue", so then the first eligible role gets a share.
func (s *Spec) sumShares(eligible func(role int) bool) {
	s.MinMember = 0
	for i := range s.Roles {
		if !s.Roles[i].Late {
			s.MinMember += s.Roles[i].MinMember
		}
	}
	for i := range s.Roles {
		if role := &s.Roles[i]; s.MinMember == 0 && !role.Late && role.Replicas > 0 && eligible(i) {
			for j := range s.Roles {
				if other := &s.Roles[j]; j == i || (role.isListed() && other.isListed() && role.Subgroup.nameIn(role.Name) == other.Subgroup.nameIn(other.Name)) {
					other.MinMember = other.step()
					s.MinMember += other.MinMember
				}
			}
		}
	}
}

// step is the number of pods by which the role's share can grow.
func (r *RoleSpec) step() int32 {
	if r.Subgroup == nil {
		return 1
	}
	return r.Subgroup.Size
}
