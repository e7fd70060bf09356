package podgroup

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// facts are what exists of a gang.
type facts struct {
	// stored is nil if there is no group of the wanted name. It has its Spec only where
	// the decision depends on that.
	stored *PodGroup
	pods   Census
	now    time.Time
	// err says why the stored group is not known.
	err error
}

// observe counts the pods, and reads the stored group from the backend's cache.
func (m *Manager) observe(ctx context.Context, w wanted) facts {
	f := facts{pods: m.countPods(w), now: time.Now()}
	if !m.stores || w.key.Name == "" {
		return f
	}
	// A brief read saves decoding the group in the common case, in which it is overwritten.
	brief := w.group != nil && w.err == nil && !w.follows && !w.option.createOnly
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
	counter := podCounter{owner: w.owner}
	counter.marks, _ = m.backend.(MemberReader)
	if m.stores {
		counter.group = w.key.Name
	}
	if len(w.roles) == 1 {
		counter.soleRole = w.roles[0].Name
	}
	census := counter.count(*w.pods)
	if !m.stores && census.readsMarks && census.runID == "" {
		census.runID = runIDOfTemplates(w, counter.marks)
	}
	return census
}

// runIDOfTemplates returns the job's id from a template that was marked ahead of its pods, or "".
func runIDOfTemplates(w wanted, marks MemberReader) string {
	for _, role := range w.roles {
		if role.Template == nil {
			continue
		}
		if id, _ := marks.ReadMember(&corev1.Pod{ObjectMeta: role.Template.ObjectMeta, Spec: role.Template.Spec}); strings.HasPrefix(id, string(w.owner.UID)) {
			return id
		}
	}
	return ""
}

// holdsNodes reports whether pods of the gang are bound, or else are likely to be.
func (f facts) holdsNodes() bool {
	if f.pods.all.bound > 0 || f.pods.source == fromPods {
		return f.pods.all.bound > 0
	}
	return f.pods.all.live > 0 && (f.stored == nil || f.stored.Started)
}
