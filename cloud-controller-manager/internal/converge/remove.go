package converge

import (
	"context"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

// remove is the pass for a Service that no longer wants its load balancer.
func (p *pass) remove(ctx context.Context) {
	p.removing = true
	unrecorded := p.recordRetention(ctx)
	plan, released, err := p.planRemoval(ctx)
	if err != nil {
		p.blocked = true
		p.fail(loadBalancerPart, err)
		p.fail(loadBalancerPart, unrecorded)
		return
	}
	// What find had to say about the spec no longer matters.
	p.parts, p.notices = [partCount]Step{}, nil
	p.fail(loadBalancerPart, unrecorded)

	p.apply(ctx, plan)
	if released != "" {
		_, why, _ := strings.Cut(released, ": ")
		p.foresee(Outline{Summary: "release the load balancer without deleting it: " + why, InCluster: true})
	}
	if !p.complete() || p.dry {
		return
	}
	if released != "" {
		p.announce(eventReleased, "%s", released)
	}
	p.fail(targetsPart, p.Targets.Forget(ctx, p.service.UID))
	p.fail(loadBalancerPart, p.Claims.Drop(ctx, p.service.UID))
	if p.complete() && p.service.DeletionTimestamp == nil {
		p.fail(loadBalancerPart, p.unstamp(ctx, released != ""))
	}
}

// planRemoval also returns the event for a load balancer that stays.
func (p *pass) planRemoval(ctx context.Context) (plan Plan, released string, err error) {
	if p.spec.request.Wishes().Disowned {
		return onlyFirewall(), "Left the load balancer alone: the Service has disowned it", nil
	}
	lb, err := p.find(ctx)
	var t title
	if lb != nil {
		t, err = p.decide(ctx, lb)
	}
	switch ReasonOf(err, "") {
	case OwnershipConflict, AdoptionRefused:
		return p.planAround(ctx), "Left the load balancer alone: " + err.Error(), nil
	case Unsupported:
		p.warn(Unsupported, err.Error())
		return p.planAround(ctx), "", nil
	case LoadBalancerNotFound:
		err = nil
	}
	if err != nil {
		return Plan{}, "", err
	}
	if lb == nil {
		return p.spec.request.PlanLeftovers(ctx, p.nodes), "", nil
	}

	p.foreseeTitle(lb, t)
	whyKept := p.whyKept(t)
	if whyKept != "" {
		released = "Released load balancer " + t.claim.ID + " without deleting it: " + whyKept
	}
	if t.adoption && whyKept != "" {
		return p.planAround(ctx), released, nil
	}
	if err := p.record(ctx, t); err != nil {
		return Plan{}, "", err
	}
	return lb.PlanRemoval(ctx, Situation{Nodes: p.nodes, Claim: t.claim}, whyKept == ""), released, nil
}

// planAround is the removal that leaves the load balancer untouched.
func (p *pass) planAround(ctx context.Context) Plan {
	if p.binding().ID == "" && len(p.service.Status.LoadBalancer.Ingress) == 0 {
		// What a failed create left behind was never part of that load balancer.
		return p.spec.request.PlanLeftovers(ctx, p.nodes)
	}
	return onlyFirewall()
}

// whyKept is empty if the load balancer is to be deleted.
func (p *pass) whyKept(t title) string {
	switch {
	case p.spec.request.Wishes().Keep:
		return "the Service may have meant to disown it"
	case p.spec.policy == policyRetain:
		return keyDeletionPolicy.Name() + " is not " + string(policyDelete)
	case t.adoption && p.binding().ID != t.claim.ID:
		return "the Service never used it"
	case p.spec.policy == policyDelete:
		return ""
	case t.claim.Origin != ledger.Created:
		return "it was adopted, not created for this Service"
	case strings.EqualFold(p.spec.id, t.claim.ID) && p.pinned():
		return "the Service's own manifest names its ID"
	default:
		return ""
	}
}

func onlyFirewall() Plan { return Plan{Firewall: NoFirewallNeeds} }

// unstamp takes our annotations off a Service that lives on as another type. The
// ID of a load balancer that stays is left, so that switching back finds it.
func (p *pass) unstamp(ctx context.Context, stays bool) error {
	changes := map[string]*string{}
	if _, ok := p.service.Annotations[keyClaim.Name()]; ok {
		changes[keyClaim.Name()] = nil
	}
	if p.spec.id != "" && !stays && !p.pinned() {
		changes[p.conventions.ID.Name()] = nil
	}
	return p.annotate(ctx, changes)
}

// retains reports whether the Service's deletion would keep a load balancer that
// was created for it. The claim says so in case the Service goes without a pass.
func (p *pass) retains(id string) bool {
	return p.whyKept(title{claim: ledger.Claim{ID: id, Origin: ledger.Created}}) != ""
}
