package nlb

import (
	"cmp"
	"fmt"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// planRemoval removes what belongs to the members, in the order that AWS demands:
// load balancer or listeners, rules, target groups, security groups.
func (p *planner) planRemoval() {
	if p.LoadBalancer == nil {
		m := p.Owner
		p.LoadBalancer = &LoadBalancer{Member: m, State: elbtypes.LoadBalancer{LoadBalancerName: new(model.DefaultName(m.Service))}}
	}
	if !p.planLinkRemoval() {
		return
	}
	p.failed(p.SearchErr)
	if p.plan.Fail(plan.Firewall, p.AllGroups.Err); p.Goal == plan.Leave {
		p.releaseBackend(p.plan.Declare(model.Needs{}))
		return
	}
	// Without the load balancer, there would be no telling what was behind it.
	if p.failed(cmp.Or(p.ForwardingErr, p.Security.Err)) || p.Goal == plan.Release && p.AllGroups.Err != nil {
		return
	}
	for _, part := range p.Unseen {
		p.failed(resource.NotYetVisible(part.Name))
	}

	frontends := p.groupsWhere(func(group resource.SecurityGroup) bool {
		return p.IsFrontendOf(group) || group.ID == p.Security.Value.Frontend.ID || p.Record.Parts.Get(group.Name).State == model.PartRemoving
	})
	// One that was made for the Service stays whole, for its next owner. An adopted one loses what the Service added.
	// TLS settings that came with it are not such an addition.
	stays := func(l *Listener) bool {
		return p.Goal == plan.Release && (p.created() || !p.owns(l) || l.Protocol == spec.TLS && spec.Encryption.KeptIn(p.Record.Claim))
	}
	unused := slices.DeleteFunc(p.OwnGroups(), func(g *TargetGroup) bool {
		return slices.ContainsFunc(p.Listeners, func(l *Listener) bool {
			return stays(l) && slices.ContainsFunc(p.released(l), func(to Forward) bool { return to.ARN == g.ARN() })
		})
	})
	var marked, detached []plan.ID
	for _, group := range unused {
		id := p.markForRemoval(group)
		if marked = append(marked, id); id != 0 || p.plan.Parts.Get(group.Name()).State == model.PartPlanned {
			p.plan.Parts.Put(group.part(0, model.PartRemoving, 0))
		}
	}
	for _, group := range frontends {
		// It has been seen, so from now on its absence is real.
		if part := p.plan.Parts.Get(group.Name); part.Seconds > 0 {
			part.Seconds = 0
			p.plan.Parts.Put(part)
		}
	}
	switch {
	case p.Goal == plan.Release:
		for _, l := range p.Listeners {
			if !stays(l) {
				detached = append(detached, p.deleteListener(l.ARN(), l.Number(), marked...))
			} else if left := p.released(l); len(left) < len(l.Forwards()) {
				detached = append(detached, p.plan.Add(plan.Op{Action: plan.Remove, Summary: fmt.Sprint("take the Service's target groups off port ", l.Number()),
					Request: PutListener{Resource: plan.Resource(l.ARN()), LoadBalancer: p.ARN, Port: l.Number(), Settings: settingsOf(l), Action: actionOf(l.action().Sticky, left...)}}, marked...))
			}
		}
		frontends, detached = p.detachGroups(frontends, detached)
	case p.LB != nil:
		request := DeleteLoadBalancer{Resource: plan.Resource(p.ARN), HadEndpointService: p.Link != nil && p.Link.Ours}
		for _, group := range unused {
			request.TargetGroups = append(request.TargetGroups, group.ARN())
		}
		detached = append(detached, p.plan.Add(plan.Op{Action: plan.Remove, Summary: "delete load balancer " + p.Name(), Request: request}, marked...))
	}

	p.plan.Declare(p.withdrawal(frontends), detached...)
	for _, group := range unused {
		p.planRemovalOf(group, nil, detached...)
	}
	for _, group := range p.OwnGroups() {
		if p.Goal == plan.Release && group.OfPods() {
			p.releaseGates(group)
		}
	}
	for _, group := range frontends {
		balancer.RemoveFrontend(p.plan, group, detached...)
	}
	all := p.plan.All()
	p.releaseBackend(detached...)
	if p.Goal == plan.Release {
		// The tags go too, or tearing the cluster down would delete it after all.
		var left resource.Tags
		restricted := p.Spec.Access.Restricted() || p.anyMember(func(m *Member) bool { return m.Spec.Access.Restricted() })
		if len(p.State.SecurityGroups) == 0 && restricted && (p.created() || spec.Sources.KeptIn(p.Record.Claim)) {
			left = resource.Tags{resource.TagRestricted: "true"}
		}
		balancer.Retag(p.plan, "the load balancer", p.ARN, p.Tags, left, p.Tags.OwnersKeys(), all...)
	}
}

// released returns what a listener that stays is left with. One that came with
// the load balancer loses the groups that were waiting to take its port over.
func (p *planner) released(l *Listener) []Forward {
	return slices.DeleteFunc(l.Forwards(), func(to Forward) bool { return !p.created() && !p.owns(l) && to.Weight == 0 && p.own(to.ARN) != nil })
}

func (p *planner) releaseBackend(after ...plan.ID) {
	for _, backend := range p.groupsWhere(p.IsBackend) {
		p.plan.Add(plan.Op{Subject: plan.Firewall, Action: plan.Remove, Summary: "let go of the shared security group " + backend.ID, Request: ReleaseBackend{plan.Resource(backend.ID)}}, after...)
	}
}

func (p *planner) groupsWhere(match func(resource.SecurityGroup) bool) []resource.SecurityGroup {
	return slices.DeleteFunc(slices.Clone(p.AllGroups.Value), func(group resource.SecurityGroup) bool { return !match(group) })
}

// detachGroups takes our groups off a load balancer that stays, once its listeners have gone. It returns
// the frontend groups that are then free, and the operations to wait for. AWS lets none lose its last group.
func (p *planner) detachGroups(frontends []resource.SecurityGroup, detached []plan.ID) ([]resource.SecurityGroup, []plan.ID) {
	staying := p.State.SecurityGroups
	detach := func(groups []resource.SecurityGroup) {
		if rest := slices.DeleteFunc(slices.Clone(staying), func(id string) bool { return slices.Contains(resource.IDsOf(groups), id) }); len(rest) > 0 {
			staying = rest
		}
	}
	isBackend := func(group resource.SecurityGroup) bool {
		return p.IsBackend(group) || group.ID == p.settings.GivenBackend() && (p.created() || p.Record.Parts.Get(group.ID).Kind == balancer.PartAttachment)
	}
	if detach(p.groupsWhere(isBackend)); !p.created() {
		detach(frontends)
	}
	if len(staying) < len(p.State.SecurityGroups) {
		detached = append(detached, p.plan.Add(plan.Op{Subject: plan.Firewall, Action: plan.Remove, Summary: "take Fairlead's security groups off the load balancer",
			Request: p.groupsRequest(staying, "")}, detached...))
	}
	return slices.DeleteFunc(frontends, func(group resource.SecurityGroup) bool { return slices.Contains(staying, group.ID) }), detached
}

// withdrawal asks for no rules, in every shared group that may hold some of the
// Service's. It goes by the rules themselves, in case the record of them is lost.
func (p *planner) withdrawal(frontends []resource.SecurityGroup) (needs model.Needs) {
	inherited := inheritedRules(p.Name(), false, resource.IDsOf(frontends)...)
	for _, group := range p.AllGroups.Value {
		switch {
		case group.Tags[resource.TagRole] != "", resource.GeneratedName.MatchString(group.Name):
			// It is one Service's or one node's alone.
		case slices.ContainsFunc(group.Entries, func(e model.RuleEntry) bool { return isInherited(e, inherited) }):
			needs.Inherits = inheritedRules(p.Name(), true, resource.IDsOf(frontends)...)
			needs.Add(group.ID)
		case slices.ContainsFunc(group.Entries, func(e model.RuleEntry) bool { return e.Ours }):
			needs.Add(group.ID)
		}
	}
	return needs
}
