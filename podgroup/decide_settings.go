package podgroup

import (
	"cmp"
	"fmt"
	"slices"
)

// keepSettings returns the wanted group with the settings that its run began with.
func (m *Manager) keepSettings(w *wanted, f facts) (*PodGroup, []Warning) {
	own := f.own()
	switch {
	case w.job.follows:
		return w.group, nil
	case own.isLost() && m.settingsDecorator != nil:
		return m.restoreSettings(w, f)
	case (w.job.owns(own.stored) || w.claims(own.stored)) && !w.job.option.createOnly:
		return w.withSettingsOf(own.stored, own.stored.Started || own.holdsNodes())
	default:
		return w.withSettingsOf(w.group, false)
	}
}

// restoreSettings is for a gang whose group has been deleted from under its pods.
func (m *Manager) restoreSettings(w *wanted, f facts) (*PodGroup, []Warning) {
	if w.job.owns(f.deleted) {
		return w.withSettingsOf(f.deleted, true)
	}
	noted := m.groupNotedOn(f.own().pods.BoundMember, settingsOf(w.group))
	group, warnings := w.withSettingsOf(cmp.Or(noted, w.group), true)
	return group, append(warnings, Warning{
		Reason: WarningStoredKept, Field: "pods",
		Message: "their pod group was missing, and is made anew; a setting that neither they nor the job have any longer is lost",
	})
}

// withSettingsOf gives the wanted group an earlier version's value of each setting that the job inherits
// or has inherited. It reports those that differ. isPlaced is set once pods have been bound.
func (w *wanted) withSettingsOf(earlier *PodGroup, isPlaced bool) (*PodGroup, []Warning) {
	inherited := w.inheritedSince(earlier)
	var pinned []string
	if w.job.option.keepQueueAndPriority {
		pinned = []string{queueSetting, prioritySetting, preemptibleSetting}
	}
	if len(inherited)+len(pinned) == 0 {
		return w.group, nil
	}

	asked := settingsOf(w.group)
	held := settingsOf(earlier)
	kept := asked.clone()
	var warnings []Warning
	for _, name := range sortedOnce(slices.Concat(inherited, pinned)) {
		mayChange := !isPlaced && isHarmlessToChange(name, asked) && !slices.Contains(pinned, name)
		if mayChange || asked.text(name) == held.text(name) {
			continue
		}
		kept.copy(name, held)
		if isRemoved := isAmong(inherited, name) && !isAmong(w.inherited, name); isRemoved || asked.text(name) != "" {
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: name,
				Message: fmt.Sprintf("the job asks for %s, but its pod group keeps %s until the job is suspended or created anew", asked.quoted(name), held.quoted(name)),
			})
		}
	}
	if kept.Queue != asked.Queue && !slices.Contains(earlier.Spec.Inherited, queueSetting) {
		kept.Queue = "" // a write keeps the stored one, and so none is needed
	}

	group := *w.group
	kept.applyTo(&group)
	group.Spec.Inherited = slices.DeleteFunc(inherited, func(name string) bool { return kept.text(name) == "" })
	return &group, warnings
}

// inheritedSince returns the sorted names of the settings that the job inherits, or did for an earlier
// version of its group. What the Gang itself states now is not among them.
func (w *wanted) inheritedSince(earlier *PodGroup) []string {
	names := sortedOnce(slices.Concat(w.inherited, earlier.Spec.Inherited))
	return slices.DeleteFunc(names, func(name string) bool { return w.stated.text(name) != "" })
}

// isHarmlessToChange is for a gang with no bound pod. A new topology places no pod elsewhere. Nor
// may it keep a class that none of its pods will have.
func isHarmlessToChange(name string, asked Settings) bool {
	return name == topologySetting || (name == prioritySetting && asked.PriorityClassName == "")
}

func isAmong(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
