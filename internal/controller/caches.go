package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/workload"
)

const ownerIndex, siblingIndex = "owner", "sibling"

// caches hold what has opted in, and no more of the cluster.
type caches struct {
	mgr ctrl.Manager
	// labelled has the workloads, Jobs and pods that have the label.
	labelled  cache.Cache
	batchTime func(owner) time.Duration

	lock sync.Mutex
	// whole has all the pods and Jobs of a namespace in which a workload has some without the label.
	whole map[string]cache.Cache
	// reconciler is nil while nothing is to be watched.
	reconciler controller.TypedController[owner]
	watched    sets.Set[schema.GroupVersionKind]
}

func newCaches(ctx context.Context, mgr ctrl.Manager, namespaces []string, batchTime func(owner) time.Duration) (_ *caches, err error) {
	c := &caches{mgr: mgr, batchTime: batchTime, whole: map[string]cache.Cache{}, watched: sets.New[schema.GroupVersionKind]()}
	c.labelled, err = c.add(ctx, namespaces, labels.SelectorFromSet(labels.Set{keys.Gang: "true"}))
	return c, err
}

// CacheOptions limit a cache to some namespaces, unless there are none.
func CacheOptions(namespaces []string) cache.Options {
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	for _, namespace := range namespaces {
		if options.DefaultNamespaces == nil {
			options.DefaultNamespaces = map[string]cache.Config{}
		}
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options
}

// add returns a new cache that runs with the manager, whether or not that is the leader.
func (c *caches) add(ctx context.Context, namespaces []string, selector labels.Selector) (cache.Cache, error) {
	added, err := cluster.New(c.mgr.GetConfig(), func(options *cluster.Options) {
		options.Scheme = c.mgr.GetScheme()
		options.HTTPClient = c.mgr.GetHTTPClient()
		options.Cache = CacheOptions(namespaces)
		options.Cache.Mapper = c.mgr.GetRESTMapper()
		options.Cache.DefaultLabelSelector = selector
	})
	if err != nil {
		return nil, err
	}
	index := func(child client.Object) []string { return []string{ownerOfChild(child).String()} }
	for _, child := range childTypes() {
		if err := added.GetCache().IndexField(ctx, child, ownerIndex, index); err != nil {
			return nil, err
		}
	}
	siblingKeys := func(child client.Object) []string {
		if pod := child.(*corev1.Pod); census.IsLive(pod) {
			return []string{siblingKey(ownerOfChild(pod), pod)}
		}
		return nil
	}
	if err := added.GetCache().IndexField(ctx, &corev1.Pod{}, siblingIndex, siblingKeys); err != nil {
		return nil, err
	}
	return added.GetCache(), c.mgr.Add(added)
}

func siblingKey(o owner, pod *corev1.Pod) string {
	return o.String() + "/" + pod.Labels["leaderworkerset.sigs.k8s.io/group-index"]
}

func childTypes() []client.Object { return []client.Object{&corev1.Pod{}, &batchv1.Job{}} }

func (c *caches) watchWith(reconciler controller.TypedController[owner]) error {
	c.reconciler = reconciler
	errs := []error{c.watchChildren(c.labelled)}
	for _, kind := range workload.Kinds() {
		if err := c.watchKind(kind); !meta.IsNoMatchError(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (c *caches) watchChildren(in cache.Cache) error {
	var errs []error
	for _, child := range childTypes() {
		errs = append(errs, c.watch(in, child, ownerOfChild))
	}
	return errors.Join(errs...)
}

// watchKind can be repeated. So a kind that is installed later is watched from its first pod on.
func (c *caches) watchKind(kind schema.GroupVersionKind) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.watched.Has(kind) {
		return nil
	}
	if _, err := c.mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
		return err
	}
	c.watched.Insert(kind)
	return c.watch(c.labelled, c.newObject(kind), func(object client.Object) owner {
		return ownerOfWorkload(kind, object)
	})
}

func (c *caches) watch(in cache.Cache, objectType client.Object, ownerOf func(client.Object) owner) error {
	if c.reconciler == nil {
		return nil
	}
	wake := func(queue workQueue, object client.Object) {
		o := ownerOf(object)
		queue.AddAfter(o, c.batchTime(o))
	}
	return c.reconciler.Watch(source.TypedKind(in, objectType, handler.TypedFuncs[client.Object, owner]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue workQueue) { wake(queue, e.Object) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue workQueue) { wake(queue, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue workQueue) {
			wake(queue, e.ObjectOld)
			wake(queue, e.ObjectNew)
		},
	}))
}

// newObject is typed where it can be, which takes less room in a cache.
func (c *caches) newObject(kind schema.GroupVersionKind) client.Object {
	if typed, err := c.mgr.GetScheme().New(kind); err == nil {
		return typed.(client.Object)
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

// widen makes children see all of a namespace from now on.
func (c *caches) widen(ctx context.Context, namespace string) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.whole[namespace] != nil {
		return nil
	}
	whole, err := c.add(ctx, []string{namespace}, labels.Everything())
	if err != nil {
		return err
	}
	c.whole[namespace] = whole
	return c.watchChildren(whole)
}

// children returns objects of the cache, which must not be changed.
func (c *caches) children(ctx context.Context, o owner) (workload.Children, error) {
	return c.list(ctx, o, client.MatchingFields{ownerIndex: o.String()})
}

// siblings is children for the admission of a pod, whose cost must not grow with its gang. A few
// live pods tell how a run is decorated. Only a JobSet's can be of any gang or stage.
func (c *caches) siblings(ctx context.Context, o owner, pod *corev1.Pod) (workload.Children, error) {
	options := []client.ListOption{client.MatchingFields{siblingIndex: siblingKey(o, pod)}}
	if o.kind.Kind != "JobSet" && o.kind.Kind != "LeaderWorkerSet" {
		options = append(options, client.Limit(32))
	}
	return c.list(ctx, o, options...)
}

func (c *caches) list(ctx context.Context, o owner, ofPods ...client.ListOption) (workload.Children, error) {
	c.lock.Lock()
	in, isWhole := c.whole[o.Namespace]
	c.lock.Unlock()
	if !isWhole {
		in = c.labelled
	} else if !in.WaitForCacheSync(ctx) {
		return workload.Children{}, ctx.Err()
	}
	var pods corev1.PodList
	var jobs batchv1.JobList
	err := in.List(ctx, &pods, append(ofPods, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy)...)
	if err == nil && o.isWorkload() {
		err = in.List(ctx, &jobs, client.MatchingFields{ownerIndex: o.String()}, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy)
	}
	return workload.Children{Pods: pods.Items, Jobs: jobs.Items}, err
}
