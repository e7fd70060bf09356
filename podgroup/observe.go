package podgroup

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// facts are what exists of a gang.
type facts struct {
	// stored is nil if there is no group of the wanted name. It may lack its Spec.
	stored *PodGroup
	pods   Census
	// err says why the stored group is not known.
	err error
}

// observe reads the stored group, as a rule from the cache, and counts the pods.
func (m *Manager) observe(ctx context.Context, w wanted) facts {
	f := facts{pods: censusOfRoles(w.roles)}
	// Observe is refused by a backend without storage.
	if w.err != nil || m.off || (!m.stores && !w.follows) {
		return f
	}
	stored, err := m.backend.Get(ctx, GetRequest{Key: w.key, Brief: !w.follows && !w.option.createOnly})
	if err == nil {
		f.stored = stored
	} else if !apierrors.IsNotFound(err) {
		f.err = err
	}
	return f
}
