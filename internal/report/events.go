// Package report tells people of gangs: in events, in metrics, and in a message that holds still.
package report

import (
	"fmt"
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"

	"github.com/gangkit/gangkit/internal/memory"
)

// Events records one event on the owner each time a gang's warnings change.
type Events struct {
	recorder events.EventRecorder
	seed     maphash.Seed
	// digests has a hash of each gang's warnings.
	digests *memory.Memory[uint64]
}

// NewEvents takes a recorder that may be nil.
func NewEvents(bank *memory.Bank, recorder events.EventRecorder) *Events {
	return &Events{recorder: recorder, seed: maphash.MakeSeed(), digests: memory.New[uint64](bank, memory.EventLease)}
}

// Warn takes all of a gang's warnings as one text, which is empty if it has none.
func (e *Events) Warn(gang memory.Gang, reason, text string) {
	if text == "" {
		e.digests.Set(gang, 0)
		return
	}
	digest := maphash.Comparable(e.seed, [...]string{reason, text})
	before := e.digests.Set(gang, digest)
	if e.recorder == nil || digest == before {
		return
	}
	// A reference spares the recorder from finding the owner's kind in its scheme.
	owner := gang.Owner
	regarding := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: gang.Group.Namespace, Name: owner.Name, UID: owner.UID}
	// client-go merges events that differ only in their text, and keeps the older text.
	related := regarding
	related.FieldPath = fmt.Sprintf("warnings{%x}", digest)
	e.recorder.Eventf(&regarding, &related, corev1.EventTypeWarning, "Gang"+reason, "EnsureGang", "%s", Truncated(text))
}
