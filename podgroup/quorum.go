package podgroup

import (
	"slices"

	"github.com/gangkit/gangkit/internal/census"
)

// quorumOf takes the roles that the spec was made from.
func (m *Manager) quorumOf(spec *Spec, roles []Role) census.Quorum {
	q := census.Quorum{
		Size:   spec.MinMember,
		Shares: make([]census.Share, len(spec.Roles)),
		ByRole: spec.NeedsRoleMinimums || (m.description.Has(FeatureRoleMinimums) && !spec.hasVariedRole()),
	}
	allAreLate := spec.earlyPods() == 0
	for i, role := range spec.Roles {
		q.Shares[i] = census.Share{
			Role: role.Name, Replicas: role.Replicas, Least: role.MinMember, Most: role.MinMember,
			IsLate: role.Late && !allAreLate, InWaves: roles[i].replacesSucceeded(),
		}
		if allAreLate { // then any one pod will do
			q.Shares[i].Most = role.Replicas
		}
	}
	for _, subgroup := range spec.listedSubgroups() {
		q.Subgroups = append(q.Subgroups, subgroup.counted())
	}
	return q
}

func (s *Spec) hasVariedRole() bool {
	return slices.ContainsFunc(s.Roles, func(role RoleSpec) bool { return role.Varied })
}

// replacesSucceeded is true of a late role too, whose pods can retire and return, as Spark's executors do.
func (r *Role) replacesSucceeded() bool { return r.Remaining != nil || r.Late }

func (s SubgroupSpec) counted() census.Subgroup {
	return census.Subgroup{Roles: s.Roles, Indexes: s.Indexes, Size: s.Size, MinMember: s.MinMember}
}

// wholeQuorum is that of all the gang's groups together.
func (w *wanted) wholeQuorum() census.Quorum {
	if w.replicas != nil {
		return w.replicas.whole
	}
	return w.quorum
}

// asStored leaves out of a quorum what the written group does not ask of its pods.
func (w *wanted) asStored(q census.Quorum, group *PodGroup) census.Quorum {
	if w.replicas == nil && (group.Spec.Adopted || !group.Spec.listsReplicas()) {
		q.Subgroups = nil
	}
	if w.group != nil && group.Spec.Adopted {
		q.ByRole = w.group.Spec.NeedsRoleMinimums
	}
	return q
}
