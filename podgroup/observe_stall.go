package podgroup

import (
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/stall"
)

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

// awaitsStage reports whether pods of the gang cannot exist yet.
func (w *wanted) awaitsStage() bool {
	for i, role := range w.group.Spec.Roles {
		awaitsOthers := role.Late && !w.roles[i].Late && role.Replicas > 0
		if awaitsOthers || role.Deferred > 0 {
			return true
		}
	}
	return false
}
