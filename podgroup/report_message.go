package podgroup

import (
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
}

// steady returns status, with the last message in place of a mere rewording.
func (h *messageHold) steady(s subject, status Status, backend Description) Status {
	h.held.update(s, func(held heldMessage) heldMessage {
		if !status.waits() {
			return heldMessage{}
		}
		tellsMore := held.reason != "" && backend.namesCause(status.Message) && !backend.namesCause(held.message.Value())
		if held.reason == "" || status.Reason != held.reason || time.Since(held.since) >= messageHoldTime || tellsMore {
			held = heldMessage{reason: status.Reason, message: unique.Make(truncated(status.Message)), since: time.Now()}
		}
		status.Message = held.message.Value()
		return held
	})
	return status
}
