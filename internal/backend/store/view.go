package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/expiring"
	"github.com/gangkit/gangkit/podgroup"
)

// A view is the operator's cache with the store's own writes laid over it. It is
// fed by the informer's events rather than read through the cache, so that an event
// and the end of the write that it confirms are one step under one lock.
type view struct {
	api         api
	stateOf     func(*unstructured.Unstructured) state
	tombstoneOf func(*snapshot) *podgroup.PodGroup
	// deleted may be nil.
	deleted func(types.NamespacedName, types.UID)
	feed    feed
	// relisting keeps an older list from undoing a newer one.
	relisting sync.Mutex

	mu       sync.Mutex
	cached   map[types.NamespacedName]*snapshot
	byOwner  index[types.UID]
	byPrefix contract.PrefixIndex
	// byName is nil unless names must be unique across namespaces.
	byName index[string]
	// ahead holds the groups of which the store knows more than the cache.
	ahead      map[types.NamespacedName]*lead
	tombstones expiring.Map[types.NamespacedName, *podgroup.PodGroup]
	hidden     map[types.NamespacedName]hiddenAnnotations
	futile     map[types.NamespacedName]futileWrites
	sweeps     rate.Sometimes
	watchers   map[*watcher]struct{}
}

func newView(api api, stateOf func(*unstructured.Unstructured) state, tombstoneOf func(*snapshot) *podgroup.PodGroup) *view {
	return &view{
		api:         api,
		stateOf:     stateOf,
		tombstoneOf: tombstoneOf,
		cached:      map[types.NamespacedName]*snapshot{},
		byOwner:     index[types.UID]{},
		ahead:       map[types.NamespacedName]*lead{},
		hidden:      map[types.NamespacedName]hiddenAnnotations{},
		futile:      map[types.NamespacedName]futileWrites{},
		sweeps:      rate.Sometimes{Interval: leadTrust},
		watchers:    map[*watcher]struct{}{},
	}
}

// find returns a group, or nil. It makes a request only if the view is in doubt.
func (v *view) find(ctx context.Context, key types.NamespacedName) (*snapshot, error) {
	if err := v.ready(ctx, key.Namespace); err != nil {
		return nil, err
	}
	if found, sure := v.peek(key); sure {
		return found, nil
	}
	found, err := v.refresh(ctx, key)
	if found != nil && time.Since(found.created.Time) > leadTrust && !v.isCached(key) {
		klog.FromContext(ctx).Error(nil, "The cache does not show a pod group. If it filters the group out, the owner will not be enqueued and the group may not be released", "podGroup", klog.KObj(found.object))
	}
	return found, err
}

func (v *view) isCached(key types.NamespacedName) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cached[key] != nil
}

// peek returns what is known without a request.
func (v *view) peek(key types.NamespacedName) (_ *snapshot, sure bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sweep()
	cached, lead := v.cached[key], v.ahead[key]
	switch {
	case lead == nil:
		return cached, true
	case lead.known == nil:
		return cached, !lead.inDoubt
	default:
		bothAbsent := lead.known.group == nil && cached == nil
		return lead.known.group, !lead.inDoubt && (bothAbsent || time.Since(lead.since) < leadTrust)
	}
}

// candidates returns, perhaps more than once, every key that a List may select.
func (v *view) candidates(request podgroup.ListRequest) []types.NamespacedName {
	v.mu.Lock()
	defer v.mu.Unlock()
	keys := v.cachedCandidates(request)
	for key, lead := range v.ahead {
		if request.OwnerUID == "" || lead.mayBelongTo(request.OwnerUID) {
			keys = append(keys, key)
		}
	}
	return slices.DeleteFunc(keys, func(key types.NamespacedName) bool { return !contract.Selects(request, key) })
}

func (v *view) cachedCandidates(request podgroup.ListRequest) []types.NamespacedName {
	if request.OwnerUID != "" {
		return slices.Clone(v.byOwner[request.OwnerUID])
	}
	if spares, ok := v.byPrefix.Find(request); ok {
		return spares
	}
	return slices.Collect(maps.Keys(v.cached))
}

// A notice is what the watchers are told of a sighting. It has none if nothing has changed.
type notice struct {
	watchers []*watcher
	// before is the version that the sighting replaces.
	before *snapshot
	isEcho bool
}

func (v *view) record(key types.NamespacedName, seen sighting) notice {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sweep()
	v.tombstones.Delete(key)
	before := v.cached[key]
	after := seen.group
	if seen.deleted {
		after = nil
		delete(v.futile, key)
		if last := v.tombstoneOf(seen.group); last != nil {
			v.tombstones.Set(key, last, tombstoneLifetime)
		}
	}
	if after == nil || hasRecord(after.object) {
		delete(v.hidden, key)
	}
	if before != nil && after != nil && before.uid == after.uid && before.version == after.version {
		after.matched.Store(before.matched.Load()) // a resync
	}
	v.replace(key, before, after)

	n := notice{before: before}
	changed := differs(before, after)
	if lead := v.ahead[key]; lead != nil {
		n.isEcho = before == nil && after != nil && lead.foresees(after)
		lead.lastSeen = &seen
		known := lead.known
		isOvertaken := v.dropIfOvertaken(key, lead)
		// After a relist the cache can skip the version that callers were given.
		changed = changed || (isOvertaken && known != nil && differs(known.group, after))
	}
	if changed {
		n.watchers = slices.Collect(maps.Keys(v.watchers))
	}
	return n
}

func (v *view) replace(key types.NamespacedName, before, after *snapshot) {
	if before != nil {
		delete(v.cached, key)
		v.byName.remove(key.Name, key)
		v.byPrefix.Remove(key)
		for _, owner := range before.owners {
			v.byOwner.remove(owner.UID, key)
		}
	}
	if after != nil {
		v.cached[key] = after
		v.byName.add(key.Name, key)
		v.byPrefix.Add(key)
		for _, owner := range after.owners {
			v.byOwner.add(owner.UID, key)
		}
	} else if len(v.cached) == 0 {
		// A map keeps its peak size.
		v.cached = map[types.NamespacedName]*snapshot{}
		v.byOwner = index[types.UID]{}
	}
}

// An index finds groups by a property. A nil index stays empty.
type index[K comparable] map[K][]types.NamespacedName

func (x index[K]) add(property K, key types.NamespacedName) {
	if x != nil {
		x[property] = append(x[property], key)
	}
}

func (x index[K]) remove(property K, key types.NamespacedName) {
	if rest := slices.DeleteFunc(x[property], func(k types.NamespacedName) bool { return k == key }); len(rest) > 0 {
		x[property] = rest
	} else {
		delete(x, property)
	}
}
