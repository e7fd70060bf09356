package podgroup

import "slices"

// A quorum is the pods that a gang cannot do without.
type quorum struct {
	// size is zero if the gang has no pods.
	size int32
	// shares are in the order of the roles. There are none if only the stored group is known.
	shares []share
	// byRole is set if spare pods of one role cannot stand in for another's.
	byRole bool
	// anyPod lets pods of no known role count.
	anyPod bool
	// withoutSucceeded is set if size is the stored minimum of a scheduler that
	// forgets succeeded pods.
	withoutSucceeded bool
	// subgroups must each have their minimum in whole replicas.
	subgroups []SubgroupSpec
}

// A share is one role's part in a quorum.
type share struct {
	role     string
	replicas int32
	// least is how many of the role's pods the group keeps room for.
	least int32
	// most is how many of them count towards the quorum, if it is by role.
	most int32
	late bool
	// inWaves is set if new pods take the places of succeeded ones.
	inWaves bool
}

func quorumOf(spec *Spec, roles []Role, backend Description) quorum {
	q := quorum{size: spec.MinMember, shares: make([]share, len(spec.Roles)), byRole: spec.NeedsRoleMinimums || backend.Has(FeatureRoleMinimums)}
	allLate := !slices.ContainsFunc(spec.Roles, func(role RoleSpec) bool { return !role.Late && role.Replicas > 0 })
	for i, role := range spec.Roles {
		q.shares[i] = share{
			role: role.Name, replicas: role.Replicas, least: role.MinMember, most: role.MinMember,
			late: role.Late && !allLate, inWaves: roles[i].Remaining != nil,
		}
		if allLate { // then any one pod will do
			q.shares[i].most = role.Replicas
		}
	}
	return q
}

// quorumIn returns the quorum of the job's pods in a stored group.
func (w wanted) quorumIn(group *PodGroup, backend Description) quorum {
	if w.group == nil {
		return quorum{size: group.Spec.MinMember, anyPod: true, withoutSucceeded: !backend.CountsSucceededPods}
	}
	q := w.quorum
	// CountPods is also called with no roles and no label.
	q.anyPod = w.pods == nil
	if !group.Spec.Adopted && slices.ContainsFunc(group.Spec.Roles, RoleSpec.isListed) {
		q.subgroups = w.group.Spec.Subgroups()
	}
	if group.Spec.Adopted {
		q.byRole = w.group.Spec.NeedsRoleMinimums
	}
	return q
}

// done is the number of the role's replicas that have succeeded and have no successor.
func (s share) done(pods headcount) int32 {
	if s.inWaves {
		return 0
	}
	return min(pods.succeeded, max(s.replicas-pods.live, 0))
}

// excused is the number of the role's replicas that the group need not wait for.
func (s share) excused(pods Census) int32 {
	own := pods.byRole[s.role]
	return s.done(own) + own.boundOutside
}

// metBy reports whether the pods that are done or have reached a stage make up the quorum.
func (q quorum) metBy(pods Census, stage stage) bool {
	if pods.byReplica != nil && slices.ContainsFunc(q.subgroups, func(s SubgroupSpec) bool { return s.lacksReplicas(pods, stage) }) {
		return false
	}
	var counted int32
	var whole share
	for _, share := range q.shares {
		whole.replicas, whole.inWaves = whole.replicas+share.replicas, whole.inWaves || share.inWaves
		own := pods.byRole[share.role]
		switch reached := stage(own) + share.done(own); {
		case share.late:
		case q.byRole:
			counted += min(reached, share.most)
		default:
			counted += reached
		}
	}
	if !q.anyPod {
		return counted >= q.size
	}
	others := pods.outsideOf(q.shares)
	switch {
	case len(q.shares) > 0:
		counted += whole.done(others)
	case !q.withoutSucceeded || others.bound == others.live:
		counted += others.succeeded
	}
	return counted+stage(others) >= q.size
}

func (s SubgroupSpec) lacksReplicas(pods Census, stage stage) bool {
	var inWholeReplicas int32
	for _, index := range s.Indexes {
		var reached int32
		for _, role := range s.Roles {
			own := pods.byReplica[replicaKey{role, index}]
			reached += stage(own) + own.succeeded
		}
		if reached >= s.Size {
			inWholeReplicas += s.Size
		}
	}
	return len(s.Indexes) > 0 && inWholeReplicas < s.MinMember
}

// withLate is the number of pods for which the group keeps room.
func (q quorum) withLate() int32 {
	pods := q.size
	for _, share := range q.shares {
		if share.late {
			pods += share.least
		}
	}
	return pods
}
