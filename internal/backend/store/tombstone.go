package store

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// tombstoneLifetime is ample, since the deletion of a group wakes its owner.
const tombstoneLifetime = 5 * time.Minute

// tombstoneOf returns the owners and settings of a deleted group, or nil if they are of no use. If its job
// still runs, the next group must have the same. Its pods would else move to another queue or priority,
// or wait for per-role minimums that they do not count towards.
func (s *Store[Spec, Status]) tombstoneOf(last *snapshot) *podgroup.PodGroup {
	spec, _, err := s.specOf(last.object)
	if err != nil || (!last.started && !spec.Adopted && len(spec.Inherited) == 0) {
		return nil
	}
	spec.Roles = nil
	spec.MinResources = nil
	tombstone := &podgroup.PodGroup{Spec: spec, ObjectMeta: metav1.ObjectMeta{OwnerReferences: last.owners}}
	if len(spec.Inherited) > 0 {
		tombstone.Labels = last.object.GetLabels()
		tombstone.Annotations = last.object.GetAnnotations()
		delete(tombstone.Annotations, keys.Owned)
	}
	return tombstone
}

// tombstone is for a group that is known to be gone. It returns nil if there is none.
func (v *view) tombstone(key types.NamespacedName) *podgroup.PodGroup {
	v.mu.Lock()
	defer v.mu.Unlock()
	if cached := v.cached[key]; cached != nil { // a reply has told of the deletion, and the cache has yet to
		return v.tombstoneOf(cached)
	}
	last, _ := v.tombstones.Get(key)
	return last
}

// predecessor returns the spec of the last group of a gang whose pods already run, or the zero Spec.
func (v *view) predecessor(group *podgroup.PodGroup) podgroup.Spec {
	if group == nil || !group.Started {
		return podgroup.Spec{}
	}
	last := v.tombstone(group.Key())
	if last == nil || !slices.ContainsFunc(last.OwnerReferences, func(owner metav1.OwnerReference) bool { return group.OwnedBy(owner.UID) }) {
		return podgroup.Spec{}
	}
	return last.Spec
}
