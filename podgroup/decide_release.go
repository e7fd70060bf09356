package podgroup

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/stall"
)

func notRequired(message string) Status {
	return Status{State: StateScheduled, Reason: ReasonNotRequired, Message: message}
}

// decideWithoutGroups is for a gang that wants none. It applies one rule to each group that the gang has.
func (m *Manager) decideWithoutGroups(w *wanted, f facts, rule func(groupFacts) decision) decisions {
	// Its templates can still be decorated.
	all := decisions{own: rule(f.own()), split: m.split(w, w.group, f.pods)}
	for _, name := range slices.Sorted(maps.Keys(f.spares)) {
		all.spares = append(all.spares, rule(f.spare(name)))
	}
	return all
}

// decideLeftover is for a group that no gang wants any more.
func (m *Manager) decideLeftover(j *job, g groupFacts) decision {
	if wait := g.restOfBackOff(); wait > 0 && j.isSet { // a gang that follows from its pods has none for a moment
		return decision{retryRelease: wait}
	}
	return m.decideRelease(j, g, Status{State: StatePending, Reason: ReasonFinished})
}

// restOfBackOff is how long a group is kept for its record alone. It reserves nothing meanwhile.
func (g groupFacts) restOfBackOff() time.Duration {
	record, _ := recordOn(g.stored)
	switch {
	case !record.HasGivenWay():
		return 0
	case record.IsEnding():
		return record.GaveWay.Add(stall.LongestBackOff).Sub(g.now)
	default:
		return record.Retry.Sub(g.now)
	}
}

// decideRelease keeps a group while an unfinished pod names it: without it, an unbound
// pod is never scheduled, and a bound one leaves its queue's accounts.
func (m *Manager) decideRelease(j *job, g groupFacts, status Status) decision {
	isLeftAlone := j.follows || (j.option.createOnly && status.Reason == ReasonNotRequired)
	switch {
	case isLeftAlone || errors.Is(g.err, ErrNotInstalled):
		return decision{status: status}
	case g.err != nil:
		return decision{status: status, err: g.err}
	case !j.owns(g.stored) || g.stored.DeletionTimestamp != nil:
		return decision{status: status}
	case g.pods.All.Members()+g.pods.All.Terminating+g.pods.All.Foreign > 0:
		status.Message += "; its pod group is kept until the pods in it are gone"
		d := decision{status: status, retryRelease: retryOfRelease(status.Reason, g.pods.All)}
		if m.reserves(g.stored) && !needsItsRoom(status.Reason, g) {
			d.resize(g.stored, withoutReservation(*g.stored))
		}
		return d
	case status.Reason == ReasonSuspended && g.restOfBackOff() > 0:
		return decision{status: status, retryRelease: g.restOfBackOff()}
	default:
		return decision{status: status, verb: verbDelete, part: part{group: g.stored}}
	}
}

// needsItsRoom is true while the pods of a gang that may return are about to go. Room that an earlier
// run kept would be counted beside the next run's.
func needsItsRoom(why Reason, g groupFacts) bool {
	switch {
	case why == ReasonFinished && !g.mayReturn:
		return false
	case g.pods.All.Members() > 0:
		return why == ReasonSuspended
	default:
		return g.pods.Source != census.FromPods || podsAreLeaving(g.pods, g.now)
	}
}

func withoutReservation(group PodGroup) *PodGroup {
	group.Spec.MinResources = nil
	return &group
}

// retryOfRelease is needed because an owner of other objects' pods does not watch them.
func retryOfRelease(why Reason, pods census.Count) time.Duration {
	switch {
	case why == ReasonNotRequired:
		return 0
	case why == ReasonFinished && pods.Terminating == 0: // some operators keep such pods for good
		return maxRecheck
	default:
		return retryInterval
	}
}

// decideOptOut is for a job whose new pods join no group. Those that are in the group can then
// never be joined by the rest of their gang, so the group stops asking for it.
func (m *Manager) decideOptOut(w *wanted, f facts, g groupFacts) decision {
	status := notRequired("gang scheduling is off for this job")
	for _, warning := range w.warnings { // with the backend "off", there may be no events
		if warning.Reason == WarningIgnored {
			status.Message += "; " + warning.String()
		}
	}
	d := m.decideRelease(w.job, g, status)
	if !m.stores || g.pods.All.Members() == 0 || g.err != nil || w.job.follows || w.job.isDeleted {
		return d
	}
	if w.job.owns(g.stored) && !w.job.option.createOnly {
		d.resize(g.stored, withoutMinimum(*g.stored))
	}
	if g.stored != nil || !m.knowsMembers(g.pods) {
		return d
	}
	if asGang := w.asGang(); asGang.err == nil {
		lost, _ := m.keepSettings(asGang, f)
		d.group = withoutMinimum(*lost)
		d.verb = m.identify(d.group, w.job, g)
	}
	return d
}

func withoutMinimum(group PodGroup) *PodGroup {
	spec := &group.Spec
	spec.MinMember = 1
	spec.MinResources = nil
	spec.NeedsRoleMinimums = false
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		spec.Roles[i].MinMember = 0
	}
	return &group
}

// resize takes a group that has been resized from the stored one, and writes it unless it is the same.
func (d *decision) resize(stored, lowered *PodGroup) {
	sameShare := func(a, b RoleSpec) bool { return a.MinMember == b.MinMember }
	isSame := stored.Spec.MinMember == lowered.Spec.MinMember &&
		len(stored.Spec.MinResources) == len(lowered.Spec.MinResources) &&
		slices.EqualFunc(stored.Spec.Roles, lowered.Spec.Roles, sameShare)
	if !isSame {
		d.verb = verbResize
		d.group = lowered
	}
}
