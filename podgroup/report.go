package podgroup

import (
	"cmp"
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/memory"
	"github.com/gangkit/gangkit/internal/report"
)

// inMemory returns the gang that an event, a message or a metric is about.
func (w *wanted) inMemory(isStored bool) memory.Gang {
	gang := memory.Gang{Key: memory.Key{Group: w.key}, Owner: w.job.reference, IsStored: isStored && !w.job.follows}
	if w.job.follows {
		gang.Follower = cmp.Or(w.job.reference.UID, "observer")
	}
	return gang
}

// report records the events and metrics of one gang.
func (m *Manager) report(w *wanted, f facts, result Result, err error) {
	if w.job.observed != nil {
		return
	}
	m.count("ensure", result.Operation, err)
	gang := w.inMemory(m.stores && result.Group != nil)
	m.warn(gang, result.Warnings, err)
	if w.job.follows {
		return
	}
	if errors.Is(err, ErrNotOwned) { // the group's name stands for its real owner
		m.blocked.Set(gang, gang.Owner)
		return
	}
	m.blocked.Forget(gang)
	m.reportStall(w.inMemory(m.stores && f.stored != nil), f.history, f.stall)
	if err == nil || isWait(err) {
		m.metrics.Note(gang, progressOf(result, f))
	} else if needsEdit(err) {
		m.metrics.Note(gang, report.Progress{})
	}
}

func progressOf(result Result, f facts) report.Progress {
	progress := report.Progress{HasPods: f.pods.Whole.All.Live > 0}
	if result.Status.waits() {
		progress.WaitsFor = string(result.Status.Reason)
	}
	if group := result.Group; group != nil {
		progress.IsPending = group.Status.State == StatePending
		progress.IsAdmitted = !progress.IsPending
		progress.GroupCreated = group.CreationTimestamp.Time
	}
	return progress
}

func (m *Manager) reportLeftover(j *job, group *PodGroup, done written) {
	m.count("ensure", done.operation, done.err)
	if record, _ := recordOn(group); !record.HasGivenWay() { // its rivals still wait for its room
		m.memories.Forget(group.Key(), j.reference.UID)
	}
}

// reportSet records what concerns a set as a whole.
func (m *Manager) reportSet(j *job, warnings []Warning, refusal error) {
	key := memory.Key{Group: types.NamespacedName{Namespace: j.namespace}, Follower: j.reference.UID}
	m.warn(memory.Gang{Key: key, Owner: j.reference}, warnings, refusal)
}

// warn gives a refusal an event too: it is no error, and not every job has conditions.
func (m *Manager) warn(gang memory.Gang, warnings []Warning, err error) {
	if gang.Owner.UID == "" || (err != nil && !needsEdit(err)) {
		return
	}
	if err != nil {
		m.events.Warn(gang, string(reasonFor(err)), "refused: "+err.Error())
		return
	}
	var first WarningReason
	var lines []string
	for _, warning := range warnings {
		// A backlog would cost an event for each job, each time that its reason changes.
		if warning.Reason != WarningNoPreemption {
			first = cmp.Or(first, warning.Reason)
			lines = append(lines, warning.String())
		}
	}
	m.events.Warn(gang, string(first), strings.Join(lines, "; "))
}

// count takes the name of a call as the metrics have it.
func (m *Manager) count(call string, operation Operation, err error) {
	if err != nil {
		m.metrics.Count(call, string(reasonFor(err)))
	} else {
		m.metrics.Count(call, cmp.Or(string(operation), "OK"))
	}
}

func (m *Manager) groupIsGone(ctx context.Context, key types.NamespacedName, owner types.UID) bool {
	group, err := m.backend.Get(ctx, GetRequest{Key: key, Brief: true, Stale: true})
	return apierrors.IsNotFound(err) || (err == nil && !group.OwnedBy(owner))
}
