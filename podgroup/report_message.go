package podgroup

import "time"

const messageHoldTime = time.Minute

// messageHold keeps a waiting gang's message still. A scheduler rewords its refusal with
// each attempt, and each new message would be a write to the job.
type messageHold struct{ held memory[heldMessage] }

type heldMessage struct {
	reason  Reason
	message string
	since   time.Time
}

// steady returns status, with the last message in place of a mere rewording.
func (h *messageHold) steady(s subject, status Status, backend Description) Status {
	h.held.update(s, func(held heldMessage) heldMessage {
		if !status.waits() {
			return heldMessage{}
		}
		tellsMore := backend.namesCause(status.Message) && !backend.namesCause(held.message)
		if status.Reason != held.reason || time.Since(held.since) >= messageHoldTime || tellsMore {
			held = heldMessage{reason: status.Reason, message: truncated(status.Message), since: time.Now()}
		}
		status.Message = held.message
		return held
	})
	return status
}
