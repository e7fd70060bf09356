package podgroup

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A refusal is what a scheduler says of one unbound pod.
type refusal struct{ pod, reason, message string }

// mostTelling returns the refusal to show, whatever their order, or the zero Status.
func (d Description) mostTelling(refusals []refusal) Status {
	if len(refusals) == 0 {
		return Status{}
	}
	best := slices.MinFunc(refusals, func(a, b refusal) int {
		switch first, second := d.namesCause(a.message), d.namesCause(b.message); {
		case first == second:
			return strings.Compare(a.message, b.message)
		case first:
			return -1
		default:
			return 1
		}
	})
	// Which pod of a gang is the one too many changes with each attempt, and the
	// message should not change with it.
	status := Status{State: StateAdmitted, Reason: ReasonUnschedulable, Message: withoutPodName(best.message, best.pod), SchedulerMessage: best.message}
	if best.reason == corev1.PodReasonSchedulerError {
		status.Reason = ReasonSchedulerError
	}
	return status
}

// namesCause recognises the message of the pod that found no node. Its siblings, and often
// its group, only say that the gang was turned back.
func (d Description) namesCause(message string) bool {
	has := func(phrase string) bool { return strings.Contains(message, phrase) }
	// These are the words of Kubernetes' scheduling framework, and of the schedulers that copy it.
	noNodeFits := has("nodes are available") || has("nodes are unavailable")
	return noNodeFits && !has("rejected due to timeout") && !slices.ContainsFunc(d.SiblingPhrases, has)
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
