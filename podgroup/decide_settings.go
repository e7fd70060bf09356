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
	default:
		return w.withStoredSettings(w.group, own)
	}
}

// withStoredSettings is for any group of the gang, stored or new.
func (w *wanted) withStoredSettings(group *PodGroup, g groupFacts) (*PodGroup, []Warning) {
	if w.job.option.createOnly || (!w.job.owns(g.stored) && !w.claims(g.stored)) {
		return w.withSettingsOf(group, group, false)
	}
	return w.withSettingsOf(group, g.stored, g.stored.Started || g.holdsNodes())
}

// restoreSettings is for a gang whose group has been deleted from under its pods.
func (m *Manager) restoreSettings(w *wanted, f facts) (*PodGroup, []Warning) {
	if w.job.owns(f.deleted) {
		return w.withSettingsOf(w.group, f.deleted, true)
	}
	noted := m.groupNotedOn(f.own().pods.Member, w)
	group, warnings := w.withSettingsOf(w.group, cmp.Or(noted, w.group), true)
	return group, append(warnings, Warning{
		Reason: WarningStoredKept, Field: "pods",
		Message: "their pod group was missing, and is made anew; a setting that neither they nor the job have any longer is lost",
	})
}

// withSettingsOf gives a wanted group an earlier version's value of each setting that the job inherits
// or has inherited. It reports those that differ. isPlaced is set once pods have been bound.
func (w *wanted) withSettingsOf(wanted, earlier *PodGroup, isPlaced bool) (*PodGroup, []Warning) {
	inherited := w.inheritedSince(earlier)
	var pinned []string
	if w.job.option.keepQueueAndPriority {
		pinned = []string{queueSetting, prioritySetting, preemptibleSetting}
	}
	if len(inherited)+len(pinned) == 0 {
		return wanted, nil
	}

	asked := settingsOf(wanted)
	held := settingsOf(earlier)
	kept := asked.clone()
	var warnings []Warning
	for _, name := range sortedOnce(slices.Concat(inherited, pinned)) {
		mayChange := !isPlaced && isHarmlessToChange(name, asked) && !slices.Contains(pinned, name)
		if mayChange || asked.text(name) == held.text(name) {
			continue
		}
		kept.copy(name, held)
		isRemoved := isAmong(inherited, name) && !isAmong(w.inherited, name)
		if isRemoved || asked.text(name) != "" {
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: name,
				Message: fmt.Sprintf("the job asks for %s, but its pod group keeps %s until the job is suspended or created anew", asked.quoted(name), held.quoted(name)),
			})
		}
	}

	group := *wanted
	kept.applyTo(&group)
	group.Spec.Inherited = slices.DeleteFunc(inherited, func(name string) bool {
		// A queue that the group has from elsewhere stays without a record, and so without a write.
		isOthersQueue := name == queueSetting && kept.Queue != asked.Queue && !slices.Contains(earlier.Spec.Inherited, name)
		return kept.text(name) == "" || isOthersQueue
	})
	return &group, warnings
}

// leavesQueue reports whether an update need not name its queue: the stored group has it, and not from the job.
func (w *wanted) leavesQueue(spec *Spec, stored *PodGroup) bool {
	return stored != nil && spec.Queue == stored.Spec.Queue && spec.Queue != w.group.Spec.Queue && !slices.Contains(spec.Inherited, queueSetting)
}

// inheritedSince returns the sorted names of the settings that the job inherits, or did for an earlier
// version of its group. What the Gang itself states now is not among them.
func (w *wanted) inheritedSince(earlier *PodGroup) []string {
	names := sortedOnce(slices.Concat(w.inherited, earlier.Spec.Inherited))
	return slices.DeleteFunc(names, func(name string) bool { return w.stated.text(name) != "" })
}

// isHarmlessToChange is for a gang with no bound pod. Its topology has placed nothing yet. A class
// that it no longer asks for must go, or it would keep a priority that none of its pods has.
func isHarmlessToChange(name string, asked Settings) bool {
	return name == topologySetting || (name == prioritySetting && asked.PriorityClassName == "")
}

func isAmong(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
