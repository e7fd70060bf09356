package podgroup

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// censusOfRoles knows nothing of an operator that leaves every count at zero.
func censusOfRoles(roles []Role) (census Census) {
	for i := range roles {
		census.add(roles[i].Name, headcount{live: max(roles[i].Live, 0), succeeded: max(roles[i].Succeeded, 0)})
	}
	if census.all != (headcount{}) {
		census.source = fromRoles
	}
	return census
}

// A podCounter takes a census. With the zero value, every pod is in the group.
type podCounter struct {
	owner metav1.OwnerReference
	// soleRole is that of every pod, if there is no role label.
	soleRole string
	marks    MemberReader
	// group is empty on a backend that stores none.
	group          string
	failureReasons []string
	// indexLabels has an entry for each role that lists its replicas.
	indexLabels map[string]string
}

func (p podCounter) count(pods Pods) Census {
	if pods.counts != nil {
		census := Census{source: fromCounts}
		for role, c := range pods.counts {
			census.add(role, headcount{live: c.Live, ungated: c.Live, bound: c.Bound, succeeded: c.Succeeded, terminating: c.Terminating})
		}
		return census
	}
	census := Census{source: fromPods, readsMarks: p.marks != nil}
	if pods.list == nil {
		return census
	}
	byLabel := map[string]headcount{}
	if p.indexLabels != nil {
		census.byReplica = map[replicaKey]headcount{}
	}
	for pod := range pods.list {
		label := p.soleRole
		if pods.roleLabel != "" {
			label = pod.Labels[pods.roleLabel]
		}
		one := p.inspect(pod, &census)
		if byLabel[label] = byLabel[label].plus(one); p.indexLabels == nil {
			continue
		}
		if role := strings.ToLower(label); p.indexLabels[role] != "" {
			key := replicaKey{role, pod.Labels[p.indexLabels[role]]}
			census.byReplica[key] = census.byReplica[key].plus(one)
		}
	}
	for label, pods := range byLabel {
		census.add(label, pods)
	}
	return census
}

// inspect returns a pod as a headcount, and notes in census what else it tells.
func (p podCounter) inspect(pod *corev1.Pod, census *Census) headcount {
	var group, role string
	var outside int32
	if p.marks != nil {
		if group, role = p.marks.ReadMember(pod); p.group != "" && group != p.group {
			outside = 1
		}
	}
	controller := metav1.GetControllerOfNoCopy(pod)
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodFailed:
		if slices.Contains(p.failureReasons, pod.Status.Reason) {
			census.noteFailed(pod, group)
		}
		return headcount{}
	case pod.DeletionTimestamp != nil:
		if phase == corev1.PodSucceeded || outside == 1 {
			return headcount{}
		}
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp.After(census.nodesFreeAt) {
			census.nodesFreeAt = pod.DeletionTimestamp.Time
		}
		return headcount{terminating: 1}
	case controller != nil && controller.UID != p.owner.UID && isPredecessor(controller, p.owner):
		return headcount{} // it awaits the garbage collector, and a selector by name still finds it
	case phase == corev1.PodSucceeded:
		return headcount{succeeded: 1, succeededOutside: outside}
	}

	if p.marks != nil && outside == 0 {
		census.runID, census.hasUnnamedRoles = cmp.Or(census.runID, group), census.hasUnnamedRoles || role == ""
	}
	switch {
	case pod.Spec.NodeName != "":
		return headcount{live: 1, ungated: 1, bound: 1, liveOutside: outside, boundOutside: outside}
	case census.noteUnbound(pod):
		return headcount{live: 1, liveOutside: outside}
	default:
		return headcount{live: 1, ungated: 1, liveOutside: outside}
	}
}

// noteUnbound records what the scheduler says of a pod, unless the pod is gated.
func (c *Census) noteUnbound(pod *corev1.Pod) (gated bool) {
	var verdict corev1.PodCondition
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		verdict = pod.Status.Conditions[i]
	}
	// The reason stays after the gates are lifted, until the scheduler has tried the pod.
	if len(pod.Spec.SchedulingGates) > 0 || verdict.Reason == corev1.PodReasonSchedulingGated {
		return true
	}
	if pod.CreationTimestamp.After(c.newestUnbound) {
		c.newestUnbound = pod.CreationTimestamp.Time
	}
	if n := len(c.refusals); verdict.Status == corev1.ConditionFalse && (n == 0 || c.refusals[n-1].message != verdict.Message) {
		c.refusals = append(c.refusals, refusal{pod: pod.Name, reason: verdict.Reason, message: verdict.Message})
	}
	return false
}
