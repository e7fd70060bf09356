package podgroup

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A memory holds one value for each gang, and nothing for a gang whose value is zero.
type memory[T comparable] struct {
	// lease is how long an entry with no stored group lasts after its last update.
	lease time.Duration
	// shared is set if an entry is about another job than the group's owner, and so outlives that one's updates.
	shared  bool
	mu      sync.Mutex
	entries map[gangKey]entry[T]
}

type entry[T comparable] struct {
	remembered
	value T
}

// remembered tells whether an entry is still of use.
type remembered struct {
	gangKey
	owner   types.UID
	stored  bool
	expires time.Time
}

// A forgetter is a memory of any type.
type forgetter interface {
	forget(key gangKey, owner types.UID)
	forgetIf(gone func(remembered) bool)
}

// update replaces a gang's value, and returns the one before. That of an earlier owner of
// the group's name does not count.
func (m *memory[T]) update(s subject, change func(T) T) (before T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[s.gangKey]
	if e.owner == s.owner.UID {
		before = e.value
	}
	var zero T
	if after := change(before); after == zero && (e.owner == s.owner.UID || !m.shared) {
		m.remove(s.gangKey)
	} else if after != zero {
		if m.entries == nil {
			m.entries = map[gangKey]entry[T]{}
		}
		m.entries[s.gangKey] = entry[T]{remembered{s.gangKey, s.owner.UID, s.stored, time.Now().Add(m.lease)}, after}
	}
	return before
}

func (m *memory[T]) get(key gangKey) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key].value
}

func (m *memory[T]) forget(key gangKey, owner types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[key].owner == owner {
		m.remove(key)
	}
}

// forgetIf calls gone without the lock, so it may read.
func (m *memory[T]) forgetIf(gone func(remembered) bool) {
	for _, e := range m.snapshot() {
		if gone(e.remembered) {
			m.forget(e.gangKey, e.owner)
		}
	}
}

func (m *memory[T]) snapshot() []entry[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.entries))
}

func (m *memory[T]) remove(key gangKey) {
	if delete(m.entries, key); len(m.entries) == 0 {
		m.entries = nil // a map keeps its peak size
	}
}
