// Package expiring has a map whose entries end by themselves, with no goroutine.
package expiring

import (
	"iter"
	"maps"
	"time"
)

// Forever is the lifetime of an entry that only Delete ends.
const Forever = 100 * 365 * 24 * time.Hour

// sweepInterval bounds what the walks of a large map cost.
const sweepInterval = 10 * time.Second

// A Map needs its user's lock. The zero value is empty.
type Map[K comparable, V any] struct {
	entries map[K]entry[V]
	sweptAt time.Time
}

type entry[V any] struct {
	value   V
	expires time.Time
}

// Get returns an entry that has not expired.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	if len(m.entries) == 0 {
		return value, false
	}
	now := m.sweep()
	e, found := m.entries[key]
	if !found || now.After(e.expires) {
		return value, false
	}
	return e.value, true
}

// Set keeps an entry for lifetime from now.
func (m *Map[K, V]) Set(key K, value V, lifetime time.Duration) {
	now := m.sweep()
	if m.entries == nil {
		m.entries = map[K]entry[V]{}
	}
	m.entries[key] = entry[V]{value, now.Add(lifetime)}
}

// Delete ends an entry, if there is one.
func (m *Map[K, V]) Delete(key K) {
	delete(m.entries, key)
	m.shrink()
}

// All yields the entries that have not expired. The loop may call Delete.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		now := m.sweep()
		for key, e := range m.entries {
			if !now.After(e.expires) && !yield(key, e.value) {
				return
			}
		}
	}
}

// Sweep frees the expired entries now and then. It is for a map that is seldom used: Get, Set and All do so too.
func (m *Map[K, V]) Sweep() { m.sweep() }

// sweep returns the time.
func (m *Map[K, V]) sweep() time.Time {
	now := time.Now()
	if now.Sub(m.sweptAt) >= sweepInterval {
		m.sweptAt = now
		maps.DeleteFunc(m.entries, func(_ K, e entry[V]) bool { return now.After(e.expires) })
		m.shrink()
	}
	return now
}

// shrink lets go of an empty map, which would keep its peak size.
func (m *Map[K, V]) shrink() {
	if len(m.entries) == 0 {
		m.entries = nil
	}
}
