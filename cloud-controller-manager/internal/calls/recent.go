package calls

import (
	"context"
	"sync/atomic"
	"time"
)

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
