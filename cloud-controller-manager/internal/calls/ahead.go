package calls

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Ahead holds reads that were started for work which is known to be coming. That
// work shares them however its goroutines are scheduled, and never waits for company.
type Ahead[K comparable, V any] struct {
	mu    sync.Mutex
	reads []*readAhead[K, V]
}

type readAhead[K comparable, V any] struct {
	began    time.Time
	priority Priority
	keys     sets.Set[K]
	done     chan struct{}
	found    map[K]V
}

// Start reads the keys in the background. What read leaves out is left to each caller of Get.
func (a *Ahead[K, V]) Start(ctx context.Context, keys []K, read func(context.Context) map[K]V) {
	r := &readAhead[K, V]{began: time.Now(), priority: priorityOf(ctx), keys: sets.New(keys...), done: make(chan struct{})}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reads = append(a.reads, r)
	time.AfterFunc(oldestRead, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reads = slices.DeleteFunc(a.reads, func(other *readAhead[K, V]) bool { return other == r })
	})
	go func() {
		defer close(r.done)
		ctx, cancel := context.WithTimeout(ctx, batchTimeout)
		defer cancel()
		r.found = read(ctx)
	}()
}

// Get waits for the latest read of the key that is new enough for ctx. The value is shared: do not change it.
func (a *Ahead[K, V]) Get(ctx context.Context, key K) (value V, found bool) {
	if r := a.serving(ctx, key); r != nil {
		select {
		case <-r.done:
			value, found = r.found[key]
		case <-ctx.Done():
		}
	}
	return value, found
}

func (a *Ahead[K, V]) serving(ctx context.Context, key K) *readAhead[K, V] {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range slices.Backward(a.reads) {
		if !r.keys.Has(key) || !r.began.After(ReadsSince(ctx)) {
			continue
		}
		select {
		case <-r.done:
			return r
		default:
			// A less urgent read may be far back in the line for the rate limit.
			if r.priority <= priorityOf(ctx) {
				return r
			}
		}
	}
	return nil
}

// IsBackground reports whether nobody is waiting for the work under ctx.
func IsBackground(ctx context.Context) bool { return priorityOf(ctx) == Background }
