package podgroup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// shareOut decides which pods make up the minimum of a valid gang. The minimum is
// zero only if the gang has no pods.
func shareOut(gang *Gang) (Spec, error) {
	spec := Spec{Roles: make([]RoleSpec, len(gang.Roles))}
	for i := range gang.Roles {
		role := &gang.Roles[i]
		share := RoleSpec{
			Name:     strings.ToLower(role.Name),
			Replicas: role.Replicas,
			Late:     role.Late || len(role.After) > 0,
			Varied:   role.Varied,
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
		}
		spec.Roles[i] = share
	}
	if spec.earlyPods() == 0 {
		return spec, spec.allLate(gang.MinMember)
	}

	spec.NeedsRoleMinimums = !spec.minimumImpliesShares(ptr.Deref(gang.MinMember, spec.MinMember))
	if gang.MinMember != nil {
		if err := spec.topUp(*gang.MinMember); err != nil {
			return Spec{}, err
		}
	}
	spec.sumShares(anyRole)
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

// earlyPods is the number of those that are not late.
func (s *Spec) earlyPods() (pods int32) {
	for i := range s.Roles {
		if !s.Roles[i].Late {
			pods += s.Roles[i].Replicas
		}
	}
	return pods
}

// minimumImpliesShares reports whether any choice of pods that reaches the total also
// gives each role its present share.
func (s *Spec) minimumImpliesShares(total int32) bool {
	spare := s.earlyPods() - total
	return !slices.ContainsFunc(s.Roles, func(r RoleSpec) bool {
		return !r.Late && r.MinMember > max(r.Replicas-spare, 0)
	})
}

// topUp raises the shares, in the listed order, until they add up to total.
func (s *Spec) topUp(total int32) error {
	refuse := func(format string, bound int32) error {
		return invalid(field.Invalid(field.NewPath("minMember"), total, fmt.Sprintf(format, bound)))
	}
	if earlyPods := s.earlyPods(); total > earlyPods {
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
		if remaining := roles[i].Remaining; remaining != nil {
			s.Roles[i].Replicas = min(s.Roles[i].Replicas, *remaining)
			s.Roles[i].MinMember = min(s.Roles[i].MinMember, *remaining)
		}
	}
	s.sumShares(anyRole)
	if s.hasPods() {
		s.MinMember = max(s.MinMember, 1) // all that is left may be late
	}
}

// setAsideDeferred takes the pods that cannot be created yet out of the shares.
func (s *Spec) setAsideDeferred(roles []Role) {
	for i := range s.Roles {
		role := &s.Roles[i]
		canExist := max(role.Replicas-ptr.Deref(roles[i].Deferred, 0), 0)
		role.Deferred = max(role.MinMember-canExist, 0)
		role.MinMember -= role.Deferred
		if !role.Late && role.Deferred > 0 {
			s.MinMember = max(s.MinMember-role.Deferred, 1)
		}
	}
}

func (s *Spec) hasPods() bool {
	return slices.ContainsFunc(s.Roles, func(r RoleSpec) bool { return r.Replicas > 0 })
}

func anyRole(int) bool { return true }
func noRole(int) bool  { return false }

// sumShares sets the minimum from the roles' shares. Schedulers read zero as "no gang, no
// queue", so then the first eligible role gets a share.
func (s *Spec) sumShares(isEligible func(role int) bool) {
	s.MinMember = 0
	for i := range s.Roles {
		if !s.Roles[i].Late {
			s.MinMember += s.Roles[i].MinMember
		}
	}
	for i := range s.Roles {
		if s.MinMember == 0 && !s.Roles[i].Late && s.Roles[i].Replicas > 0 && isEligible(i) {
			s.giveFirstShare(&s.Roles[i])
		}
	}
}

// giveFirstShare also gives one to each role that forms its replicas together with first.
func (s *Spec) giveFirstShare(first *RoleSpec) {
	for i := range s.Roles {
		role := &s.Roles[i]
		isPartner := first.isListed() && role.isListed() && first.Subgroup.nameIn(first.Name) == role.Subgroup.nameIn(role.Name)
		if role == first || isPartner {
			role.MinMember = role.step()
			s.MinMember += role.MinMember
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
