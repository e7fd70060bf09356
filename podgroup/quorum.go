package podgroup

// A quorum is the pods that a gang cannot do without.
type quorum struct {
	// size is zero if the gang has no pods.
	size int32
	// shares are in the order of the roles. There are none after Observe.
	shares []share
	// byRole is set if spare pods of one role cannot stand in for another's.
	byRole bool
	// withoutSucceeded is set if size is the stored minimum of a scheduler that
	// forgets succeeded pods.
	withoutSucceeded bool
}

// A share is one role's part in a quorum.
type share struct {
	role string
	// least is how many of the role's pods the group keeps room for.
	least int32
	// most is how many of them count towards the quorum, if it is by role.
	most int32
	late bool
}

func quorumOf(spec *Spec, backend Description) quorum {
	q := quorum{size: spec.MinMember, shares: make([]share, len(spec.Roles)), byRole: spec.NeedsRoleMinimums || backend.Has(FeatureRoleMinimums)}
	allLate := true
	for _, role := range spec.Roles {
		allLate = allLate && (role.Late || role.Replicas == 0)
	}
	for i, role := range spec.Roles {
		q.shares[i] = share{role: role.Name, least: role.MinMember, most: role.MinMember, late: role.Late && !allLate}
		if allLate { // then any one pod will do
			q.shares[i].most = role.Replicas
		}
	}
	return q
}

// quorumIn returns the quorum of the job's pods in a stored group.
func (w wanted) quorumIn(group *PodGroup, backend Description) quorum {
	if w.group == nil {
		return quorum{size: group.Spec.MinMember, withoutSucceeded: !backend.CountsSucceededPods}
	}
	q := w.quorum
	if group.Spec.Adopted {
		q.byRole = w.group.Spec.NeedsRoleMinimums
	}
	return q
}

// metBy reports whether the pods that have reached a stage make up the quorum.
func (q quorum) metBy(pods Census, stage stage) bool {
	var counted int32
	others := pods.all
	for _, share := range q.shares {
		own := pods.byRole[share.role]
		others = others.plus(own, -1)
		switch reached := stage(own) + own.succeeded; {
		case share.late:
		case q.byRole:
			counted += min(reached, share.most)
		default:
			counted += reached
		}
	}
	if !q.withoutSucceeded || others.bound == others.live {
		counted += others.succeeded
	}
	return counted+stage(others) >= q.size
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
