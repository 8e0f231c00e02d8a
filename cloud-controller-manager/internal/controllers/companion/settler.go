package companion

import (
	"context"
	"sync"
	"time"
)

// burst says when a run of changes is over: after a lull, and, so that constant
// churn postpones nothing for ever, after longest in any case.
type burst struct{ lull, longest time.Duration }

var (
	nodeBurst = burst{lull: time.Second, longest: 10 * time.Second}
	// A deletion needs a read that began after it was asked for. One that waits for
	// the end of the burst serves them all, and no delete shifts its pages.
	deletionBurst = burst{lull: 100 * time.Millisecond, longest: 5 * time.Second}
)

// settler turns a burst of changes into one call.
type settler struct {
	burst
	onSettled func()

	mu      sync.Mutex
	last    time.Time
	settled chan struct{} // nil between bursts
}

func newSettler(b burst, onSettled func()) *settler { return &settler{burst: b, onSettled: onSettled} }

func (s *settler) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = time.Now()
	if s.settled == nil {
		s.settled = make(chan struct{})
		go s.await(s.last.Add(s.longest))
	}
}

func (s *settler) await(latest time.Time) {
	for {
		s.mu.Lock()
		remaining := min(time.Until(s.last.Add(s.lull)), time.Until(latest))
		if remaining <= 0 {
			settled := s.settled
			s.settled = nil
			s.mu.Unlock()
			s.onSettled()
			close(settled)
			return
		}
		s.mu.Unlock()
		time.Sleep(remaining)
	}
}

// wait returns when the current burst, if any, has ended.
func (s *settler) wait(ctx context.Context) {
	s.mu.Lock()
	settled := s.settled
	s.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}
