package podgroup

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Census is what a gang's pods say about its scheduling. [CountPods] takes it, and
// [Manager.Explain] reads it. The zero value is that of no pods.
type Census struct {
	all headcount
	// byRole has role names in lower case.
	byRole        map[string]headcount
	newestUnbound time.Time
	refusals      []refusal
}

// A headcount leaves out failed and terminating pods.
type headcount struct {
	// live are not finished, ungated are those of them that the scheduler may try,
	// and bound are those that have a node.
	live, ungated, bound int32
	succeeded            int32
}

// A stage picks the live pods that have come so far.
type stage func(headcount) int32

func live(h headcount) int32    { return h.live }
func ungated(h headcount) int32 { return h.ungated }
func bound(h headcount) int32   { return h.bound }

func (h headcount) plus(other headcount, times int32) headcount {
	return headcount{
		live: h.live + times*other.live, ungated: h.ungated + times*other.ungated, bound: h.bound + times*other.bound,
		succeeded: h.succeeded + times*other.succeeded,
	}
}

func (c *Census) add(role string, pods headcount) {
	if pods == (headcount{}) {
		return
	}
	if c.byRole == nil {
		c.byRole = map[string]headcount{}
	}
	role = strings.ToLower(role)
	c.all, c.byRole[role] = c.all.plus(pods, 1), c.byRole[role].plus(pods, 1)
}

func censusOfRoles(roles []Role) (census Census) {
	for i := range roles {
		census.add(roles[i].Name, headcount{live: roles[i].Live, succeeded: roles[i].Succeeded})
	}
	return census
}

// CountPods takes the census of all of a gang's pods. It also sets Live and Succeeded
// in roles, by the pod label roleLabel: a role's name in any case. With no roles, as for
// [Manager.Observe], any pod counts towards the minimum.
func CountPods[Pod corev1.Pod | *corev1.Pod](roles []Role, pods []Pod, roleLabel string) Census {
	var census Census
	for i := range pods {
		pod, ok := any(&pods[i]).(*corev1.Pod)
		if !ok {
			pod = *any(&pods[i]).(**corev1.Pod)
		}
		if pod != nil {
			census.add(pod.Labels[roleLabel], census.inspect(pod))
		}
	}
	for i := range roles {
		own := census.byRole[strings.ToLower(roles[i].Name)]
		roles[i].Live, roles[i].Succeeded = own.live, own.succeeded
	}
	return census
}

// inspect notes what the scheduler says of a pod, and returns it as a headcount.
func (c *Census) inspect(pod *corev1.Pod) headcount {
	switch {
	case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed:
		return headcount{}
	case pod.Status.Phase == corev1.PodSucceeded:
		return headcount{succeeded: 1}
	case pod.Spec.NodeName != "":
		return headcount{live: 1, ungated: 1, bound: 1}
	}
	var verdict corev1.PodCondition
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		verdict = pod.Status.Conditions[i]
	}
	// The reason stays after the gates are lifted, until the scheduler has tried the pod.
	if len(pod.Spec.SchedulingGates) > 0 || verdict.Reason == corev1.PodReasonSchedulingGated {
		return headcount{live: 1}
	}
	if pod.CreationTimestamp.After(c.newestUnbound) {
		c.newestUnbound = pod.CreationTimestamp.Time
	}
	if n := len(c.refusals); verdict.Status == corev1.ConditionFalse && (n == 0 || c.refusals[n-1].message != verdict.Message) {
		c.refusals = append(c.refusals, refusal{pod: pod.Name, reason: verdict.Reason, message: verdict.Message})
	}
	return headcount{live: 1, ungated: 1}
}
