package companion

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Intervals double from firstPoll, so each beat of a longer one is a beat of the shorter.
const (
	firstPoll   = time.Second
	slowestPoll = 4 * time.Second
	// A poll reads everything that is awaited, so its cost grows with the crowd.
	// Each pollersPerSecond of them add a second, up to slowestCrowdPoll.
	pollersPerSecond = 32
	slowestCrowdPoll = 16 * time.Second
)

// poller times the polls of Services that wait for the cloud. They fall on shared
// beats, so that their reads become one call.
type poller struct {
	mu        sync.Mutex
	intervals map[types.UID]time.Duration
}

func newPoller() *poller { return &poller{intervals: map[types.UID]time.Duration{}} }

func (p *poller) next(uid types.UID) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	interval := min(max(2*p.intervals[uid], firstPoll), slowestPoll)
	p.intervals[uid] = interval
	forCrowd := min(time.Duration(len(p.intervals)/pollersPerSecond)*time.Second, slowestCrowdPoll)
	for 2*interval <= forCrowd {
		interval *= 2
	}
	return time.Now().Truncate(interval).Add(interval)
}

func (p *poller) forget(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.intervals, uid)
}
