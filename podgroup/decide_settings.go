package podgroup

import (
	"fmt"
	"slices"
)

// pinned returns the settings in which a stored group outranks the job.
func (w wanted) pinned() []settingPart {
	if !w.option.keepQueueAndPriority {
		return w.inherited
	}
	return slices.Concat([]settingPart{queuePart, priorityPart, preemptiblePart}, w.inherited)
}

// keepStoredSettings gives group the stored value of each pinned setting, and reports those that differ.
func keepStoredSettings(group *PodGroup, w wanted, f facts) (warnings []Warning) {
	settings, stored := settingsOf(group), settingsOf(f.stored)
	for _, part := range w.pinned() {
		switch {
		case part.text(settings) == part.text(stored), part.is(runIDPart):
			continue
		case part.is(topologyPart) && !f.stored.Started && !f.holdsNodes(): // it places no pod elsewhere
			continue
		}
		if part.text(settings) != "" {
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: part.field,
				Message: fmt.Sprintf("the job asks for %s, but its pod group keeps %s until the job is suspended or created anew", part.quoted(settings), part.quoted(stored)),
			})
		}
		if settings = part.copied(settings, stored); part.is(queuePart) {
			settings.Queue = "" // an update keeps it, and so writes nothing
		}
	}
	settings.applyTo(group)
	return warnings
}
