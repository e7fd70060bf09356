package store

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/podgroup"
)

// tombstoneLifetime is ample, since the deletion of a group wakes its owner.
const tombstoneLifetime = 5 * time.Minute

// A tombstone keeps what a deleted group had and its job does not state. If the job still
// runs, its next group must have the same, or its pods would move to another queue, or wait
// for per-role minimums that they do not count towards.
type tombstone struct {
	owners  []metav1.OwnerReference
	queue   string
	adopted bool
	expires time.Time
}

func (s *Store[Spec, Status]) tombstoneOf(object *unstructured.Unstructured) *tombstone {
	spec, _, err := s.specOf(object)
	if spec.Queue == s.kind.DefaultQueue {
		spec.Queue = ""
	}
	if err != nil || (spec.Queue == "" && !spec.Adopted) {
		return nil
	}
	return &tombstone{owners: object.GetOwnerReferences(), queue: spec.Queue, adopted: spec.Adopted, expires: time.Now().Add(tombstoneLifetime)}
}

// revived returns group, with what its predecessor had if it is for pods that already run.
func (v *view) revived(group *podgroup.PodGroup) *podgroup.PodGroup {
	if group == nil || !group.Started {
		return group
	}
	v.mu.Lock()
	last := v.tombstones[group.Key()]
	cached := v.cached[group.Key()]
	v.mu.Unlock()
	if cached != nil { // a reply has told of the deletion, and the cache has yet to
		last = v.tombstoneOf(cached.object)
	}
	if last == nil || !slices.ContainsFunc(last.owners, func(owner metav1.OwnerReference) bool { return group.OwnedBy(owner.UID) }) {
		return group
	}
	revived := *group
	revived.Spec.Queue, revived.Spec.Adopted = cmp.Or(group.Spec.Queue, last.queue), group.Spec.Adopted || last.adopted
	return &revived
}
