package calls

import (
	"context"
	"sync"
	"time"
)

// slowestLull and longestSpacing bound how long callers who keep coming wait for each other.
const slowestLull, longestSpacing = 800 * time.Millisecond, 4 * time.Second

// Spacing keeps callers who trickle in from repeating a costly shared read. It lets them through in groups,
// and doubles the lull that ends a group whenever that proves too short. The zero value is ready to use.
type Spacing struct {
	mu   sync.Mutex
	open *group
	lull time.Duration
	// lulled is when a lull last ended a group.
	lulled time.Time
}

type group struct {
	latest   time.Time
	timer    *time.Timer
	released chan struct{}
}

// Wait returns when the caller's group is complete, or ctx has ended.
func (s *Spacing) Wait(ctx context.Context) {
	select {
	case <-s.join().released:
	case <-ctx.Done():
	}
}

func (s *Spacing) join() *group {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		if time.Since(s.lulled) > burstMemory {
			s.lull = 0
		}
		s.lull = min(max(2*s.lull, burstLull), slowestLull)
		g := &group{latest: time.Now().Add(longestSpacing), released: make(chan struct{})}
		g.timer = time.AfterFunc(s.lull, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.open == g {
				s.open, s.lulled = nil, time.Now()
				close(g.released)
			}
		})
		s.open = g
	}
	g := s.open
	g.timer.Reset(min(s.lull, time.Until(g.latest)))
	return g
}
