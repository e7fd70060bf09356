package podgroup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// retryInterval is for a wait that comes before there is a group to join. No event says, for
// one, that the queue for which a webhook refused the group has opened.
const retryInterval = 10 * time.Second

// diagnose turns the other steps into the operator's answer. If it was given the pods, it also
// finds out why they wait, keeps the scheduler trying them, and says when to look again.
func (m *Manager) diagnose(ctx context.Context, w wanted, f facts, d decision, done written) (Result, error) {
	result, err := m.sumUp(w, f, d, done)
	switch {
	case w.pods == nil:
	case result.Group != nil:
		why := m.explain(ctx, result, f.pods)
		after, nudgeErr := m.Nudge(ctx, why)
		result.Status, result.RequeueAfter, err = why.Status, after, cmp.Or(err, nudgeErr)
		result.Warnings = append(result.Warnings, why.warnings...)
	case d.retryRelease > 0:
		result.RequeueAfter = d.retryRelease
	case result.Status.waits() && !needsEdit(err):
		result.RequeueAfter = retryInterval
	}
	return result, err
}

// sumUp does no I/O.
func (m *Manager) sumUp(w wanted, f facts, d decision, done written) (Result, error) {
	result := Result{
		Operation: done.operation, Warnings: slices.Concat(w.warnings, d.warnings, warnOfPods(w, f.pods)),
		subject: m.subjectOf(w, f, done), generation: w.generation, live: f.pods.all.live > 0,
	}
	err := cmp.Or(done.err, d.err)
	if d.status.Reason != "" && (err == nil || !d.status.waits()) {
		result.Status, result.goAhead = d.status, d.status.Reason == ReasonNotRequired
		result.marker = m.markerFor(w, cmp.Or(done.group, w.group))
		return result, err
	}
	if done.group == nil {
		result.Status, result.mayCarryOn = m.statusOfError(err, w.group), d.carriesOn
		return result, err
	}

	marker, losses := m.markerFor(w, cmp.Or(done.markAs, done.group)), lostInStorage(done.group)
	err = cmp.Or(err, m.tolerate(&done.group.Spec, losses...))
	if err == nil && done.markAs != nil && w.pods != nil {
		err = marker.tryTemplates(func(role *Role) bool { return role.Replicas > 0 })
	}
	if err != nil && !d.carriesOn {
		result.Status = m.statusOfError(err, w.group)
		return result, err
	}
	marker.yieldsClass, marker.renewsRunID = err != nil || (w.option.keepQueueAndPriority && f.stored != nil), d.renewsRunID
	result.Group, result.marker, result.quorum = done.group, marker, w.quorumIn(done.group, m.description)
	result.Warnings = append(result.Warnings, losses...)
	if f.pods.hasUnnamedRoles && m.stores && m.description.Has(FeatureRoleMinimums) && !done.group.Spec.Adopted && !w.follows {
		result.Warnings = append(result.Warnings, Warning{
			Reason: WarningUnknownRole, Field: "pods",
			Message: "some were decorated without their role, so the scheduler does not count them towards its minimum",
		})
	}
	result.goAhead = !d.holdsPods && (d.skipsAdmission || !m.backend.DelayPodCreation(done.group))
	result.Status, _ = m.inPlainWords(m.evidenceFor(result, f.pods).groupStatus(), done.group)
	// A request that has merely failed says nothing of a gang whose pods are known.
	if err != nil && (w.pods == nil || w.group == nil || reasonFor(err) != ReasonRequestFailed) {
		result.Status, result.statusIsFinal = m.statusOfError(err, w.group), true
	}
	return result, err
}

// warnOfPods has no numbers in its messages, since each change of a warning is an event.
func warnOfPods(w wanted, pods Census) (warnings []Warning) {
	if w.pods == nil || w.group == nil || w.stopped.Reason != "" {
		return nil
	}
	if pods.outsideOf(w.quorum.shares).live > 0 {
		message := "some are of none of the gang's roles, and do not count towards its minimum"
		if label := w.pods.roleLabel; label != "" {
			message += fmt.Sprintf("; their label %s must hold a role's name", label)
		}
		warnings = append(warnings, Warning{Reason: WarningUnknownRole, Field: "pods", Message: message})
	}
	if pods.all.liveOutside > 0 {
		warnings = append(warnings, Warning{
			Reason: WarningOutsideGroup, Field: "pods",
			Message: fmt.Sprintf("some do not name pod group %s, so they are scheduled without their gang", w.key.Name),
		})
	}
	return warnings
}

// sooner returns the shorter of two times until a requeue, where zero is never.
func sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// settle leaves only an error that a retry can help, and that is not a wait.
func settle(result Result, err error) (Result, error) {
	switch {
	case err == nil:
	case needsEdit(err):
		result.Refusal = err
	case isWait(err):
		result.RequeueAfter = sooner(result.RequeueAfter, retryInterval)
	default:
		result.RequeueAfter = 0 // controller-runtime complains of both at once
		return result, err
	}
	return result, nil
}
