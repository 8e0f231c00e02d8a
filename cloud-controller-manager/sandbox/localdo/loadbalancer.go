package localdo

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

type loadBalancer struct {
	id      string
	status  string
	created time.Time
	tags    []string
	// settings is the last accepted request, with every default filled in.
	settings godo.LoadBalancerRequest

	// ipv4 and ipv6 are reserved at creation and published on first becoming active.
	ipv4, ipv6 netip.Addr
	published  bool
	// private is where its own connections to droplets come from.
	private netip.Addr

	provisioning *time.Timer
	lastChange   time.Time
	flowsServed  int
}

// LoadBalancers returns copies of the true state, oldest first: nothing is
// hidden, and lists are in the order in which they were written.
func (c *Cloud) LoadBalancers() []godo.LoadBalancer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return lists.Map(c.loadBalancers, c.trueState)
}

// LoadBalancer is LoadBalancers for one ID.
func (c *Cloud) LoadBalancer(id string) (godo.LoadBalancer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lb := c.loadBalancer(id)
	if lb == nil {
		return godo.LoadBalancer{}, false
	}
	return c.trueState(lb), true
}

// EditLoadBalancer changes some settings through the console and keeps the rest.
func (c *Cloud) EditLoadBalancer(ctx context.Context, id string, edit func(*godo.LoadBalancerRequest)) error {
	current, ok := c.LoadBalancer(id)
	if !ok {
		return fmt.Errorf("no load balancer %s", id)
	}
	// AsRequest fills both halves of each exclusive pair.
	request := current.AsRequest()
	request.SizeSlug = ""
	if request.Tag != "" {
		request.DropletIDs = nil
	}
	edit(request)
	_, _, err := c.Console().LoadBalancers.Update(ctx, id, request)
	return err
}

// SetLoadBalancerStatus holds a load balancer at "new", "active" or "errored";
// only an active one takes traffic. An address, once published, stays. It
// panics if there is no such load balancer.
func (c *Cloud) SetLoadBalancerStatus(id, status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lb := c.loadBalancer(id)
	if lb == nil {
		panic("localdo: no load balancer " + id)
	}
	c.setStatus(lb, status)
}

// FinishProvisioning makes every "new" load balancer active now.
func (c *Cloud) FinishProvisioning() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, lb := range c.loadBalancers {
		if lb.status == statusNew {
			c.setStatus(lb, statusActive)
		}
	}
}

func (c *Cloud) loadBalancer(id string) *loadBalancer {
	return lists.First(c.loadBalancers, func(lb *loadBalancer) bool { return lb.id == id })
}

func (c *Cloud) reserveAddresses(lb *loadBalancer) {
	lb.private = c.addresses.nextPrivate()
	switch {
	case lb.settings.IP != "":
		lb.ipv4 = netip.MustParseAddr(lb.settings.IP)
	case lb.isInternal():
		lb.ipv4 = lb.private
	default:
		lb.ipv4 = c.addresses.nextPublic()
	}
	if lb.settings.NetworkStack == godo.LoadBalancerNetworkStackDualstack {
		lb.ipv6 = c.addresses.nextIPv6()
	}
}

func (c *Cloud) provision(lb *loadBalancer) {
	if c.options.ProvisionTime <= 0 {
		c.setStatus(lb, statusActive)
		return
	}
	lb.provisioning = time.AfterFunc(c.options.ProvisionTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if lb.provisioning != nil { // It may have been stopped while this waited for the lock.
			c.setStatus(lb, statusActive)
		}
	})
}

func (lb *loadBalancer) stopProvisioning() {
	if lb.provisioning != nil {
		lb.provisioning.Stop()
		lb.provisioning = nil
	}
}

func (c *Cloud) setStatus(lb *loadBalancer, status string) {
	lb.stopProvisioning()
	lb.status = status
	if status != statusActive {
		c.detach(lb.frontAddresses())
		return
	}
	lb.published = true
	c.attach(lb.frontAddresses(), c.loadBalancerHost(lb))
}

func (lb *loadBalancer) frontAddresses() []netip.Addr {
	return lists.Where([]netip.Addr{lb.ipv4, lb.ipv6}, netip.Addr.IsValid)
}

func (lb *loadBalancer) isInternal() bool {
	return lb.settings.Network == godo.LoadBalancerNetworkTypeInternal
}

func (lb *loadBalancer) passesThrough() bool {
	return lb.settings.Type == godo.LoadBalancerTypeRegionalNetwork
}

func (c *Cloud) backends(lb *loadBalancer) []*droplet {
	if lb.settings.Tag == "" {
		return lists.Map(lb.settings.DropletIDs, c.droplet)
	}
	return lists.Where(c.dropletsTagged(lb.settings.Tag), func(d *droplet) bool { return canReach(lb.settings, d) })
}

func canReach(settings godo.LoadBalancerRequest, d *droplet) bool {
	return d.region.slug == settings.Region && d.vpc == settings.VPCUUID
}
