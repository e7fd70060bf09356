package podgroup

import (
	"slices"

	"github.com/gangkit/gangkit/internal/census"
)

// A timing says when a role's pods run.
type timing int

const (
	// runsNow is for pods that can exist. They are in the minimum.
	runsNow timing = iota
	// runsBeside is for pods that will join those. Room is kept for them.
	runsBeside
	// runsAfterwards is for pods that come once others have completed.
	runsAfterwards
)

// atStage returns the gang as far as its pods have come. It is compiled with every role that waits for another as late.
func (m *Manager) atStage(w *wanted, pods *census.Census) *wanted {
	if w.stages == nil || w.group == nil {
		return w
	}
	group := *w.group
	spec := &group.Spec
	spec.Roles = slices.Clone(spec.Roles)
	shares := w.stages.withoutDeletedCompletions(w.quorum.Shares, pods)
	for i, when := range w.stages.timings(shares, pods) {
		role := &spec.Roles[i]
		role.Replicas = shares[i].Replicas
		role.MinMember = min(role.MinMember, role.Replicas)
		role.Late = w.roles[i].Late || when != runsNow
		if when == runsAfterwards && m.stores { // otherwise the first pod tells the scheduler of the whole run
			role.MinMember = 0
			role.Deferred = 0
		}
	}
	spec.sumShares(anyRole)
	if spec.hasPods() {
		spec.MinMember = max(spec.MinMember, 1)
	}
	if w.computesTotal {
		spec.MinResources = total(spec.Roles)
	}
	staged := *w
	staged.part = part{&group, m.quorumOf(spec, w.roles)}
	return &staged
}

// withoutDeletedCompletions leaves out the missing pods of a role that has completed, as the pods that followed it show.
func (s *stages) withoutDeletedCompletions(shares []census.Share, pods *census.Census) []census.Share {
	shares = slices.Clone(shares)
	hasCompleted := make([]bool, len(shares))
	for _, i := range slices.Backward(s.order) {
		own := pods.Role(shares[i].Role)
		if hasCompleted[i] && own.Live == 0 && !shares[i].InWaves {
			shares[i].Replicas = min(shares[i].Replicas, own.Succeeded)
		}
		for _, d := range s.after[i] {
			hasCompleted[d.role] = hasCompleted[d.role] || (d.until == UntilComplete && (own.Live > 0 || hasCompleted[i]))
		}
	}
	return shares
}

func (s *stages) timings(shares []census.Share, pods *census.Census) []timing {
	timings := make([]timing, len(shares))
	for _, i := range s.order {
		// Pods that all exist stay in the minimum, also if what they waited for is no longer Ready.
		if shares[i].Least > 0 && shares[i].Reached(pods, census.Live) >= shares[i].Least {
			continue
		}
		for _, d := range s.after[i] {
			earlier := shares[d.role]
			if timings[d.role] != runsNow || earlier.Reached(pods, steps[d.until]) < earlier.Replicas {
				timings[i] = max(timings[i], timings[d.role], d.timingUntilMet())
			}
		}
	}
	return timings
}

var steps = map[Milestone]census.Step{UntilReady: census.Ready, UntilComplete: census.Complete}

func (d dependency) timingUntilMet() timing {
	if d.until == UntilComplete {
		return runsAfterwards
	}
	return runsBeside
}

// keepsReservation reports whether the stored minimum must wait for the pods of a stage to be bound, and those must not be gated.
// Otherwise Volcano would admit another gang in the very cycle that should place the stage, and let that go first.
func (w *wanted) keepsReservation(backend Description, g groupFacts) bool {
	return w.stages != nil && backend.ReservesOnlyAtMinimum && g.holdsNodes() && g.stored != nil && len(w.group.Spec.MinResources) > 0
}
