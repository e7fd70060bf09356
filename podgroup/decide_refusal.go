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
	counted := f.pods.members()
	if backend.CountsSucceededPods {
		counted += f.pods.all.succeeded - f.pods.all.succeededOutside
	}
	d.holdsPods = counted >= d.group.Spec.MinMember
	return d
}

// fillable returns the stored group with no minimum above the pods that the job can still have.
// The roles need not be valid.
func fillable(backend Description, roles []Role, f facts) *PodGroup {
	if len(roles) == 0 || len(roles) > maxRoles || slices.ContainsFunc(roles, func(role Role) bool { return role.Replicas < 0 }) {
		return f.stored
	}
	most, all := map[string]int64{}, int64(f.pods.outsideOf(nil).live)
	for _, role := range roles {
		s := share{role: strings.ToLower(role.Name), replicas: role.Replicas, inWaves: role.Remaining != nil}
		if s.inWaves {
			s.replicas = min(s.replicas, max(*role.Remaining, 0))
		}
		own := f.pods.byRole[s.role]
		pods := int64(max(s.replicas-s.excused(f.pods), own.live-own.liveOutside))
		if backend.CountsSucceededPods {
			pods += int64(own.succeeded - own.succeededOutside)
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
