package calls

import (
	"context"
	"sync"
	"time"
)

const (
	// The first freeRounds of a run follow each other at once. The pause then doubles from shortestPause.
	freeRounds                  = 3
	shortestPause, longestPause = 250 * time.Millisecond, 4 * time.Second
	// enoughCallers make a round worth its price without a pause.
	enoughCallers = 64
)

// Spacing keeps callers who trickle in from repeating a costly shared read without end: the
// longer they keep coming, the longer they wait for each other. The zero value is ready to use.
type Spacing struct {
	mu      sync.Mutex
	rounds  int
	until   time.Time
	waiting int
	// enough is closed once enoughCallers wait.
	enough chan struct{}
}

// Began notes the start of a read.
func (s *Spacing) Began() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.until) > burstMemory {
		s.rounds = 0
	}
	var pause time.Duration
	if s.rounds++; s.rounds >= freeRounds {
		const doublings = 8
		pause = min(shortestPause<<min(s.rounds-freeRounds, doublings), longestPause)
	}
	s.until, s.waiting, s.enough = time.Now().Add(pause), 0, make(chan struct{})
}

// Wait returns when the caller may ask for the next read, or ctx has ended.
func (s *Spacing) Wait(ctx context.Context) {
	s.mu.Lock()
	remaining, enough := time.Until(s.until), s.enough
	if s.waiting++; s.waiting == enoughCallers && enough != nil {
		s.until = time.Now()
		close(enough)
	}
	s.mu.Unlock()
	if remaining > 0 {
		select {
		case <-time.After(remaining):
		case <-enough:
		case <-ctx.Done():
		}
	}
}
