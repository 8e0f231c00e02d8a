// Package expiring has a map whose entries expire.
package expiring

import (
	"maps"
	"sync"
	"time"
)

// Map is a map whose entries expire. It is safe for concurrent use. Unlike apimachinery's
// cache, it keeps nothing of an entry that has been replaced or deleted.
type Map[K comparable, V any] struct{ *contents[K, V] }

type contents[K comparable, V any] struct {
	lifetime time.Duration

	mu      sync.RWMutex
	entries map[K]entry[V]
	// untilSweep counts down the writes, which share the cost of finding what has expired.
	untilSweep int
}

type entry[V any] struct {
	value  V
	expiry time.Time
}

// New returns a map whose entries last for lifetime.
func New[K comparable, V any](lifetime time.Duration) Map[K, V] {
	return Map[K, V]{&contents[K, V]{lifetime: lifetime, entries: map[K]entry[V]{}}}
}

// Get returns an entry, unless it has expired.
func (m Map[K, V]) Get(key K) (value V, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e, ok := m.entries[key]; ok && time.Now().Before(e.expiry) {
		return e.value, true
	}
	return value, false
}

// Set stores an entry for the map's lifetime.
func (m Map[K, V]) Set(key K, value V) { m.SetFor(key, value, m.lifetime) }

// SetFor stores an entry for a lifetime of its own.
func (m Map[K, V]) SetFor(key K, value V, lifetime time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.untilSweep--; m.untilSweep < 0 {
		maps.DeleteFunc(m.entries, func(_ K, e entry[V]) bool { return !now.Before(e.expiry) })
		m.untilSweep = len(m.entries) / 2
	}
	m.entries[key] = entry[V]{value, now.Add(lifetime)}
}

// Delete removes an entry.
func (m Map[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
