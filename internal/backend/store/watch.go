package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

// A watcher is one call of Watch.
type watcher struct {
	ctx     context.Context
	handler func(podgroup.Event)
	// mu keeps the handler from being called by the informer and by a wake at once.
	mu sync.Mutex
}

func (w *watcher) handle(event podgroup.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() == nil {
		w.handler(event)
	}
}

// Watch implements [podgroup.Backend].
func (s *Store[Spec, Status]) Watch(ctx context.Context, handler func(podgroup.Event)) error {
	if handler == nil {
		return fmt.Errorf("%w: handler must not be nil", podgroup.ErrInvalid)
	}
	if s.api.cluster == nil {
		return errNoCluster
	}
	v, w := s.view, &watcher{ctx: ctx, handler: handler}
	v.mu.Lock()
	v.watchers[w] = struct{}{}
	v.mu.Unlock()
	context.AfterFunc(ctx, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watchers, w)
	})
	if !v.isUncached() {
		first, _ := v.startSubscribing(ctx, v.listsIn(""))
		go v.keepSubscribing(ctx, first)
	}
	return nil
}

// Lifetime returns a context for work that should outlast the call with ctx: that of a
// watch, which lasts as long as the operator. Without a watch, it is ctx.
func (s *Store[Spec, Status]) Lifetime(ctx context.Context) context.Context {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	for w := range s.view.watchers {
		if w.ctx.Err() == nil {
			return w.ctx
		}
	}
	return ctx
}

// Wake tells the watchers of a group that has not changed, but is worth another look.
func (s *Store[Spec, Status]) Wake(key types.NamespacedName) { s.view.wake(key) }

func (v *view) wake(key types.NamespacedName) {
	group, _ := v.peek(key)
	if group == nil {
		return
	}
	v.mu.Lock()
	watchers := slices.Collect(maps.Keys(v.watchers))
	v.mu.Unlock()
	for _, w := range watchers {
		w.handle(podgroup.Event{Key: key, Owners: copyOwners(group.owners), Unchanged: true})
	}
}

// takeIn records an event of the informer. The function that it returns passes the event on.
func (v *view) takeIn(key types.NamespacedName, seen sighting) (passOn func()) {
	n := v.record(key, seen)
	if seen.deleted && v.deleted != nil {
		v.deleted(key, seen.group.uid)
	}
	return func() { n.send(key, seen) }
}

func (n notice) send(key types.NamespacedName, seen sighting) {
	for _, w := range n.watchers {
		owners := copyOwners(seen.group.owners)
		if n.before != nil {
			owners = append(owners, slices.DeleteFunc(copyOwners(n.before.owners), func(owner metav1.OwnerReference) bool {
				return hasOwner(seen.group.owners, owner.UID)
			})...)
		}
		isOrphaned := !seen.deleted && len(seen.group.owners) == 0
		w.handle(podgroup.Event{Key: key, Owners: owners, Deleted: seen.deleted, Orphaned: isOrphaned, Unchanged: seen.initial, Echo: n.isEcho})
	}
}
