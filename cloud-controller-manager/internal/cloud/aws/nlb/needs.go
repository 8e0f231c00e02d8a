package nlb

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// needs asks for the rules on the frontend group and on the targets' groups. What it cannot
// work out, it leaves as the record has it.
func (p *planner) needs(routes []*route, at placed) model.Needs {
	a := p.access
	if a == nil {
		return model.Needs{KeepPrevious: true, Inherits: inheritedRules(p.Name(), p.Tags.Maker() == resource.CPA)}
	}
	needs := model.Needs{Exclusive: a.frontend, KeepPrevious: p.Frozen || p.ForwardingErr != nil, Inherits: inheritedRules(p.Name(), p.Tags.Maker() == resource.CPA, a.frontend)}
	if a.sourceIsShared {
		needs.Source = a.source
	}
	if p.Superseded {
		p.Narrow(p.plan, &needs, p.Security.Value.Frontend)
	}
	for _, m := range p.Members {
		if p.Frozen {
			break
		}
		if p.noteUnenforced(m, routes); a.frontend == "" {
			continue
		}
		for _, port := range p.portsFor(m) {
			for _, protocol := range transports(port.Listener) {
				needs.Add(a.frontend, model.Allow(protocol, model.Port(int(port.Port.Port)), m.Clients(at.dualStack)...)...)
			}
		}
		needs.Add(a.frontend, m.PathMTURules(at.dualStack)...)
	}

	for _, r := range routes {
		if r.group.Foreign {
			continue
		}
		if r.rules, r.rulesErr = p.targetRules(r, at); r.rulesErr != nil {
			done := p.as(r.Member)
			p.plan.Fail(plan.Firewall, r.rulesErr)
			done()
		}
		for group, rules := range r.rules {
			needs.Add(group, rules...)
		}
		// Targets outlast a list of nodes that looks wrong, and so must their rules.
		needs.KeepPrevious = needs.KeepPrevious || r.rulesErr != nil || !r.group.OfPods() && (p.Nodes.Partial || len(r.SelectedNodes(p.Nodes)) == 0)
	}
	return needs
}

// admitted takes effect once the route's targets admit the load balancer.
func (p *planner) admitted(r *route) plan.ID {
	if p.access == nil {
		return p.plan.Fail(plan.Firewall, p.Security.Err)
	}
	return p.plan.Admitted(r.rules, p.plan.Fail(plan.Firewall, r.rulesErr), p.access.set)
}

// byAddress reports whether the targets' rules must name addresses, for want of a group to name.
func (p *planner) byAddress() bool {
	return len(p.State.SecurityGroups) == 0 || p.Tags.Maker() == resource.CPA && p.access.source == ""
}

// targetRules opens the security groups of a route's targets to the load balancer.
func (p *planner) targetRules(r *route, at placed) (rules model.RulesByGroup, _ error) {
	a := p.access
	if p.LeaveNodeGroups || r.Spec.Access.LeaveTargets && a.frontend == "" || p.byAddress() && p.Frozen || !p.byAddress() && a.source == "" {
		return nil, nil
	}
	if p.byAddress() && p.Subnets.Err != nil {
		return nil, p.Subnets.Err
	}
	ports, groups := []int{int(sdk.ToInt32(r.group.Port))}, p.NodeGroups[r.Member]
	if source := r.PodSource(r.port, r.group); r.group.OfPods() {
		ports, groups = nil, p.PodGroups[source]
		for _, pod := range p.Pods[source].Value {
			if !slices.Contains(ports, pod.Port) {
				ports = append(ports, pod.Port)
			}
		}
	}
	var openings []opening
	for _, port := range ports {
		openings = append(openings, r.openings(port, !p.Frozen && !r.old, at.changing)...)
	}

	errs := []error{groups.Err}
	for _, group := range groups.Value {
		if p.byAddress() {
			rules.Add(group.ID, p.addressRules(r.Member, openings, at)...)
			errs = append(errs, p.checkExclusive(r.Member, group, openings))
		} else {
			rules.Add(group.ID, a.rulesFor(openings, group)...)
		}
		if at.changing && a.formerSource != "" {
			rules.Add(group.ID, (&attachment{source: a.formerSource, sourceIsShared: a.formerIsShared, allPorts: a.allPorts}).rulesFor(openings, group)...)
		}
	}
	return rules, errors.Join(errs...)
}

const needsGroup = "To shut other clients out, use a new load balancer that has a security group"

