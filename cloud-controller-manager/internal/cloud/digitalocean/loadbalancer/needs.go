package loadbalancer

import (
	"cmp"
	"slices"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

var anywhere = []model.Peer{model.AnyIPv4, model.AnyIPv6}

// OutboundRules let all traffic out. A droplet's first firewall blocks whatever
// it does not list, in both directions.
func OutboundRules() []model.Rule {
	var rules []model.Rule
	for _, protocol := range []model.Protocol{model.TCP, model.UDP, model.ICMP} {
		for _, peer := range anywhere {
			rules = append(rules, model.Rule{Outbound: true, Protocol: protocol, Peer: peer})
		}
	}
	return rules
}

// Assume puts rules in the public-access firewall. Its rules carry no mark, so
// those of the previous controller are picked out once, when we first see it.
func (c *Cluster) Assume(service *v1.Service) (assumed firewall.Assumed) {
	var certain []model.Rule
	switch {
	case c.FirewallName == "":
	case service == nil:
		certain = OutboundRules()
	case service.Spec.Type == v1.ServiceTypeNodePort && keyFirewallManaged.Get(annotations.NewReader(service.Annotations)):
		certain = nodePortRules(service)
	case service.Spec.Type == v1.ServiceTypeLoadBalancer:
		return assumeLoadBalancer(service)
	}
	if len(certain) > 0 {
		assumed.Rules.Add(c.FirewallName, certain...)
		assumed.Inherits = func(rule model.Rule) bool { return slices.Contains(certain, rule) }
	}
	return assumed
}

func assumeLoadBalancer(service *v1.Service) firewall.Assumed {
	id, claimed := KeyID.Get(annotations.NewReader(service.Annotations)), model.ClaimedID(service)
	assumed := firewall.Assumed{Inherits: func(rule model.Rule) bool {
		sources := append([]model.Peer{{Kind: model.PeerLoadBalancer, ID: id}}, anywhere...)
		if claimed != "" {
			// Fairlead wrote rules for it, and their record is lost.
			sources = append(sources, allowedPeers(&godo.LBFirewall{Allow: parseAllowList(service, annotations.NewReader(service.Annotations))})...)
		}
		return rule.Ports.From == rule.Ports.To && model.MayUse(service, rule) && slices.Contains(sources, rule.Peer)
	}}
	if id == "" && claimed == "" && len(service.Status.LoadBalancer.Ingress) == 0 {
		return assumed // It has never been served.
	}
	// Without an ID it could be any load balancer, if it is Fairlead that served the Service.
	anyID := id == "" && claimed == "" && model.WasServed(service)
	assumed.MayNeed = func(rule model.Rule) bool {
		if rule.Peer.Kind == model.PeerLoadBalancer && !anyID {
			return rule.Peer.ID == id || rule.Peer.ID == claimed
		}
		return model.MayUse(service, rule)
	}
	return assumed
}

func nodePortRules(service *v1.Service) []model.Rule {
	var rules []model.Rule
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 && port.Protocol != v1.ProtocolSCTP {
			rules = append(rules, model.Allow(model.ProtocolOf(port.Protocol), model.Port(int(port.NodePort)), anywhere...)...)
		}
	}
	return rules
}

// needs opens the nodes to a load balancer with the given settings.
func (l *LoadBalancer) needs(settings *godo.LoadBalancerRequest) (needs model.Needs) {
	self := model.Peer{Kind: model.PeerLoadBalancer, ID: l.State.ID}
	sources := []model.Peer{self}
	if typeOf(l.State) == RegionalNetwork && networkOf(l.State) == external {
		// Packets arrive with their clients' addresses.
		sources = allowedPeers(settings.Firewall)
	}

	var rules []model.Rule
	for _, rule := range settings.ForwardingRules {
		rules = append(rules, model.Allow(transportOf(rule), model.Port(rule.TargetPort), sources...)...)
	}
	if check := settings.HealthCheck; check != nil {
		rules = append(rules, model.Allow(model.TCP, model.Port(check.Port), self)...)
	}
	if l.FirewallName != "" {
		needs.Add(l.FirewallName, rules...)
	}
	return needs
}

// Nobody is an allow list that admits no real client. An empty one would admit all.
var Nobody = []string{"ip:192.0.2.0"}

// narrowed admits only the clients that both lists do.
func narrowed(current, wanted *godo.LBFirewall) *godo.LBFirewall {
	current = cmp.Or(current, &godo.LBFirewall{})
	access := &godo.LBFirewall{Allow: current.Allow, Deny: model.Unique(slices.Concat(current.Deny, wanted.Deny))}
	if len(wanted.Allow) == 0 {
		return access
	}
	access.Allow = nil
	for _, rule := range model.CommonRules(model.Allow("", model.Ports{}, allowedPeers(wanted)...), model.Allow("", model.Ports{}, allowedPeers(current)...)) {
		access.Allow = append(access.Allow, godo.CIDRSourceFirewall(rule.Peer.ID))
	}
	if len(access.Allow) == 0 {
		access.Allow = Nobody
	}
	return access
}

func allowedPeers(access *godo.LBFirewall) []model.Peer {
	if access == nil || len(access.Allow) == 0 {
		return anywhere
	}
	var peers []model.Peer
	for _, rule := range access.Allow {
		if prefix, ok := accessRange(rule); ok {
			peers = append(peers, model.RangePeer(prefix))
		}
	}
	return peers
}
