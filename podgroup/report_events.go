package podgroup

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
)

// warningEvents records one event on the owner each time a gang's warnings change.
type warningEvents struct {
	// recorder may be nil.
	recorder events.EventRecorder
	seed     maphash.Seed
	// reported holds a hash of each gang's warnings.
	reported memory[uint64]
}

func (e *warningEvents) record(s subject, warnings []Warning) {
	// A backlog would cost an event for each job, each time that its reason changes.
	warnings = slices.DeleteFunc(slices.Clone(warnings), func(w Warning) bool { return w.Reason == WarningNoPreemption })
	var digest uint64
	for _, warning := range warnings {
		digest += maphash.Comparable(e.seed, warning)
	}
	before := e.reported.update(s, func(uint64) uint64 { return digest })
	if e.recorder == nil || digest == 0 || digest == before {
		return
	}
	lines := make([]string, len(warnings))
	for i, warning := range warnings {
		lines[i] = warning.String()
	}
	// A reference spares the recorder from finding the owner's kind in its scheme.
	regarding := &corev1.ObjectReference{APIVersion: s.owner.APIVersion, Kind: s.owner.Kind, Namespace: s.group.Namespace, Name: s.owner.Name, UID: s.owner.UID}
	// client-go merges events that differ only in their text, and keeps the older text.
	related := *regarding
	related.FieldPath = fmt.Sprintf("warnings{%x}", digest)
	e.recorder.Eventf(regarding, &related, corev1.EventTypeWarning, "Gang"+string(warnings[0].Reason), "EnsureGang",
		"%s", truncated(strings.Join(lines, "; ")))
}
