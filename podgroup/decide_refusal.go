package podgroup

import (
	"slices"
	"strings"
)

// decideRefusal is for a gang that could not be compiled or written. If it has pods, it goes on
// in its group as that is stored. It gets the replacements that the stored minimum needs, but
// does not grow: the new pods would be placed one by one, and without the refused setting.
func decideRefusal(backend Description, w wanted, f facts) decision {
	switch {
	case f.pods.members() <= 0 || w.ownerDeleted:
		return decision{err: w.err}
	case f.err != nil:
		return decision{err: f.err}
	case f.stored == nil || (!w.follows && !w.owns(f.stored)):
		return decision{err: w.err}
	}
	d := decision{group: f.stored, markAs: f.stored, skipsAdmission: true, carriesOn: true, err: w.err}
	if !w.follows && !w.option.createOnly && needsEdit(w.err) {
		if group := fillable(backend, w.roles, f); !sameSize(&group.Spec, &f.stored.Spec) {
			d.verb, d.group = verbResize, group
		}
	}
	d.holdsPods = !lacksPods(backend, w.roles, &d.group.Spec, f.pods)
	return d
}

// lacksPods reports whether the group is below one of its minimums, or a role has no pod at all.
// Not every scheduler stores a role's minimum, and none stores a late role's.
func lacksPods(backend Description, roles []Role, stored *Spec, pods Census) bool {
	counted := func(pods headcount) int32 {
		if backend.CountsSucceededPods {
			return pods.members() + pods.succeededMembers()
		}
		return pods.members()
	}
	return counted(pods.all) < stored.MinMember ||
		slices.ContainsFunc(stored.Roles, func(role RoleSpec) bool { return counted(pods.byRole[role.Name]) < role.MinMember }) ||
		slices.ContainsFunc(roles, func(role Role) bool {
			own := pods.byRole[strings.ToLower(role.Name)]
			return role.Replicas > 0 && own.live+own.succeeded == 0
		})
}

// fillable returns the stored group with no minimum above the pods that the job can still have.
// The roles need not be valid.
func fillable(backend Description, roles []Role, f facts) *PodGroup {
	if len(roles) == 0 || len(roles) > maxRoles || slices.ContainsFunc(roles, func(role Role) bool { return role.Replicas < 0 }) {
		return f.stored
	}
	most, all := map[string]int64{}, int64(f.pods.all.live)
	for _, role := range roles {
		s := share{role: strings.ToLower(role.Name), replicas: role.Replicas, inWaves: role.Remaining != nil}
		if s.inWaves {
			s.replicas = min(s.replicas, max(*role.Remaining, 0))
		}
		own := f.pods.byRole[s.role]
		pods := int64(max(s.replicas-s.excused(f.pods), own.members()))
		if backend.CountsSucceededPods {
			pods += int64(own.succeededMembers())
		}
		most[s.role], all = most[s.role]+pods, all+pods-int64(own.live)
	}

	group := *f.stored
	spec := &group.Spec
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role := &spec.Roles[i]
		lowered := int32(min(int64(role.MinMember), max(most[role.Name], int64(f.pods.byRole[role.Name].live))))
		if !role.Late && !spec.Adopted {
			spec.MinMember -= role.MinMember - lowered
		}
		role.MinMember = lowered
	}
	spec.MinMember = int32(max(min(int64(spec.MinMember), all), 1))
	if spec.MinMember < f.stored.Spec.MinMember || f.needsAdmissionAgain(backend) {
		spec.MinResources = nil
	}
	return &group
}

// sameSize compares a stored spec with one that has been lowered from it.
func sameSize(a, b *Spec) bool {
	return a.MinMember == b.MinMember && len(a.MinResources) == len(b.MinResources) &&
		slices.EqualFunc(a.Roles, b.Roles, func(a, b RoleSpec) bool { return a.MinMember == b.MinMember })
}
