package classic

import (
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// The kinds of recorded parts, besides frontend groups. They are stored: never rename one.
const (
	// partSource is the security group that the nodes' rules name.
	partSource = "RuleSource"
	// partGuard is a group that cloud-provider-aws left in charge of who is admitted.
	partGuard = "Guard"
	// partPolicy is a policy of a listener that is being replaced.
	partPolicy = "ListenerPolicy"
)

// frontendPrefix is cloud-provider-aws's, so that either controller finds the other's group.
const frontendPrefix = "k8s-elb-"

// SecurityGroups are those of the load balancer itself.
type SecurityGroups struct {
	Attached []resource.SecurityGroup
	// Named and Extra are the IDs of the groups in the two annotations, in their order.
	Named, Extra []string
	// All is read only if NeedsAllGroups.
	All []resource.SecurityGroup
}

// NeedsAllGroups reports whether a frontend group could exist that the load balancer does not have.
func (o *Observation) NeedsAllGroups() bool {
	return len(o.Record.Parts.OfKind(balancer.PartSecurityGroup)) > 0
}

// frontendName has a digest unless the load balancer's own name is unique for all time.
func (l *LoadBalancer) frontendName() string {
	if l.Name() == model.DefaultName(l.Service) {
		return frontendPrefix + l.Name()
	}
	return frontendPrefix + l.Name() + "." + resource.Digest(l.ClusterID, string(l.Service.UID))
}

// frontendAmong returns the group that was made for this load balancer, by whichever owner, or the zero value.
func (l *LoadBalancer) frontendAmong(groups []resource.SecurityGroup) resource.SecurityGroup {
	for _, group := range groups {
		name, _, _ := strings.Cut(group.Name, ".")
		if byCPA := len(group.Tags.Clusters()) > 0; name == frontendPrefix+l.Name() && (byCPA || group.Tags[resource.TagRole] == resource.RoleFrontend || group.Name == l.frontendName()) {
			return group
		}
	}
	return resource.SecurityGroup{}
}

// isOwnFrontend reports whether a group was made for this very Service, and not for a load balancer that it has adopted.
func (m *Member) isOwnFrontend(group resource.SecurityGroup) bool {
	if group.Tags.Mark().By == resource.Fairlead {
		return group.Tags[resource.TagRole] == resource.RoleFrontend && m.Holds(group.Tags)
	}
	return group.Name == frontendPrefix+model.DefaultName(m.Service)
}

// access is the security groups that a load balancer is to have.
type access struct {
	groups []string
	// frontend holds the source ranges. It is zero if the user's groups do.
	frontend resource.SecurityGroup
	// guards are the groups that do, if no annotation or setting names them.
	guards []string
	// source is what the nodes' rules name.
	source string
	// made are the operations on the frontend, and set is the one that attaches the groups.
	made, set plan.ID
}

func (a *access) sourcePart() model.Part {
	return model.Part{Kind: partSource, Name: partSource, ID: a.source}
}

func (o *Observation) accessOf(l *LoadBalancer) *access {
	security, a := o.Security.Value, &access{}
	frontend := l.frontendAmong(security.Attached)
	// What else it has stays, unless the Service put it there. On one that was made for the Service, nobody else does.
	others := slices.DeleteFunc(resource.IDsOf(security.Attached), func(id string) bool {
		return id == frontend.ID || slices.Contains(security.Extra, id) || o.Record.Parts.Get(id).Kind == balancer.PartAttachment
	})
	// cloud-provider-aws may have had its groups from a setting that is gone, and an open frontend would admit more.
	var guards []string
	for _, part := range o.Record.Parts.OfKind(partGuard) {
		guards = append(guards, part.Name)
	}
	if frontend.ID == "" && l.Tags.Mark().By == resource.CPA {
		guards = model.Unique(others)
	}
	switch {
	case len(security.Named) > 0:
		a.groups = security.Named
	case o.created() && l.ClassicGroup != "":
		a.groups = []string{l.ClassicGroup}
	case o.created() && len(guards) > 0 && len(l.Spec.Access.Ranges)+len(l.Spec.Access.PrefixLists) == 0:
		a.groups, a.guards = guards, guards
	default:
		if a.frontend = frontend; frontend.ID == "" {
			a.frontend = l.NewFrontend(l.frontendName())
			a.frontend.ID = model.Placeholder(a.frontend.Name)
		}
		if a.groups = []string{a.frontend.ID}; !o.created() {
			a.groups = append(a.groups, others...)
		}
	}
	a.source, a.groups = a.groups[0], model.Unique(slices.Concat(a.groups, security.Extra))
	return a
}

// planAccess returns nil if the groups could not be read.
func (p *planner) planAccess() *access {
	switch attached := p.Security.Value.Attached; {
	case p.plan.Fail(plan.Firewall, p.Security.Err) != 0:
		return nil
	case p.frozen:
		return &access{groups: p.State.SecurityGroups, frontend: p.frontendAmong(attached), source: p.presentSource()}
	}
	a := p.accessOf(p.LoadBalancer)
	p.plan.Parts = slices.DeleteFunc(slices.Clone(p.plan.Parts), func(part model.Part) bool { return part.Kind == partGuard })
	for _, id := range a.guards {
		p.plan.Parts.Put(model.Part{Kind: partGuard, Name: id})
	}
	switch {
	case a.frontend.ID == "" || !p.exists():
	case model.IsPlaceholder(a.frontend.ID):
		p.plan.Parts.Put(model.Part{Kind: balancer.PartSecurityGroup, Name: a.frontend.Name, State: model.PartPlanned})
		a.made = p.CreateFrontend(p.plan, a.frontend, false)
	case !p.isOwnFrontend(a.frontend):
		a.made = p.InheritFrontend(p.plan, a.frontend)
	default:
		p.plan.Parts.Drop(a.frontend.Name)
		p.DropFrontendsTags(p.plan, a.frontend)
	}
	switch others := slices.DeleteFunc(slices.Clone(a.groups), func(id string) bool { return id == a.frontend.ID }); {
	case !p.Spec.Access.Restricted() || len(others) == 0:
	case a.frontend.ID == "":
		p.plan.Warn(model.Caveat, "the source ranges are not enforced: the load balancer's security groups (%s) decide who is admitted. Put the ranges in those groups", strings.Join(others, ", "))
	default:
		p.plan.Warn(model.Caveat, "the source ranges may not hold: the load balancer's other security groups (%s) can admit more. Narrow their inbound rules, or detach them", strings.Join(others, ", "))
	}
	return a
}

// presentSource is the attached group that the nodes' rules name now, or empty.
func (p *planner) presentSource() string {
	if recorded := p.Record.Parts.Get(partSource).ID; slices.Contains(p.State.SecurityGroups, recorded) {
		return recorded
	}
	return p.frontendAmong(p.Security.Value.Attached).ID
}

// planGroupSwap changes the groups once the new ones have their rules, so that the path is never closed.
func (p *planner) planGroupSwap(a *access) plan.ID {
	if a == nil || p.frozen || !p.exists() {
		return 0
	}
	for _, part := range p.plan.Parts.OfKind(balancer.PartAttachment) {
		if !slices.Contains(p.State.SecurityGroups, part.Name) {
			p.plan.Parts.Drop(part.Name)
		}
	}
	from, to := balancer.SortedList(p.State.SecurityGroups), balancer.SortedList(a.groups)
	if from == to {
		p.plan.Parts.Put(a.sourcePart())
		return 0
	}
	for _, id := range a.groups {
		if !p.created() && id != a.frontend.ID && !slices.Contains(p.State.SecurityGroups, id) {
			p.plan.Parts.Put(model.Part{Kind: balancer.PartAttachment, Name: id})
		}
	}
	after := a.made
	if a.source != p.presentSource() {
		after = p.plan.Admitted(p.needs(a, false).Rules, a.made, p.plan.Fail(plan.Firewall, p.NodeGroups.Err))
	}
	a.set = p.plan.Add(plan.Op{Subject: plan.Firewall, Summary: "set the load balancer's security groups", Settings: []plan.Setting{{Name: "security groups", From: from, To: to}},
		Puts: []model.Part{a.sourcePart()}, Drops: a.frontend.Name, Request: SetSecurityGroups{p.resource(), a.groups}}, after)
	return a.set
}

// unusedFrontends are the Service's own groups that the load balancer is not to have. AWS may
// hold on to a replaced one for a while, when only its record leads to it.
func (p *planner) unusedFrontends(a *access) (unused []resource.SecurityGroup) {
	security := p.Security.Value
	for _, group := range slices.Concat([]resource.SecurityGroup{p.frontendAmong(security.Attached)}, security.All) {
		own := p.isOwnFrontend(group) || group.ID == p.frontendAmong(security.Attached).ID || p.Record.Parts.Get(group.Name).State == model.PartRemoving
		if own && group.ID != "" && group.Name != a.frontend.Name && !slices.Contains(a.groups, group.ID) && !slices.Contains(resource.IDsOf(unused), group.ID) {
			unused = append(unused, group)
		}
	}
	return unused
}

func (p *planner) planUnusedFrontends(a *access) {
	if a == nil || p.frozen || !p.exists() {
		return
	}
	for _, part := range p.plan.Parts.OfKind(balancer.PartSecurityGroup) {
		if part.Name != a.frontend.Name && p.Now.After(part.Until()) {
			p.plan.Parts.Drop(part.Name)
		}
	}
	p.removeFrontends(p.unusedFrontends(a), a.set)
}

func (p *planner) removeFrontends(groups []resource.SecurityGroup, after ...plan.ID) {
	for _, group := range groups {
		p.plan.Parts.Put(model.Part{Kind: balancer.PartSecurityGroup, Name: group.Name, ID: group.ID, State: model.PartRemoving})
		balancer.RemoveFrontend(p.plan, group, after...)
	}
}
