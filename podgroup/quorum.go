package podgroup

import "slices"

// A quorum is the pods that a gang cannot do without.
type quorum struct {
	// size is zero if the gang has no pods.
	size int32
	// roles have their shares with succeeded pods still counted.
	roles []RoleSpec
	// byRole is set if spare pods of one role cannot stand in for another's.
	byRole bool
	// withoutSucceeded is set if size is the stored minimum of a scheduler that
	// forgets succeeded pods.
	withoutSucceeded bool
}

// metBy reports whether some of the census's pods make up the quorum.
func (q quorum) metBy(pods headcount, census Census) bool {
	counted := pods.all
	if q.withoutSucceeded && census.bound.all < census.present.all {
		counted -= census.succeeded
	}
	allLate := !slices.ContainsFunc(q.roles, func(role RoleSpec) bool { return !role.Late && role.Replicas > 0 })
	for _, role := range q.roles {
		switch {
		case allLate:
		case role.Late:
			counted -= pods.byRole[role.Name]
		case q.byRole:
			counted -= max(pods.byRole[role.Name]-role.MinMember, 0)
		}
	}
	return counted >= q.size
}

// withLate is the number of pods for which the group keeps room.
func (q quorum) withLate() int32 {
	pods := q.size
	for _, role := range q.roles {
		if role.Late {
			pods += role.MinMember
		}
	}
	return pods
}
