package calls

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// A single caller waits gatherTime for others to join. In a burst, the call goes out
	// once nobody has joined for burstLull, and after longestGather in any case.
	// A Crowd can tell sooner that nobody else is coming.
	gatherTime    = 20 * time.Millisecond
	burstLull     = 100 * time.Millisecond
	longestGather = 500 * time.Millisecond
	// burstMemory is how long after a shared call a new caller still counts as part of the burst.
	burstMemory = time.Second
	// batchTimeout bounds a shared call, which outlives any one of its callers.
	batchTimeout = 2 * time.Minute
	// overlapAfter is how long a batch waits for the one before it.
	overlapAfter = 2 * time.Second
)

// Batch lets concurrent readers share a call. It is not a cache: each caller
// gets the result of a call that started after it asked.
type Batch[K comparable, V any] struct {
	fetch func(ctx context.Context, keys []K) (V, error)
	// serial forbids overlapping calls, however slow one is.
	serial bool
	// size, unless zero, is how many keys one request takes.
	size int

	mu               sync.Mutex
	open             *round[K, V]
	previous         <-chan struct{}
	previousPriority Priority
	lastShared       time.Time
}

// round is guarded by its batch's lock.
type round[K comparable, V any] struct {
	keys []K
	has  sets.Set[K]
	// bulk is set if one caller's keys fill a request. Others may well ask for the same.
	bulk     bool
	priority Priority
	callers  int
	lastJoin time.Time
	// waiting counts the callers that are of the crowd.
	crowd   *Crowd
	waiting int
	// outranks is closed when the round becomes more urgent than the one before, and closed when it takes no more callers.
	outranks, closed chan struct{}
	done             chan struct{}
	value            V
	err              error
}

// NewBatch returns a batch whose callers all get what fetch returns for their keys together.
func NewBatch[K comparable, V any](fetch func(ctx context.Context, keys []K) (V, error)) *Batch[K, V] {
	return &Batch[K, V]{fetch: fetch}
}

// NewSizedBatch is NewBatch for a request that takes size keys. A full one goes out at once, so a caller waits
// for no request but its own. fetch gets more keys only if a single caller has brought size or more.
func NewSizedBatch[K comparable, V any](size int, fetch func(ctx context.Context, keys []K) (V, error)) *Batch[K, V] {
	return &Batch[K, V]{fetch: fetch, size: size}
}

// Do adds keys to the next call and waits for it. The result is shared: do not change it.
func (b *Batch[K, V]) Do(ctx context.Context, keys ...K) (V, error) {
	r, counted := b.join(ctx, keys)
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		if counted && r.waiting > 0 {
			r.waiting--
			r.crowd.move(1)
		}
		var none V
		return none, ctx.Err()
	}
}

// join also reports whether the caller is among the round's waiting.
func (b *Batch[K, V]) join(ctx context.Context, keys []K) (_ *round[K, V], counted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own, crowd, priority := sets.New(keys...), crowdOf(ctx), priorityOf(ctx)
	bulk := own.Len() >= b.size
	if r := b.open; r != nil && !r.bulk && !bulk && len(r.keys)+own.Difference(r.has).Len() > b.size {
		b.closeRound()
	}
	if b.open == nil {
		b.open = &round[K, V]{has: sets.New[K](), priority: Background, crowd: crowd, outranks: make(chan struct{}), closed: make(chan struct{}), done: make(chan struct{})}
		go b.run(b.open, b.previous, crowd.standstill())
		b.previous = b.open.done
	}
	r := b.open
	if priority < b.previousPriority && r.priority >= b.previousPriority {
		close(r.outranks)
	}
	r.priority, r.callers, r.lastJoin, r.bulk = min(r.priority, priority), r.callers+1, time.Now(), r.bulk || bulk
	for _, key := range keys {
		if !r.has.Has(key) {
			r.keys, r.has = append(r.keys, key), r.has.Insert(key)
		}
	}
	if !r.bulk && len(r.keys) == b.size {
		b.closeRound()
	}
	if counted = crowd != nil && crowd == r.crowd; counted {
		r.waiting++
		crowd.move(-1)
		b.closeIfComplete(r)
	}
	return r, counted
}

