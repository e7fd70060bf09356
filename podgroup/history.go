package podgroup

import (
	"time"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
)

// A history is what is known of a gang's past. The Manager remembers more of it than the group stores.
type history struct {
	stall.Record
	// isStored is set if the group has a record. isKnown is set if that or the Manager has.
	isStored, isKnown bool
	// seen is when the Manager first met the gang.
	seen time.Time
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

// remember returns the verdict that is in force. One that could not be stored is not, or a restart would undo it.
func (m *Manager) remember(w *wanted, f facts, own written) stallVerdict {
	v := f.stall
	isBetweenPods := w.stopped.Reason == ReasonSuspended && f.history.HasGivenWay()
	if w.job.follows || isBetweenPods {
		return v
	}
	hasFailed := own.err != nil && v.isKnown
	if hasFailed && f.history.HasGivenWay() {
		return stallVerdict{history: f.history, facts: v.facts}
	}
	if hasFailed {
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
