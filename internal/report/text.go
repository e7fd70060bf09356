package report

import "strings"

// maxMessageBytes is the API server's limit for an event's note. That for a
// condition's message is higher, and operators use one text for both.
const maxMessageBytes = 1024

// Truncated returns a message that fits an event and a condition.
func Truncated(message string) string { return Shortened(message, maxMessageBytes) }

// Shortened ends a longer text with an ellipsis.
func Shortened(text string, maxBytes int) string {
	const ellipsis = "..."
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
}

// WithNote adds a sentence to a message, and shortens what it had if need be.
func WithNote(message, note string) string {
	sentence := ". " + strings.ToUpper(note[:1]) + Shortened(note[1:], maxMessageBytes/2) + "."
	return strings.TrimSuffix(Shortened(message, maxMessageBytes-len(sentence)), ".") + sentence
}
