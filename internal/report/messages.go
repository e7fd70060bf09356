package report

import (
	"time"
	"unique"

	"github.com/gangkit/gangkit/internal/memory"
)

// steadyTime is how long a message outlasts its rewordings.
const steadyTime = time.Minute

// Messages keeps a waiting gang's message still. A scheduler rewords its refusal with
// each attempt, and each new message would be a write to the job.
type Messages struct{ shown *memory.Memory[shownMessage] }

// A Message says why a gang waits.
type Message struct {
	Reason, Text string
	// Insight ranks the messages of one wait. A higher one replaces a lower at once.
	Insight int
}

type shownMessage struct {
	reason string
	// Most gangs of a backlog have the same text.
	text    unique.Handle[string]
	insight int
	since   time.Time
}

// NewMessages returns Messages that end with their gangs.
func NewMessages(bank *memory.Bank) *Messages {
	return &Messages{memory.New[shownMessage](bank, memory.WaitLease)}
}

// Steady returns the text to show: the last one, in place of a mere rewording.
func (m *Messages) Steady(gang memory.Gang, next Message) (text string) {
	m.shown.Update(gang, func(shown shownMessage) shownMessage {
		if next.Reason != shown.reason || next.Insight > shown.insight || time.Since(shown.since) >= steadyTime {
			shown = shownMessage{reason: next.Reason, text: unique.Make(Truncated(next.Text)), insight: next.Insight, since: time.Now()}
		}
		text = shown.text.Value()
		return shown
	})
	return text
}

// End is for a gang that does not wait.
func (m *Messages) End(gang memory.Gang) { m.shown.Set(gang, shownMessage{}) }
