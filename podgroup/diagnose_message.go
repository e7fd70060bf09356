package podgroup

import "github.com/gangkit/gangkit/internal/ability"

// inPlainWords rewords a status that quotes the scheduler, and reports whether the backend could.
func (m *Manager) inPlainWords(status Status, group *PodGroup) (_ Status, recognised bool) {
	interpreter, ok := ability.Of[Interpreter](m.backend)
	if !ok || group == nil || status.SchedulerMessage == "" || status.Reason == ReasonSchedulerError {
		return status, false
	}
	sentence := interpreter.Interpret(InterpretRequest{Spec: &group.Spec, Message: status.SchedulerMessage, GroupMessage: group.Status.SchedulerMessage})
	if sentence != "" {
		status.Message = sentence
	}
	return status, sentence != ""
}

// statusOfError is the status of a call that failed. wanted may be nil.
func (m *Manager) statusOfError(err error, wanted *PodGroup) Status {
	status, _ := m.inPlainWords(statusFor(err), wanted)
	return status
}
