package store

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

const (
	// leadTrust is how long a reply stands in for the cache. After that it is
	// checked with a read: a broken watch may never report a short-lived group.
	leadTrust = 10 * time.Second
	// leadLifetime ends a lead that nothing has overtaken or renewed.
	leadLifetime = 5 * time.Minute
)

// A lead is the record of a group's requests in flight, and of what their replies
// showed, until the cache has caught up.
type lead struct {
	known *knowledge
	// inDoubt is set when a write may or may not have happened, or was refused
	// because the view was stale. Only a live read ends it.
	inDoubt bool
	since   time.Time
	// creatingFor lets a release find a group whose create got no reply.
	creatingFor []metav1.OwnerReference
	// created is the reply to the store's own create.
	created *snapshot

	// writes and reads are in flight.
	writes, reads int
	// overlapped is set when the replies to writes cannot be put in order.
	overlapped bool
	// writesBegun tells a read whether a write has overlapped it.
	writesBegun int
	// lastSeen is the latest event, which can arrive before the reply that it confirms.
	lastSeen *sighting
	alarm    *time.Timer
}

// knowledge is the state of a name according to a reply.
type knowledge struct {
	// group is nil if there is none.
	group *snapshot
	asOf  string
	// deleted is set by a delete, whose reply has no resource version.
	deleted types.UID
}

type sighting struct {
	group   *snapshot
	deleted bool
	// initial is set for a group in the informer's first list.
	initial bool
}

func (v *view) leadOf(key types.NamespacedName) *lead {
	if v.ahead[key] == nil {
		v.ahead[key] = &lead{}
	}
	return v.ahead[key]
}

// track runs a write of one group, and records what it shows.
func (v *view) track(key types.NamespacedName, creatingFor []metav1.OwnerReference, write func() (knowledge, error)) (*snapshot, error) {
	v.mu.Lock()
	l := v.leadOf(key)
	for _, owner := range creatingFor {
		if !hasOwner(l.creatingFor, owner.UID) {
			l.creatingFor = append(l.creatingFor, metav1.OwnerReference{UID: owner.UID})
		}
	}
	l.overlapped = l.writes > 0
	l.writes++
	l.writesBegun++
	v.mu.Unlock()

	known, err := write()

	v.mu.Lock()
	defer v.mu.Unlock()
	l.writes--
	switch {
	case err == nil && !l.overlapped:
		l.learn(known)
	case err == nil || !changedNothing(err):
		l.inDoubt = true
		l.since = time.Now()
	}
	if len(creatingFor) > 0 && err == nil {
		l.created = known.group
	}
	if !v.dropIfOvertaken(key, l) && len(creatingFor) > 0 && err == nil && l.alarm == nil && len(v.watchers) > 0 {
		v.setAlarm(key, l, leadTrust)
	}
	return known.group, err
}

// refresh reads a group past the cache. That ends a doubt, unless a write has overlapped it.
func (v *view) refresh(ctx context.Context, key types.NamespacedName) (*snapshot, error) {
	v.mu.Lock()
	l := v.leadOf(key)
	l.reads++
	writesEnded := l.writesBegun - l.writes
	v.mu.Unlock()

	object, asOf, err := v.api.read(ctx, key)
	known := knowledge{group: v.snapshotOfReply(object), asOf: asOf}

	v.mu.Lock()
	defer v.mu.Unlock()
	l.reads--
	if err == nil && l.writesBegun == writesEnded {
		l.learn(known)
	}
	v.dropIfOvertaken(key, l)
	return known.group, err
}

func (l *lead) learn(known knowledge) {
	l.known = &known
	l.inDoubt = false
	l.since = time.Now()
	l.creatingFor = nil
}

// setAlarm wakes the owner of a new group that the cache does not come to show. If the group
// is deleted while the watch is broken, no event will ever tell of it.
func (v *view) setAlarm(key types.NamespacedName, l *lead, after time.Duration) {
	l.alarm = time.AfterFunc(after, func() {
		v.mu.Lock()
		unconfirmed := v.ahead[key] == l && l.mayExist()
		if unconfirmed && 2*after < leadLifetime {
			v.setAlarm(key, l, 2*after)
		}
		v.mu.Unlock()
		if unconfirmed {
			v.wake(key)
		}
	})
}

func (v *view) dropIfOvertaken(key types.NamespacedName, l *lead) bool {
	if l.writes+l.reads > 0 || l.inDoubt {
		return false
	}
	cached := v.cached[key]
	overtaken := l.known == nil ||
		(l.lastSeen != nil && l.known.overtakenBy(*l.lastSeen)) ||
		(cached != nil && l.known.overtakenBy(sighting{group: cached}))
	if !overtaken {
		return false
	}
	if l.known != nil {
		v.noticeHidden(key, l.known.group, cached)
	}
	if l.alarm != nil {
		l.alarm.Stop()
	}
	delete(v.ahead, key)
	if len(v.ahead) == 0 {
		v.ahead = map[types.NamespacedName]*lead{} // walking a map costs its peak size
	}
	return true
}

func (k *knowledge) overtakenBy(seen sighting) bool {
	switch {
	case seen.group.uid == k.deleted:
		return seen.deleted || seen.group.deleted != nil
	case seen.deleted && k.group != nil && seen.group.uid == k.group.uid:
		return true // a deletion found by a relist carries an old version
	default:
		order, err := resourceversion.CompareResourceVersion(seen.group.version, k.asOf)
		return err == nil && order >= 0
	}
}

// foresees reports whether a new group is as the store's own create has shown it, or is about to.
func (l *lead) foresees(group *snapshot) bool {
	if l.created != nil && l.created.uid == group.uid {
		return !differs(l.created, group)
	}
	isBeingCreatedFor := func(owner metav1.OwnerReference) bool { return l.writes > 0 && hasOwner(l.creatingFor, owner.UID) }
	return branch(group.object.Object["status"]) == nil && slices.ContainsFunc(group.owners, isBeingCreatedFor)
}

func (l *lead) mayBelongTo(owner types.UID) bool {
	return hasOwner(l.creatingFor, owner) || (l.known != nil && l.known.group != nil && hasOwner(l.known.group.owners, owner))
}

func (l *lead) mayExist() bool {
	return (len(l.creatingFor) > 0 && (l.writes > 0 || l.inDoubt)) || (l.known != nil && l.known.group != nil)
}

// sweep runs under the lock of other work, so that the view needs no goroutine.
func (v *view) sweep() {
	v.sweeps.Do(func() {
		maps.DeleteFunc(v.ahead, func(_ types.NamespacedName, l *lead) bool {
			return l.writes+l.reads == 0 && time.Since(l.since) > leadLifetime
		})
		v.tombstones.Sweep()
	})
}
