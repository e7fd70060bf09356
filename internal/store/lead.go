package store

import (
	"maps"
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

	inFlight int
	// overlapped is set when replies cannot be put in order.
	overlapped bool
	// lastSeen is the latest event, which can arrive before the reply that it confirms.
	lastSeen *sighting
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
}

// track runs a request for one group, and records what it shows.
func (v *view) track(key types.NamespacedName, creatingFor []metav1.OwnerReference, request func() (knowledge, error)) (*snapshot, error) {
	v.mu.Lock()
	l := v.ahead[key]
	if l == nil {
		l = &lead{}
		v.ahead[key] = l
	}
	for _, owner := range creatingFor {
		if !hasOwner(l.creatingFor, owner.UID) {
			l.creatingFor = append(l.creatingFor, metav1.OwnerReference{UID: owner.UID})
		}
	}
	l.overlapped = l.inFlight > 0
	l.inFlight++
	v.mu.Unlock()

	known, err := request()

	v.mu.Lock()
	defer v.mu.Unlock()
	l.inFlight--
	switch {
	case err != nil && changedNothing(err):
	case err != nil || l.overlapped:
		l.inDoubt, l.since = true, time.Now()
	default:
		l.known, l.inDoubt, l.since, l.creatingFor = &known, false, time.Now(), nil
	}
	v.dropIfOvertaken(key, l)
	return known.group, err
}

func (v *view) dropIfOvertaken(key types.NamespacedName, l *lead) bool {
	if l.inFlight > 0 || l.inDoubt {
		return false
	}
	cached := v.cached[key]
	overtaken := l.known == nil ||
		(l.lastSeen != nil && l.known.overtakenBy(*l.lastSeen)) ||
		(cached != nil && l.known.overtakenBy(sighting{group: cached}))
	if overtaken {
		if delete(v.ahead, key); len(v.ahead) == 0 {
			v.ahead = map[types.NamespacedName]*lead{} // walking a map costs its peak size
		}
	}
	return overtaken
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

func (l *lead) mayBelongTo(owner types.UID) bool {
	return hasOwner(l.creatingFor, owner) || (l.known != nil && l.known.group != nil && hasOwner(l.known.group.owners, owner))
}

func (l *lead) mayExist() bool {
	return (len(l.creatingFor) > 0 && (l.inFlight > 0 || l.inDoubt)) || (l.known != nil && l.known.group != nil)
}

// sweep runs under the lock of other work, so that the view needs no goroutine.
func (v *view) sweep() {
	v.sweeps.Do(func() {
		maps.DeleteFunc(v.ahead, func(_ types.NamespacedName, l *lead) bool {
			return l.inFlight == 0 && time.Since(l.since) > leadLifetime
		})
		maps.DeleteFunc(v.tombstones, func(_ types.NamespacedName, t *tombstone) bool { return time.Now().After(t.expires) })
	})
}
