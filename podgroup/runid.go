package podgroup

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/census"
)

// A scheduler that stores no group knows a gang by its run id. It reads the gang from a run's
// first pod, and keeps no room for pods that join a run which has failed or been stopped.

// failurePause keeps a gang that the scheduler rejects at once from being retried at once.
const failurePause = 10 * time.Second

// runIDs are those that a gang can have before its pods are known.
type runIDs struct {
	// own is from the Gang or from the job's labels. The others are gangkit's.
	own string
	// base follows from the owner, and decorated is on a template that was decorated ahead of its pods.
	base, decorated string
	// isRenewable is set if the pods will tell when a run has ended.
	isRenewable bool
}

// compileRun gives a group the id of a new run.
func (m *Manager) compileRun(w *wanted, gang *Gang, group *PodGroup) (runIDs, error) {
	ids := runIDs{own: group.Spec.RunID, base: baseRunID(w, gang), decorated: m.decoratedRunID(w)}
	if ids.own == "" && w.job.follows && gang.Name != "" {
		return runIDs{}, fmt.Errorf("%w: runID: the %s backend stores no group, so a follower needs the owner's run id", errors.ErrUnsupported, m.description.Name)
	}
	ids.isRenewable = ids.own == "" && m.members != nil && w.job.source() == census.FromPods && !w.job.isSet
	group.Spec.RunID = cmp.Or(ids.own, ids.decorated, ids.base)
	return ids, nil
}

func baseRunID(w *wanted, gang *Gang) string {
	switch uid := string(w.job.owner.GetUID()); {
	case uid == "":
		return standInRunID(w)
	case gang.Run != "":
		return GroupName(uid + "-" + gang.Name + "/" + gang.Run)
	case gang.Name != "": // one of several gangs, perhaps
		return GroupName(uid + "-" + gang.Name)
	default:
		return uid
	}
}

// standInRunID is from a dry run, for an owner that is not stored yet.
func standInRunID(w *wanted) string { return GroupName(w.key.String()) }

// runIDInSet never changes with the pods, since it is by their id that a set knows their gang.
// Nor is it from a label, which all of the set's gangs would share.
func (m *Manager) runIDInSet(w *wanted, gang *Gang) string {
	switch {
	case m.stores || !w.job.isSet:
		return ""
	case gang.RunID == "" && m.decoratedRunID(w) == standInRunID(w):
		return standInRunID(w)
	default:
		return cmp.Or(gang.RunID, baseRunID(w, gang))
	}
}

func (m *Manager) decoratedRunID(w *wanted) (id string) {
	for _, role := range w.roles {
		id = cmp.Or(id, m.gangkitsRunID(w, role.Template))
	}
	return id
}

// gangkitsRunID returns the id on a template, if gangkit chose it for that job.
func (m *Manager) gangkitsRunID(w *wanted, template *corev1.PodTemplateSpec) string {
	if m.members == nil || template == nil {
		return ""
	}
	id, _ := m.members.ReadMember(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	owner := string(w.job.reference.UID)
	if id != "" && ((owner != "" && strings.HasPrefix(id, owner)) || id == standInRunID(w)) {
		return id
	}
	return ""
}

// An endedRun must get no more pods.
type endedRun struct {
	id string
	// cause is set if the scheduler failed the run.
	cause Status
	since time.Time
}

// observeRun remembers a run past its last pod, which the operator deletes before it creates the next.
func (m *Manager) observeRun(w *wanted, f facts) (ended endedRun) {
	pods := &f.pods.Whole
	if !m.knowsMembers(pods) {
		return endedRun{}
	}
	running := pods.Group
	failed := m.lastFailedOf(pods.Failed)
	m.endedRuns.Update(w.inMemory(false), func(known endedRun) endedRun {
		isNews := failed.id != "" && failed.id != known.id && !failed.since.Before(known.since.Truncate(time.Second))
		switch {
		case running != "" && w.stopped.Reason != "":
			ended = endedRun{id: running, since: f.now}
		case running != "" && (running != failed.id || pods.All.Bound > 0):
			ended = endedRun{}
		case isNews:
			ended = endedRun{id: failed.id, cause: failed.cause, since: f.now}
		default:
			ended = known
		}
		return ended
	})
	return ended
}

// lastFailedOf returns the run of the newest pod that the scheduler failed with its gang, and that pod's creation time.
func (m *Manager) lastFailedOf(pods []*corev1.Pod) (last endedRun) {
	for _, pod := range pods {
		if !slices.Contains(m.description.FailureReasons, pod.Status.Reason) {
			continue
		}
		message := fmt.Sprintf("the scheduler failed the gang's pods: %s: %s", pod.Status.Reason, pod.Status.Message)
		run := endedRun{
			id:    m.readMember(pod).Group,
			cause: Status{State: StatePending, Reason: ReasonGangFailed, Message: message},
			since: pod.CreationTimestamp.Time,
		}
		// The answer must not depend on the order of the pods.
		if cmp.Or(run.since.Compare(last.since), strings.Compare(run.id, last.id), strings.Compare(message, last.cause.Message)) > 0 {
			last = run
		}
	}
	return last
}

// decideRun is for a scheduler that reads the gang from its pods.
func decideRun(w *wanted, f facts) decision {
	group := *w.group
	group.OwnerReferences = w.job.ownerReferences()
	group.Status = AdmittedStatus()
	group.Spec.RunID = chooseRunID(w, f)
	d := decision{part: part{&group, w.quorum}, pods: &f.pods.Whole, renewsRunID: w.runIDs.isRenewable}
	if w.job.isSet && w.runIDs.own != "" && w.runIDs.own != group.Spec.RunID {
		d.warnings = []Warning{{Reason: WarningIgnored, Field: runIDSetting, Message: "the job's own id is not used, since each gang of a set needs another"}}
	}
	joinsFailedRun := d.renewsRunID && group.Spec.RunID == f.ended.id
	if f.ended.cause.Reason != "" && (joinsFailedRun || f.now.Sub(f.ended.since) < failurePause) {
		d.status = f.ended.cause
	}
	return d
}

func chooseRunID(w *wanted, f facts) string {
	running := f.pods.Whole.Group
	switch {
	case w.job.isSet:
		return w.runIDInSet
	case w.stated.RunID != "":
		return w.stated.RunID
	case running != "":
		return running
	case w.runIDs.isRenewable:
		return nextRunID(w, f.ended)
	default:
		return w.group.Spec.RunID
	}
}

// nextRunID gives the same answer after a restart, for as long as it can see a failed pod.
func nextRunID(w *wanted, ended endedRun) string {
	id := cmp.Or(w.runIDs.decorated, GroupName(fmt.Sprintf("%s-%d", w.runIDs.base, w.job.generation)))
	if id != ended.id && ended.cause.Reason == "" {
		return id
	}
	return GroupName(fmt.Sprintf("%s-%.4x", w.runIDs.base, sha256.Sum256([]byte(ended.id))))
}
