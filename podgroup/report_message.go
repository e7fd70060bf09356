package podgroup

import (
	"cmp"
	"strings"
	"time"
	"unique"
)

const messageHoldTime = time.Minute

// messageHold keeps a waiting gang's message still. A scheduler rewords its refusal with
// each attempt, and each new message would be a write to the job.
type messageHold struct{ held memory[heldMessage] }

type heldMessage struct {
	reason Reason
	// Most gangs of a backlog have the same message.
	message unique.Handle[string]
	since   time.Time
	insight insight
}

// An insight ranks the messages that one wait can have. A higher one replaces a lower at once.
type insight int8

func insightOf(status Status, recognised bool, backend Description) (rank insight) {
	if recognised {
		rank++
	}
	// The number of pods can come from the group, a moment after a pod has given the cause.
	if what, _, _ := strings.Cut(status.Message, ":"); recognised && strings.ContainsAny(what, "123456789") {
		rank++
	}
	if backend.namesCause(cmp.Or(status.SchedulerMessage, status.Message)) {
		rank += 3
	}
	return rank
}

// steady returns status, with the last message in place of a mere rewording.
func (h *messageHold) steady(s subject, status Status, rank insight) Status {
	h.held.update(s, func(held heldMessage) heldMessage {
		if !status.waits() {
			return heldMessage{}
		}
		if held.reason == "" || status.Reason != held.reason || time.Since(held.since) >= messageHoldTime || rank > held.insight {
			held = heldMessage{reason: status.Reason, message: unique.Make(truncated(status.Message)), since: time.Now(), insight: rank}
		}
		status.Message = held.message.Value()
		return held
	})
	return status
}
