// Package expiring gives apimachinery's expiring cache a type.
package expiring

import (
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

// Map is a map whose entries expire. It is safe for concurrent use.
type Map[K comparable, V any] struct {
	entries  *cache.Expiring
	lifetime time.Duration
}

// New returns a map whose entries last for lifetime.
func New[K comparable, V any](lifetime time.Duration) Map[K, V] {
	return Map[K, V]{cache.NewExpiring(), lifetime}
}

// Get returns an entry, unless it has expired.
func (m Map[K, V]) Get(key K) (value V, ok bool) {
	if entry, ok := m.entries.Get(key); ok {
		return entry.(V), true
	}
	return value, false
}

// Set stores an entry for the map's lifetime.
func (m Map[K, V]) Set(key K, value V) { m.SetFor(key, value, m.lifetime) }

// SetFor stores an entry for a lifetime of its own.
func (m Map[K, V]) SetFor(key K, value V, lifetime time.Duration) {
	m.entries.Set(key, value, lifetime)
}

// Delete removes an entry.
func (m Map[K, V]) Delete(key K) { m.entries.Delete(key) }
