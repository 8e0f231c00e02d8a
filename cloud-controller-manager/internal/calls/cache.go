package calls

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

// Cached is a shared read of something that rarely changes.
type Cached[V any] struct {
	read *Shared[V]
	last expiring.Map[struct{}, V]
}

// NewCached returns a read whose result serves for freshFor.
func NewCached[V any](freshFor time.Duration, read func(context.Context) (V, error)) *Cached[V] {
	c := &Cached[V]{last: expiring.New[struct{}, V](freshFor)}
	c.read = NewShared(func(ctx context.Context) (V, error) {
		// Those who asked during the read before need no other.
		if value, fresh := c.last.Get(struct{}{}); fresh {
			return value, nil
		}
		value, err := read(ctx)
		if err == nil {
			c.last.Set(struct{}{}, value)
		}
		return value, err
	})
	return c
}

// Get reads, unless the last result is fresh.
func (c *Cached[V]) Get(ctx context.Context) (V, error) {
	if value, fresh := c.last.Get(struct{}{}); fresh {
		return value, nil
	}
	return c.read.Do(ctx)
}

// oldestRead bounds how far back WithReadsSince reaches.
const oldestRead = 5 * time.Second

type sinceKey struct{}

// WithReadsSince says that the work under ctx has been due since the given time.
// A read that began later serves it as well as one made for it, so work that had
// to queue does not repeat the reads of the work before it.
func WithReadsSince(ctx context.Context, since time.Time) context.Context {
	if oldest := time.Now().Add(-oldestRead); since.Before(oldest) {
		since = oldest
	}
	return context.WithValue(ctx, sinceKey{}, since)
}

// ReadsSince returns when the oldest read that can serve ctx began.
func ReadsSince(ctx context.Context) time.Time {
	if since, ok := ctx.Value(sinceKey{}).(time.Time); ok {
		return since
	}
	return time.Now()
}

// Recent holds the result of a costly read for a few seconds.
type Recent[V any] struct{ last atomic.Pointer[timedRead[V]] }

type timedRead[V any] struct {
	began time.Time
	value V
}

// Keep stores the result of a read.
func (r *Recent[V]) Keep(began time.Time, value V) {
	r.last.Store(&timedRead[V]{began, value})
	time.AfterFunc(oldestRead, func() {
		if read := r.last.Load(); read != nil && read.began.Equal(began) {
			r.last.CompareAndSwap(read, nil)
		}
	})
}

// Get returns the last result if it is new enough for ctx, or else the zero value.
func (r *Recent[V]) Get(ctx context.Context) (value V) {
	if read := r.last.Load(); read != nil && read.began.After(ReadsSince(ctx)) {
		return read.value
	}
	return value
}

type snapshotKey struct{}

// WithSnapshot marks a read-only check of many resources. Its reads may be served
// from listings taken once. These can be stale, so no write may be based on them.
func WithSnapshot(ctx context.Context) context.Context {
	return context.WithValue(WithPriority(ctx, Background), snapshotKey{}, &sync.Map{})
}

// InSnapshot reports whether ctx belongs to a snapshot.
func InSnapshot(ctx context.Context) bool { return ctx.Value(snapshotKey{}) != nil }

// Once calls read once for each snapshot and key, and every time outside a snapshot.
func Once[K comparable, V any](ctx context.Context, key K, read func() (V, error)) (V, error) {
	results, ok := ctx.Value(snapshotKey{}).(*sync.Map)
	if !ok {
		return read()
	}
	first, _ := results.LoadOrStore(key, sync.OnceValues(read))
	return first.(func() (V, error))()
}
