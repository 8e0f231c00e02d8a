package loadbalancer

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// work is what a queued Service is waiting for.
type work struct {
	// trigger, if set, is to be served at once.
	trigger *reconcile.Trigger
	// inputChanged is set if the next pass must not rely on the last.
	inputChanged bool
	// followUp, if set, is when the last pass wanted another.
	followUp time.Time
	// polledBy is when that pass ended, if it wanted a poll.
	polledBy time.Time
	// onBeat is set if a beat will queue the follow-up. A timer of its own would run it before the beat's read has begun.
	onBeat bool
	// wake, if set, is when a wait is over. Drift checks go on until then.
	wake time.Time
	// deleted is the last state of a Service that was deleted before its load balancer.
	deleted *v1.Service
}

// update edits a Service's work under the lock, and drops the entry once it is empty.
func (c *Controller) update(uid types.UID, edit func(*work)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.pending[uid]
	if edit(&w); w.followUp.IsZero() {
		w.polledBy, w.onBeat = time.Time{}, false
	}
	if c.pending[uid] = w; w == (work{}) {
		delete(c.pending, uid)
	}
}

func (c *Controller) workOf(uid types.UID) work {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[uid]
}

const turnSpacing = 10 * time.Millisecond

// take returns the reason for which a Service is due, if it is.
func (c *Controller) take(service *v1.Service) (trigger reconcile.Trigger, due bool) {
	c.update(service.UID, func(w *work) {
		if w.trigger != nil {
			trigger, due, w.trigger = *w.trigger, true, nil
		}
		// Another trigger gives a retry no turn: it may be for a change that a pass has seen.
		if !w.followUp.IsZero() && time.Until(w.followUp) <= 0 {
			if delay := c.probes.turn(service.UID); delay > 0 {
				// Those that have tried least come first.
				w.followUp = time.Now().Add(delay + time.Duration(c.retries.NumRequeues(service.UID))*turnSpacing)
				w.onBeat = false
			}
		}
		for _, at := range []*time.Time{&w.followUp, &w.wake} {
			if remaining := time.Until(*at); !at.IsZero() && remaining <= 0 {
				trigger, due, *at = reconcile.FollowUp, true, time.Time{}
			} else if remaining > 0 && (at == &w.wake || !w.onBeat) {
				// The queue keeps only the earliest wake-up of a key.
				c.queue.AddAfter(keyOf(service), remaining)
			}
		}
	})
	return trigger, due
}

func (c *Controller) enqueue(service *v1.Service, trigger reconcile.Trigger) {
	c.update(service.UID, func(w *work) {
		if w.trigger == nil || trigger > *w.trigger {
			w.trigger = &trigger
		}
	})
	switch {
	case trigger.Urgent(service):
		c.urgent.Add(keyOf(service))
	case trigger == reconcile.Started:
		c.checks.Add(keyOf(service))
	default:
		c.queue.Add(keyOf(service))
	}
}

// inputChanged is for a change of another object that the Service's passes read.
func (c *Controller) inputChanged(service *v1.Service) {
	c.update(service.UID, func(w *work) { w.inputChanged = true })
	c.enqueue(service, reconcile.Edited)
}

// noteChangedInputs is for a worker, since a watch must not wait for a pass.
func (c *Controller) noteChangedInputs(ctx context.Context, service *v1.Service) {
	var changed bool
	if c.update(service.UID, func(w *work) { changed, w.inputChanged = w.inputChanged, false }); changed {
		c.reconciler.InputChanged(ctx, service.UID)
	}
}

// shareOutcome lets the Services that were refused for the same cause learn from a pass.
func (c *Controller) shareOutcome(service *v1.Service, result reconcile.Result) {
	switch result.Next {
	case plan.Refused:
		c.probes.refused(keyOf(service), result.Cause)
	case plan.Rest, plan.Poll:
		woken, wasRefused := c.probes.recovered(keyOf(service))
		if wasRefused {
			// A retry that is minutes away would hold up the drift checks.
			c.update(service.UID, func(w *work) { w.followUp = time.Time{} })
		}
		for _, key := range woken {
			if other, gone := c.lookup(key); !gone && c.reconciler.Wants(service) {
				c.enqueue(other, reconcile.FollowUp)
			}
		}
	}
}

func (c *Controller) followUp(service *v1.Service, at time.Time) {
	c.update(service.UID, func(w *work) { w.followUp, w.polledBy, w.onBeat = at, time.Time{}, false })
	c.queue.AddAfter(keyOf(service), time.Until(at))
}

