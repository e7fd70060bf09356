// Package cause words why a gang waits. Each backend reads its own scheduler's message and
// answers in these sentences, so that one cause reads alike on all of them.
package cause

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxBytes is the length of the longest sentence.
const MaxBytes = 300

// A Shortage is a gang that has no room on the nodes.
type Shortage struct {
	// Pods is how many more must fit, or zero if the scheduler does not say.
	Pods int
	// AtMost is set if the scheduler gave up before it had tried every pod.
	AtMost bool
	// Within is the level of a required topology.
	Within string
	// Details are clauses, the most important first.
	Details []string
}

func (s Shortage) String() string {
	what := "the gang"
	switch {
	case s.Pods > 1 && s.AtMost:
		what = "up to " + Count(s.Pods, "more pod")
	case s.Pods > 0:
		what = Count(s.Pods, "more pod")
	}
	if s.Within != "" {
		what += " within one " + s.Within
	}
	return Sentence("Waiting for room for "+what, s.Details...)
}

// QueueFull is for a queue that may not take more. The name is empty if it is not known.
func QueueFull(queue string, details ...string) string {
	return Sentence("Waiting for room in "+queueNamed(queue), details...)
}

// QuotaFull is for a ResourceQuota that allows no more.
func QuotaFull(details ...string) string {
	return Sentence("Waiting for room in the namespace's quota", details...)
}

// QueueMissing is for a queue that does not exist.
func QueueMissing(queue string) string { return QueueIs(queue, "does not exist") }

// QueueClosed is for a queue in any state but Open.
func QueueClosed(queue, state string) string {
	return QueueIs(queue, "is "+cmp.Or(state, "without a state")+", not Open")
}

// QueueIs completes "Waiting for queue "q", which".
func QueueIs(queue, predicate string) string {
	return Sentence("Waiting for " + queueNamed(queue) + ", which " + predicate)
}

// QueueSilent is for a gang of which the scheduler says only that it must wait. That is all
// that Volcano and KAI say of a gang in a parent queue.
func QueueSilent(queue string) string {
	return Sentence("Waiting in "+queueNamed(queue), "the scheduler gives no cause, so check that this queue has room and is not a parent of other queues")
}

func queueNamed(queue string) string {
	if queue == "" {
		return "the gang's queue"
	}
	return fmt.Sprintf("queue %q", queue)
}

// Usage is a clause for one resource under a limit.
func Usage(resource, needed, used, limit string) string {
	return fmt.Sprintf("the gang needs %s %s, and %s of %s are in use", needed, resource, used, limit)
}

// Count puts a number before a noun whose plural ends in s.
func Count(number int, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}

// List joins names as in "a, b and c".
func List(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// Sentence adds to its start as many of the details as [MaxBytes] allows.
func Sentence(start string, details ...string) string {
	const cut = "..."
	text, separator := start, ": "
	for i, detail := range details {
		if i > 0 && len(text)+len(separator)+len(detail)+len("; "+cut) > MaxBytes {
			return clipped(text+"; "+cut, cut)
		}
		text, separator = text+separator+detail, "; "
	}
	return clipped(text+".", cut)
}

func clipped(text, mark string) string {
	if len(text) <= MaxBytes {
		return text
	}
	end := MaxBytes - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}
