package podgroup

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	sweepInterval = time.Minute
	messageHold   = time.Minute
	// idleNoteLifetime ends a note that has no stored group to end with. It is as
	// long as an event lives, so the warning is repeated when it has vanished.
	idleNoteLifetime = time.Hour
)

// A note is what the Manager remembers of a gang that waits or has warnings, so
// that it can count the one and report the other once. Other gangs have no note.
type note struct {
	group types.NamespacedName
	// ensured and explained are why the gang waits, according to those calls.
	ensured, explained Reason
	message            string
	messageSince       time.Time
	awaitsAdmission    bool
	warnings           uint64
	stored             bool
	touched            time.Time
}

type notebook struct {
	mu        sync.Mutex
	byOwner   map[types.UID][]note
	seed      maphash.Seed
	nextSweep time.Time
}

// edit changes a gang's note, and keeps it only if there is something to remember.
func (b *notebook) edit(owner types.UID, group types.NamespacedName, change func(note) note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notes := b.byOwner[owner]
	i := slices.IndexFunc(notes, func(n note) bool { return n.group == group })
	n := note{group: group}
	if i >= 0 {
		n = notes[i]
	}
	n = change(n)
	keep := n.ensured != "" || n.explained != "" || n.warnings != 0
	switch {
	case keep && i >= 0:
		n.touched = time.Now()
		notes[i] = n
	case keep:
		n.touched = time.Now()
		b.set(owner, append(notes, n))
	case i >= 0:
		b.set(owner, slices.Delete(notes, i, i+1))
	}
}

func (b *notebook) forget(owner types.UID, selected func(name string) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.set(owner, slices.DeleteFunc(b.byOwner[owner], func(n note) bool { return selected(n.group.Name) }))
}

func (b *notebook) set(owner types.UID, notes []note) {
	if len(notes) == 0 {
		if delete(b.byOwner, owner); len(b.byOwner) == 0 {
			b.byOwner = nil // a map keeps its peak size
		}
		return
	}
	if b.byOwner == nil {
		b.byOwner = map[types.UID][]note{}
	}
	b.byOwner[owner] = notes
}

func (b *notebook) snapshot() map[types.UID][]note {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make(map[types.UID][]note, len(b.byOwner))
	for owner, notes := range b.byOwner {
		all[owner] = slices.Clone(notes)
	}
	return all
}

func (b *notebook) sweepIsDue() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.byOwner) == 0 || time.Now().Before(b.nextSweep) {
		return false
	}
	b.nextSweep = time.Now().Add(sweepInterval)
	return true
}

// sweep forgets gangs whose end neither Release nor Watch reported.
func (m *Manager) sweep(ctx context.Context) {
	for owner, notes := range m.notes.snapshot() {
		for _, n := range notes {
			gone := time.Since(n.touched) > idleNoteLifetime
			if n.stored {
				_, err := m.backend.Get(ctx, GetRequest{Key: n.group, Brief: true})
				gone = apierrors.IsNotFound(err)
			}
			if gone {
				m.notes.forget(owner, func(name string) bool { return name == n.group.Name })
			}
		}
	}
}

func (m *Manager) noteEnsured(ctx context.Context, group types.NamespacedName, owner metav1.OwnerReference, result *Result, live bool) {
	if m.notes.sweepIsDue() {
		m.sweep(ctx)
	}
	var digest uint64
	for _, warning := range result.Warnings {
		digest += maphash.Comparable(m.notes.seed, warning)
	}
	var reason Reason
	if result.Status.waits() && result.Status.Reason != ReasonOwnerDeleted {
		reason = result.Status.Reason
	}
	pending := result.Group != nil && result.Status.State == StatePending

	var before note
	m.notes.edit(owner.UID, group, func(n note) note {
		before = n
		if reason != n.ensured || result.Status.State == StateScheduled {
			n.explained = ""
		}
		n.ensured, n.warnings = reason, digest
		// A running gang that falls back has been counted.
		n.awaitsAdmission = pending && (n.awaitsAdmission || !live)
		n.stored = m.stores && (result.Group != nil || reason != "")
		return n
	})
	if before.awaitsAdmission && !pending && result.Group != nil {
		m.metrics.admitted(time.Since(result.Group.CreationTimestamp.Time))
	}
	if digest != 0 && digest != before.warnings {
		m.recordWarnings(group.Namespace, owner, result.Warnings)
	}
}

// noteExplained returns the status to report. A scheduler rewords its refusal with each
// attempt, and each new message would be a write to the job.
func (m *Manager) noteExplained(result Result, status Status) Status {
	m.notes.edit(result.owner, result.Group.Key(), func(n note) note {
		n.stored = m.stores
		switch {
		case !status.waits():
			n.ensured, n.explained, n.message = "", "", ""
		case status.Reason == n.explained && time.Since(n.messageSince) < messageHold &&
			(isFitFailure(n.message) || !isFitFailure(status.Message)):
			status.Message = n.message
		default:
			n.explained, n.message, n.messageSince = status.Reason, truncated(status.Message), time.Now()
			status.Message = n.message
		}
		return n
	})
	return status
}

func (m *Manager) recordWarnings(namespace string, owner metav1.OwnerReference, warnings []Warning) {
	if m.options.Recorder == nil {
		return
	}
	lines := make([]string, len(warnings))
	for i, warning := range warnings {
		lines[i] = warning.String()
	}
	// A reference spares the recorder from finding the owner's kind in its scheme.
	regarding := &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID}
	m.options.Recorder.Eventf(regarding, nil, corev1.EventTypeWarning, "Gang"+string(warnings[0].Reason), "EnsureGang",
		"%s", truncated(strings.Join(lines, "; ")))
}
