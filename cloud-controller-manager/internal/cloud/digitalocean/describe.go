package digitalocean

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// Describe implements trace.Cloud. Within a snapshot, all Services share one listing of each kind.
func (a *account) Describe(ctx context.Context, id string, service *v1.Service) (trace.LoadBalancer, error) {
	state, err := a.readLoadBalancer(ctx, id)
	if err != nil {
		return trace.LoadBalancer{}, err
	}
	lb := trace.LoadBalancer{
		Name: state.Name, Kind: cmp.Or(state.Type, godo.LoadBalancerTypeRegional), State: loadbalancer.StateOf(state),
		Addresses: slices.DeleteFunc([]string{state.IP, state.IPv6}, func(address string) bool { return address == "" }),
		Internal:  state.Network == godo.LoadBalancerNetworkTypeInternal, IPv6: state.IPv6 != "",
		Firewalls: model.ReadOf(trace.Firewalls{accessOf(state)}, nil),
		Unseen:    []string{"the results of DigitalOcean's health checks"},
	}
	passesThrough := lb.Kind == godo.LoadBalancerTypeRegionalNetwork

	droplets, dropletsErr := calls.Once(ctx, fmt.Sprint("droplets ", model.Unique(state.DropletIDs)), func() ([]godo.Droplet, error) {
		return a.droplets(ctx, state.DropletIDs)
	})
	lb.VPC = vpcOf(droplets)
	lb.Self = trace.Party{Ranges: lb.VPC, Names: []model.Peer{loadBalancerPeer(state.ID)}}
	firewalls, firewallsErr := a.firewalls.Do(ctx)
	if firewalls.Shrank {
		firewallsErr = &calls.Error{Op: "list firewalls", Kind: calls.Busy, Message: "the list is changing"}
	}
	described := make([]trace.Firewall, len(firewalls.Items))
	for i := range firewalls.Items {
		described[i] = describeFirewall(&firewalls.Items[i])
	}
	var targets []trace.Target
	for _, droplet := range droplets {
		t := describeDroplet(droplet, passesThrough && !lb.Internal)
		for i, fw := range firewalls.Items {
			if covers(fw, droplet) {
				t.Firewalls.Value = append(t.Firewalls.Value, described[i])
			}
		}
		t.Firewalls.Err = firewallsErr
		targets = append(targets, t)
	}

	for _, rule := range state.ForwardingRules {
		if !trace.HasPort(service, rule.EntryPort) {
			continue
		}
		pool := trace.Pool{Targets: model.ReadOf(slices.Clone(targets), dropletsErr), PassesThrough: passesThrough}
		for i := range pool.Targets.Value {
			pool.Targets.Value[i].Port = rule.TargetPort
		}
		if check := state.HealthCheck; check != nil {
			pool.Check = trace.Check{Protocol: strings.ToUpper(check.Protocol), Port: check.Port, Path: check.Path}
		}
		if passesThrough {
			pool.Preserved.Value = trace.Everyone
		}
		l := trace.Listener{Port: rule.EntryPort, Protocol: strings.ToUpper(rule.EntryProtocol), Transports: []model.Protocol{model.TCP}, Pools: []trace.Pool{pool}}
		if l.EndsQUIC = l.Protocol == "HTTP3"; l.Protocol == "UDP" {
			l.Transports = []model.Protocol{model.UDP}
		}
		if id := rule.CertificateID; id != "" {
			expiries, err := uploads{account: a}.Expiries(ctx, []string{id})
			l.Certificates = model.ReadOf([]trace.Certificate{{ID: id, Expires: expiries[id]}}, err)
		}
		lb.Listeners.Value = append(lb.Listeners.Value, l)
	}
	return lb, nil
}

// accessOf describes the allow and deny rules of the load balancer itself. They are for all ports, and inbound only.
func accessOf(state *godo.LoadBalancer) trace.Firewall {
	access := cmp.Or(state.Firewall, &godo.LBFirewall{})
	rules := func(entries []string) (all []model.Rule) {
		for _, entry := range entries {
			_, source, _ := strings.Cut(entry, ":")
			all = append(all, model.Rule{Protocol: model.AllProtocols, Peer: addressPeer(source)})
		}
		return all
	}
	fw := trace.Firewall{Kind: "the load balancer's firewall", Allow: rules(access.Allow), Deny: rules(access.Deny)}
	if slices.Equal(access.Allow, loadbalancer.Nobody) {
		fw.Allow = nil
	}
	for _, anywhere := range []model.Peer{model.AnyIPv4, model.AnyIPv6} {
		if fw.Allow = append(fw.Allow, model.Rule{Outbound: true, Protocol: model.AllProtocols, Peer: anywhere}); len(access.Allow) == 0 {
			fw.Allow = append(fw.Allow, model.Rule{Protocol: model.AllProtocols, Peer: anywhere})
		}
	}
	return fw
}

func describeFirewall(fw *godo.Firewall) trace.Firewall {
	described := trace.Firewall{Kind: "firewall", Name: fw.Name}
	for _, rule := range rulesOf(fw) {
		into := &described.Allow
		if rule.deny {
			into, rule.deny = &described.Deny, false
		}
		*into = append(*into, ruleList{rule}.flatten()...)
		if p := rule.peers; len(p.Tags)+len(p.DropletIDs)+len(p.KubernetesIDs) > 0 {
			*into = append(*into, rule.withPeer(model.Peer{Kind: trace.PeerMachines, ID: "droplets by tag or ID"}))
		}
	}
	return described
}

func describeDroplet(droplet godo.Droplet, answersDirectly bool) trace.Target {
	t := trace.Target{ID: strconv.Itoa(droplet.ID)}
	private, _ := droplet.PrivateIPv4() // A droplet without networks has no address.
	public, _ := droplet.PublicIPv4()
	ipv6, _ := droplet.PublicIPv6()
	t.Address, _ = netip.ParseAddr(private)
	t.IPv4Only = answersDirectly && ipv6 == ""
	if droplet.Status != "active" {
		t.Idle = "the droplet's status is " + droplet.Status
	} else if answersDirectly && public == "" {
		t.Idle = "the droplet has no public IPv4 address to answer clients from"
	}
	return t
}

// vpcOf returns where the load balancer's private address must be. The API does not give the address itself.
func vpcOf(droplets []godo.Droplet) trace.Ranges {
	for _, droplet := range droplets {
		for _, network := range cmp.Or(droplet.Networks, &godo.Networks{}).V4 {
			address, err := netip.ParseAddr(network.IPAddress)
			if bits, _ := net.IPMask(net.ParseIP(network.Netmask).To4()).Size(); network.Type == "private" && err == nil && bits > 0 {
				return trace.Ranges{netip.PrefixFrom(address, bits).Masked()}
			}
		}
	}
	return trace.Private
}
