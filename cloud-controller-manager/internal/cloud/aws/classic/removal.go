package classic

import (
	"cmp"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// planRemoval removes what belongs to the Service, in the order that AWS demands: load balancer, rules, security groups.
func (p *planner) planRemoval() {
	if p.Goal == plan.Leave {
		p.plan.Declare(model.Needs{})
		return
	}
	if p.LoadBalancer == nil {
		p.LoadBalancer = &LoadBalancer{Member: p.Observation.Member}
	}
	// Without the load balancer, there would be no telling which group was its own.
	if p.plan.Fail(plan.Firewall, cmp.Or(p.AllGroups.Err, balancer.UnseenGroup(p.Input, p.State.SecurityGroups, p.AllGroups.Value))) != 0 {
		return
	}
	frontend := p.frontendAmong(p.groupsWhere(func(group resource.SecurityGroup) bool { return slices.Contains(p.State.SecurityGroups, group.ID) }))
	frontends := p.groupsWhere(func(group resource.SecurityGroup) bool {
		return group.ID == frontend.ID || p.isOwnFrontend(group) || p.Record.Parts.Get(group.Name).State == model.PartRemoving
	})
	needs := p.withdrawal(frontends)
	var gone plan.ID
	switch {
	case p.Goal == plan.Release:
		frontends, gone = p.planRelease(frontends)
	case p.LB != nil:
		gone = p.plan.Add(plan.Op{Action: plan.Remove, Summary: "delete load balancer " + p.Name(), Request: DeleteLoadBalancer{p.resource()}})
	}
	if len(frontends) > 0 {
		// No other Service can then be thought to need the rules that name it.
		needs.Exclusive = frontends[0].ID
	}
	p.plan.Declare(needs, gone)
	if p.removeFrontends(frontends, gone); p.Goal == plan.Release {
		// The tags go too, or tearing the cluster down would delete it after all.
		balancer.Retag(p.plan, "the load balancer", p.ID, p.Tags, nil, p.Tags.OwnersKeys(), p.plan.All()...)
	}
}

func (p *planner) groupsWhere(match func(resource.SecurityGroup) bool) []resource.SecurityGroup {
	return slices.DeleteFunc(slices.Clone(p.AllGroups.Value), func(group resource.SecurityGroup) bool { return !match(group) })
}

// planRelease takes the nodes out, since their ports pass to other Services. The listeners stay for the next owner.
// An adopted load balancer also loses the groups that the Service added, unless they are its last. It returns the frontends that are then free.
func (p *planner) planRelease(frontends []resource.SecurityGroup) (free []resource.SecurityGroup, detached plan.ID) {
	pools := targets.Planner{Plan: p.plan, Nodes: p.Nodes}
	pools.Add(targets.Pool{Name: p.Label(), Owner: p.Service.UID, Observed: p.Instances, Spares: func(t model.Target) bool { return !p.Nodes.Has(t.ID) }}, 0, 0)

	staying := slices.DeleteFunc(slices.Clone(p.State.SecurityGroups), func(id string) bool {
		return slices.Contains(resource.IDsOf(frontends), id) || p.Record.Parts.Get(id).Kind == balancer.PartAttachment
	})
	if p.created() || len(staying) == 0 {
		staying = p.State.SecurityGroups
	}
	if len(staying) < len(p.State.SecurityGroups) {
		detached = p.plan.Add(plan.Op{Subject: plan.Firewall, Action: plan.Remove, Summary: "take Fairlead's security groups off the load balancer", Request: SetSecurityGroups{p.resource(), staying}})
	}
	return slices.DeleteFunc(slices.Clone(frontends), func(group resource.SecurityGroup) bool { return slices.Contains(staying, group.ID) }), detached
}

// withdrawal asks for no rules, in every shared group that may hold some of the
// Service's. It goes by the rules themselves, in case the record of them is lost.
func (p *planner) withdrawal(frontends []resource.SecurityGroup) (needs model.Needs) {
	own := resource.IDsOf(frontends)
	for _, group := range p.AllGroups.Value {
		if slices.ContainsFunc(group.Entries, func(e model.RuleEntry) bool { return slices.Contains(own, e.Peer.ID) && isCPARule(e, e.Peer.ID) }) {
			needs.Inherits = inheritedRules(frontends...)
			needs.Add(group.ID)
		} else if slices.ContainsFunc(group.Entries, func(e model.RuleEntry) bool {
			return e.Ours && (slices.Contains(own, e.Peer.ID) || slices.Contains(p.State.SecurityGroups, e.Peer.ID))
		}) {
			needs.Add(group.ID)
		}
	}
	return needs
}
