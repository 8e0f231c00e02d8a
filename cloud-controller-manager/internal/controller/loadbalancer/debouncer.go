package loadbalancer

import (
	"context"
	"sync"
	"time"
)

// burst says when a run of changes is over: after a lull, and, so that constant
// churn postpones nothing for ever, after longest in any case.
type burst struct {
	lull, longest time.Duration
	// calm is how long after a burst a change counts as the first, which need not wait.
	calm time.Duration
	// slowestLull, if set, is how far the lull doubles while bursts follow each other without a calm.
	slowestLull time.Duration
}

var (
	nodeBurst = burst{lull: time.Second, longest: 10 * time.Second, calm: 4 * time.Second}
	// Members of a group that are applied together are written together.
	memberBurst = burst{lull: time.Second, longest: 10 * time.Second}
	// A deletion needs a read that began after it was asked for. One that waits for
	// the end of the burst serves them all, and no delete shifts its pages.
	deletionBurst = burst{lull: 100 * time.Millisecond, longest: 5 * time.Second, calm: 500 * time.Millisecond, slowestLull: 800 * time.Millisecond}
)

// debouncer turns a burst of changes into one call.
type debouncer struct {
	burst
	onSettled func()

	mu          sync.Mutex
	last, ended time.Time
	presentLull time.Duration
	settled     chan struct{} // nil between bursts
}

func newDebouncer(b burst, onSettled func()) *debouncer {
	return &debouncer{burst: b, onSettled: onSettled}
}

// touch notes a change, and reports whether it is the first after a calm.
func (d *debouncer) touch() (first bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last = time.Now()
	if d.settled != nil {
		return false
	}
	d.settled = make(chan struct{})
	if first = time.Since(d.ended) >= d.calm; first {
		d.presentLull = 0
	}
	d.presentLull = max(min(2*d.presentLull, d.slowestLull), d.lull)
	go d.await(d.last.Add(d.longest))
	return first
}

func (d *debouncer) lastChange() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.last
}

func (d *debouncer) await(latest time.Time) {
	for {
		d.mu.Lock()
		remaining := min(time.Until(d.last.Add(d.presentLull)), time.Until(latest))
		if remaining <= 0 {
			settled := d.settled
			d.settled, d.ended = nil, time.Now()
			d.mu.Unlock()
			d.onSettled()
			close(settled)
			return
		}
		d.mu.Unlock()
		time.Sleep(remaining)
	}
}

// wait returns when the current burst, if any, has ended.
func (d *debouncer) wait(ctx context.Context) {
	d.mu.Lock()
	settled := d.settled
	d.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}
