package digitalocean

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/firewallrule"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// loadBalancers implements reconcile.Cloud and orphans.Cloud.
type loadBalancers struct {
	*account
	cluster *loadbalancer.Cluster
}

// Offline returns a cloud that can only parse Services.
func Offline(getenv func(string) string) cloud.Offline {
	return struct {
		loadBalancers
		firewallrule.Cloud
	}{loadBalancers{cluster: &loadbalancer.Cluster{Defaults: defaultsIn(&environment{getenv: getenv})}}, &account{}}
}

func (loadBalancers) Conventions() reconcile.Conventions {
	return reconcile.Conventions{
		ID: loadbalancer.KeyID, Name: loadbalancer.KeyName, Protections: loadbalancer.Protections, Annotations: loadbalancer.Annotations, VisibleWithin: 5 * time.Second,
	}
}

func (c loadBalancers) Parse(service *v1.Service, reader *annotations.Reader) reconcile.Spec {
	return loadbalancer.ParseMember(c.cluster, service, reader)
}

func (c loadBalancers) Driver(owner reconcile.Spec, members ...reconcile.Spec) reconcile.Driver {
	d := &driver{account: c.account, owner: owner.(*loadbalancer.Member), began: time.Now()}
	for _, member := range members {
		d.members = append(d.members, member.(*loadbalancer.Member))
	}
	return d
}

// driver implements reconcile.Driver.
type driver struct {
	*account
	owner   *loadbalancer.Member
	members []*loadbalancer.Member
	// began is when the pass took its view of the nodes, before any read of the cloud.
	began time.Time
	// state is the load balancer as last read or written.
	state *godo.LoadBalancer
}

func (d *driver) Lookup(ctx context.Context, id string, _ reconcile.LoadBalancer) (reconcile.LoadBalancer, error) {
	state, err := d.readLoadBalancer(ctx, id)
	if err != nil {
		return nil, err
	}
	return &loadbalancer.LoadBalancer{Member: d.owner, State: state}, nil
}

func (d *driver) Search(ctx context.Context, nodes model.Nodes) ([]reconcile.LoadBalancer, error) {
	m := d.owner
	defaultName, name := model.DefaultName(m.Service), m.Options().Name
	states, err := d.searches.Any(ctx, d.allLoadBalancers.Do, func(lb godo.LoadBalancer) bool {
		// An address alone is not enough: it may have passed to a stranger.
		return lb.Name == defaultName || lb.Name == name && name != "" || model.Publishes(m.Service, lb.IP) && loadbalancer.ServesAny(&lb, nodes)
	})
	found := make([]reconcile.LoadBalancer, len(states))
	for i, state := range states {
		found[i] = &loadbalancer.LoadBalancer{Member: m, State: &state}
	}
	return found, err
}

// ForeignOwner costs calls only for a load balancer that serves none of our nodes, or
// that shows another cluster's tag. The API may not return its tags at all.
func (d *driver) ForeignOwner(ctx context.Context, found reconcile.LoadBalancer, nodes model.Nodes) (model.ForeignOwner, error) {
	l := found.(*loadbalancer.LoadBalancer)
	owner := model.ForeignOwner{UsesOurNodes: loadbalancer.ServesAny(l.State, nodes)}
	suspects := l.OtherClusters(l.State.Tags)
	if len(l.State.DropletIDs) > 0 && !owner.UsesOurNodes {
		backends, err := d.droplets(ctx, l.State.DropletIDs)
		if err != nil {
			return owner, err
		}
		for _, backend := range backends {
			owner.Backends = owner.Backends || !loadbalancer.HasTag(backend.Tags, l.Tag())
			suspects = append(suspects, l.OtherClusters(backend.Tags)...)
		}
	}
	if len(suspects) > 0 {
		// A managed cluster tags its nodes with an ID that we may not have been given.
		own, err := d.nodeTags(ctx, nodes)
		if err != nil {
			return owner, err
		}
		suspects = slices.DeleteFunc(suspects, func(id string) bool { return loadbalancer.HasTag(own, loadbalancer.ClusterTagPrefix+id) })
	}
	if len(suspects) > 0 {
		owner.Cluster, owner.Unconfirmed = slices.Min(suspects), len(nodes.All) == 0
	}
	return owner, nil
}

func (d *driver) Protections(_ context.Context, found reconcile.LoadBalancer) ([]model.Annotation, error) {
	return found.(*loadbalancer.LoadBalancer).Protections(d.members)
}

// nodeTags falls back on the firewall's tags, which the operator chose to match the nodes.
func (d *driver) nodeTags(ctx context.Context, nodes model.Nodes) ([]string, error) {
	if len(nodes.All) == 0 {
		return d.firewallTags, nil
	}
	return calls.Once(ctx, "node tags", func() ([]string, error) {
		droplets, err := d.droplets(ctx, loadbalancer.MemberIDs(nodes.All))
		var tags []string
		for _, droplet := range droplets {
			tags = append(tags, droplet.Tags...)
		}
		return model.Unique(tags), err
	})
}

