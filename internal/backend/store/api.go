package store

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// Every scheduler calls its kind the same.
const (
	kindName     = "PodGroup"
	resourceName = "podgroups"
)

const fieldOwner = client.FieldOwner("gangkit")

func verbs() []string { return []string{"list", "watch", "create", "patch", "delete"} }

var errNoCluster = fmt.Errorf("%w: the backend was made without a cluster", errors.ErrUnsupported)

// api makes the requests for one group resource.
type api struct {
	cluster podgroup.Cluster
	version schema.GroupVersion
	refusal func(message string) podgroup.Reason
}

func (a api) resource() schema.GroupResource {
	return schema.GroupResource{Group: a.version.Group, Resource: resourceName}
}

func (a api) newObject(key types.NamespacedName) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(a.version.WithKind(kindName))
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return object
}

// read gets a group past the cache, or nil. It lists, because a list's resource
// version also dates an absence.
func (a api) read(ctx context.Context, key types.NamespacedName) (_ *unstructured.Unstructured, asOf string, _ error) {
	list, err := a.list(ctx, key, client.MatchingFields{metav1.ObjectNameField: key.Name})
	if err != nil {
		return nil, "", err
	}
	if len(list.Items) == 0 {
		return nil, list.GetResourceVersion(), nil
	}
	return &list.Items[0], list.Items[0].GetResourceVersion(), nil
}

func (a api) list(ctx context.Context, key types.NamespacedName, option client.ListOption) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(a.version.WithKind(kindName + "List"))
	return list, a.wrap("list", key, a.cluster.GetAPIReader().List(ctx, list, client.InNamespace(key.Namespace), option))
}
