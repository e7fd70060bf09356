package podgroup

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Census is what a gang's pods say about its scheduling. [CountPods] takes it, and
// [Manager.Explain] reads it. The zero value is that of no pods.
type Census struct {
	// present are neither failed nor terminating, ungated are those of them that the
	// scheduler may try, and bound are those that have a node.
	present, ungated, bound headcount
	succeeded               int32
	newestUnbound           time.Time
	// refusal is the scheduler's most telling word on an unbound pod, if any.
	refusal Status
}

type headcount struct {
	all int32
	// byRole leaves out pods whose role is not known.
	byRole map[string]int32
}

func (h *headcount) add(role string) {
	h.all++
	if role == "" {
		return
	}
	if h.byRole == nil {
		h.byRole = map[string]int32{}
	}
	h.byRole[role]++
}

// CountPods takes the census of all of a gang's pods. It also sets Live and Succeeded
// in roles, by the pod label roleLabel: a role's name in any case. With no roles, as for
// [Manager.Observe], any pod counts towards the minimum.
func CountPods[Pod corev1.Pod | *corev1.Pod](roles []Role, pods []Pod, roleLabel string) Census {
	byName := make(map[string]*Role, len(roles))
	for i := range roles {
		roles[i].Live, roles[i].Succeeded = 0, 0
		byName[strings.ToLower(roles[i].Name)] = &roles[i]
	}
	var census Census
	for i := range pods {
		pod, ok := any(&pods[i]).(*corev1.Pod)
		if !ok {
			pod = *any(&pods[i]).(**corev1.Pod)
		}
		if pod == nil || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		name := strings.ToLower(pod.Labels[roleLabel])
		switch role := byName[name]; {
		case role == nil:
			name = ""
		case pod.Status.Phase == corev1.PodSucceeded:
			role.Succeeded++
		default:
			role.Live++
		}
		census.add(pod, name)
	}
	return census
}

func (c *Census) add(pod *corev1.Pod, role string) {
	c.present.add(role)
	if isGated(pod) {
		return
	}
	c.ungated.add(role)
	if pod.Status.Phase == corev1.PodSucceeded {
		c.succeeded++
	}
	if pod.Spec.NodeName != "" {
		c.bound.add(role)
		return
	}
	if pod.CreationTimestamp.After(c.newestUnbound) {
		c.newestUnbound = pod.CreationTimestamp.Time
	}
	refusal := refusalOf(pod)
	if refusal.Reason != "" && refusal != c.refusal && (c.refusal.Reason == "" || tellsMore(refusal.Message, c.refusal.Message)) {
		c.refusal = refusal
	}
}

// isGated also holds between the lifting of a pod's gates and the scheduler's first word.
func isGated(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && (len(pod.Spec.SchedulingGates) > 0 ||
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated
		}))
}

func refusalOf(pod *corev1.Pod) Status {
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Status != corev1.ConditionFalse {
			continue
		}
		// Which pod of a gang is the one too many changes with each attempt, and the
		// message should not change with it.
		status := Status{State: StateAdmitted, Reason: ReasonUnschedulable, Message: withoutPodName(condition.Message, pod.Name)}
		if condition.Reason == corev1.PodReasonSchedulerError {
			status.Reason = ReasonSchedulerError
		}
		return status
	}
	return Status{}
}

func withoutPodName(message, name string) string {
	words := strings.Split(message, " ")
	for i, word := range words {
		if name != "" && i > 0 && strings.EqualFold(words[i-1], "pod") && strings.Trim(word, `",:`) == name {
			words[i] = strings.Replace(word, name, "*", 1)
		}
	}
	return strings.Join(words, " ")
}

// tellsMore orders messages whatever the order of the pods.
func tellsMore(a, b string) bool {
	if isFitFailure(a) != isFitFailure(b) {
		return isFitFailure(a)
	}
	return a < b
}

// isFitFailure recognises the message of the pod that found no node, which names the
// cause. Its siblings, and often its group, only say that the gang was turned back.
func isFitFailure(message string) bool {
	return noNodeFits.MatchString(message) && !turnedBack.MatchString(message)
}

var (
	noNodeFits = regexp.MustCompile(`nodes are (un)?available`)
	turnedBack = regexp.MustCompile(`rejection in|rejected due to timeout|enough sibling pods`)
)
