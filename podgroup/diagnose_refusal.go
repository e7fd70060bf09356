package podgroup

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/census"
)

// mostTelling returns the refusal to show, whatever their order, or the zero Status.
func (d Description) mostTelling(refusals []census.Refusal) Status {
	if len(refusals) == 0 {
		return Status{}
	}
	rank := func(refusal census.Refusal) int {
		if d.namesCause(refusal.Message) {
			return 0
		}
		return 1
	}
	best := slices.MinFunc(refusals, func(a, b census.Refusal) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Message, b.Message))
	})
	// Which pod of a gang is the one too many changes with each attempt, and the
	// message should not change with it.
	status := Status{State: StateAdmitted, Reason: ReasonUnschedulable, Message: withoutPodName(best.Message, best.Pod), SchedulerMessage: best.Message}
	if best.Reason == corev1.PodReasonSchedulerError {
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
