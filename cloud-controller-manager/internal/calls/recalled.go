package calls

import (
	"context"
	"sync"
	"time"
)

// Recalled is a shared read of something that rarely changes.
type Recalled[V any] struct {
	read     *Shared[V]
	freshFor time.Duration

	mu    sync.Mutex
	value V
	until time.Time
}

// NewRecalled returns a read whose result serves for freshFor.
func NewRecalled[V any](freshFor time.Duration, read func(context.Context) (V, error)) *Recalled[V] {
	return &Recalled[V]{read: NewShared(read), freshFor: freshFor}
}

// Get reads, unless the last result is fresh.
func (r *Recalled[V]) Get(ctx context.Context) (V, error) {
	r.mu.Lock()
	value, fresh := r.value, time.Now().Before(r.until)
	r.mu.Unlock()
	if fresh {
		return value, nil
	}
	value, err := r.read.Do(ctx)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.value, r.until = value, time.Now().Add(r.freshFor)
	}
	return value, err
}