// closeIfComplete is for a round that the whole crowd has joined, while other reads of theirs are under way. It needs b.mu held.
func (b *Batch[K, V]) closeIfComplete(r *round[K, V]) {
	switch arriving, all := r.crowd.allAmong(r.waiting); {
	case b.open != r || b.serial || !all:
	case arriving <= 0:
		b.closeRound()
	default:
		time.AfterFunc(arriving, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.closeIfComplete(r)
		})
	}
}

// closeRound needs b.mu held.
func (b *Batch[K, V]) closeRound() {
	r := b.open
	if b.open, b.previousPriority = nil, r.priority; r.callers > 1 {
		b.lastShared = time.Now()
	}
	close(r.closed)
}

func (b *Batch[K, V]) run(r *round[K, V], previous, standstill <-chan struct{}) {
	if b.awaitPrevious(r, previous) {
		standstill = r.crowd.standstill()
	}
	b.gather(r, standstill)

	priority := r.priority
	if b.serial {
		// Whoever comes next waits for this call, however urgent.
		priority = min(priority, Normal)
	}
	// The call moves in its callers' place, since it may join other batches.
	ctx, cancel := context.WithTimeout(context.WithValue(WithPriority(context.Background(), priority), crowdKey{}, r.crowd), batchTimeout)
	defer cancel()
	r.crowd.move(1)
	r.value, r.err = b.fetch(ctx, r.keys)

	b.mu.Lock()
	defer b.mu.Unlock()
	r.crowd.move(r.waiting - 1)
	r.waiting = 0
	close(r.done)
}

// awaitPrevious reports whether it had to wait.
func (b *Batch[K, V]) awaitPrevious(r *round[K, V], previous <-chan struct{}) bool {
	if previous == nil {
		return false
	}
	select {
	case <-previous:
		return false
	default:
	}
	if b.serial {
		<-previous
		return true
	}
	// The call before may be far back in the line for the rate limit.
	select {
	case <-previous:
	case <-time.After(overlapAfter):
	case <-r.outranks:
	case <-r.closed:
	}
	return true
}

// gather returns when the round is closed.
func (b *Batch[K, V]) gather(r *round[K, V], standstill <-chan struct{}) {
	for latest := time.Now().Add(longestGather); ; {
		remaining := b.closeIfGathered(r, latest)
		if remaining <= 0 {
			return
		}
		select {
		case <-time.After(remaining):
		case <-r.closed:
		case <-standstill:
			latest = time.Now()
		}
	}
}

// closeIfGathered returns how much longer the round stays open.
func (b *Batch[K, V]) closeIfGathered(r *round[K, V], latest time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open != r {
		return 0
	}
	lull := gatherTime
	if r.callers > 1 || time.Since(b.lastShared) < burstMemory {
		lull = burstLull
	}
	remaining := min(time.Until(r.lastJoin.Add(lull)), time.Until(latest))
	if remaining <= 0 {
		b.closeRound()
	}
	return remaining
}

// Shared is a Batch without keys, such as a listing.
type Shared[V any] struct{ batch Batch[struct{}, V] }

// NewShared returns a call that concurrent callers share.
func NewShared[V any](fetch func(context.Context) (V, error)) *Shared[V] {
	s := &Shared[V]{}
	s.batch.fetch = func(ctx context.Context, _ []struct{}) (V, error) { return fetch(ctx) }
	return s
}

// NewSerial is NewShared for work that must never overlap with itself.
func NewSerial[V any](work func(context.Context) (V, error)) *Shared[V] {
	s := NewShared(work)
	s.batch.serial = true
	return s
}

// Do waits for the next call. Within a snapshot, the first result serves to its end.
func (s *Shared[V]) Do(ctx context.Context) (V, error) {
	return Once(ctx, s, func() (V, error) { return s.batch.Do(ctx) })
}
