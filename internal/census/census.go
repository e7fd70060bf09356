// Package census counts a gang's pods, and says whether they make up its minimum. It does no I/O.
package census

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Source is what a census was taken from. Each tells more than the one before.
type Source int

// The sources.
const (
	FromNothing Source = iota
	FromCounts
	FromPods
)

// A Census is what some pods say about their scheduling.
type Census struct {
	Source Source
	All    Count
	// byRole has each count under the role's name in lower case, and under each other spelling.
	byRole    map[string]*Count
	byReplica map[Replica]Count

	NewestUnbound time.Time
	Refusals      []Refusal
	// Leaver is the bound, terminating pod whose grace period ends last, or nil.
	Leaver *corev1.Pod
	// Failed are the pods that failed for a stated reason.
	Failed []*corev1.Pod

	// Group is the first that a live member names.
	Group string
	// Member is a live one, or nil.
	Member *corev1.Pod
	// HasUnnamedRoles is set if a live member was decorated without its role.
	HasUnnamedRoles bool
}

// A Replica names a listed replica, by its role or by its subgroup.
type Replica struct{ Name, Index string }

// A Refusal is what a scheduler says of one unbound pod.
type Refusal struct{ Pod, Reason, Message string }

// Role returns the count of a role, whose name is in lower case.
func (c *Census) Role(name string) Count {
	if count := c.byRole[name]; count != nil {
		return *count
	}
	return Count{}
}

// Replica returns the count of one role's pods in a listed replica.
func (c *Census) Replica(role, index string) Count { return c.byReplica[Replica{role, index}] }

// Add counts pods of a role, whose name may be in any case.
func (c *Census) Add(role string, pods Count) {
	c.All.add(pods)
	c.countOf(role).add(pods)
}

// countOf changes the case once for each spelling, and not for each pod.
func (c *Census) countOf(role string) *Count {
	if count := c.byRole[role]; count != nil {
		return count
	}
	if c.byRole == nil {
		c.byRole = map[string]*Count{}
	}
	name := strings.ToLower(role)
	if c.byRole[name] == nil {
		c.byRole[name] = &Count{}
	}
	c.byRole[role] = c.byRole[name]
	return c.byRole[name]
}

// AddMember counts a pod that names the group.
func (c *Census) AddMember(pod Pod) { c.addPod(pod, Replica{}, false) }

func (c *Census) addPod(pod Pod, replica Replica, isOutside bool) {
	count := c.inspect(pod)
	if isOutside {
		count = count.outside()
	} else {
		c.noteMember(pod, count)
	}
	c.Add(pod.Role, count)
	if replica == (Replica{}) {
		return
	}
	if c.byReplica == nil {
		c.byReplica = map[Replica]Count{}
	}
	count.add(c.byReplica[replica])
	c.byReplica[replica] = count
}

// inspect returns a pod as a count, and notes what else it tells.
func (c *Census) inspect(pod Pod) Count {
	var bound int32
	if pod.Spec.NodeName != "" {
		bound = 1
	}
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodFailed:
		c.noteFailure(pod)
		return Count{}
	case phase == corev1.PodSucceeded && (pod.IsForeign || pod.DeletionTimestamp != nil):
		return Count{ForeignSucceeded: 1}
	case phase == corev1.PodSucceeded:
		return Count{Succeeded: 1}
	case pod.DeletionTimestamp != nil:
		return Count{Terminating: 1, Leaving: bound}
	case pod.IsForeign:
		return Count{Foreign: bound}
	case bound > 0 && IsReady(pod.Pod):
		return Count{Live: 1, Ungated: 1, Bound: 1, Ready: 1}
	case bound > 0:
		return Count{Live: 1, Ungated: 1, Bound: 1}
	case len(pod.Spec.SchedulingGates) > 0:
		return Count{Live: 1, Held: 1}
	default:
		return c.inspectUnbound(pod.Pod)
	}
}

func (c *Census) noteFailure(pod Pod) {
	if pod.Status.Reason != "" && !pod.IsForeign {
		c.Failed = append(c.Failed, pod.Pod)
	}
}

// IsReady reports whether a pod has that condition.
func IsReady(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func (c *Census) inspectUnbound(pod *corev1.Pod) Count {
	verdict := conditionOf(pod, corev1.PodScheduled)
	// The reason stays after the gates are lifted, until the scheduler has tried the pod.
	if verdict.Reason == corev1.PodReasonSchedulingGated {
		return Count{Live: 1}
	}
	if pod.CreationTimestamp.After(c.NewestUnbound) {
		c.NewestUnbound = pod.CreationTimestamp.Time
	}
	isRepeated := len(c.Refusals) > 0 && c.Refusals[len(c.Refusals)-1].Message == verdict.Message
	if verdict.Status == corev1.ConditionFalse && !isRepeated {
		c.Refusals = append(c.Refusals, Refusal{Pod: pod.Name, Reason: verdict.Reason, Message: verdict.Message})
	}
	return Count{Live: 1, Ungated: 1}
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return &noCondition
}

var noCondition corev1.PodCondition

// leavesLater breaks a tie by name, so that a message does not change with the order of a list.
func leavesLater(a, b *corev1.Pod) bool {
	return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), strings.Compare(a.Name, b.Name)) > 0
}

func (c *Census) noteMember(pod Pod, count Count) {
	if count.Leaving > 0 && (c.Leaver == nil || leavesLater(pod.Pod, c.Leaver)) {
		c.Leaver = pod.Pod
	}
	if count.Live > 0 && c.Group == "" {
		c.Group = pod.Group
	}
	if count.Live > 0 && pod.LacksRoleName {
		c.HasUnnamedRoles = true
	}
	if count.Live > 0 && c.Member == nil {
		c.Member = pod.Pod
	}
}
