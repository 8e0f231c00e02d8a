package calls

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Priority orders calls that wait for the rate limit.
type Priority int

// The priorities, first in line first.
const (
	// Urgent is for target changes: traffic is being lost while they wait.
	Urgent Priority = iota
	Normal
	// Background is for checks that nobody is waiting on.
	Background
)

type priorityKey struct{}

// WithPriority sets the priority of the calls made under ctx.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority)
}

func priorityOf(ctx context.Context) Priority {
	if priority, ok := ctx.Value(priorityKey{}).(Priority); ok {
		return priority
	}
	return Normal
}

// Limit is one of an API's rate limits.
type Limit interface {
	// Delay says how long a call must wait.
	Delay(now time.Time, priority Priority) time.Duration
	Spend(now time.Time)
}

// Pacer keeps calls within rate limits, by priority and then by arrival.
type Pacer struct {
	mu        sync.Mutex
	limits    []Limit
	heldUntil [Background + 1]time.Time
	line      []*waiter
}

type waiter struct {
	priority Priority
	wake     chan struct{}
	// probe is set once it has gone past an assumed limit.
	probe bool
}

// NewPacer returns a pacer that keeps within all the limits.
func NewPacer(limits ...Limit) *Pacer { return &Pacer{limits: limits} }

// Hold delays calls of the given and all lower priorities until a time.
func (p *Pacer) Hold(from Priority, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for priority := from; priority <= Background; priority++ {
		if until.After(p.heldUntil[priority]) {
			p.heldUntil[priority] = until
		}
	}
}

// Wait returns when the caller may send one call.
func (p *Pacer) Wait(ctx context.Context) error {
	_, err := p.wait(ctx)
	return err
}

func (p *Pacer) wait(ctx context.Context) (probe bool, _ error) {
	defer observeWait(priorityOf(ctx), time.Now())
	w := p.join(priorityOf(ctx))
	defer p.leave(w)
	for {
		var elapsed <-chan time.Time
		if delay, first := p.trySpend(w); first && delay <= 0 {
			return w.probe, nil
		} else if first {
			elapsed = time.After(delay)
		}
		select {
		case <-elapsed:
		case <-w.wake:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (p *Pacer) join(priority Priority) *waiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &waiter{priority: priority, wake: make(chan struct{}, 1)}
	place := slices.IndexFunc(p.line, func(other *waiter) bool { return other.priority > priority })
	if place < 0 {
		place = len(p.line)
	}
	p.line = slices.Insert(p.line, place, w)
	return w
}

func (p *Pacer) leave(w *waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = slices.DeleteFunc(p.line, func(other *waiter) bool { return other == w })
	p.wakeFirst()
}

// finished tells the limits that care how a call ended.
func (p *Pacer) finished(probe bool, outcome Kind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, limit := range p.limits {
		if assumed, ok := limit.(*AssumedBucket); ok {
			assumed.finished(time.Now(), probe, outcome)
		}
	}
	p.wakeFirst()
}

func (p *Pacer) wakeFirst() {
	if len(p.line) > 0 {
		select {
		case p.line[0].wake <- struct{}{}:
		default:
		}
	}
}

func (p *Pacer) trySpend(w *waiter) (delay time.Duration, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.line[0] != w {
		return 0, false
	}
	now := time.Now()
	delay = p.heldUntil[w.priority].Sub(now)
	for _, limit := range p.limits {
		delay = max(delay, limit.Delay(now, w.priority))
	}
	if delay <= 0 {
		for _, limit := range p.limits {
			if assumed, ok := limit.(*AssumedBucket); ok {
				w.probe = assumed.bucket.limiter.TokensAt(now) < 1
			}
			limit.Spend(now)
		}
	}
	return delay, true
}

// Window allows a number of calls in any stretch of time. It limits nothing
// until Allow is called, but counts from the start.
type Window struct {
	length  time.Duration
	allowed atomic.Int64
	sent    []time.Time
}

// One call in urgentShare is kept for urgent ones, which would otherwise wait out the window behind a burst.
const urgentShare = 10

// NewWindow returns a sliding window of the given length.
func NewWindow(length time.Duration) *Window { return &Window{length: length} }

// Allow sets how many calls fit in the window.
func (w *Window) Allow(calls int) { w.allowed.Store(int64(calls)) }

// Delay implements Limit.
func (w *Window) Delay(now time.Time, priority Priority) time.Duration {
	for len(w.sent) > 0 && now.Sub(w.sent[0]) >= w.length {
		w.sent = w.sent[1:]
	}
	allowed := int(w.allowed.Load())
	if priority != Urgent {
		allowed -= allowed / urgentShare
	}
	if allowed == 0 || len(w.sent) < allowed {
		return 0
	}
	return w.sent[len(w.sent)-allowed].Add(w.length).Sub(now)
}

// Spend implements Limit.
func (w *Window) Spend(now time.Time) { w.sent = append(w.sent, now) }

// Bucket is a token bucket.
type Bucket struct{ limiter *rate.Limiter }

// NewBucket returns a full bucket.
func NewBucket(burst int, perSecond float64) Bucket {
	return Bucket{rate.NewLimiter(rate.Limit(perSecond), burst)}
}

// Delay implements Limit. The tokens kept for urgent calls cost the others a second at most.
func (b Bucket) Delay(now time.Time, priority Priority) time.Duration {
	missing := 1 - b.limiter.TokensAt(now)
	if priority != Urgent {
		missing += float64(min(b.limiter.Burst()/urgentShare, int(b.limiter.Limit())))
	}
	return time.Duration(math.Ceil(missing / float64(b.limiter.Limit()) * float64(time.Second)))
}

// Spend implements Limit.
func (b Bucket) Spend(now time.Time) { b.limiter.ReserveN(now, 1) }

const (
	// strictFor is how long one refusal confirms an assumed limit.
	strictFor = 10 * time.Minute
	// Each call that the API takes past the limit earns probesEarned more in flight, up
	// to mostProbes. That bounds the refusals when a raised limit is met.
	probesEarned = 3
	mostProbes   = 16
)

// AssumedBucket is a documented limit that an account may have had raised, which its API does not announce.
// A single call probes past the limit, so finding that it is real costs one refusal; from then on the limit holds.
type AssumedBucket struct {
	bucket Bucket
	// probes counts the calls past the limit that are in flight, and earned how many may join the first.
	probes, earned int
	strictUntil    time.Time
}

// NewAssumedBucket returns a full bucket.
func NewAssumedBucket(burst int, perSecond float64) *AssumedBucket {
	return &AssumedBucket{bucket: NewBucket(burst, perSecond)}
}

// Delay implements Limit. Only a confirmed limit keeps tokens for urgent calls.
func (b *AssumedBucket) Delay(now time.Time, priority Priority) time.Duration {
	switch {
	case now.Before(b.strictUntil):
		return b.bucket.Delay(now, priority)
	case b.probes <= b.earned:
		return 0
	default:
		return b.bucket.Delay(now, Urgent)
	}
}

// Spend implements Limit.
func (b *AssumedBucket) Spend(now time.Time) {
	if b.bucket.limiter.TokensAt(now) < 1 {
		b.probes++
	} else {
		b.bucket.Spend(now)
	}
}

func (b *AssumedBucket) finished(now time.Time, probe bool, outcome Kind) {
	if probe {
		b.probes--
	}
	switch {
	case outcome == Throttled:
		b.strictUntil, b.earned = now.Add(strictFor), 0
	case probe && outcome != Unavailable && !now.Before(b.strictUntil):
		b.earned = min(b.earned+probesEarned, mostProbes-1)
	}
}
