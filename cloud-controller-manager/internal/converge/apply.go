package converge

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// apply runs a plan, and reports whether all of its Finish took effect. No failure
// keeps a later step from being tried.
func (p *pass) apply(ctx context.Context, plan Plan) (finished bool) {
	p.notices = append(p.notices, plan.Notices...)
	for _, problem := range plan.Problems {
		p.fail(loadBalancerPart, problem)
	}

	broken := map[string]bool{}
	applied := p.change(ctx, plan.Changes, broken)

	pools := slices.DeleteFunc(slices.Clone(plan.Pools), func(pool targets.Pool) bool { return broken[pool.Name] })
	outcome := p.Targets.Sync(ctx, targets.Job{Owner: p.service.UID, Pools: p.counted(pools), Nodes: p.nodes, Dry: p.dry})
	p.parts[targetsPart].AddOutcome(outcome)
	p.foreseeTargets(outcome)
	p.gated = outcome.Gated
	if plan.DropsPods && !plan.hasPods() {
		p.releaseGates(ctx)
	}
	for _, name := range outcome.Unfilled {
		broken[name] = name != ""
	}

	if p.dry && plan.FinalFirewall != nil {
		// Only the end state is worth showing.
		plan.Firewall, plan.FinalFirewall = plan.FinalFirewall, nil
	}
	p.askForRules(ctx, plan.Firewall, applied)
	broken[RulesChain] = !p.parts[firewallPart].Complete()
	finished = p.change(ctx, plan.Finish, broken)
	if plan.DropsPods && plan.hasPods() && finished {
		p.releaseGates(ctx) // The pods were targets until now.
	}
	if finished && !broken[RulesChain] {
		p.askForRules(ctx, plan.FinalFirewall, applied)
	} else if !finished || plan.FinalFirewall != nil {
		p.awaitedRules = nil
	}
	return finished
}

func (p *pass) releaseGates(ctx context.Context) {
	if !p.dry {
		p.fail(targetsPart, p.Endpoints.ReleaseAbandoned(ctx, cache.MetaObjectToName(p.service)))
	}
}

func (p *pass) askForRules(ctx context.Context, rules func(context.Context, bool) (firewall.Needs, error), applied bool) {
	if rules == nil {
		return
	}
	needs, err := rules(ctx, applied)
	p.fail(firewallPart, err)
	if p.syncFirewall(ctx, needs); err != nil || !applied {
		p.awaitedRules = nil
	}
}

// change reports whether all the changes took effect.
func (p *pass) change(ctx context.Context, changes []Change, broken map[string]bool) bool {
	all := true
	for _, change := range changes {
		if broken[change.Chain] || change.NeedsRules && broken[RulesChain] {
			broken[change.Chain] = change.Chain != ""
			all = false
			continue
		}
		in := loadBalancerPart
		if change.Firewall {
			in = firewallPart
		}
		if err := p.carryOut(ctx, change); err != nil {
			p.fail(in, fmt.Errorf("%s: %w", change.Summary, err))
			broken[change.Chain] = change.Chain != ""
			all = false
			continue
		}
		p.note(in, change.Summary)
	}
	return all
}

func (p *pass) carryOut(ctx context.Context, change Change) error {
	if p.dry {
		return p.foreseeChange(ctx, change)
	}
	return change.Apply(ctx)
}

func (p *pass) syncFirewall(ctx context.Context, needs firewall.Needs) {
	if p.forecast != nil {
		p.foreseeNeeds(needs)
		return
	}
	if p.dry {
		p.parts[firewallPart].AddReport(p.Firewall.Preview(needs))
		return
	}
	report := p.Firewall.SyncBriefly(ctx, p.service.UID, needs)
	if p.parts[firewallPart].AddReport(report); report.Pending {
		p.awaitedRules = &needs
	}
}
