package digitalocean

import (
	"context"
	"net/url"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// smallBurst is the most lookups that always go by ID, so that the cost of a few
// Services never depends on what else the account holds.
const smallBurst = 2

func (a *account) listLoadBalancers(ctx context.Context) (calls.Listing[godo.LoadBalancer], error) {
	all, err := listAll(ctx, a.client, "list load balancers", a.api.LoadBalancers.List)
	if err == nil {
		a.loadBalancerPages.Store(int64(all.Pages))
	}
	return all, err
}

func (a *account) loadBalancersByID(ctx context.Context) (map[string]*godo.LoadBalancer, error) {
	return calls.Once(ctx, "load balancers by ID", func() (map[string]*godo.LoadBalancer, error) {
		all, err := a.loadBalancers.Do(ctx)
		byID := make(map[string]*godo.LoadBalancer, len(all.Items))
		for i := range all.Items {
			byID[all.Items[i].ID] = &all.Items[i]
		}
		return byID, err
	})
}

// lookUpTogether serves a burst of lookups from one listing, if that is cheaper.
func (a *account) lookUpTogether(ctx context.Context, ids []string) (map[string]*godo.LoadBalancer, error) {
	if len(ids) <= max(smallBurst, int(a.loadBalancerPages.Load())) {
		return nil, nil
	}
	began := time.Now()
	byID, err := a.loadBalancersByID(ctx)
	if err == nil {
		a.lastListing.Keep(began, byID)
	}
	return byID, err
}

// loadBalancer reads one load balancer. The result may be shared: do not change it.
func (a *account) loadBalancer(ctx context.Context, id string) (*godo.LoadBalancer, error) {
	var listed map[string]*godo.LoadBalancer
	if calls.Surveying(ctx) {
		var err error
		if listed, err = a.loadBalancersByID(ctx); err != nil {
			return nil, err
		}
	} else if listed = a.lastListing.Get(ctx); listed[id] == nil {
		listed, _ = a.lookups.Do(ctx, id) // If the listing fails, the direct read may still work.
	}
	if lb := listed[id]; lb != nil {
		return lb, nil
	}
	return one(ctx, a.client, "get load balancer", func(ctx context.Context) (*godo.LoadBalancer, *godo.Response, error) {
		return a.api.LoadBalancers.Get(ctx, url.PathEscape(id))
	})
}
