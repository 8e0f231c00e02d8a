package converge

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

// record writes the claim to the ledger. Nothing is written to a load balancer before that.
func (p *pass) record(ctx context.Context, t title) error {
	if p.dry {
		return nil
	}
	if old, ok := p.Claims.By(p.service.UID); ok && old.ID != t.claim.ID {
		if err := p.Claims.Drop(ctx, p.service.UID); err != nil {
			return err
		}
	}
	if err := p.Claims.Record(ctx, t.claim, t.replaces); err != nil {
		// The loser of a race is told who won.
		return cmp.Or(p.checkLedger(ctx, t.claim.ID), err)
	}
	return nil
}

// recordLooseEnds tells the next process whether to search for what this one left.
func (p *pass) recordLooseEnds(ctx context.Context, claim ledger.Claim, plan Plan, loose bool) {
	claim.DropsPods = loose && (claim.DropsPods || plan.DropsPods)
	if claim.LooseEnds = loose; !p.dry {
		p.fail(loadBalancerPart, p.Claims.Record(ctx, claim, p.service.UID))
	}
}

// stamp writes the ID and the claim on the Service, where they differ.
func (p *pass) stamp(ctx context.Context, t title) error {
	claim := t.claim
	claim.LooseEnds, claim.DropsPods = false, false // They come and go too often for an annotation.
	claim.Retained = false                          // The Service itself says that.
	encoded, err := json.Marshal(claim)
	if err != nil {
		return err
	}
	changes := map[string]*string{}
	if p.service.Annotations[keyClaim.Name()] != string(encoded) {
		changes[keyClaim.Name()] = new(string(encoded))
	}
	if p.spec.id != claim.ID && !p.pinned() {
		changes[p.conventions.ID.Name()] = &claim.ID
	}
	if p.dry && len(changes) > 0 {
		p.note(loadBalancerPart, "record load balancer "+claim.ID+" on the Service")
		p.foreseeStamp(t)
	}
	return p.annotate(ctx, changes)
}

// recordRetention marks the claim of a Service that wants its load balancer kept.
// It asks nothing of the cloud, whose outage is when Services get forced out.
func (p *pass) recordRetention(ctx context.Context) error {
	claim, ok := p.Claims.By(p.service.UID)
	if !ok || p.dry || !p.spec.request.Wishes().Disowned && !p.retains(claim.ID) {
		return nil
	}
	claim.Retained = true
	return p.Claims.Record(ctx, claim, claim.UID)
}
