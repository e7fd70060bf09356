package podgroup

import (
	"cmp"
	"slices"
)

// diagnose sums up the other steps for the operator.
func (m *Manager) diagnose(w wanted, f facts, d decision, done written) (Result, error) {
	result := Result{Operation: done.operation, Warnings: w.warnings, subject: m.subjectOf(w, f, done), generation: w.generation, live: f.pods.all.live > 0}
	err := cmp.Or(d.err, done.err)
	if done.group != nil {
		losses := lostInStorage(done.group)
		if err = m.tolerate(&done.group.Spec, losses...); err == nil {
			result.Warnings = slices.Concat(w.warnings, losses)
		}
	}
	switch {
	case d.status.Reason == ReasonNotRequired:
		result.Status, result.goAhead = d.status, true
		result.marker = marker{manager: m, mode: w.mode, group: w.group}
	case err != nil:
		result.Status = statusFor(err)
	case done.group == nil:
		result.Status, result.marker = d.status, m.markerFor(w.group)
	default:
		result.Group, result.Status, result.quorum = done.group, done.group.Status, w.quorumIn(done.group, m.description)
		result.goAhead = d.skipsAdmission || !m.backend.DelayPodCreation(done.group)
		result.marker = marker{manager: m, group: done.group, anyRole: w.follows}
	}
	return result, err
}
