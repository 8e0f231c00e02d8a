package companion

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// work is what a queued Service is waiting for.
type work struct {
	// trigger, if set, is to be served at once.
	trigger *converge.Trigger
	// followUp, if set, is when the last pass wanted another.
	followUp time.Time
}

// take returns the reason for which a Service is due, if it is.
func (c *Controller) take(service *v1.Service) (trigger converge.Trigger, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.pending[service.UID]
	if w.trigger != nil {
		trigger, due, w.trigger = *w.trigger, true, nil
	}
	if remaining := time.Until(w.followUp); !w.followUp.IsZero() && remaining <= 0 {
		trigger, due, w.followUp = converge.FollowUp, true, time.Time{}
	} else if remaining > 0 {
		// The queue keeps only the earliest wake-up of a key.
		c.queue.AddAfter(keyOf(service), remaining)
	}
	c.store(service.UID, w)
	return trigger, due
}

func (c *Controller) enqueue(service *v1.Service, trigger converge.Trigger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.pending[service.UID]
	if w.trigger == nil || trigger > *w.trigger {
		w.trigger = &trigger
	}
	c.store(service.UID, w)
	c.queue.Add(keyOf(service))
}

func (c *Controller) followUp(service *v1.Service, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.pending[service.UID]
	w.followUp = at
	c.store(service.UID, w)
	c.queue.AddAfter(keyOf(service), time.Until(at))
}

// settle ends a Service's back-off. A follow-up that is already scheduled
// stays, since it may belong to a pass that ran after the one that succeeded.
func (c *Controller) settle(uid types.UID) {
	c.retries.Forget(uid)
	c.polls.forget(uid)
}

func (c *Controller) store(uid types.UID, w work) {
	if w == (work{}) {
		delete(c.pending, uid)
	} else {
		c.pending[uid] = w
	}
}

func (c *Controller) isPending(uid types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.pending[uid]
	return ok
}
