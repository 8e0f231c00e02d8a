package digitalocean

import (
	"context"
	"maps"
	"sync"

	"github.com/digitalocean/godo"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

const (
	listLoadBalancersOp = "list load balancers"
	pagesAtOnce         = 8
)

// ReadAhead implements reconcile.AheadReader. It reads only the pages on which the load
// balancers were last seen. One that has moved is looked up as usual.
func (a *account) ReadAhead(ctx context.Context, ids []string) {
	size := a.pageSize(listLoadBalancersOp)
	pages, known := a.positions.pagesOf(ids, size)
	price := len(pages)
	if !known {
		price = int(a.loadBalancerPages.Load())
	}
	if len(ids) <= max(smallBurst, price) {
		return
	}
	a.ahead.Start(ctx, ids, func(ctx context.Context) map[string]*godo.LoadBalancer {
		if !known {
			all, _ := a.listLoadBalancers(ctx) // Each pass meets the failure in its own read.
			return byID(all.Items)
		}
		found := a.readPages(ctx, pages, size)
		for _, id := range ids {
			if found[id] == nil {
				a.positions.forget(id)
			}
		}
		return found
	})
}

// ReadTogether implements reconcile.AheadReader.
func (a *account) ReadTogether() int { return a.pageSize(listLoadBalancersOp) }

func (a *account) readPages(ctx context.Context, pages []int, size int) map[string]*godo.LoadBalancer {
	read := make([][]godo.LoadBalancer, len(pages))
	var group errgroup.Group
	group.SetLimit(pagesAtOnce)
	for i, page := range pages {
		group.Go(func() (err error) {
			read[i], err = call(ctx, a.client, listLoadBalancersOp, func(ctx context.Context) ([]godo.LoadBalancer, *godo.Response, error) {
				return a.api.LoadBalancers.List(ctx, &godo.ListOptions{Page: page, PerPage: size})
			})
			return err
		})
	}
	_ = group.Wait() // Each pass meets the failure in its own read.
	found := map[string]*godo.LoadBalancer{}
	for _, items := range read {
		maps.Copy(found, byID(items))
	}
	return found
}

func byID(items []godo.LoadBalancer) map[string]*godo.LoadBalancer {
	found := make(map[string]*godo.LoadBalancer, len(items))
	for i := range items {
		found[items[i].ID] = &items[i]
	}
	return found
}

// positions holds where each load balancer stood in the last whole listing.
type positions struct {
	mu   sync.Mutex
	byID map[string]int
}

func (p *positions) note(all calls.Listing[godo.LoadBalancer]) {
	found := make(map[string]int, len(all.Items))
	for i := range all.Items {
		found[all.Items[i].ID] = i
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byID = found
}

// forget is for a load balancer that was not where it had stood. The next read ahead for it takes a whole listing.
func (p *positions) forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byID, id)
}

// pagesOf reports false if one of the load balancers has no position.
func (p *positions) pagesOf(ids []string, size int) (_ []int, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pages := sets.New[int]()
	for _, id := range ids {
		position, listed := p.byID[id]
		if !listed {
			return nil, false
		}
		pages.Insert(position/size + 1)
	}
	return sets.List(pages), true
}
