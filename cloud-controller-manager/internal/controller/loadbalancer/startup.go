package loadbalancer

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// CheckLater queues the first pass over a Service that seems to be in order, and reports
// whether it did. Such a Service must not hold a worker that a change could use.
func (c *Controller) CheckLater(service *v1.Service) bool {
	later := c.reconciler.OnlyNeedsCheck(service)
	if later {
		c.enqueue(service, reconcile.Started)
	}
	return later
}

// expectFirstPasses must come before any of them.
func (c *Controller) expectFirstPasses(ctx context.Context) {
	all := c.all()
	for _, service := range all {
		c.reconciler.Notice(service)
	}
	c.reconciler.Expect(ctx, slices.DeleteFunc(all, func(service *v1.Service) bool { return !c.reconciler.Wants(service) && !c.reconciler.Holds(service) }))
}

// followPods watches the pods of the Services that are waiting for their check. It starts
// a pass for those whose pods changed just before, which no watch will report.
func (c *Controller) followPods(ctx context.Context) {
	var missed []*v1.Service
	changedAt := map[*v1.Service]time.Time{}
	for _, service := range c.served() {
		name := cache.MetaObjectToName(service)
		if !c.reconciler.OnlyNeedsCheck(service) || len(c.reconciler.TargetsPodsOf(name)) == 0 {
			continue
		}
		at, err := c.reconciler.Endpoints.Follow(ctx, name)
		for err != nil && ctx.Err() == nil && c.reconciler.OnlyNeedsCheck(service) {
			at, err = c.reconciler.Endpoints.Follow(ctx, name) // Each attempt waits for the watch.
		}
		if err != nil {
			return // The passes will say why.
		}
		if changedAt[service] = at; at.After(reconcile.MissedSince(service)) {
			missed = append(missed, service)
		}
	}
	slices.SortFunc(missed, func(a, b *v1.Service) int { return changedAt[b].Compare(changedAt[a]) })
	for _, service := range missed {
		c.enqueue(service, reconcile.EndpointsChanged)
	}
}
