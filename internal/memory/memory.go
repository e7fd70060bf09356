// Package memory holds what a Manager remembers of gangs between calls, and forgets it when they end.
package memory

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/expiring"
)

// These end the memory of a gang that has no stored group to end with.
const (
	// WaitLease is enough for a job that waits, which is reconciled every two minutes.
	WaitLease = 5 * time.Minute
	// EventLease is as long as an event lives, and longer than a job backs off after errors.
	EventLease = time.Hour
)

// A Key tells a group's own gang from those that follow it.
type Key struct {
	Group    types.NamespacedName
	Follower types.UID
}

// A Gang is what a value is remembered for.
type Gang struct {
	Key
	Owner metav1.OwnerReference
	// IsStored is set if the owner has a stored group, whose deletion ends the gang.
	IsStored bool
}

// A Bank is all the memories of one Manager.
type Bank struct {
	groupIsGone func(context.Context, types.NamespacedName, types.UID) bool
	memories    []forgetter
	sweeps      rate.Sometimes
}

type forgetter interface {
	forget(Key, types.UID)
	traces() map[Key]trace
}

// A trace tells whether an entry is still of use.
type trace struct {
	owner    types.UID
	isStored bool
}

// NewBank takes a function that says, with no request, whether an owner has lost a group.
func NewBank(groupIsGone func(ctx context.Context, group types.NamespacedName, owner types.UID) bool) *Bank {
	return &Bank{groupIsGone: groupIsGone, sweeps: rate.Sometimes{Interval: time.Minute}}
}

// Forget ends an owner's gang in a group.
func (b *Bank) Forget(group types.NamespacedName, owner types.UID) {
	for _, memory := range b.memories {
		memory.forget(Key{Group: group}, owner)
	}
}

// ForgetIf ends the gangs for which hasEnded holds. It is called without a lock, so it may read.
func (b *Bank) ForgetIf(hasEnded func(group types.NamespacedName, owner types.UID, isStored bool) bool) {
	for _, memory := range b.memories {
		for key, trace := range memory.traces() {
			if hasEnded(key.Group, trace.owner, trace.isStored) {
				memory.forget(key, trace.owner)
			}
		}
	}
}

// Sweep ends the gangs whose groups have gone with no call of Forget.
func (b *Bank) Sweep(ctx context.Context) {
	b.ForgetIf(func(group types.NamespacedName, owner types.UID, isStored bool) bool {
		return isStored && b.groupIsGone(ctx, group, owner)
	})
}

// SweepSometimes is Sweep at most once a minute.
func (b *Bank) SweepSometimes(ctx context.Context) {
	b.sweeps.Do(func() { b.Sweep(ctx) })
}

// A Memory holds one value for each gang, and nothing for a gang whose value is zero.
type Memory[T comparable] struct {
	lease   time.Duration
	mu      sync.Mutex
	entries expiring.Map[Key, entry[T]]
}

type entry[T comparable] struct {
	trace
	value T
}

// New adds a memory to a bank that is not in use yet. An entry with no stored group lasts
// for lease after its last update.
func New[T comparable](bank *Bank, lease time.Duration) *Memory[T] {
	m := &Memory[T]{lease: lease}
	bank.memories = append(bank.memories, m)
	return m
}

// Update replaces a gang's value, and returns the one before. That of an earlier owner of
// the group's name does not count.
func (m *Memory[T]) Update(gang Gang, change func(T) T) (before T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, _ := m.entries.Get(gang.Key); held.owner == gang.Owner.UID {
		before = held.value
	}
	var zero T
	after := change(before)
	if after == zero {
		m.entries.Delete(gang.Key)
		return before
	}
	lifetime := m.lease
	if gang.IsStored {
		lifetime = expiring.Forever
	}
	m.entries.Set(gang.Key, entry[T]{trace{gang.Owner.UID, gang.IsStored}, after}, lifetime)
	return before
}

// Set is Update with a fixed value.
func (m *Memory[T]) Set(gang Gang, value T) (before T) {
	return m.Update(gang, func(T) T { return value })
}

// Get returns the value under a key, whichever owner's it is.
func (m *Memory[T]) Get(key Key) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	held, _ := m.entries.Get(key)
	return held.value
}

// Of returns a gang's value, and not that of an earlier owner of the group's name.
func (m *Memory[T]) Of(gang Gang) (value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, _ := m.entries.Get(gang.Key); held.owner == gang.Owner.UID {
		return held.value
	}
	return value
}

// Forget removes a gang's value, and leaves that of another owner.
func (m *Memory[T]) Forget(gang Gang) { m.forget(gang.Key, gang.Owner.UID) }

// Values returns those of all gangs.
func (m *Memory[T]) Values() (values []T) {
	for _, held := range m.snapshot() {
		values = append(values, held.value)
	}
	return values
}

func (m *Memory[T]) forget(key Key, owner types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, _ := m.entries.Get(key); held.owner == owner {
		m.entries.Delete(key)
	}
}

func (m *Memory[T]) traces() map[Key]trace {
	traces := map[Key]trace{}
	for key, held := range m.snapshot() {
		traces[key] = held.trace
	}
	return traces
}

func (m *Memory[T]) snapshot() map[Key]entry[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Collect(m.entries.All())
}
