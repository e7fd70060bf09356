package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// groupNames are how a user names the kind of every scheduler's groups.
var groupNames = []string{"podgroup", "podgroups", "pg", "gang", "gangs"}

// get reads an object by any of kubectl's names for its kind.
func (in *Inspector) get(ctx context.Context, kind, name string) (*unstructured.Unstructured, error) {
	cached := memory.NewMemCacheClient(in.discovery)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	versioned, unversioned := schema.ParseResourceArg(strings.ToLower(kind))
	found, err := mapper.KindFor(unversioned.WithVersion(""))
	if meta.IsNoMatchError(err) && versioned != nil {
		found, err = mapper.KindFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the server has no resource type %q", kind)
	} else if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(found)
	if err = in.connection.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: name}, object); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w in namespace %q", err, in.namespace)
	}
	return object, err
}

// groupsOf returns the groups that an object is, is in, or is above. With no object, it goes by the name.
func (in *Inspector) groupsOf(ctx context.Context, object *unstructured.Unstructured, name string, schedulers []*scheduler) ([]groupKey, error) {
	var keys []groupKey
	family := lineage{in: in, owners: map[types.UID][]metav1.OwnerReference{}, listed: map[schema.GroupVersionKind]bool{}}
	leadsToObject := func(o metav1.Object) bool {
		return object != nil && (o.GetUID() == object.GetUID() || family.descends(ctx, o.GetOwnerReferences(), object.GetUID(), 0))
	}
	for _, s := range schedulers {
		groups, err := s.List(ctx, podgroup.ListRequest{Namespace: in.namespace, Brief: true})
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			if (object == nil && group.Name == name) || leadsToObject(group) {
				keys = append(keys, groupKey{s, group.Key()})
			}
		}
	}
	// A pod can name a group that is missing, or that is another object's. One that has finished needs none.
	if object != nil {
		_, err := each(ctx, in, "the gangs' pods", &corev1.PodList{}, func(pod *corev1.Pod) {
			if named := groupsNamedBy(pod, schedulers); len(named) > 0 && !hasFinished(pod) && leadsToObject(pod) {
				keys = append(keys, named...)
			}
		}, client.InNamespace(in.namespace))
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(keys, func(a, b groupKey) int {
		return strings.Compare(a.Name+" "+a.scheduler.name, b.Name+" "+b.scheduler.name)
	})
	return slices.Compact(keys), family.err
}

// A lineage follows owner references upwards, with one list for each kind that it meets.
type lineage struct {
	in     *Inspector
	owners map[types.UID][]metav1.OwnerReference
	listed map[schema.GroupVersionKind]bool
	err    error
}

// maxGenerations also ends a cycle of owners.
const maxGenerations = 6

func (l *lineage) descends(ctx context.Context, owners []metav1.OwnerReference, ancestor types.UID, generation int) bool {
	if slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == ancestor }) {
		return true
	}
	owner := principalOwner(owners)
	if owner == nil || generation == maxGenerations || l.err != nil {
		return false
	}
	if kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind); !l.listed[kind] {
		l.listed[kind] = true
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		_, err := each(ctx, l.in, "objects of kind "+kind.Kind, list, func(o *metav1.PartialObjectMetadata) { l.owners[o.UID] = o.OwnerReferences }, client.InNamespace(l.in.namespace))
		if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) { // anyone can write a reference to nothing
			l.err = err
		}
	}
	return l.descends(ctx, l.owners[owner.UID], ancestor, generation+1)
}
