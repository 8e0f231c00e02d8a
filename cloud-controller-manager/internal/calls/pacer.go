package calls

import (
	"context"
	"slices"
	"sync"
	"time"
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
	Delay(now time.Time) time.Duration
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
	defer observeWait(priorityOf(ctx), time.Now())
	w := p.join(priorityOf(ctx))
	defer p.leave(w)
	for {
		var elapsed <-chan time.Time
		if delay, first := p.trySpend(w); first && delay <= 0 {
			return nil
		} else if first {
			elapsed = time.After(delay)
		}
		select {
		case <-elapsed:
		case <-w.wake:
		case <-ctx.Done():
			return ctx.Err()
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
func (p *Pacer) finished(throttled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, limit := range p.limits {
		if assumed, ok := limit.(*AssumedBucket); ok {
			assumed.finished(time.Now(), throttled)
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
		delay = max(delay, limit.Delay(now))
	}
	if delay <= 0 {
		for _, limit := range p.limits {
			limit.Spend(now)
		}
	}
	return delay, true
}
