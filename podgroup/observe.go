package podgroup

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gangkit/gangkit/internal/ability"
)

// facts are what exists of a gang.
type facts struct {
	// stored is nil if there is no group of the wanted name. It has its Spec only where
	// the decision depends on that.
	stored *PodGroup
	pods   Census
	// On a backend that stores no group, ended is the job's last run, and markedRunID
	// is from a template that was marked ahead of its pods.
	ended       endedRun
	markedRunID string
	now         time.Time
	// err says why the stored group is not known.
	err error
}

// observe counts the pods, and reads the stored group from the backend's cache.
func (m *Manager) observe(ctx context.Context, w wanted) facts {
	f := facts{pods: m.countPods(w), now: time.Now()}
	if !m.stores && f.pods.readsMarks {
		f.ended, f.markedRunID = m.recallEndedRun(w, f), m.runIDOfTemplates(w)
		f.pods.failure = f.ended.cause
	}
	if !m.stores || w.key.Name == "" {
		return f
	}
	// A brief read saves decoding the group in the common case, in which it is overwritten.
	brief := w.group != nil && w.err == nil && !w.follows && !w.option.createOnly && len(w.pinned()) == 0 &&
		!slices.ContainsFunc(w.group.Spec.Roles, RoleSpec.isNested)
	stored, err := m.backend.Get(ctx, GetRequest{Key: w.key, Brief: brief})
	if err == nil && brief && stored.EvictsPartial {
		stored, err = m.backend.Get(ctx, GetRequest{Key: w.key})
	}
	if err == nil {
		f.stored = stored
	} else if !apierrors.IsNotFound(err) {
		f.err = err
	}
	return f
}

func (m *Manager) countPods(w wanted) Census {
	if w.pods == nil {
		return censusOfRoles(w.roles)
	}
	counter := podCounter{owner: w.owner, failureReasons: m.description.FailureReasons, indexLabels: indexLabels(w.roles)}
	counter.marks, _ = ability.Of[MemberReader](m.backend)
	if m.stores {
		counter.group = w.key.Name
	}
	if len(w.roles) == 1 {
		counter.soleRole = w.roles[0].Name
	}
	return counter.count(*w.pods)
}

// hasStarted reports whether a refusal could cost the job pods that it has, or has had.
func (f facts) hasStarted() bool { return f.pods.all.live > 0 || (f.stored != nil && f.stored.Started) }

// holdsNodes reports whether pods of the gang are bound, or else are likely to be.
func (f facts) holdsNodes() bool {
	if f.pods.all.bound > 0 || f.pods.source == fromPods {
		return f.pods.all.bound > 0
	}
	return f.pods.all.live > 0 && (f.stored == nil || f.stored.Started)
}
