package podgroup

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Census is what a gang's pods say about its scheduling. [CountPods] takes it, and
// [Manager.Explain] reads it. With the zero value, Explain goes by the group's status.
type Census struct {
	source censusSource
	all    headcount
	// byRole has role names in lower case.
	byRole map[string]headcount
	// byReplica is nil unless the pods of listed replicas have been counted.
	byReplica map[replicaKey]headcount

	newestUnbound time.Time
	refusals      []refusal
	// nodesFreeAt is when the grace period of the last bound, terminating pod ends.
	nodesFreeAt time.Time

	// readsMarks is set if the backend has told which group and role each pod names.
	readsMarks bool
	// hasUnnamedRoles is set if a live pod of the group names no role.
	hasUnnamedRoles bool
	// runID is that of the live pods, on a backend that stores no group.
	runID string
	// lastFailed is the newest pod that the scheduler failed, and failure is what ended the last run.
	lastFailed failedPod
	failure    Status
}

// A censusSource is what a census was taken from. Each tells more than the one before.
type censusSource int

const (
	fromNothing censusSource = iota
	// fromRoles is Role.Live and Role.Succeeded.
	fromRoles
	fromCounts
	fromPods
)

// A headcount leaves out failed pods.
type headcount struct {
	// live are neither finished nor terminating, ungated are those of them that the
	// scheduler may try, and bound are those that have a node.
	live, ungated, bound int32
	succeeded            int32
	// These are the parts of the above that do not name the group, as after an opt-out.
	liveOutside, boundOutside, succeededOutside int32
	// terminating are unfinished, and name the group.
	terminating int32
}

// A stage picks the live pods that have come so far.
type stage func(headcount) int32

func live(h headcount) int32    { return h.live }
func ungated(h headcount) int32 { return h.ungated }
func bound(h headcount) int32   { return h.bound }

func (h headcount) plus(o headcount) headcount {
	return headcount{
		h.live + o.live, h.ungated + o.ungated, h.bound + o.bound, h.succeeded + o.succeeded,
		h.liveOutside + o.liveOutside, h.boundOutside + o.boundOutside, h.succeededOutside + o.succeededOutside,
		h.terminating + o.terminating,
	}
}

// members is the number of live pods that name the group.
func (h headcount) members() int32 { return h.live - h.liveOutside }

// succeededMembers is the number of succeeded pods that name the group.
func (h headcount) succeededMembers() int32 { return h.succeeded - h.succeededOutside }

func (c Census) members() int32 { return c.all.members() }

// outsideOf counts the pods that are of none of the roles in shares.
func (c Census) outsideOf(shares []share) headcount {
	others := headcount{live: c.all.live, ungated: c.all.ungated, bound: c.all.bound, succeeded: c.all.succeeded}
	for _, share := range shares {
		own := c.byRole[share.role]
		others = others.plus(headcount{live: -own.live, ungated: -own.ungated, bound: -own.bound, succeeded: -own.succeeded})
	}
	return others
}

func (c *Census) add(role string, pods headcount) {
	if pods == (headcount{}) {
		return
	}
	if c.byRole == nil {
		c.byRole = map[string]headcount{}
	}
	role = strings.ToLower(role)
	c.all, c.byRole[role] = c.all.plus(pods), c.byRole[role].plus(pods)
}

// CountPods counts all of a gang's pods, for [Manager.Explain]. It also sets Live
// and Succeeded in roles, for [Manager.Ensure], by the pod label roleLabel: a role's name in
// any case. With no roles, as for [Manager.Observe], any pod counts towards the minimum.
func CountPods[Pod corev1.Pod | *corev1.Pod](roles []Role, pods []Pod, roleLabel string) Census {
	census := podCounter{}.count(PodsOf(pods, roleLabel))
	for i := range roles {
		own := census.byRole[strings.ToLower(roles[i].Name)]
		roles[i].Live, roles[i].Succeeded = own.live, own.succeeded
	}
	return census
}
