package store

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// tombstoneLifetime is ample, since the deletion of a group wakes its owner.
const tombstoneLifetime = 5 * time.Minute

// A tombstone keeps what a deleted group had and its job does not state. If the job still
// runs, its next group must have the same, or its pods would move to another queue or priority, or wait
// for per-role minimums that they do not count towards.
type tombstone struct {
	owners          []metav1.OwnerReference
	queue, priority string
	adopted         bool
	expires         time.Time
}

func (s *Store[Spec, Status]) tombstoneOf(last *snapshot) *tombstone {
	spec, _, err := s.specOf(last.object)
	if spec.Queue == s.kind.DefaultQueue {
		spec.Queue = ""
	}
	if err != nil || (!spec.Adopted && (spec.Queue+spec.PriorityClassName == "" || !last.started)) {
		return nil
	}
	return &tombstone{owners: last.owners, queue: spec.Queue, priority: spec.PriorityClassName, adopted: spec.Adopted, expires: time.Now().Add(tombstoneLifetime)}
}

// predecessor returns the tombstone of the last group of a gang whose pods already run, or nil.
func (v *view) predecessor(group *podgroup.PodGroup) *tombstone {
	if group == nil || !group.Started {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	last := v.tombstones[group.Key()]
	if cached := v.cached[group.Key()]; cached != nil { // a reply has told of the deletion, and the cache has yet to
		last = v.tombstoneOf(cached)
	}
	if last == nil || !slices.ContainsFunc(last.owners, func(owner metav1.OwnerReference) bool { return group.OwnedBy(owner.UID) }) {
		return nil
	}
	return last
}
