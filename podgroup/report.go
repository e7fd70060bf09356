package podgroup

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	sweepInterval = time.Minute
	// These end the memory of a gang that has no stored group to end with. A waiting job is
	// reconciled every two minutes. A warning's event lives for an hour.
	waitLease    = 5 * time.Minute
	warningLease = time.Hour
)

// A subject is the gang that an event, a message or a metric is about.
type subject struct {
	gangKey
	owner metav1.OwnerReference
	// stored is set if the owner has a stored group, whose deletion ends the gang.
	stored bool
}

// A gangKey tells a group's own gang from those that follow it.
type gangKey struct {
	group    types.NamespacedName
	follower types.UID
}

func (m *Manager) subjectOf(w wanted, f facts, done written) subject {
	s := subject{gangKey: gangKey{group: w.key}, owner: w.owner, stored: m.stores && done.group != nil}
	switch {
	case w.follows && w.owner.UID != "":
		s.follower, s.stored = w.owner.UID, false
	case w.follows && f.stored != nil && principalOwner(f.stored) != nil:
		s.owner = *principalOwner(f.stored)
	}
	return s
}

// report records the events and metrics of one call.
func (m *Manager) report(ctx context.Context, request request, result Result, err error) {
	m.sweeps.Do(func() { m.sweep(ctx) })
	m.metrics.count("ensure", result.Operation, err)
	switch {
	case request.isSpare || result.subject.owner.UID == "":
	case err == nil:
		m.events.record(result.subject, result.Warnings)
	case request.pods != nil && needsEdit(err): // it is no error there, and not every job has conditions
		m.events.record(result.subject, []Warning{{Reason: WarningReason(reasonFor(err)), Field: "refused", Message: err.Error()}})
	}
	if result.subject.follower != "" {
		return
	}
	if err == nil || (isWait(err) && !errors.Is(err, ErrNotOwned)) { // the group's name stands for its real owner
		m.metrics.ensured(result)
	}
	m.blocked.update(result.subject, func(metav1.OwnerReference) metav1.OwnerReference {
		if errors.Is(err, ErrNotOwned) {
			return result.subject.owner
		}
		return metav1.OwnerReference{}
	})
}

// memories are all that the Manager keeps about gangs.
func (m *Manager) memories() []forgetter {
	all := []forgetter{&m.events.reported, &m.messages.held, &m.blocked, &m.endedRuns}
	if m.metrics != nil {
		all = append(all, &m.metrics.waits)
	}
	return all
}

func (m *Manager) forget(group types.NamespacedName, owner types.UID) {
	for _, memory := range m.memories() {
		memory.forget(gangKey{group: group}, owner)
	}
}

// sweep forgets the gangs whose end neither Release nor Watch reported.
func (m *Manager) sweep(ctx context.Context) {
	for _, memory := range m.memories() {
		memory.forgetIf(func(r remembered) bool {
			if !r.stored {
				return time.Now().After(r.expires)
			}
			group, err := m.backend.Get(ctx, GetRequest{Key: r.group, Brief: true, Stale: true})
			return apierrors.IsNotFound(err) || (err == nil && !group.OwnedBy(r.owner))
		})
	}
}
