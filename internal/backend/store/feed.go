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
	// startupSlack is ample for a controller's sources to have seen that their caches have synced.
	startupSlack = 5 * time.Second
)

// A feed is the view's subscription to the informer in the operator's cache. It is
// made on first use, and ends with the cache.
type feed struct {
	mu sync.Mutex
	// attempt is in flight or has succeeded, or else is nil.
	attempt *subscription
	synced  atomic.Pointer[subscription]
	// needed is set once a call has asked for a group.
	needed atomic.Bool
}

// A subscription's fields are set when done is closed.
type subscription struct {
	done         chan struct{}
	informer     cache.Informer
	registration toolscache.ResourceEventHandlerRegistration
	err          error
}

// subscribe adds the informer to the cache, if mayList does not object. An informer that may
// not list never syncs, and every controller of the operator would wait for it at start-up.
func (v *view) subscribe(ctx context.Context, mayList func(context.Context) error) (*subscription, error) {
	if v.api.cluster == nil {
		return nil, errNoCluster
	}
	for {
		s, ours := v.startSubscribing(ctx, mayList)
		select {
		case <-s.done:
			if s.err == nil || ours {
				return s, s.err
			}
		case <-ctx.Done():
			return nil, v.api.wrap("discover", types.NamespacedName{}, ctx.Err())
		}
	}
}

func (v *view) startSubscribing(ctx context.Context, mayList func(context.Context) error) (_ *subscription, started bool) {
	v.feed.mu.Lock()
	defer v.feed.mu.Unlock()
	if started = v.feed.attempt == nil; started {
		v.feed.attempt = &subscription{done: make(chan struct{})}
		go v.connect(ctx, v.feed.attempt, mayList) // discovery takes no context, and can hang
	}
	return v.feed.attempt, started
}

func (v *view) connect(ctx context.Context, s *subscription, mayList func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	defer close(s.done)
	if s.err = mayList(ctx); s.err == nil {
		var all types.NamespacedName
		if s.informer, s.err = v.api.cluster.GetCache().GetInformer(ctx, v.api.newObject(all), cache.BlockUntilSynced(false)); s.err == nil {
			s.registration, s.err = s.informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
				AddFunc:    func(object any, initial bool) { v.deliver(object, sighting{initial: initial}) },
				UpdateFunc: func(_, object any) { v.deliver(object, sighting{}) },
				DeleteFunc: func(object any) { v.deliver(object, sighting{deleted: true}) },
			})
		}
		s.err = v.api.wrap("watch", all, s.err)
	}
	if s.err != nil {
		v.feed.mu.Lock()
		defer v.feed.mu.Unlock()
		v.feed.attempt = nil
	}
}

func (v *view) listsIn(namespace string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := v.api.list(ctx, types.NamespacedName{Namespace: namespace}, client.Limit(1))
		return err
	}
}

func unchecked(context.Context) error { return nil }

// keepSubscribing is for a program that only watches, if the first attempt fails. Any other
// program's calls report the failure and try again. RBAC may cover just the namespaces of
// the cache, which does not tell which those are, so it waits until start-up is over and checks nothing.
func (v *view) keepSubscribing(ctx context.Context, first *subscription) {
	if <-first.done; first.err == nil || errors.Is(first.err, podgroup.ErrNotInstalled) {
		return
	}
	v.api.cluster.GetCache().WaitForCacheSync(ctx)
	_ = wait.PollUntilContextCancel(ctx, startupSlack, false, func(ctx context.Context) (bool, error) {
		if v.feed.needed.Load() {
			return true, nil
		}
		_, err := v.subscribe(ctx, unchecked)
		return err == nil, nil
	})
}

func (v *view) deliver(object any, seen sighting) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if group, ok := object.(*unstructured.Unstructured); ok {
		seen.group = v.snapshotOf(group)
		v.takeIn(keyOf(group), seen)()
	}
}

// ready waits, for a bounded time, until the view holds what the informer first listed.
func (v *view) ready(ctx context.Context, namespace string) error {
	if v.isUncached() {
		return v.relist(ctx)
	}
	if s := v.feed.synced.Load(); s != nil {
		if s.informer.IsStopped() {
			return fmt.Errorf("%w: the cache of %s has stopped", podgroup.ErrUnavailable, v.api.resource())
		}
		return nil
	}
	v.feed.needed.Store(true)
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	mayList := unchecked
	if namespace != "" {
		mayList = v.listsIn(namespace)
	}
	s, err := v.subscribe(ctx, mayList)
	if err != nil {
		return err
	}
	grace, cancel := context.WithTimeout(ctx, syncGrace)
	defer cancel()
	if v.awaitSync(grace, s) == nil {
		return nil
	}
	// An informer keeps its errors to itself.
	if err := v.listsIn(namespace)(ctx); err != nil {
		return err
	}
	return v.awaitSync(ctx, s)
}

func (v *view) awaitSync(ctx context.Context, s *subscription) error {
	err := wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return s.registration.HasSynced(), nil })
	if err != nil {
		return fmt.Errorf("%w: the cache of %s has not synced; it must be started, and allowed to list and watch in all of its namespaces: %w",
			podgroup.ErrUnavailable, v.api.resource(), err)
	}
	v.feed.synced.Store(s)
	return nil
}

// WaitForSync returns once the cache has the groups, or when Watch has failed to subscribe.
func (s *Store[Spec, Status]) WaitForSync(ctx context.Context) error {
	s.view.feed.mu.Lock()
	attempt := s.view.feed.attempt
	s.view.feed.mu.Unlock()
	if attempt == nil {
		return nil
	}
	select {
	case <-attempt.done:
		if attempt.err != nil {
			return nil
		}
		return s.view.awaitSync(ctx, attempt)
	case <-ctx.Done():
		return s.api.wrap("discover", types.NamespacedName{}, ctx.Err())
	}
}
