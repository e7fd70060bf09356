package podgroup

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
)

// rollCall is how long after its start a Manager has seen all gangs, and so knows which is the oldest.
const rollCall = 2 * time.Second

// A stallVerdict is what a gang's pods make of its history. It is zero for a gang that should have no pods in a group.
type stallVerdict struct {
	history
	facts stall.Facts
	// rival is zero unless the gang is one.
	rival stall.Rival
	// giveWayAt is zero unless the gang is short and has a timeout.
	giveWayAt time.Time
	// isOvertime is set while its timeout or its back-off lasts longer because of its rivals.
	isOvertime bool
	// startsAnew is set when a back-off ends.
	startsAnew bool
}

// canStall reports whether the gang should have pods in a group of its own.
func (w *wanted) canStall(f facts) bool {
	isValid := w.err == nil && f.err == nil && w.group != nil && w.quorum.Size > 0
	isOwn := f.stored == nil || w.job.owns(f.stored) || w.claims(f.stored)
	return isValid && isOwn && w.mode == ModeGang && w.stopped.Reason == "" && !w.job.isDeleted
}

// judgeStall looks at the other gangs only when this one's time is up.
func (m *Manager) judgeStall(w *wanted, f facts) stallVerdict {
	if w.job.follows {
		return m.followStall(f)
	}
	if !w.canStall(f) {
		return stallVerdict{}
	}
	v := stallVerdict{history: f.history, facts: m.stallFacts(w, f)}
	now := v.facts.Now
	recovers := w.recovery.shortest() > 0
	// It may be growing, and must not be ended for that.
	if !v.isKnown && (recovers || w.meetsStoredMinimum(f)) {
		v.Whole = v.facts.Bound
		v.Succeeded = v.facts.Succeeded
	}
	if v.HasGivenWay() {
		v.Record = v.BackingOff(v.facts, v.BackOff(w.recovery.shortest(), rand.Float64()), m.longerBackOff(w, f))
		v.startsAnew = !v.HasGivenWay()
		v.isOvertime = !v.Retry.IsZero() && !now.Before(v.Retry)
	} else {
		v.Record = v.Next(v.facts)
	}

	if timeout := w.recovery.timeoutFor(v); v.IsShort() && timeout > 0 {
		v = m.withTimeout(w, f, v, timeout)
	}
	if v.HasGivenWay() {
		v.rival = w.asRival(f, time.Time{})
	}
	v.isStored = m.stores && !w.job.option.createOnly && (v.isStored || recovers || w.hidesThatItWasWhole(v) || v.IsLasting(now))
	v.isKnown = recovers || v.isStored || v.Record != stall.Record{}
	return v
}

// meetsStoredMinimum tells that a gang with no record was whole, which saves most gangs the write of one.
func (w *wanted) meetsStoredMinimum(f facts) bool {
	pods := f.pods.Whole.All
	return w.isFlat() && f.stored != nil && pods.Bound > 0 && pods.Bound+pods.Succeeded >= f.stored.Spec.MinMember
}

// hidesThatItWasWhole is true where meetsStoredMinimum could not tell that after a restart.
func (w *wanted) hidesThatItWasWhole(v stallVerdict) bool {
	isGrowing := v.IsIntact && v.facts.Needed > v.Whole+v.facts.Succeeded
	return isGrowing || (v.Whole > 0 && !w.isFlat())
}

// isFlat is false for a gang that can meet its minimum before all the pods that it needs exist.
func (w *wanted) isFlat() bool { return w.stages == nil && w.quorum.WithLate() == w.quorum.Size }

// withTimeout is for a gang that is short.
func (m *Manager) withTimeout(w *wanted, f facts, v stallVerdict, timeout time.Duration) stallVerdict {
	now := v.facts.Now
	due := v.Since.Add(timeout)
	v.isOvertime = !now.Before(due)
	if v.Whole == 0 || v.facts.Bound == 0 {
		v.rival = w.asRival(f, due)
		if v.isOvertime {
			due = due.Add(v.rival.Among(m.rivals.Values(), timeout, now).Overtime())
		}
	}
	v.giveWayAt = slices.MaxFunc([]time.Time{due, v.seen.Add(rollCall)}, time.Time.Compare)
	if now.Before(v.giveWayAt) {
		return v
	}
	return stallVerdict{history: history{Record: v.GiveWay(now), isStored: v.isStored, seen: v.seen}, facts: v.facts}
}

func (m *Manager) longerBackOff(w *wanted, f facts) time.Duration {
	if f.history.IsEnding() || f.now.Before(f.history.Retry) || w.recovery.shortest() == 0 {
		return 0
	}
	return w.asRival(f, time.Time{}).Among(m.rivals.Values(), max(w.recovery.Creation, w.recovery.Start), f.now).LongerBackOff()
}

// followStall is for a group that its owner keeps, so it goes by the record alone.
func (m *Manager) followStall(f facts) stallVerdict {
	if f.stored == nil {
		return stallVerdict{}
	}
	pods := f.pods.Whole.All
	return stallVerdict{history: history{Record: f.history.Record}, facts: stall.Facts{
		Now: f.now, Needed: max(f.stored.Spec.MinMember, f.history.Whole),
		Live: pods.Live, Bound: pods.Bound, ToEnd: pods.Live - f.heldBack,
		Reserves: m.reserves(f.stored) && f.stored.Status.State == StateAdmitted,
	}}
}

func (m *Manager) reserves(group *PodGroup) bool {
	return len(group.Spec.MinResources) > 0 && m.description.Has(FeatureAdmission)
}

func (w *wanted) asRival(f facts, due time.Time) stall.Rival {
	created := w.job.owner.GetCreationTimestamp()
	if created.IsZero() && f.stored != nil { // the owner is known only by a reference
		created = f.stored.CreationTimestamp
	}
	return stall.Rival{Namespace: w.key.Namespace, Name: w.key.Name, Created: created.Time, Due: due}
}

func (r Recovery) timeoutFor(v stallVerdict) time.Duration {
	switch {
	case v.facts.Bound == 0:
		return r.Creation
	case v.Whole == 0:
		return r.Start
	default:
		return r.Repair
	}
}

func (v stallVerdict) isStalled() bool { return v.StalledFor(stall.Settling, v.facts.Now) }

// givesUpReservation needs no timeout, since it ends no pod.
func (v stallVerdict) givesUpReservation() bool {
	return v.HasGivenWay() || (v.facts.Bound == 0 && v.StalledFor(stall.IdleReservation, v.facts.Now))
}

// withStall is for the decision on a gang's own group.
func (m *Manager) withStall(d decision, v stallVerdict) decision {
	if v.HasGivenWay() && d.err == nil {
		d.status = statusOfGivingWay(v.Record)
	}
	if !v.isStored || (d.verb != verbCreate && d.verb != verbUpdate) {
		return d
	}
	group := *d.group
	group.Annotations = maps.Clone(group.Annotations)
	metav1.SetMetaDataAnnotation(&group.ObjectMeta, keys.Recovery, v.ToStore(v.facts.Now).String())
	// A scheduler never takes an admission back. The gang would reserve again, although it may no longer fit.
	if v.startsAnew && d.verb == verbUpdate && m.reserves(&group) && v.facts.Bound == 0 {
		d.verb = verbRenew
	}
	if v.givesUpReservation() && m.reserves(&group) {
		group.Spec.MinResources = nil
	}
	d.group = &group
	return d
}
