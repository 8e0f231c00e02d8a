package calls

import (
	"context"
	"sync"
	"time"
)

// Crowd is the work that is under way and may join a Batch. When all of it waits in batches, and
// no more has arrived lately, a batch gains nothing by staying open. The zero value is ready to use.
type Crowd struct {
	mu sync.Mutex
	// members counts those who have entered, and moving their goroutines that do not wait in a batch.
	members, moving int
	lastEntry       time.Time
	// halt is closed once the crowd stands still, and is then replaced when it moves again.
	halt   chan struct{}
	halted bool
}

type crowdKey struct{}

// Enter counts the calling goroutine in until it calls leave. Use Together for any that it starts.
func (c *Crowd) Enter(ctx context.Context) (_ context.Context, leave func()) {
	c.mu.Lock()
	c.members, c.lastEntry = c.members+1, time.Now()
	c.mu.Unlock()
	c.move(1)
	return context.WithValue(ctx, crowdKey{}, c), func() {
		c.mu.Lock()
		c.members--
		c.mu.Unlock()
		c.move(-1)
	}
}

// allAmong reports whether so many callers are the whole crowd, and for how much longer more may be arriving.
func (c *Crowd) allAmong(callers int) (arriving time.Duration, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Until(c.lastEntry.Add(burstLull)), callers >= c.members
}

// crowdOf returns nil for work outside any crowd.
func crowdOf(ctx context.Context) *Crowd {
	crowd, _ := ctx.Value(crowdKey{}).(*Crowd)
	return crowd
}

func (c *Crowd) move(goroutines int) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moving += goroutines
	switch remaining := time.Until(c.lastEntry.Add(burstLull)); {
	case c.moving > 0:
		if c.halt == nil || c.halted {
			c.halt, c.halted = make(chan struct{}), false
		}
	case c.halted:
	case remaining > 0:
		time.AfterFunc(remaining, func() { c.move(0) })
	default:
		c.halted = true
		close(c.halt)
	}
}

// standstill is closed when the crowd next stands still, or if it does now.
func (c *Crowd) standstill() <-chan struct{} {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.halt
}

// Together runs independent pieces of work at once, and returns when all have.
func Together(ctx context.Context, work ...func()) {
	if len(work) == 0 {
		return
	}
	crowd := crowdOf(ctx)
	crowd.move(len(work) - 1)
	var mu sync.Mutex
	var wg sync.WaitGroup
	running := len(work)
	for _, piece := range work {
		wg.Go(func() {
			piece()
			mu.Lock()
			defer mu.Unlock()
			// The caller takes the place of the last.
			if running--; running > 0 {
				crowd.move(-1)
			}
		})
	}
	wg.Wait()
}
