package store

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

var stubVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// A stubCluster holds the one group at testKey. Its cache shows a change only at sync.
type stubCluster struct {
	cache.Cache
	t *testing.T
	// server is for others' requests, and client for the store's.
	server, client client.WithWatch
	informer       stubInformer
	cached         *unstructured.Unstructured

	requests []string
	// prunes is a spec field that the server does not keep.
	prunes string
	// hidesAnnotations is a cache transform.
	hidesAnnotations bool
	duringList       func()
	// mutateOnCreate edits a new group, as a webhook would, and afterCreate is someone else's turn.
	mutateOnCreate func(*unstructured.Unstructured)
	afterCreate    func()
	// afterPatch edits the reply, as a webhook would.
	afterPatch func(*unstructured.Unstructured)
	// loseReply, if set, is returned by the next write, which takes effect all the same.
	loseReply error
}

type stubInformer struct {
	cache.Informer
	toolscache.ResourceEventHandlerRegistration
	handler             toolscache.ResourceEventHandler
	stopped, neverSyncs bool
}

func (i *stubInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handler = handler
	return i, nil
}

func (i *stubInformer) IsStopped() bool                        { return i.stopped }
func (i *stubInformer) HasSynced() bool                        { return !i.neverSyncs }
func (*stubInformer) HasSyncedChecker() toolscache.DoneChecker { return nil }

func newStubCluster(t *testing.T) *stubCluster {
	c := &stubCluster{t: t}
	c.server = fakeclient.NewClientBuilder().WithScheme(runtime.NewScheme()).
		WithIndex(api{version: stubVersion}.newObject(testKey), "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).Build()
	write := func(verb string, object client.Object, send func() error) (err error) {
		c.requests = append(c.requests, verb)
		unstructured.RemoveNestedField(object.(*unstructured.Unstructured).Object, "spec", c.prunes)
		if err = send(); err == nil {
			err, c.loseReply = c.loseReply, nil
		}
		return err
	}
	c.client = interceptor.NewClient(c.server, interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			object.SetUID(uuid.NewUUID())
			if c.mutateOnCreate != nil {
				c.mutateOnCreate(object.(*unstructured.Unstructured))
			}
			if c.afterCreate != nil {
				defer c.afterCreate()
			}
			return write("create", object, func() error { return next.Create(ctx, object) })
		},
		Patch: func(ctx context.Context, next client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			if c.afterPatch != nil {
				defer c.afterPatch(object.(*unstructured.Unstructured))
			}
			return write("patch", object, func() error { return next.Patch(ctx, object, patch) })
		},
		Delete: func(ctx context.Context, next client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			return write("delete", object, func() error { return next.Delete(ctx, object, options...) })
		},
		List: func(ctx context.Context, next client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if c.requests = append(c.requests, "list"); c.duringList != nil {
				c.duringList()
			}
			return next.List(ctx, list, options...)
		},
	})
	return c
}

func (c *stubCluster) GetClient() client.Client    { return c.client }
func (c *stubCluster) GetAPIReader() client.Reader { return c.client }
func (c *stubCluster) GetCache() cache.Cache       { return c }

func (c *stubCluster) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return &c.informer, nil
}

// live returns the stored group, or nil.
func (c *stubCluster) live() *unstructured.Unstructured {
	object := api{version: stubVersion}.newObject(testKey)
	if c.server.Get(c.t.Context(), testKey, object) != nil {
		return nil
	}
	return object
}

func (c *stubCluster) sync() {
	live := c.live()
	if live != nil {
		if c.hidesAnnotations {
			live.SetAnnotations(nil)
		}
		c.informer.handler.OnAdd(live, false)
	} else if c.cached != nil {
		c.informer.handler.OnDelete(c.cached)
	}
	c.cached = live
}