func (d *driver) Observe(ctx context.Context, found reconcile.LoadBalancer, in plan.Input, pools targets.Client) reconcile.Observation {
	o := &loadbalancer.Observation{Input: in, Member: d.owner, Members: d.members}
	if o.LB, _ = found.(*loadbalancer.LoadBalancer); o.LB != nil && in.Goal == plan.Serve {
		d.state = o.LB.State
		o.Targets = pools.Observe(ctx, dropletPool{d}, o.LB.Pool(), in.Nodes)
	}
	if o.NeedsPlaces() {
		o.Places = model.ReadOf(d.placesOf(ctx, in.Nodes))
	}
	if o.NeedsCertificates() {
		all, err := d.certificates.Do(ctx)
		if all.Shrank {
			err = &calls.Error{Op: "list certificates", Kind: calls.Busy, Message: "the list is changing"}
		}
		o.CloudCertificates = model.ReadOf(all.Items, err)
	}
	return o
}

func (d *driver) Registry(string, *plan.Outputs) targets.Registry { return dropletPool{d} }

// smallBurst is the most lookups that always go by ID, so that the cost of a few
// Services never depends on what else the account holds.
const smallBurst = 2

func (a *account) listLoadBalancers(ctx context.Context) (calls.Listing[godo.LoadBalancer], error) {
	all, err := listAll(ctx, a.client, listLoadBalancersOp, a.api.LoadBalancers.List)
	if err == nil {
		a.loadBalancerPages.Store(int64(all.Pages))
		a.positions.note(all)
	}
	return all, err
}

func (a *account) loadBalancersByID(ctx context.Context) (map[string]*godo.LoadBalancer, error) {
	return calls.Once(ctx, "load balancers by ID", func() (map[string]*godo.LoadBalancer, error) {
		all, err := a.allLoadBalancers.Do(ctx)
		return byID(all.Items), err
	})
}

// lookUpTogether serves a burst of lookups from one listing, if that is cheaper.
func (a *account) lookUpTogether(ctx context.Context, ids []string) (map[string]*godo.LoadBalancer, error) {
	if len(ids) <= max(smallBurst, int(a.loadBalancerPages.Load())) {
		return nil, nil
	}
	began := time.Now()
	listed, err := a.loadBalancersByID(ctx)
	if err == nil {
		a.lastListing.Keep(began, listed)
	}
	return listed, err
}

// readLoadBalancer reads one load balancer. The result may be shared: do not change it.
func (a *account) readLoadBalancer(ctx context.Context, id string) (*godo.LoadBalancer, error) {
	var listed map[string]*godo.LoadBalancer
	if calls.InSnapshot(ctx) {
		var err error
		if listed, err = a.loadBalancersByID(ctx); err != nil {
			return nil, err
		}
	} else if lb, read := a.ahead.Get(ctx, id); read {
		return lb, nil
	} else if listed = a.lastListing.Get(ctx); listed[id] == nil {
		listed, _ = a.lookups.Do(ctx, id) // If the listing fails, the direct read may still work.
	}
	if lb := listed[id]; lb != nil {
		return lb, nil
	}
	return one(ctx, a.client, "get load balancer", func(ctx context.Context) (*godo.LoadBalancer, *godo.Response, error) {
		return a.api.LoadBalancers.Get(ctx, url.PathEscape(id))
	})
}

func (a *account) Inventory(clusterID string) orphans.Cloud {
	return loadBalancers{a, a.asCluster(clusterID)}
}

// Resources names no owners: nothing on a load balancer proves who made it.
func (c loadBalancers) Resources(ctx context.Context, _ orphans.Owner) ([]orphans.Resource, error) {
	all, err := c.loadBalancersByID(ctx)
	var resources []orphans.Resource
	for _, lb := range all {
		resources = append(resources, orphans.Resource{
			Kind: orphans.LoadBalancer, ID: lb.ID, Name: lb.Name, CreatedAt: loadbalancer.CreatedAt(lb),
			Addresses: slices.DeleteFunc([]string{lb.IP, lb.IPv6}, func(address string) bool { return address == "" }),
		})
	}
	return resources, err
}

// ServesOthers has no use for the record: a cluster that takes a load balancer
// over cannot reach this one's records.
func (c loadBalancers) ServesOthers(ctx context.Context, id string, _ bool, nodes model.Nodes) (bool, error) {
	state, err := c.readLoadBalancer(ctx, id)
	if err != nil {
		return false, err
	}
	owner, err := c.Driver(&loadbalancer.Member{}).ForeignOwner(ctx, &loadbalancer.LoadBalancer{Member: &loadbalancer.Member{Cluster: c.cluster}, State: state}, nodes)
	return owner.Cluster != "" || owner.Backends, err
}

func (c loadBalancers) DriverFor(owner orphans.Owner) reconcile.Driver {
	return c.Driver(c.Parse(owner.Service(), annotations.NewReader(nil)))
}