// poll is followUp at the Service's next beat. All who share a beat are expected together.
func (c *Controller) poll(service *v1.Service, result reconcile.Result) {
	at := c.polls.next(service.UID)
	if result.Provisioning {
		at = c.polls.sooner(service.UID, at, c.reconciler.ReadTogether())
	}
	c.update(service.UID, func(w *work) {
		w.followUp, w.polledBy, w.onBeat = at, result.Ended, true
		if c.beats[at] = append(c.beats[at], service); len(c.beats[at]) == 1 {
			time.AfterFunc(time.Until(at), func() { c.beat(at) })
		}
	})
}

// cancelPoll is for a pass that found nothing left to wait for. A poll that came after it would read everything again.
func (c *Controller) cancelPoll(uid types.UID, result reconcile.Result) {
	c.update(uid, func(w *work) {
		if !w.polledBy.IsZero() && w.polledBy.Before(result.Ended) {
			w.followUp = time.Time{}
		}
	})
}

func (c *Controller) beat(at time.Time) {
	c.mu.Lock()
	due := slices.DeleteFunc(c.beats[at], func(service *v1.Service) bool { return !c.pending[service.UID].followUp.Equal(at) })
	delete(c.beats, at)
	for _, service := range due {
		// If the clock has been set back, the poll is not due yet, and needs a timer after all.
		w := c.pending[service.UID]
		w.onBeat = false
		c.pending[service.UID] = w
	}
	c.mu.Unlock()
	c.reconciler.Expect(c.lifetime, due)
	for _, service := range due {
		c.queue.Add(keyOf(service))
	}
}

// wakeAt does nothing for the zero time. An earlier wake-up stays, and its pass asks again.
func (c *Controller) wakeAt(service *v1.Service, at time.Time) {
	c.update(service.UID, func(w *work) {
		if !at.IsZero() && (w.wake.IsZero() || at.Before(w.wake)) {
			w.wake = at
			c.queue.AddAfter(keyOf(service), time.Until(at))
		}
	})
}

// resetBackoff leaves a follow-up that is already scheduled, since that may
// belong to a pass that ran after the one that succeeded.
func (c *Controller) resetBackoff(uid types.UID) {
	c.retries.Forget(uid)
	c.polls.forget(uid)
}

func (c *Controller) isPending(uid types.UID) bool {
	w := c.workOf(uid)
	return w.trigger != nil || !w.followUp.IsZero()
}

// Intervals double from firstPoll, so polls at a longer interval coincide with those at a shorter one.
const (
	firstPoll   = time.Second
	slowestPoll = 4 * time.Second
	// A poll reads everything that is awaited, so its cost grows with the number of
	// waiting Services. Each servicesPerSecond of them add a second, up to slowestBusyPoll.
	servicesPerSecond = 32
	slowestBusyPoll   = 16 * time.Second

	// While one call reads a whole crowd of load balancers that are being provisioned, a poll costs
	// each of them next to nothing. Once one could be ready, it is polled at every beat,
	// until crowdPatience after the last has joined. Those left over from a crowd get stragglerPatience.
	smallestCrowd        = 32
	quickestProvisioning = 10 * time.Second
	crowdPatience        = 5 * time.Minute
	stragglerPatience    = 10 * time.Second
)

// poller times the polls of Services that wait for the cloud. Each poll is due at a
// multiple of its interval, so that Services are polled together and share one read.
type poller struct {
	mu        sync.Mutex
	intervals map[types.UID]time.Duration
	// provisioning holds since when each has had polls that read only the state.
	provisioning map[types.UID]time.Time
	crowdedUntil time.Time
}

func newPoller() *poller {
	return &poller{intervals: map[types.UID]time.Duration{}, provisioning: map[types.UID]time.Time{}}
}

func (p *poller) next(uid types.UID) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	interval := min(max(2*p.intervals[uid], firstPoll), slowestPoll)
	p.intervals[uid] = interval
	underLoad := min(time.Duration(len(p.intervals)/servicesPerSecond)*time.Second, slowestBusyPoll)
	for 2*interval <= underLoad {
		interval *= 2
	}
	return time.Now().Truncate(interval).Add(interval)
}

// sooner returns what takes the place of next's beat for a load balancer that is being provisioned.
func (p *poller) sooner(uid types.UID, beat time.Time, readTogether int) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.provisioning[uid].IsZero() {
		if p.provisioning[uid] = now; len(p.provisioning) >= smallestCrowd {
			p.crowdedUntil = now.Add(crowdPatience)
		}
	}
	if len(p.provisioning) > readTogether || now.After(p.crowdedUntil) || now.Sub(p.provisioning[uid]) < quickestProvisioning {
		return beat
	}
	return now.Truncate(firstPoll).Add(firstPoll)
}

func (p *poller) forget(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.intervals, uid)
	if delete(p.provisioning, uid); len(p.provisioning) == 0 {
		p.crowdedUntil = time.Time{}
	} else if len(p.provisioning) < smallestCrowd && time.Until(p.crowdedUntil) > stragglerPatience {
		p.crowdedUntil = time.Now().Add(stragglerPatience)
	}
}
