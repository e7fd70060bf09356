package fake

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// NewCluster lets a real backend run on controller-runtime's fake client, so that a unit test can
// look at the scheduler's own objects. The client's scheme need not know them.
//
// The cluster has no cache. Each call of the Manager lists all groups, and so sees the test's edits
// at once. Watchers hear of a change during the next call. Manager.Check needs a real API server.
func NewCluster(fakeClient client.Client) podgroup.Cluster { return cluster{server{fakeClient}} }

type cluster struct{ server server }

func (c cluster) GetClient() client.Client    { return c.server }
func (c cluster) GetAPIReader() client.Reader { return c.server }
func (cluster) GetCache() cache.Cache         { return nil }

// server adds what backends need of an API server, and the fake client lacks.
type server struct{ client.Client }

func (s server) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	object.SetUID(uuid.NewUUID())
	object.SetCreationTimestamp(metav1.Now())
	return s.Client.Create(ctx, object, options...)
}

// List selects by fields, for which the fake client would need an index.
func (s server) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	all := (&client.ListOptions{}).ApplyOptions(options)
	objects, isUnstructured := list.(*unstructured.UnstructuredList)
	selector := all.FieldSelector
	if !isUnstructured || selector == nil {
		return s.Client.List(ctx, list, all)
	}
	all.FieldSelector = nil
	if err := s.Client.List(ctx, objects, all); err != nil {
		return err
	}
	objects.Items = slices.DeleteFunc(objects.Items, func(object unstructured.Unstructured) bool {
		values := fields.Set{}
		for _, requirement := range selector.Requirements() {
			values[requirement.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(requirement.Field, ".")...)
		}
		return !selector.Matches(values)
	})
	return nil
}
