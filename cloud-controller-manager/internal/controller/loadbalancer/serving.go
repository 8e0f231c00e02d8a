package loadbalancer

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/workers"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// servingWorkers is for each of the two queues. Their work is one patch or a few reads.
const servingWorkers = 8

// verdicts keeps the condition LoadBalancerServing current between passes.
type verdicts struct {
	// polls has workers of its own, since they may wait for the rate limit.
	judge, polls workqueue.TypedDelayingInterface[key]
}

func newVerdicts() verdicts {
	return verdicts{
		judge: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Name: "fairlead_serving"}),
		polls: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Name: "fairlead_health"}),
	}
}

// followServing must come before the first pass.
func (c *Controller) followServing(ctx context.Context) {
	c.reconciler.Serving = &reconcile.Serving{
		Endpoints: endpoints.WatchReadiness(ctx, c.reconciler.Client, c.endpointsChanged, c.rejudgeAll), DriftInterval: c.driftInterval,
	}
	c.reconciler.Certificates.ExpiriesChanged = c.rejudgeAll
	go c.workOff(c.verdicts.judge, func(service *v1.Service) {
		next := c.reconciler.Rejudge(ctx, service)
		if !next.Judge.IsZero() {
			c.verdicts.judge.AddAfter(keyOf(service), time.Until(next.Judge))
		}
		if !next.Poll.IsZero() {
			c.verdicts.polls.AddAfter(keyOf(service), time.Until(next.Poll))
		}
	})
	go c.workOff(c.verdicts.polls, func(service *v1.Service) {
		c.reconciler.PollHealth(ctx, service)
		c.rejudge(service)
	})
}

func (c *Controller) workOff(queue workqueue.TypedInterface[key], work func(*v1.Service)) {
	workers.Run(queue, servingWorkers, func(key key) {
		if service, gone := c.lookup(key); !gone {
			work(service)
		}
	})
}

func (c *Controller) rejudge(service *v1.Service) {
	if c.reconciler.Wants(service) {
		c.verdicts.judge.Add(keyOf(service))
	}
}

func (c *Controller) rejudgeAll() {
	for _, service := range c.all() {
		c.rejudge(service)
	}
}

func (c *Controller) endpointsChanged(name cache.ObjectName) {
	if service, err := c.reconciler.Services.Services(name.Namespace).Get(name.Name); err == nil {
		c.rejudge(service)
	}
	for _, service := range c.forwarders(name) {
		c.rejudge(service)
	}
}
