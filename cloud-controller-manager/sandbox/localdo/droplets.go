package localdo

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const (
	standardSize = "s-2vcpu-4gb"
	gpuSize      = "gpu-h100x1-80gb"

	statusNew    = "new"
	statusActive = "active"
)

// DropletSpec describes a droplet to add.
type DropletSpec struct {
	Name string
	// Tags are created if they are missing.
	Tags []string
	GPU  bool
	// Private leaves the droplet without any public address.
	Private bool
	IPv6    bool
	// Host is what runs on the droplet. With nil, every port refuses.
	Host network.Host
	// Region and VPC default to Region and its default VPC. A load balancer
	// accepts only droplets that share both with it.
	Region, VPC string
}

type droplet struct {
	id      int
	name    string
	status  string
	created time.Time
	gpu     bool
	region  *region
	vpc     string
	tags    []string
	host    network.Host

	private, public, ipv6 netip.Addr
}

// AddDroplet starts a droplet. It panics if the region is unknown.
func (c *Cloud) AddDroplet(spec DropletSpec) godo.Droplet {
	home := findRegion(cmp.Or(spec.Region, Region))
	if home == nil {
		panic("localdo: no region " + spec.Region)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addDroplet(spec, home)
}

func (c *Cloud) addDroplet(spec DropletSpec, home *region) godo.Droplet {
	c.lastDropletID++
	d := &droplet{
		id:      c.lastDropletID,
		name:    cmp.Or(spec.Name, fmt.Sprintf("droplet-%d", c.lastDropletID)),
		status:  statusActive,
		created: time.Now(),
		gpu:     spec.GPU,
		region:  home,
		vpc:     cmp.Or(spec.VPC, home.defaultVPC),
		tags:    lists.Distinct(lists.Map(spec.Tags, c.ensureTag)),
		host:    spec.Host,
		private: c.addresses.nextPrivate(),
	}
	if !spec.Private {
		d.public = c.addresses.nextPublic()
		if spec.IPv6 {
			d.ipv6 = c.addresses.nextIPv6()
		}
	}
	c.droplets = append(c.droplets, d)
	c.attach(d.addresses(), c.dropletHost(d))
	return d.view()
}

// SetDropletStatus sets "new", "active", "off" or "archive"; only an active
// droplet takes traffic. It panics if there is no such droplet.
func (c *Cloud) SetDropletStatus(id int, status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.droplet(id)
	if d == nil {
		panic(fmt.Sprintf("localdo: no droplet %d", id))
	}
	d.status = status
}

// DeleteDroplet destroys a droplet, if it exists, and takes it out of every
// load balancer and firewall.
func (c *Cloud) DeleteDroplet(id int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.droplet(id); d != nil {
		c.removeDroplet(d)
	}
}

func (c *Cloud) removeDroplet(d *droplet) {
	id := d.id
	c.detach(d.addresses())
	c.droplets = lists.Without(c.droplets, d)
	for _, lb := range c.loadBalancers {
		lb.settings.DropletIDs = lists.Without(lb.settings.DropletIDs, id)
	}
	for _, fw := range c.firewalls {
		fw.dropletIDs = lists.Without(fw.dropletIDs, id)
		fw.prunePeers(func(peers *godo.Sources) { peers.DropletIDs = lists.Without(peers.DropletIDs, id) })
	}
}

func (c *Cloud) droplet(id int) *droplet {
	// IDs rise in the order of creation.
	if i, found := slices.BinarySearchFunc(c.droplets, id, func(d *droplet, id int) int { return d.id - id }); found {
		return c.droplets[i]
	}
	return nil
}

// dropletByText returns nil for anything but the decimal ID of a droplet.
func (c *Cloud) dropletByText(text string) *droplet {
	id, err := strconv.Atoi(text)
	if err != nil {
		return nil
	}
	return c.droplet(id)
}

func (c *Cloud) dropletsTagged(tag string) []*droplet {
	return lists.Where(c.droplets, func(d *droplet) bool { return slices.Contains(d.tags, tag) })
}

func (c *Cloud) checkDropletsExist(ids []int) *apiError {
	for _, id := range ids {
		if c.droplet(id) == nil {
			return invalid("droplet %d does not exist", id)
		}
	}
	return nil
}

func (d *droplet) addresses() []netip.Addr {
	return lists.Where([]netip.Addr{d.private, d.public, d.ipv6}, netip.Addr.IsValid)
}

func (d *droplet) view() godo.Droplet {
	size := standardSize
	if d.gpu {
		size = gpuSize
	}
	networks := &godo.Networks{V4: []godo.NetworkV4{{IPAddress: d.private.String(), Netmask: "255.255.0.0", Type: "private"}}}
	if d.public.IsValid() {
		networks.V4 = append(networks.V4, godo.NetworkV4{IPAddress: d.public.String(), Netmask: "255.255.0.0", Type: "public"})
	}
	if d.ipv6.IsValid() {
		networks.V6 = []godo.NetworkV6{{IPAddress: d.ipv6.String(), Netmask: 64, Type: "public"}}
	}
	return godo.Droplet{
		ID:        d.id,
		Name:      d.name,
		Status:    d.status,
		Created:   timestamp(d.created),
		Region:    d.region.view(),
		VPCUUID:   d.vpc,
		Size:      &godo.Size{Slug: size, Available: true},
		SizeSlug:  size,
		Networks:  networks,
		Tags:      reordered(d.tags),
		VolumeIDs: []string{},
	}
}
