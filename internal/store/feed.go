package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

const (
	// syncGrace is how long to wait for the informer before asking the server why.
	syncGrace   = time.Second
	syncTimeout = 30 * time.Second
)

// A feed is the view's subscription to the informer in the operator's cache. It is
// made on first use, and ends with the cache.
type feed struct {
	mu           sync.Mutex
	registration toolscache.ResourceEventHandlerRegistration
	synced       atomic.Bool
}

func (v *view) subscribe(ctx context.Context) (toolscache.ResourceEventHandlerRegistration, error) {
	if v.api.cluster == nil {
		return nil, errNoCluster
	}
	v.feed.mu.Lock()
	defer v.feed.mu.Unlock()
	if v.feed.registration != nil {
		return v.feed.registration, nil
	}
	var all types.NamespacedName
	informer, err := v.api.cluster.GetCache().GetInformer(ctx, v.api.newObject(all), cache.BlockUntilSynced(false))
	if err != nil {
		return nil, v.api.wrap("watch", all, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { v.deliver(object, false) },
		UpdateFunc: func(_, object any) { v.deliver(object, false) },
		DeleteFunc: func(object any) { v.deliver(object, true) },
	})
	if err != nil {
		return nil, v.api.wrap("watch", all, err)
	}
	v.feed.registration = registration
	return registration, nil
}

// subscribeIfServed lets an operator start before the scheduler is installed, or during an
// outage. Its reconciles then fail and are retried, and the first to succeed subscribes.
func (v *view) subscribeIfServed(ctx context.Context) error {
	if _, err := v.subscribe(ctx); !errors.Is(err, podgroup.ErrNotInstalled) && !errors.Is(err, podgroup.ErrUnavailable) {
		return err
	}
	return nil
}

func (v *view) deliver(object any, deleted bool) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if group, ok := object.(*unstructured.Unstructured); ok {
		v.observe(group, deleted)
	}
}

// ready waits, for a bounded time, until the view holds what the informer first listed.
func (v *view) ready(ctx context.Context, namespace string) error {
	if v.feed.synced.Load() {
		return nil
	}
	registration, err := v.subscribe(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	syncsWithin := func(limit time.Duration) bool {
		return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, limit, true, func(context.Context) (bool, error) {
			return registration.HasSynced(), nil
		}) == nil
	}
	if !syncsWithin(syncGrace) {
		// An informer keeps its errors to itself.
		if _, err := v.api.list(ctx, types.NamespacedName{Namespace: namespace}, client.Limit(1)); err != nil {
			return err
		}
		if !syncsWithin(syncTimeout) {
			return fmt.Errorf("%w: the cache of %s has not synced; it must be started, and allowed to list and watch in all of its namespaces: %w",
				podgroup.ErrUnavailable, v.api.resource(), ctx.Err())
		}
	}
	v.feed.synced.Store(true)
	return nil
}
