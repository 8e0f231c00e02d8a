package localdo

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

func (c *Cloud) attach(addresses []netip.Addr, host network.Host) {
	for _, address := range addresses {
		c.network.Attach(address.String(), host)
	}
}

func (c *Cloud) detach(addresses []netip.Addr) {
	for _, address := range addresses {
		c.network.Detach(address.String())
	}
}

// dropletHost puts the droplet's power switch and firewalls in front of what runs on it.
func (c *Cloud) dropletHost(d *droplet) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		c.mu.Lock()
		host, err := d.host, c.checkArrival(d, flow)
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		if host == nil {
			return nil, network.Refused("nothing runs on droplet %s", d.name)
		}
		return host(ctx, flow)
	}
}

func (c *Cloud) checkArrival(d *droplet, flow network.Flow) error {
	if d.status != statusActive {
		return network.Refused("droplet %s is %s", d.name, d.status)
	}
	from := c.identify(Source{Address: flow.From})
	if !c.permits(d, packet{protocol: flow.Protocol(), port: flow.Port, peer: from}) {
		return network.Refused("no firewall of droplet %s admits %s to port %d", d.name, from.Address, flow.Port)
	}
	return nil
}

// hop is the way to one backend.
type hop struct {
	address string
	flow    network.Flow
	probe   network.Flow
	// front is set if the load balancer ends TLS on the way.
	front *tls.Config
}

// loadBalancerHost ends TLS with uploaded certificates. Otherwise it relays bytes
// untouched: it adds no PROXY header and does not read HTTP.
func (c *Cloud) loadBalancerHost(lb *loadBalancer) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		flow.From = cmp.Or(flow.From, Internet)
		hops, check, err := c.openHops(lb, flow)
		if err != nil {
			return nil, err
		}
		healthy := c.healthyHops(ctx, hops, check)
		if len(healthy) == 0 {
			return nil, network.Refused("load balancer %s has no healthy backend that admits the flow", lb.id)
		}

		c.mu.Lock()
		next := healthy[lb.flowsServed%len(healthy)]
		lb.flowsServed++
		c.mu.Unlock()
		backend, err := c.network.Deliver(ctx, next.address, next.flow)
		if err != nil || next.front == nil {
			return backend, err
		}
		return network.EndTLS(next.front, backend)
	}
}

// openHops returns the backends that would let the flow in, and how to probe them.
func (c *Cloud) openHops(lb *loadBalancer, flow network.Flow) ([]hop, godo.HealthCheck, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	check := *lb.settings.HealthCheck
	if !lb.acceptsClient(flow.From) {
		return nil, check, network.Refused("load balancer %s does not accept %s", lb.id, flow.From)
	}
	rules := lists.Where(lb.settings.ForwardingRules, func(rule godo.ForwardingRule) bool {
		return listenerOf(rule) == listener{udp: flow.UDP, port: flow.Port}
	})
	if len(rules) == 0 {
		return nil, check, network.Refused("load balancer %s has no rule for %s port %d", lb.id, strings.ToUpper(flow.Protocol()), flow.Port)
	}

	var front *tls.Config
	if pair, ok := c.keyPairs[rules[0].CertificateID]; ok {
		front = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	var hops []hop
	for _, d := range c.backends(lb) {
		address := d.private
		onward := network.Flow{From: lb.private, To: d.private.String(), Port: rules[0].TargetPort, UDP: rules[0].TargetProtocol == "udp"}
		if lb.passesThrough() {
			address, onward = lb.passThroughAddress(d, flow), flow
		}
		if address.IsValid() && c.checkArrival(d, onward) == nil {
			probe := network.Flow{From: lb.private, To: d.private.String(), Port: check.Port}
			hops = append(hops, hop{address.String(), onward, probe, front})
		}
	}
	return hops, check, nil
}

// passThroughAddress is the interface on which the droplet gets the client's own
// packets. It is invalid if the droplet has none that fits.
func (lb *loadBalancer) passThroughAddress(d *droplet, flow network.Flow) netip.Addr {
	switch {
	case lb.isInternal():
		return d.private
	case flow.To == lb.ipv6.String():
		return d.ipv6
	default:
		return d.public
	}
}

// acceptsClient lets the deny list win; an empty allow list allows everyone.
func (lb *loadBalancer) acceptsClient(client netip.Addr) bool {
	if lb.isInternal() && !PrivateRange.Contains(client) {
		return false
	}
	holdsClient := func(entry string) bool {
		_, text, _ := strings.Cut(entry, ":")
		return rangeHolds(text, client)
	}
	sources := lb.settings.Firewall
	return !slices.ContainsFunc(sources.Deny, holdsClient) && (len(sources.Allow) == 0 || slices.ContainsFunc(sources.Allow, holdsClient))
}

// healthyHops probes now, so health has no history and the thresholds play no
// part. An https check only connects, as no backend here speaks TLS.
func (c *Cloud) healthyHops(ctx context.Context, hops []hop, check godo.HealthCheck) []hop {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(check.ResponseTimeoutSeconds)*time.Second)
	defer cancel()
	var path string
	if check.Protocol == "http" {
		path = check.Path
	}

	failures := make([]error, len(hops))
	var probes sync.WaitGroup
	for i, h := range hops {
		probes.Go(func() { failures[i] = c.network.Probe(ctx, h.probe, path) })
	}
	probes.Wait()

	var healthy []hop
	for i, h := range hops {
		if failures[i] == nil {
			healthy = append(healthy, h)
		}
	}
	return healthy
}
