package aws

import (
	"cmp"
	"context"
	"strings"

	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// classicDriver implements reconcile.Driver for Classic load balancers.
type classicDriver struct {
	*account
	member *classic.Member
	// name is that of the load balancer that this pass has observed or made.
	name string
	// instances are those that it was listed with.
	instances []v1types.Instance
}

// Lookup shares one listing among all Services: a region has few of this kind.
func (d *classicDriver) Lookup(ctx context.Context, id string, _ reconcile.LoadBalancer) (reconcile.LoadBalancer, error) {
	state, err := d.findClassic(ctx, id)
	if err != nil {
		return nil, err
	}
	return d.load(ctx, state)
}

func (a *account) findClassic(ctx context.Context, id string) (v1types.LoadBalancerDescription, error) {
	found, err := calls.SearchAny(ctx, a.AllClassics.Do, func(state v1types.LoadBalancerDescription) bool { return strings.EqualFold(classic.IDOf(state), id) })
	if len(found) == 0 {
		return v1types.LoadBalancerDescription{}, cmp.Or[error](err, &calls.Error{Op: "read load balancer", Kind: calls.NotFound, Message: id + " does not exist"})
	}
	return found[0], nil
}

func (d *classicDriver) load(ctx context.Context, state v1types.LoadBalancerDescription) (*classic.LoadBalancer, error) {
	lb := &classic.LoadBalancer{Member: d.member, ID: classic.IDOf(state), State: state}
	err := d.OnceVisible(ctx, func() (err error) {
		lb.Tags, err = d.ClassicTagReader.Get(ctx, lb.Name())
		return err
	}, lb.Name())
	if err == nil && lb.MayLoseGuards() {
		lb.Attached, err = d.KnownGroups(ctx, state.SecurityGroups)
	}
	return lb, err
}

func (d *classicDriver) Search(ctx context.Context, _ model.Nodes) (found []reconcile.LoadBalancer, _ error) {
	candidates, err := d.ClassicSearches.All(ctx, d.AllClassics.Do, d.member.MayHave, classic.IDOf)
	if err != nil {
		return nil, err
	}
	for _, state := range candidates {
		lb, err := d.load(ctx, state)
		if calls.Ignore(err, calls.NotFound) != nil {
			return nil, err
		}
		if lb.Searched = true; err == nil && !d.member.Overlooks(lb.Name(), lb.ID, lb.Tags) {
			found = append(found, lb)
		}
	}
	return found, nil
}

func (*classicDriver) ForeignOwner(_ context.Context, lb reconcile.LoadBalancer, nodes model.Nodes) (model.ForeignOwner, error) {
	return lb.(*classic.LoadBalancer).ForeignOwner(nodes), nil
}

func (d *classicDriver) Protections(ctx context.Context, found reconcile.LoadBalancer) ([]model.Annotation, error) {
	lb := found.(*classic.LoadBalancer)
	attached, err := observer{api: d.account}.currentGroups(ctx, lb.State.SecurityGroups)
	if err != nil {
		return nil, err
	}
	return lb.Protections(attached)
}

func (d *classicDriver) Observe(ctx context.Context, found reconcile.LoadBalancer, in plan.Input, pools targets.Client) reconcile.Observation {
	o := &classic.Observation{Input: in, Member: d.member}
	if o.LB, _ = found.(*classic.LoadBalancer); o.LB != nil {
		if d.name, d.instances = o.LB.Name(), o.LB.State.Instances; in.Goal != plan.Delete {
			o.Instances = pools.Observe(ctx, d.Registry("", nil), o.LB.Pool(targets.Observed{}), in.Nodes)
		}
	}
	if in.Goal != plan.Serve {
		o.AllGroups = model.ReadOf(d.AllGroups.Do(ctx))
		return o
	}
	if o.NeedsAttributes() {
		o.Attributes = model.ReadOf(d.ReadClassicAttributes(ctx, d.name))
	}
	if o.NeedsSubnets() {
		o.Subnets = model.ReadOf(d.Subnets.Get(ctx))
	}
	ctx, cancel := context.WithTimeout(ctx, groupReadTimeout)
	defer cancel()
	if o.Security = model.ReadOf(d.readSecurityGroups(ctx, o)); d.member.OpensNodes() {
		o.NodeGroups = model.ReadOf(d.GroupsOfNodes(ctx, d.member.SelectedNodes(in.Nodes)))
	}
	return o
}

func (d *classicDriver) readSecurityGroups(ctx context.Context, o *classic.Observation) (s classic.SecurityGroups, err error) {
	if s.Named, err = d.namedGroups(ctx, spec.KeyGroups, d.member.Spec.Access.Groups); err != nil {
		return s, err
	}
	if s.Extra, err = d.namedGroups(ctx, spec.KeyExtraGroups, d.member.Classic.ExtraGroups); err != nil || o.LB == nil {
		return s, err
	}
	s.Attached, err = d.AttachedGroups(ctx, o.LB.State.SecurityGroups, o.Superseded)
	if err == nil && o.NeedsAllGroups() {
		s.All, err = d.AllGroups.Do(ctx)
	}
	return s, err
}

func (d *classicDriver) Registry(string, *plan.Outputs) targets.Registry {
	return api.ClassicRegistry{Account: d.Account, Name: d.name, Listed: d.instances}
}
