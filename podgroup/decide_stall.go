package podgroup

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
)

// rollCall is how long after its start a Manager has seen all gangs, and so knows which is the oldest.
const rollCall = 2 * time.Second

// A history is what is known of a gang's past. The Manager remembers more of it than the group stores.
type history struct {
	stall.Record
	// isStored is set if the group has a record. isKnown is set if that or the Manager has.
	isStored, isKnown bool
	// seen is when the Manager first met the gang.
	seen time.Time
}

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

// recordOn takes nil for no group.
func recordOn(group *PodGroup) (_ stall.Record, found bool) {
	if group == nil || group.Annotations[keys.Recovery] == "" {
		return stall.Record{}, false
	}
	return stall.Parse(group.Annotations[keys.Recovery]), true
}

// observeHistory prefers what the Manager remembers to what is stored.
func (m *Manager) observeHistory(w *wanted, f facts) history {
	if remembered := m.histories.Of(w.inMemory(m.stores)); remembered.isKnown {
		return remembered
	}
	if !w.job.follows && !w.job.owns(f.stored) && !w.claims(f.stored) {
		return history{seen: f.now}
	}
	record, isStored := recordOn(f.stored)
	return history{Record: record, isStored: isStored, isKnown: isStored, seen: f.now}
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
	if !v.isKnown && recovers { // it may be growing, and must not be ended for that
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
	v.isStored = m.stores && !w.job.option.createOnly && (v.isStored || recovers || v.IsLasting(now))
	v.isKnown = recovers || v.isStored || v.Record != stall.Record{}
	return v
}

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

func (m *Manager) stallFacts(w *wanted, f facts) stall.Facts {
	pods := &f.pods.Whole
	quorum := w.wholeQuorum()
	if f.stored != nil && f.stored.Spec.Adopted {
		quorum = w.asStored(quorum, f.stored)
	}
	lacksPods := !quorum.MetBy(pods, census.Live)
	s := stall.Facts{
		Now:            f.now.UTC(),
		IsScheduled:    quorum.MetBy(pods, census.Bound) && !quorum.LateRoleWaits(pods),
		AwaitsStage:    w.awaitsStage(),
		LacksPods:      lacksPods,
		Needed:         quorum.WithLate(),
		Live:           pods.All.Live,
		Bound:          pods.All.Bound,
		Succeeded:      pods.All.Succeeded,
		ToEnd:          pods.All.Live - f.heldBack,
		PodsAreLeaving: podsAreLeaving(pods, f.now),
		Reserves:       m.reserves(w.group) && f.stored != nil && f.stored.Status.State == StateAdmitted,
	}
	// A count of bound pods may be one of Ready pods.
	if pods.Source == census.FromCounts && f.own().holdsNodes() {
		s.IsScheduled = !lacksPods
		s.Bound = s.Live
	}
	return s
}

func (m *Manager) reserves(group *PodGroup) bool {
	return len(group.Spec.MinResources) > 0 && m.description.Has(FeatureAdmission)
}

// awaitsStage reports whether pods of the gang cannot exist yet.
func (w *wanted) awaitsStage() bool {
	for i, role := range w.group.Spec.Roles {
		if w.stages != nil && (role.Deferred > 0 || (role.Late && !w.roles[i].Late && role.Replicas > 0)) {
			return true
		}
	}
	return false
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

// remember returns the verdict that is in force. One that could not be stored is not, or a restart would undo it.
func (m *Manager) remember(w *wanted, f facts, own written) stallVerdict {
	v := f.stall
	isBetweenPods := w.stopped.Reason == ReasonSuspended && f.history.HasGivenWay()
	if w.job.follows || isBetweenPods {
		return v
	}
	if own.err != nil && v.isKnown && f.history.HasGivenWay() {
		return stallVerdict{history: f.history, facts: v.facts}
	}
	if own.err != nil && v.isKnown {
		return stallVerdict{}
	}
	gang := w.inMemory(m.stores && own.group != nil)
	m.rivals.Set(gang, v.rival)
	if v.isKnown {
		m.histories.Set(gang, v.history)
	} else if f.history.isKnown {
		m.histories.Forget(gang)
	}
	return v
}
