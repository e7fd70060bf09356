package podgroup

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/klog/v2"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/report"
)

// explain says whether a gang that has its group is scheduled, or else why it waits. While the reason
// stays, the message changes at most once a minute, or to one that says more.
func (m *Manager) explain(ctx context.Context, w *wanted, f facts, done outcome) (Status, []Warning) {
	gang := w.inMemory(done.own.group != nil && m.stores)
	status, isRecognised := m.statusOfGang(ctx, w, f, done)
	if !status.waits() {
		m.messages.End(gang)
		return status, nil
	}
	status.Message = m.messages.Steady(gang, report.Message{Reason: string(status.Reason), Text: status.Message, Insight: m.insightOf(status, isRecognised)})
	obstacle, found := obstacleToPreemption(m.description, &done.own.group.Spec, status)
	if !found {
		return status, nil
	}
	status.Message = report.WithNote(status.Message, obstacle.Message)
	return status, []Warning{obstacle}
}

// statusOfGang is that of the first group that the gang needs and that is not scheduled.
func (m *Manager) statusOfGang(ctx context.Context, w *wanted, f facts, done outcome) (_ Status, isRecognised bool) {
	if w.replicas != nil && w.replicas.whole.MetBy(&f.pods.Whole, census.Bound) { // a spare may have taken a needed replica's room
		return ScheduledStatus(), true
	}
	status, isRecognised := m.statusOfGroup(ctx, w, f, done.own)
	for _, spare := range done.spares {
		if spare.decided.isNeeded && status.State == StateScheduled {
			status, isRecognised = m.statusOfGroup(ctx, w, f, spare)
		}
	}
	return status, isRecognised
}

func (m *Manager) statusOfGroup(ctx context.Context, w *wanted, f facts, done written) (_ Status, isRecognised bool) {
	if !done.isJoinable() {
		return m.statusWithoutGroup(w, done), true
	}
	e := m.askBackend(ctx, m.evidenceOf(w, f, done))
	status := e.status()
	isRecognised = status == e.explained // an Explainer chooses its own words
	if !isRecognised {
		status, isRecognised = m.inPlainWords(status, e.group, e.pods.All.BoundMembers())
	}
	return e.withShortRole(status), isRecognised
}

// askBackend adds what an Explainer knows of a group that is not scheduled.
func (m *Manager) askBackend(ctx context.Context, e evidence) evidence {
	explainer, ok := ability.Of[Explainer](m.backend)
	if !ok || e.isScheduled() {
		return e
	}
	explained, err := explainer.Explain(ctx, e.group)
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Could not find out why a gang waits", "podGroup", klog.KObj(e.group), "err", err)
		e.explainFailed = true
		return e
	}
	e.explained = explained
	return e
}

// inPlainWords rewords a status that quotes the scheduler, and reports whether the backend could.
func (m *Manager) inPlainWords(status Status, group *PodGroup, bound int32) (_ Status, isRecognised bool) {
	interpreter, ok := ability.Of[Interpreter](m.backend)
	if !ok || group == nil || status.SchedulerMessage == "" || status.Reason == ReasonSchedulerError {
		return status, false
	}
	sentence := interpreter.Interpret(InterpretRequest{
		Spec: &group.Spec, Message: status.SchedulerMessage, GroupMessage: group.Status.SchedulerMessage, Bound: bound,
	})
	status.Message = cmp.Or(sentence, status.Message)
	return status, sentence != ""
}

// statusOfError is the status of a call that failed. wanted may be nil.
func (m *Manager) statusOfError(err error, wanted *PodGroup) Status {
	status, _ := m.inPlainWords(statusFor(err), wanted, 0)
	return status
}

// insightOf ranks the messages that one wait can have.
func (m *Manager) insightOf(status Status, isRecognised bool) (insight int) {
	if isRecognised {
		insight++
	}
	// The number of pods can come from the group, a moment after a pod has given the cause.
	what, _, _ := strings.Cut(status.Message, ":")
	if isRecognised && strings.ContainsAny(what, "123456789") {
		insight++
	}
	if m.description.namesCause(cmp.Or(status.SchedulerMessage, status.Message)) {
		insight += 3
	}
	return insight
}
