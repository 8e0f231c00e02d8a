package loadbalancer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

func (r *Member) settingsFor(lb *godo.LoadBalancer, rules []godo.ForwardingRule) *godo.LoadBalancerRequest {
	wanted := r.spec.settings(lb, rules)
	if r.spec.byTag {
		wanted.Tag, wanted.DropletIDs = r.BackendTag(lb), nil
	}
	return wanted
}

// wantedSettings marks the plan as aligned if that needs no write. If the spec cannot take
// effect, it returns the little that must change even so, or nil.
func (o *Observation) wantedSettings(p *plan.Plan, l *LoadBalancer) (wanted *godo.LoadBalancerRequest, bySpec bool) {
	var rules []godo.ForwardingRule
	if !o.Frozen && !o.Superseded {
		var err error
		rules, err = o.forwardingRules(p, l.State)
		bySpec = p.Fail(plan.LoadBalancer, err) == 0
	}
	switch {
	case bySpec:
		if wanted = o.servable(p, l.State, o.settingsFor(l.State, rules)); Forwards(l.State, wanted) {
			p.Aligned = p.Add(plan.Op{})
		}
	case o.Superseded:
		wanted = o.renewed(p, l.State)
		wanted.Firewall = narrowed(l.State.Firewall, &godo.LBFirewall{Allow: o.spec.allow, Deny: o.spec.deny})
	case o.Record.Phase == model.TakingOver && !ServesAny(l.State, o.Nodes):
		return nil, false // Any update would replace the previous owner's droplets.
	default:
		if wanted = o.renewed(p, l.State); slices.Equal(wanted.ForwardingRules, l.State.ForwardingRules) {
			return nil, false
		}
	}
	changes := Differences(l.State, wanted)
	if part := p.Parts.Get(partUnapplied); part.ID == Unapplied(changes).ID && o.Now.Before(part.Until()) {
		p.Warn(model.Caveat, "DigitalOcean accepted but did not apply the change of %s. Traffic is served with the old values. Fairlead does not send it again for an hour; if this lasts, undo the edit or ask DigitalOcean", strings.Join(changes, ", "))
		return nil, false
	}
	p.Parts.Drop(partUnapplied)
	return wanted, bySpec
}

// Unapplied is the record of differences that an update has left.
func Unapplied(changes []string) model.Part {
	return model.Part{Kind: partUnapplied, Name: partUnapplied, ID: fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(changes, ", ")))), Seconds: 3600}
}

// planUpdate keeps the old path open until the load balancer has left it. It returns the operation after
// which the nodes admit a load balancer that is being taken over, and the one that replaces all its backends.
func (o *Observation) planUpdate(p *plan.Plan, l *LoadBalancer, wanted *godo.LoadBalancerRequest, needs model.Needs) (admitted, replaced plan.ID) {
	state, takingOver := l.State, o.Record.Phase == model.TakingOver
	backends := eligible(state, o.Nodes)
	replaces := (takingOver || state.Tag != wanted.Tag) && len(backends) > 0 && !ServesAny(state, o.Nodes)
	if replaces && wanted.Tag == "" {
		// The old backends cannot answer under the new rules, so both switch at once.
		wanted.DropletIDs = MemberIDs(backends)
	}

	var declared, urgent, checkable plan.ID
	// meanwhile is the part of the update that cannot wait for the firewall, since it may shut clients out.
	meanwhile := currentSettings(state)
	switch {
	case takingOver:
		declared = p.Declare(needs)
		admitted, meanwhile.Firewall = l.inForce(p, needs.Rules, declared), narrowed(state.Firewall, wanted.Firewall)
	case l.FirewallName != "" && state.HealthCheck != nil && state.HealthCheck.Port != wanted.HealthCheck.Port:
		declared = p.Declare(needs)
		checkable, meanwhile = l.inForce(p, l.needs(&godo.LoadBalancerRequest{HealthCheck: wanted.HealthCheck}).Rules, declared), new(*wanted)
		meanwhile.HealthCheck = state.HealthCheck
	default:
		// A port that an update adds is opened once the load balancer has it.
		var first model.Needs
		for group, rules := range l.needs(meanwhile).Rules {
			first.Add(group, model.CommonRules(needs.Rules[group], rules)...)
		}
		declared = p.Declare(first)
	}
	if cmp.Or(admitted, checkable) != 0 {
		// The first attempt is one write for all.
		if o.Record.Parts.Get(partWaitingUpdate).Kind != "" && len(Differences(state, meanwhile)) > 0 {
			urgent, state = o.update(p, l, state, meanwhile), applied(*state, meanwhile, backends)
		}
		p.Parts.Put(model.Part{Kind: partWaitingUpdate, Name: partWaitingUpdate})
	}
	updated := urgent
	if len(Differences(state, wanted)) > 0 {
		updated = o.update(p, l, state, wanted, urgent, admitted, checkable)
	}
	p.Add(plan.Op{Drops: partWaitingUpdate}, updated)
	if p.Aligned == 0 && o.standsIn() {
		p.Aligned = p.Add(plan.Op{Request: ConfirmForwarding{plan.Resource(state.ID), wanted, o.fallbackOn(l.State)}}, updated)
	}
	p.Aligned = cmp.Or(p.Aligned, updated)
	if p.KeepPreviousUntil(declared, needs, updated); replaces {
		return admitted, updated
	}
	return admitted, 0
}

// inForce adds the wait until the droplets admit what the rules do.
func (l *LoadBalancer) inForce(p *plan.Plan, rules model.RulesByGroup, declared ...plan.ID) plan.ID {
	accepted := p.Admitted(rules, declared...)
	if l.FirewallName == "" {
		return accepted
	}
	return p.Add(plan.Op{Request: AwaitFirewall{}}, accepted)
}

func (o *Observation) update(p *plan.Plan, l *LoadBalancer, state *godo.LoadBalancer, wanted *godo.LoadBalancerRequest, after ...plan.ID) plan.ID {
	backends := eligible(state, o.Nodes)
	op := plan.Op{Title: "change the load balancer", Settings: changedSettings(state, wanted), Wait: l.provisioning(),
		Request: PutLoadBalancer{plan.Resource(state.ID), wanted, o.fallbackOn(l.State), applied(*state, wanted, backends).DropletIDs}}
	if wanted.Tag == "" && !slices.Equal(wanted.DropletIDs, state.DropletIDs) {
		op.Settings = append(op.Settings, plan.Setting{Name: "targets", From: describeDroplets(state.DropletIDs), To: describeNodes(backends)})
	}
	op.Summary = "change " + strings.Join(inWords(op.Settings), ", ")
	return p.Add(op, append(after, o.planBackendTag(p, state, wanted))...)
}

// planBackendTag comes before a load balancer is pointed at its tag, so that it is never empty.
func (o *Observation) planBackendTag(p *plan.Plan, lb *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) plan.ID {
	ids := MemberIDs(eligible(lb, o.Nodes))
	switch {
	case wanted.Tag == "" || wanted.Tag == lb.Tag:
		return 0
	case len(ids) == 0 && len(lb.DropletIDs) > 0:
		return p.Fail(plan.LoadBalancer, model.Explained(errors.New("no node is eligible for the tag, so the present targets stay"),
			"Add a node, or check which labels or taints exclude the nodes"))
	default:
		return p.Add(plan.Op{Request: FillBackendTag{plan.Resource(wanted.Tag), ids}})
	}
}
