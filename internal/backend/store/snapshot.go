package store

import (
	"reflect"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// A snapshot is one version of a stored group, with the parts that every pass needs
// decoded once.
type snapshot struct {
	// object is shared with the informer and is never changed.
	object  *unstructured.Unstructured
	uid     types.UID
	version string
	created metav1.Time
	deleted *metav1.Time
	owners  []metav1.OwnerReference
	// recovery is the annotation of that name.
	recovery string
	state
	// replied is set if object is from the server, and not through the cache.
	replied bool
	// matched spares later passes the comparison with this version.
	matched atomic.Pointer[match]
	// inherited is from the record, once that has been read.
	inherited atomic.Pointer[[]string]
}

// state is what a [Kind] reads from a group, apart from its spec.
type state struct {
	status podgroup.Status
	// gist is the part of the status message whose change is worth a reconcile.
	gist                   string
	started, evictsPartial bool
}

// A match says that a snapshot needs no write for a group with this fingerprint.
type match struct {
	fingerprint uint64
	adopted     bool
	unkept      []podgroup.UnkeptField
}

func (v *view) snapshotOf(object *unstructured.Unstructured) *snapshot {
	if object == nil {
		return nil
	}
	recovery, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", keys.Recovery)
	return &snapshot{
		recovery: recovery,
		object:   object,
		uid:      object.GetUID(),
		version:  object.GetResourceVersion(),
		created:  object.GetCreationTimestamp(),
		deleted:  object.GetDeletionTimestamp(),
		owners:   object.GetOwnerReferences(),
		state:    v.stateOf(object),
	}
}

func (v *view) snapshotOfReply(object *unstructured.Unstructured) *snapshot {
	s := v.snapshotOf(object)
	if s != nil {
		s.replied = true
	}
	return s
}

func (s *snapshot) brief(key types.NamespacedName) *podgroup.PodGroup {
	return &podgroup.PodGroup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         key.Namespace,
			Name:              key.Name,
			UID:               s.uid,
			CreationTimestamp: s.created,
			DeletionTimestamp: s.deleted.DeepCopy(),
			OwnerReferences:   copyOwners(s.owners),
		},
		Status: s.status, Started: s.started, EvictsPartial: s.evictsPartial,
	}
}

// differs reports whether an owner could care about the change from a to b, either
// of which may be nil. The generation cannot tell: Volcano's status writes raise it.
func differs(a, b *snapshot) bool {
	if a == nil || b == nil {
		return a != b
	}
	same := func(path ...string) bool {
		inA, _, _ := unstructured.NestedFieldNoCopy(a.object.Object, path...)
		inB, _, _ := unstructured.NestedFieldNoCopy(b.object.Object, path...)
		return reflect.DeepEqual(inA, inB)
	}
	return a.uid != b.uid || a.status.State != b.status.State || a.status.Reason != b.status.Reason || a.gist != b.gist || !a.deleted.Equal(b.deleted) ||
		!same("spec") || !same("metadata", "labels") || !same("metadata", "annotations") || !same("metadata", "ownerReferences")
}

func copyOwners(owners []metav1.OwnerReference) []metav1.OwnerReference {
	copies := slices.Clone(owners)
	for i := range copies {
		owners[i].DeepCopyInto(&copies[i])
	}
	return copies
}

func hasOwner(owners []metav1.OwnerReference, uid types.UID) bool {
	return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}
