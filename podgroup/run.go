package podgroup

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/ability"
)

// A scheduler that stores no group knows a gang by its run id. It reads the gang from a run's
// first pod, and keeps no room for pods that join a run which has failed or been stopped.

// failureHoldTime keeps a gang that the scheduler rejects at once from being retried without a pause.
const failureHoldTime = 10 * time.Second

// An endedRun must get no more pods.
type endedRun struct {
	id string
	// cause is set if the scheduler failed the run.
	cause Status
	since time.Time
}

// A failedPod is one that the scheduler failed, together with its gang.
type failedPod struct {
	runID   string
	created time.Time
	cause   Status
}

func (c *Census) noteFailed(pod *corev1.Pod, runID string) {
	failed := failedPod{runID, pod.CreationTimestamp.Time, Status{
		State: StatePending, Reason: ReasonGangFailed, Message: fmt.Sprintf("the scheduler failed the gang's pods: %s: %s", pod.Status.Reason, pod.Status.Message),
	}}
	last := c.lastFailed
	if cmp.Or(failed.created.Compare(last.created), strings.Compare(runID, last.runID), strings.Compare(failed.cause.Message, last.cause.Message)) > 0 {
		c.lastFailed = failed
	}
}

// recallEndedRun remembers a run past its last pod, which the operator deletes before it creates the next.
func (m *Manager) recallEndedRun(w wanted, f facts) (ended endedRun) {
	running, failed := f.pods.runID, f.pods.lastFailed
	m.endedRuns.update(m.subjectOf(w, f, written{}), func(known endedRun) endedRun {
		switch ended = known; {
		case running != "" && w.stopped.Reason != "":
			ended = endedRun{id: running, since: f.now}
		case running != "" && (running != failed.runID || f.pods.all.bound > 0):
			ended = endedRun{}
		case failed.runID != "" && failed.runID != known.id && !failed.created.Before(known.since.Truncate(time.Second)):
			ended = endedRun{id: failed.runID, cause: failed.cause, since: f.now}
		}
		return ended
	})
	return ended
}

// runIDOfTemplates returns the job's id from a template that was marked ahead of its pods, or "".
func (m *Manager) runIDOfTemplates(w wanted) string {
	for _, role := range w.roles {
		if id := m.ownRunID(role.Template, w.owner.UID); id != "" {
			return id
		}
	}
	return ""
}

// ownRunID returns the id on a template, if gangkit chose it for that owner.
func (m *Manager) ownRunID(template *corev1.PodTemplateSpec, owner types.UID) string {
	marks, ok := ability.Of[MemberReader](m.backend)
	if !ok || template == nil {
		return ""
	}
	if id, _ := marks.ReadMember(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}); strings.HasPrefix(id, string(owner)) {
		return id
	}
	return ""
}

// decideRun is for a scheduler that reads the gang from its pods.
func decideRun(w wanted, f facts) decision {
	group := *w.group
	group.OwnerReferences, group.Status = []metav1.OwnerReference{w.owner}, AdmittedStatus()
	d := decision{group: &group, renewsRunID: !w.hasRunID && f.pods.readsMarks}
	switch {
	case f.pods.runID != "" && slices.ContainsFunc(w.inherited, runIDPart.is):
		group.Spec.RunID = f.pods.runID
	case d.renewsRunID:
		group.Spec.RunID = cmp.Or(f.pods.runID, nextRunID(w, f))
	}
	joinsFailedRun := d.renewsRunID && group.Spec.RunID == f.ended.id
	if f.ended.cause.Reason != "" && (joinsFailedRun || f.now.Sub(f.ended.since) < failureHoldTime) {
		d.status = f.ended.cause
	}
	return d
}

// nextRunID gives the same answer after a restart, for as long as it can see a failed pod.
func nextRunID(w wanted, f facts) string {
	base := w.group.Spec.RunID
	id := cmp.Or(f.markedRunID, GroupName(fmt.Sprintf("%s-%d", base, w.generation)))
	if id != f.ended.id && f.ended.cause.Reason == "" {
		return id
	}
	return GroupName(fmt.Sprintf("%s-%.4x", base, sha256.Sum256([]byte(f.ended.id))))
}
