// Package census counts a gang's pods, and says whether they make up its minimum. It does no I/O.
package census

import (
	"slices"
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
	// NodesFreeAt is when the grace period of the last bound, terminating pod ends.
	NodesFreeAt time.Time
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
	count := c.inspect(pod.Pod)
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
func (c *Census) inspect(pod *corev1.Pod) Count {
	switch phase := pod.Status.Phase; {
	case IsLive(pod) && pod.Spec.NodeName != "":
		return Count{Live: 1, Ungated: 1, Bound: 1}
	case IsLive(pod) && len(pod.Spec.SchedulingGates) > 0:
		return Count{Live: 1, Held: 1}
	case IsLive(pod):
		return c.inspectUnbound(pod)
	case phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil:
		return Count{Succeeded: 1}
	case phase != corev1.PodSucceeded && phase != corev1.PodFailed:
		return Count{Terminating: 1}
	case phase == corev1.PodFailed && pod.Status.Reason != "":
		c.Failed = append(c.Failed, pod)
	}
	return Count{}
}

func (c *Census) inspectUnbound(pod *corev1.Pod) Count {
	verdict := verdictOn(pod)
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

func verdictOn(pod *corev1.Pod) corev1.PodCondition {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if i < 0 {
		return corev1.PodCondition{}
	}
	return pod.Status.Conditions[i]
}

func (c *Census) noteMember(pod Pod, count Count) {
	if count.Terminating > 0 && pod.Spec.NodeName != "" && pod.DeletionTimestamp.After(c.NodesFreeAt) {
		c.NodesFreeAt = pod.DeletionTimestamp.Time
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
