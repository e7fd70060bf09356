package controller

import (
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// An owner is what gets reconciled. It is a workload, or the controller of pods that state their own
// minimum. One with only a namespace stands for the labelled pods there that have neither.
type owner struct {
	types.NamespacedName
	kind schema.GroupVersionKind
	// uid is empty for a workload, which is read by its name.
	uid types.UID
}

func (o owner) isWorkload() bool { return o.Name != "" && o.uid == "" }

// String is for the log, and for the index of an owner's children.
func (o owner) String() string {
	return o.kind.Kind + "/" + o.NamespacedName.String() + "/" + string(o.uid)
}

// groupName is that of pods that state their own minimum. Clusters store it, so it can never change.
func (o owner) groupName() string { return podgroup.GroupName(o.Name + "/" + string(o.uid)) }

// object has all that is known of an owner which is never read.
func (o owner) object() *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.uid}}
	object.SetGroupVersionKind(o.kind)
	return object
}

func workloadNamed(kind, namespace, name string) (_ owner, found bool) {
	kinds := workload.Kinds()
	i := slices.IndexFunc(kinds, func(known schema.GroupVersionKind) bool { return known.Kind == kind })
	if i < 0 {
		return owner{}, false
	}
	return owner{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}, kind: kinds[i]}, true
}

func workloadOf(child client.Object) (_ owner, found bool) {
	kind, name := workload.OwnerOf(child)
	return workloadNamed(kind, child.GetNamespace(), name)
}

func ownerReferredTo(namespace string, reference metav1.OwnerReference) owner {
	return owner{
		NamespacedName: types.NamespacedName{Namespace: namespace, Name: reference.Name},
		kind:           schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind),
		uid:            reference.UID,
	}
}

// ownerOfChild takes a pod, or a Job.
func ownerOfChild(child client.Object) owner {
	_, isPod := child.(*corev1.Pod)
	_, statesMinimum := child.GetAnnotations()[annotation.MinMember]
	isOfWorkload := child.GetAnnotations()[keys.Workload] != ""
	controller := metav1.GetControllerOfNoCopy(child)
	if isPod && statesMinimum && !isOfWorkload && controller != nil && child.GetLabels()[keys.Gang] == "true" {
		return ownerReferredTo(child.GetNamespace(), *controller)
	}
	if o, found := workloadOf(child); found {
		return o
	}
	return owner{NamespacedName: types.NamespacedName{Namespace: child.GetNamespace()}}
}

// ownerOfWorkload is the workload itself, or the JobSet or the LeaderWorkerSet that it is a part of.
func ownerOfWorkload(kind schema.GroupVersionKind, object client.Object) owner {
	if whole, found := workloadOf(object); found && whole.kind.Kind == wholeOf[kind.Kind] {
		return whole
	}
	return owner{NamespacedName: client.ObjectKeyFromObject(object), kind: kind}
}

var wholeOf = map[string]string{"Job": "JobSet", "StatefulSet": "LeaderWorkerSet"}

// ownersOfGroup leaves out the owners that the controller does not keep groups for.
func ownersOfGroup(group types.NamespacedName, references []metav1.OwnerReference) (owners []owner) {
	for _, reference := range references {
		referred := ownerReferredTo(group.Namespace, reference)
		named, isWorkload := workloadNamed(reference.Kind, group.Namespace, reference.Name)
		if referred.groupName() == group.Name {
			owners = append(owners, referred)
		} else if isWorkload && named.kind.Group == referred.kind.Group {
			owners = append(owners, named)
		}
	}
	return owners
}

// A note is what the controller remembers of an owner.
type note struct {
	pods atomic.Int64
	// ungated are the pods whose gates are gone, although the cache does not show it yet.
	ungated sets.Set[types.UID]
	// newest is the workload as it was last read from the API server. The cache can be behind that.
	newest version
	// announced is the reason of the last event.
	announced string
	// searched is the workload that has been searched for pods without the label.
	searched types.UID
	// retries are by the names of its Jobs and StatefulSets, while those lack pods.
	retries map[string]retrySchedule
}

// noteOf needs no lock, since the queue gives an owner to one worker at a time.
func (c *Controller) noteOf(o owner) *note {
	n, _ := c.notes.LoadOrStore(o, &note{})
	return n.(*note)
}
