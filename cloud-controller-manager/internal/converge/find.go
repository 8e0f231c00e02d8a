package converge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

// settleTime is how long after a create the cloud may still deny having the result.
const settleTime = 5 * time.Second

// binding returns the claim that the Service holds: from the ledger, or failing
// that from its own annotation.
func (p *pass) binding() ledger.Claim {
	if claim, ok := p.Claims.By(p.service.UID); ok {
		return claim
	}
	if p.spec.stamp.UID == p.service.UID {
		return p.spec.stamp
	}
	return ledger.Claim{}
}

// find returns the Service's load balancer, or nil if it is certain to have none.
func (p *pass) find(ctx context.Context) (LoadBalancer, error) {
	lb, err := p.findByID(ctx)
	if lb == nil && err == nil {
		lb, err = p.search(ctx)
	}
	if lb == nil && err == nil && time.Since(p.memory.lastCreate) < settleTime {
		return nil, &calls.Error{Op: "find the load balancer", Kind: calls.Busy, Message: "a recent create may not be visible yet"}
	}
	return lb, err
}

func (p *pass) findByID(ctx context.Context) (LoadBalancer, error) {
	bound, asked := p.binding(), p.spec.id
	if bound.ID != "" {
		lb, err := p.lookup(ctx, bound.ID)
		// An ID that a controller wrote is stale, not edited.
		if lb != nil && !strings.EqualFold(asked, bound.ID) && p.pinned() {
			p.fail(loadBalancerPart, Refuse(IDChangeRefused,
				"the Service is bound to load balancer %s, so %s cannot change to %q; remove the annotation, or re-create the Service",
				bound.ID, p.conventions.ID.Name(), asked))
		}
		if lb != nil || err != nil {
			return lb, err
		}
		p.vanished = bound.ID
	}
	if asked == "" {
		return nil, nil
	}
	if asked != bound.ID {
		if lb, err := p.lookup(ctx, asked); lb != nil || err != nil {
			return lb, err
		}
	}
	if p.pinned() || asked == bound.ID && bound.Origin == ledger.Adopted {
		return nil, Refuse(LoadBalancerNotFound,
			"load balancer %q does not exist; correct %s, or remove it to get a new load balancer", asked, p.conventions.ID.Name())
	}
	p.vanished = asked
	return nil, nil
}

func (p *pass) lookup(ctx context.Context, id string) (LoadBalancer, error) {
	if err := p.checkLedger(ctx, id); err != nil {
		return nil, err
	}
	lookup := p.spec.request.Lookup
	if last := p.memory.unchanged; last != nil && p.depth == targetsOnly && last.Facts().ID == id && last.Facts().State == Active {
		lookup = func(ctx context.Context, _ string) (LoadBalancer, error) { return last.Recheck(ctx) }
	}
	lb, err := lookup(ctx, id)
	if err != nil {
		return nil, calls.Ignore(err, calls.NotFound)
	}
	return lb, nil
}

func (p *pass) search(ctx context.Context) (LoadBalancer, error) {
	candidates, err := p.spec.request.Search(ctx, p.nodes)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	p.searched = true
	if own := oldestWhere(candidates, func(lb LoadBalancer) bool { return lb.OriginFor(p.service) != "" }); own != nil {
		return own, nil
	}
	if served := oldestWhere(candidates, func(lb LoadBalancer) bool { return p.standingOf(p.service, lb) != stranger }); served != nil {
		return served, nil
	}
	if len(candidates) > 1 {
		return nil, Refuse(OwnershipConflict, "%d load balancers match the name %q; choose one with %s",
			len(candidates), candidates[0].Facts().Name, p.conventions.ID.Name())
	}
	return candidates[0], nil
}

func oldestWhere(candidates []LoadBalancer, match func(LoadBalancer) bool) LoadBalancer {
	slices.SortStableFunc(candidates, func(a, b LoadBalancer) int { return a.Facts().CreatedAt.Compare(b.Facts().CreatedAt) })
	if i := slices.IndexFunc(candidates, match); i >= 0 {
		return candidates[i]
	}
	return nil
}

// create makes the load balancer. A drift check gets nil.
func (p *pass) create(ctx context.Context) (LoadBalancer, error) {
	if p.spec.invalid != nil {
		return nil, p.spec.invalid
	}
	if err := p.reserveName(); err != nil {
		return nil, err
	}
	if p.forecast != nil {
		return p.draft(ctx)
	}
	if p.dry {
		p.note(loadBalancerPart, "create a load balancer")
		return nil, nil
	}

	lb, err := p.spec.request.Create(ctx, p.nodes)
	if err == nil || calls.Is(err, calls.Unavailable) {
		p.memory.lastCreate = time.Now()
	}
	if err != nil {
		return nil, fmt.Errorf("create the load balancer: %w", err)
	}
	if p.vanished != "" {
		p.announce(eventRepaired, "Load balancer %s had vanished; created %s in its place", p.vanished, lb.Facts().ID)
	} else {
		p.announce(eventCreated, "Created load balancer %s", lb.Facts().ID)
	}
	return lb, nil
}
