package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

// request implements converge.Request.
type request struct {
	*account
	service *v1.Service
	spec    spec
}

func (r *request) Wishes() converge.Wishes { return converge.Wishes{Name: r.spec.name} }

func (r *request) Lookup(ctx context.Context, id string) (converge.LoadBalancer, error) {
	state, err := r.loadBalancerReader.get(ctx, id)
	if calls.Is(err, calls.NotFound) && r.memory.isNew(id) {
		return nil, notYetVisible(id)
	}
	if err != nil {
		return nil, err
	}
	lb, err := r.load(ctx, state)
	if err != nil {
		return nil, err
	}
	return lb, nil
}

// load reads what it takes to tell whose the load balancer is.
func (r *request) load(ctx context.Context, state elbtypes.LoadBalancer) (*loadBalancer, error) {
	lb := &loadBalancer{request: r, state: state, arn: *state.LoadBalancerArn}
	err := r.onceVisible(ctx, func() (err error) {
		lb.tags, err = r.tagReader.get(ctx, lb.arn)
		return err
	}, lb.arn)
	if err == nil && lb.tags.mark().by == cpa && len(r.spec.placement.subnets) > 0 && r.service.Annotations[keyID.Name()] == "" {
		var all []subnet
		all, err = r.subnets.get(ctx)
		named, _ := namedSubnets(all, r.spec.placement.subnets)
		lb.subnetsIgnored = !lb.isIn(named)
	}
	return lb, err
}

func (r *request) Search(ctx context.Context, _ machines.View) ([]converge.LoadBalancer, error) {
	candidates, err := r.candidates(ctx)
	if err != nil {
		return nil, err
	}
	var found []converge.LoadBalancer
	for _, state := range candidates {
		lb, err := r.load(ctx, state)
		if calls.Is(err, calls.NotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		// Names of LBC's shape are shared by Services whose own names start alike.
		if r.isNamed(state) || converge.Publishes(r.service, sdk.ToString(state.DNSName)) || lb.OriginFor(r.service) != "" || r.holds(lb.tags) {
			lb.searched = true
			found = append(found, lb)
		}
	}
	if len(found) == 0 && r.hasClassic() {
		return nil, converge.Refuse(converge.Unsupported,
			"the Service has a Classic load balancer, which Fairlead leaves untouched: it no longer follows the nodes, and is not deleted with the Service. "+
				"Create a second Service, point DNS at its Network Load Balancer, then delete this Service and the Classic load balancer")
	}
	return found, nil
}

func (r *request) isNamed(state elbtypes.LoadBalancer) bool {
	name := sdk.ToString(state.LoadBalancerName)
	return name == converge.DefaultName(r.service) || strings.EqualFold(name, r.spec.name)
}

func (r *request) candidates(ctx context.Context) ([]elbtypes.LoadBalancer, error) {
	prefix := namePrefix(r.service)
	match := func(state elbtypes.LoadBalancer) bool {
		return r.isNamed(state) || strings.HasPrefix(sdk.ToString(state.LoadBalancerName), prefix) ||
			converge.Publishes(r.service, sdk.ToString(state.DNSName))
	}
	return search(ctx, r.allLoadBalancers, match, func(state elbtypes.LoadBalancer) string { return *state.LoadBalancerArn })
}

// search reads a list of several pages twice, since deletions make pages skip entries.
func search[T any](ctx context.Context, list *calls.Shared[listing[T]], match func(T) bool, id func(T) string) ([]T, error) {
	var found []T
	for range 2 {
		all, err := list.Do(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range all.items {
			if match(item) && !slices.ContainsFunc(found, func(other T) bool { return id(other) == id(item) }) {
				found = append(found, item)
			}
		}
		if all.pages == 1 {
			break
		}
	}
	return found, nil
}

// hasClassic goes by the host name, which for an NLB has "elb" before the region.
func (r *request) hasClassic() bool {
	return r.service.Annotations[keyID.Name()] == "" && slices.ContainsFunc(r.service.Status.LoadBalancer.Ingress, func(i v1.LoadBalancerIngress) bool {
		return strings.Contains(i.Hostname, "."+r.region+".elb.")
	})
}

// creation is the call that makes the load balancer, less its security groups.
func (r *request) creation(ctx context.Context) (*elb.CreateLoadBalancerInput, []subnet, error) {
	scheme, placement := r.spec.schemeAtCreation(), r.spec.placement
	if len(placement.eips) > 0 && scheme == internal || len(placement.privateIPs) > 0 && scheme == internetFacing {
		return nil, nil, converge.Refuse(converge.InvalidConfiguration, "the fixed addresses do not suit an %s load balancer; set %s", scheme, keyScheme.Name())
	}
	subnets, err := r.wantedSubnets(ctx, scheme)
	if err != nil {
		return nil, nil, err
	}
	creationTags := r.creationTags().with(tags{tagOrigin: string(ledger.Created)})
	input := &elb.CreateLoadBalancerInput{
		Name: new(cmp.Or(r.spec.name, converge.DefaultName(r.service))), Type: elbtypes.LoadBalancerTypeEnumNetwork, Scheme: scheme,
		IpAddressType: placement.addressType, EnablePrefixForIpv6SourceNat: placement.sourceNAT, Tags: creationTags.forELB(),
	}
	input.SubnetMappings, err = placement.mappings(subnets)
	return input, subnets, err
}

func (r *request) Create(ctx context.Context, _ machines.View) (converge.LoadBalancer, error) {
	input, _, err := r.creation(ctx)
	if err != nil {
		return nil, err
	}
	r.backendUse.RLock()
	defer r.backendUse.RUnlock()
	if input.SecurityGroups, err = r.groupsAtCreation(ctx, r.ensureGroup); err != nil {
		return nil, err
	}
	var out *elb.CreateLoadBalancerOutput
	err = r.onceVisible(ctx, func() (err error) {
		out, err = call(ctx, r.client, r.elb.CreateLoadBalancer, input)
		return err
	}, input.SecurityGroups...)
	if hasCode(err, "InvalidSecurityGroup") {
		r.forgetGroups(input.SecurityGroups...)
	}
	if err != nil {
		return nil, err
	}
	if len(out.LoadBalancers) == 0 {
		return nil, calls.NoReply("CreateLoadBalancer", errors.New("the reply is empty"))
	}

	state := out.LoadBalancers[0]
	r.memory.noteCreated(*state.LoadBalancerArn)
	if r.spec.name == "" {
		return &loadBalancer{request: r, state: state, arn: *state.LoadBalancerArn, tags: elbTags(input.Tags), pristine: true}, nil
	}
	// With equal settings, AWS answers with whoever's load balancer has the name.
	lb, err := r.load(ctx, state)
	if err != nil {
		return nil, calls.NoReply("DescribeTags", err)
	}
	if !r.holds(lb.tags) {
		return nil, fmt.Errorf("another load balancer has just taken the name %q", r.spec.name)
	}
	lb.pristine = true
	return lb, nil
}

func (r *request) wantedSubnets(ctx context.Context, scheme elbtypes.LoadBalancerSchemeEnum) ([]subnet, error) {
	all, err := r.subnets.get(ctx)
	if err != nil {
		return nil, err
	}
	if names := r.spec.placement.subnets; len(names) > 0 {
		return namedSubnets(all, names)
	}
	return r.discoverSubnets(all, r.spec, scheme)
}