// noteUnenforced warns where the Service asks for a restriction that is not in our hands.
func (p *planner) noteUnenforced(m *Member, routes []*route) {
	defer p.as(m)()
	access, groups := m.Spec.Access, p.access
	hasGroups := len(p.State.SecurityGroups) > 0
	switch {
	case !access.Restricted():
	case len(access.Groups) > 0:
		p.caveat("the source ranges are not enforced: the groups in %s decide who is admitted. Put the ranges in those groups, or remove that annotation", spec.KeyGroups.Name())
	case len(groups.others) > 0:
		p.caveat("the source ranges may not hold: the load balancer's other security groups (%s) can admit more. Narrow their inbound rules, or detach them", strings.Join(groups.others, ", "))
	case groups.sourceAdmits:
		p.caveat("the source ranges may not hold: the backend security group %s has inbound rules, which can admit more. Remove those rules", groups.source)
	case hasGroups:
	case p.LeaveNodeGroups || access.LeaveTargets:
		p.caveat("the source ranges are not enforced: the load balancer has no security group, and Fairlead may not write to the targets'. Restrict the clients in the targets' security groups yourself")
	case p.State.IpAddressType == spec.DualStack:
		translated := v1.IPv6Protocol
		if m.Spec.Targets.Family == elbtypes.TargetGroupIpAddressTypeEnumIpv6 {
			translated = v1.IPv4Protocol
		}
		p.caveat("the source ranges are not enforced for %s clients: the load balancer has no security group, and they reach the targets from its own address. "+needsGroup, translated)
	case slices.ContainsFunc(routes, func(r *route) bool { return r.Member == m && !r.old && !r.preservesClientIP() }):
		p.caveat("the source ranges are not enforced: the load balancer has no security group, and the targets do not see the clients' addresses. " + needsGroup)
	case m.Spec.Targets.Kind == spec.IPTarget:
		p.caveat("the source ranges may not hold: the load balancer has no security group, and another Service may open the same port on these pods. " + needsGroup)
	}
}

// inheritedRules picks out the previous controller's rules for one load balancer alone.
// LBC's shared rules may serve its other load balancers, unless they name our frontend.
func inheritedRules(name string, madeByCPA bool, frontends ...string) []model.Inherited {
	inherited := []model.Inherited{{Description: cpaRulePrefix + "client=" + name}, {Description: cpaRulePrefix + "health=" + name}}
	if madeByCPA {
		inherited = append(inherited, model.Inherited{Description: cpaRulePrefix + "mtu"})
	}
	for _, id := range frontends {
		if id != "" && !model.IsPlaceholder(id) {
			inherited = append(inherited, model.Inherited{Description: lbcRuleDescription, Peer: id})
		}
	}
	return inherited
}

func isInherited(entry model.RuleEntry, inherited []model.Inherited) bool {
	return slices.ContainsFunc(inherited, func(i model.Inherited) bool { return i.Matches(entry) })
}

// Assume holds rules only for a Service that shows signs of an NLB. Any
// other would keep the backend group's rules, and so the group, for ever.
func Assume(service *v1.Service, region string) firewall.Assumed {
	if service == nil || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return firewall.Assumed{}
	}
	served := service.Annotations[spec.KeyID.Name()] != "" || model.WasServed(service)
	hasNLB := slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(i v1.LoadBalancerIngress) bool { return strings.Contains(i.Hostname, ".elb."+region+".") })
	checkPort, _ := strconv.Atoi(strings.TrimSpace(service.Annotations[spec.KeyCheckPort.Name()]))
	hasBackends := served && spec.HasActions(annotations.NewReader(service.Annotations))
	// A health check may be on any port, and pods and other Services on any too.
	return firewall.Assumed{MayNeed: func(rule model.Rule) bool {
		return (served || hasNLB && rule.Peer.Kind == model.PeerRange) && (rule.Peer.Kind == model.PeerSecurityGroup && rule.Ports.From != rule.Ports.To ||
			hasBackends || rule.Protocol == model.ICMP || model.MayUse(service, rule) || podsMayUse(service, rule, served) || rule.Ports == model.Port(checkPort))
	}}
}

// podsMayUse reports whether a rule opens a port on which the Service's pods could be
// targets, now or until a switch to nodes is complete. A named port can be any.
func podsMayUse(service *v1.Service, rule model.Rule, mayHavePods bool) bool {
	says := func(key, value string) bool {
		return strings.EqualFold(strings.TrimSpace(service.Annotations[key]), value)
	}
	wantsPods := says(spec.KeyTargetType.Name(), string(spec.IPTarget)) || says(spec.KeyType.Name(), "nlb-ip")
	return rule.Ports.From == rule.Ports.To && slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
		return wantsPods && port.TargetPort.Type == intstr.String || (wantsPods || mayHavePods) && port.TargetPort.IntValue() == rule.Ports.From
	})
}
