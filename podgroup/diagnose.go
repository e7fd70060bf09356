package podgroup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/census"
)

// retryInterval is for a wait that comes before there is a group to join. No event says, for
// one, that the queue for which a webhook refused the group has opened.
const retryInterval = 10 * time.Second

// diagnose turns the other steps into the operator's answer. It finds out why the gang's pods
// wait, keeps the scheduler trying them, and says when to look again.
func (m *Manager) diagnose(ctx context.Context, w *wanted, f facts, done outcome) (Result, error) {
	result, ownErr := m.sumUp(w, f, done)
	err := ownErr
	for _, spare := range done.spares {
		result.RequeueAfter = sooner(result.RequeueAfter, spare.decided.retryRelease)
		err = cmp.Or(err, spare.err)
	}
	if result.Group == nil {
		result.liftsGates = result.goAhead
		return result, err
	}
	own := m.evidenceOf(w, f, done.own)
	result.liftsGates = m.liftsGates(own, result.goAhead, ownErr)
	if m.awaitsSign(ctx, w, own, done.operation) {
		result.liftsGates = false
		result.RequeueAfter = signInterval
	}

	isExplained := result.Status.Reason == ""
	if isExplained {
		status, obstacles := m.explain(ctx, w, f, done)
		result.Status = status
		result.Warnings = append(result.Warnings, obstacles...)
	}
	for _, group := range append([]written{done.own}, done.spares...) {
		if !group.isJoinable() {
			continue
		}
		e := m.evidenceOf(w, f, group)
		if isExplained && !e.isScheduled() {
			result.RequeueAfter = sooner(result.RequeueAfter, e.recheckAfter())
		}
		nextNudge, nudgeErr := m.nudge(ctx, w, e)
		result.RequeueAfter = sooner(result.RequeueAfter, nextNudge)
		err = cmp.Or(err, nudgeErr)
	}
	return result, err
}

func (done written) isJoinable() bool { return done.group != nil && done.decided.status.Reason == "" }

// sumUp does no I/O. It leaves the status out where that is for the pods and the scheduler to tell.
func (m *Manager) sumUp(w *wanted, f facts, done outcome) (Result, error) {
	d := done.own.decided
	err := done.own.err
	result := Result{
		Operation: done.operation, Warnings: slices.Concat(w.warnings, d.warnings, warnOfPods(w, f)),
		groupName: w.key.Name, generation: w.job.generation,
	}
	if !done.own.isJoinable() {
		result.Status = m.statusWithoutGroup(w, done.own)
		result.goAhead = result.Status.Reason == ReasonNotRequired
		result.RequeueAfter = d.retryRelease
		if result.Status.waits() && !needsEdit(err) {
			result.RequeueAfter = retryInterval
		}
		if result.Status == d.status {
			result.decorator = m.decoratorFor(w, done.decided, cmp.Or(done.own.group, w.group))
		}
		return result, err
	}

	group := done.own.group
	losses := lostInStorage(group)
	err = cmp.Or(err, m.tolerate(&group.Spec, losses...))
	// A request that has merely failed says nothing of a gang whose pods are known.
	if err != nil && (w.group == nil || reasonFor(err) != ReasonRequestFailed) {
		result.Status = m.statusOfError(err, w.group)
	}
	if err != nil && f.pods.Whole.All.Members() == 0 { // an error must not cost a running gang its replacements
		result.Status = m.statusOfError(err, w.group)
		return result, err
	}
	result.Group = group
	result.Warnings = slices.Concat(result.Warnings, losses, m.warnOfUnnamedRoles(w, f, group))
	result.decorator = m.decoratorFor(w, done.decided, group)
	result.goAhead = !d.delaysPods && (d.skipsAdmission || !m.backend.DelayPodCreation(group))
	return result, err
}

// statusWithoutGroup is for a group that pods cannot join. An error outranks a wait, and no other status.
func (m *Manager) statusWithoutGroup(w *wanted, done written) Status {
	if status := done.decided.status; done.err == nil || (status.Reason != "" && !status.waits()) {
		return status
	}
	return m.statusOfError(done.err, w.group)
}

// warnOfPods has no numbers in its messages, since each change of a warning is an event.
func warnOfPods(w *wanted, f facts) (warnings []Warning) {
	if w.group == nil || w.stopped.Reason != "" {
		return nil
	}
	pods := f.own().pods
	if w.quorum.HasStrangers(pods) {
		message := "some are of none of the gang's roles, and do not count towards its minimum"
		if w.job.pods.roleLabel != "" && w.job.pods.roleFunc == nil {
			message += fmt.Sprintf("; their label %s must hold a role's name", w.job.pods.roleLabel)
		}
		warnings = append(warnings, Warning{Reason: WarningUnknownRole, Field: "pods", Message: message})
	}
	if pods.All.LiveOutside > 0 {
		warnings = append(warnings, Warning{
			Reason: WarningOutsideGroup, Field: "pods",
			Message: fmt.Sprintf("some do not name pod group %s, so they are scheduled without their gang", w.key.Name),
		})
	}
	return warnings
}

func (m *Manager) warnOfUnnamedRoles(w *wanted, f facts, group *PodGroup) []Warning {
	countsRoles := m.stores && m.description.Has(FeatureRoleMinimums) && !group.Spec.Adopted
	if !countsRoles || !f.own().pods.HasUnnamedRoles || w.job.follows || group.Spec.hasVariedRole() {
		return nil
	}
	return []Warning{{
		Reason: WarningUnknownRole, Field: "pods",
		Message: "some were decorated without their role, so the scheduler does not count them towards its minimum",
	}}
}

// nudge keeps a scheduler trying pods that it has refused, and returns the time until the next
// nudge, or zero if none is needed.
func (m *Manager) nudge(ctx context.Context, w *wanted, e evidence) (time.Duration, error) {
	nudger, ok := ability.Of[Nudger](m.backend)
	if !ok || w.job.observed != nil || !e.awaitsPlacement() {
		return 0, nil
	}
	if e.pods.Source == census.FromPods && len(e.pods.Refusals) == 0 {
		return schedulerPatience / 3, nil
	}
	waiting := *e.group
	waiting.Spec.MinMember = max(e.pods.All.Live-e.pods.All.Bound, 1)
	waiting.Started = e.pods.All.Bound > 0
	next, err := nudger.Nudge(ctx, &waiting)
	m.count("nudge", OperationNone, err)
	return next, err
}
