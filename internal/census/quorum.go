package census

import "slices"

// A Quorum is the pods that a gang, or one of its groups, cannot do without.
type Quorum struct {
	// Size is zero if there are no pods to run.
	Size int32
	// Shares are in the order of the roles. There are none if only the stored group is known,
	// and then any pod counts.
	Shares []Share
	// ByRole is set if spare pods of one role cannot stand in for another's.
	ByRole bool
	// WithoutSucceeded is set if Size is the stored minimum of a scheduler that forgets succeeded pods.
	WithoutSucceeded bool
	// Subgroups must each have their minimum in whole replicas.
	Subgroups []Subgroup
}

// A Share is one role's part in a quorum.
type Share struct {
	Role     string
	Replicas int32
	// Least is how many of the role's pods the group keeps room for.
	Least int32
	// Most is how many of them count towards the quorum, if it is by role.
	Most   int32
	IsLate bool
	// InWaves is set if new pods take the places of succeeded ones.
	InWaves bool
}

// A Subgroup is the listed replicas of some roles. Size and MinMember are in pods.
type Subgroup struct {
	Roles, Indexes  []string
	Size, MinMember int32
}

// IsInMinimum reports whether the gang waits for pods of the role.
func (s Share) IsInMinimum() bool { return !s.IsLate && s.Most > 0 }

// Excused is the number of the role's replicas that the group need not wait for.
func (s Share) Excused(pods *Census) int32 {
	own := pods.Role(s.Role)
	return s.done(own) + own.BoundOutside
}

// LacksPods reports whether pods of the role have yet to be created.
func (s Share) LacksPods(pods *Census) bool {
	own := pods.Role(s.Role)
	return own.Live+s.done(own) < s.Replicas
}

// Reached is the number of the role's replicas that are done, or have reached a step.
func (s Share) Reached(pods *Census, step Step) int32 {
	own := pods.Role(s.Role)
	return step(own) + s.done(own)
}

// done is the number of the role's replicas that have succeeded and have no successor.
func (s Share) done(pods Count) int32 {
	if s.InWaves {
		return 0
	}
	return min(pods.Succeeded, max(s.Replicas-pods.Live, 0))
}

// MetBy reports whether the pods that are done or have reached a step make up the quorum.
func (q Quorum) MetBy(pods *Census, step Step) bool {
	lacksReplicas := func(subgroup Subgroup) bool { return subgroup.countWhole(pods, step) < subgroup.MinMember }
	if len(q.Shares) > 0 && pods.Source == FromPods && slices.ContainsFunc(q.Subgroups, lacksReplicas) {
		return false
	}
	return q.count(pods, step) >= q.Size
}

// ToRun is the quorum's size without the pods that are done.
func (q Quorum) ToRun(pods *Census) int32 {
	if q.WithoutSucceeded {
		return q.Size
	}
	return q.Size - q.count(pods, func(Count) int32 { return 0 })
}

func (q Quorum) count(pods *Census, step Step) (counted int32) {
	if len(q.Shares) == 0 {
		return q.countAny(pods.All, step)
	}
	for _, share := range q.Shares {
		if share.IsLate {
			continue
		}
		reached := share.Reached(pods, step)
		if q.ByRole {
			reached = min(reached, share.Most)
		}
		counted += reached
	}
	return counted
}

func (q Quorum) countAny(pods Count, step Step) int32 {
	if q.WithoutSucceeded && pods.Bound < pods.Live {
		return step(pods)
	}
	return step(pods) + pods.Succeeded
}

// countWhole returns the number of pods in whole replicas.
func (s Subgroup) countWhole(pods *Census, step Step) (counted int32) {
	for _, index := range s.Indexes {
		var reached int32
		for _, role := range s.Roles {
			own := pods.Replica(role, index)
			reached += step(own) + own.Succeeded
		}
		if reached >= s.Size {
			counted += s.Size
		}
	}
	return counted
}

// LateRoleWaits reports whether pods of a late role are unbound, and the gang needs them.
func (q Quorum) LateRoleWaits(pods *Census) bool {
	return slices.ContainsFunc(q.Shares, func(share Share) bool { return share.IsLate && share.waits(pods) })
}

// ShortRole returns the first role that lacks bound pods which the gang needs by now.
func (q Quorum) ShortRole(pods *Census) (_ Share, found bool) {
	for _, share := range q.Shares {
		if share.waits(pods) || (!share.IsLate && share.Reached(pods, Bound) < share.Least) {
			return share, true
		}
	}
	return Share{}, false
}

func (s Share) waits(pods *Census) bool {
	own := pods.Role(s.Role)
	return own.Bound < own.Live && s.Reached(pods, Bound) < s.Least
}

// WithLate is the number of pods for which the group keeps room.
func (q Quorum) WithLate() int32 {
	pods := q.Size
	for _, share := range q.Shares {
		if share.IsLate {
			pods += share.Least
		}
	}
	return pods
}

// HasStrangers reports whether a live pod is of none of the roles.
func (q Quorum) HasStrangers(pods *Census) bool {
	strangers := pods.All.Live
	for _, share := range q.Shares {
		strangers -= pods.Role(share.Role).Live
	}
	return strangers > 0
}
