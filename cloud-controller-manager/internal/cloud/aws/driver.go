package aws

import (
	"context"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// driver implements reconcile.Driver for Network Load Balancers.
type driver struct {
	*account
	owner   *nlb.Member
	members []*nlb.Member
	// registries holds the target groups that this pass has read or made, by label.
	registries map[string]*api.Registry
}

func (d *driver) Lookup(ctx context.Context, id string, last reconcile.LoadBalancer) (reconcile.LoadBalancer, error) {
	if last != nil {
		return d.load(ctx, last.(*nlb.LoadBalancer).State, d.TagsReadAhead(ctx, id)) // The tags alone say whose it is.
	}
	state, tags, err := d.ReadLoadBalancer(ctx, id)
	if err != nil {
		return nil, err
	}
	return d.load(ctx, state, tags)
}

// Poll implements reconcile.Poller.
func (d *driver) Poll(ctx context.Context, id string) (reconcile.LoadBalancer, error) {
	state, tags, err := d.PollLoadBalancer(ctx, id)
	if err != nil {
		return nil, err
	}
	return d.load(ctx, state, tags)
}

// load reads what it takes to tell whose the load balancer is. tags is nil unless they are known.
func (d *driver) load(ctx context.Context, state elbtypes.LoadBalancer, tags resource.Tags) (*nlb.LoadBalancer, error) {
	lb := &nlb.LoadBalancer{Member: d.owner, State: state, ARN: *state.LoadBalancerArn, Tags: tags}
	err := d.OnceVisible(ctx, func() (err error) {
		if tags == nil {
			lb.Tags, err = d.TagReader.Get(ctx, lb.ARN)
		}
		return err
	}, lb.ARN)
	if created, trusted := d.Caches.Provisioning.Get(lb.ARN); trusted && (!api.IsProvisioning(state) || !maps.Equal(created, lb.Tags)) {
		d.Caches.Provisioning.Delete(lb.ARN)
	}
	if names := lb.Spec.Placement.Subnets; err == nil && lb.Tags.Mark().By == resource.CPA && len(names) > 0 && lb.Service.Annotations[spec.KeyID.Name()] == "" {
		var all []resource.Subnet
		all, err = d.Subnets.Get(ctx)
		named, _ := balancer.NamedSubnets(all, names)
		lb.SubnetsIgnored = !lb.IsIn(named)
	}
	return lb, err
}

func (d *driver) Search(ctx context.Context, _ model.Nodes) (found []reconcile.LoadBalancer, _ error) {
	m := d.owner
	certain := func(state elbtypes.LoadBalancer) bool {
		return m.IsNamed(state) || model.Publishes(m.Service, sdk.ToString(state.DNSName))
	}
	prefix := resource.NamePrefix(m.Service)
	candidates, err := d.Searches.All(ctx, d.AllLoadBalancers.Do,
		func(state elbtypes.LoadBalancer) bool {
			return certain(state) || strings.HasPrefix(sdk.ToString(state.LoadBalancerName), prefix)
		},
		func(state elbtypes.LoadBalancer) string { return *state.LoadBalancerArn })
	if err != nil {
		return nil, err
	}
	for _, state := range candidates {
		lb, err := d.load(ctx, state, nil)
		if calls.Ignore(err, calls.NotFound) != nil {
			return nil, err
		}
		if err == nil && m.Overlooks(lb.Name(), sdk.ToString(state.DNSName), lb.Tags) {
			m.NameTaken = m.NameTaken || lb.Name() == model.DefaultName(m.Service)
			continue
		}
		// Names of LBC's shape are shared by Services whose own names start alike.
		if lb.Searched = true; err == nil && (certain(state) || lb.OriginFor(m.Service) != "" || m.Holds(lb.Tags)) {
			found = append(found, lb)
		}
	}
	return found, nil
}

func (d *driver) ForeignOwner(ctx context.Context, found reconcile.LoadBalancer, nodes model.Nodes) (owner model.ForeignOwner, err error) {
	lb := found.(*nlb.LoadBalancer)
	// LBC's name for the cluster may be one that we were not told.
	if m := lb.Tags.Mark(); len(m.Clusters) > 0 && !d.IsOurCluster(m) && (m.By != resource.LBC || !lb.HasLBCNameOf(lb.Service) && !d.foundedWith(lb)) {
		// Only a Service that this cluster has served has rules to keep for it.
		if owner.Cluster = m.Clusters[0]; model.ClaimedID(lb.Service) == lb.ARN {
			owner.UsesOurNodes, err = d.usesOurNodes(ctx, lb, nodes)
		}
	}
	if err == nil && lb.Searched && !lb.Holds(lb.Tags) && lb.OriginFor(lb.Service) == "" {
		var listeners []elbtypes.Listener
		listeners, err = d.ListListeners(ctx, lb.ARN)
		owner.Backends = len(listeners) > 0
	}
	return owner, err
}

// foundedWith reports whether a member has brought the load balancer into its group, whose tags it does not have yet.
func (d *driver) foundedWith(lb *nlb.LoadBalancer) bool {
	return lb.OfStandIn() && model.ClaimedID(lb.Service) == lb.ARN &&
		slices.ContainsFunc(d.members, func(m *nlb.Member) bool { return balancer.ServiceName(m.Service) == lb.Tags.Mark().Service })
}

func (d *driver) usesOurNodes(ctx context.Context, lb *nlb.LoadBalancer, nodes model.Nodes) (bool, error) {
	if attached, err := d.KnownGroups(ctx, lb.State.SecurityGroups); err != nil || slices.ContainsFunc(attached, d.IsBackend) {
		return true, err
	}
	groups, err := d.FindTargetGroups(ctx, elb.DescribeTargetGroupsInput{LoadBalancerArn: &lb.ARN})
	for _, group := range groups.Items {
		registered, err := d.NewRegistry(d.Client, group).Registered(ctx)
		// An address does not say whose pod it is.
		if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(registered)), func(t model.Target) bool {
			return nodes.Has(t.ID) || group.TargetType == spec.IPTarget && (lb.Spec.Targets.Kind == spec.IPTarget || lb.Spec.Targets.Unstated)
		}) {
			return true, err
		}
	}
	return false, err
}

func (d *driver) Registry(pool string, _ *plan.Outputs) targets.Registry { return d.registries[pool] }
