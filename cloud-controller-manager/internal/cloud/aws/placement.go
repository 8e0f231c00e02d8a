package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

const placementChain = "placement"

// resetsFamilies leaves out CPA's load balancers: it has no dual-stack, so that was turned on by hand.
func (p *planner) resetsFamilies() bool { return p.created() && p.tags.mark().by != cpa && !p.Frozen }

// wantedAddressType is empty if the load balancer keeps the one that it has.
func (p *planner) wantedAddressType() elbtypes.IpAddressType {
	if p.resetsFamilies() {
		return cmp.Or(p.spec.placement.addressType, elbtypes.IpAddressTypeIpv4)
	}
	return p.spec.placement.addressType
}

// planPlacement keeps the subnets and the address families in step.
func (p *planner) planPlacement(ctx context.Context) {
	wanted := p.spec.placement
	wanted.addressType = p.wantedAddressType()
	if p.state.EnablePrefixForIpv6SourceNat == elbtypes.EnablePrefixForIpv6SourceNatEnumOn && (p.resetsFamilies() || wanted.addressType == elbtypes.IpAddressTypeIpv4) {
		wanted.sourceNAT = cmp.Or(wanted.sourceNAT, elbtypes.EnablePrefixForIpv6SourceNatEnumOff)
	}
	retype := wanted.addressType != "" && wanted.addressType != cmp.Or(p.state.IpAddressType, elbtypes.IpAddressTypeIpv4)
	// AWS may leave the setting out of its replies, so "on" is sent only over an explicit "off".
	renat := wanted.sourceNAT != "" && p.state.EnablePrefixForIpv6SourceNat != "" && wanted.sourceNAT != p.state.EnablePrefixForIpv6SourceNat

	steps, ok := p.subnetSteps(ctx)
	if !ok {
		return
	}
	if len(steps) == 0 {
		p.noteFixedAddresses()
	}
	if len(steps) == 0 && (renat || retype && len(wanted.ipv6Addresses) > 0) {
		all, err := p.subnets.Get(ctx)
		if p.failed(err) {
			return
		}
		steps = append(steps, p.mappingsFor(p.currentSubnets(all)))
	}
	retyped := func() { p.state.IpAddressType = cmp.Or(wanted.addressType, p.state.IpAddressType) }
	for _, mappings := range steps {
		if mappings == nil {
			return
		}
		input := &elb.SetSubnetsInput{LoadBalancerArn: &p.arn, SubnetMappings: mappings, IpAddressType: wanted.addressType, EnablePrefixForIpv6SourceNat: wanted.sourceNAT}
		ids := make([]string, len(mappings))
		for i, mapping := range mappings {
			ids[i] = *mapping.SubnetId
		}
		p.change(converge.Change{Summary: "put the load balancer in " + strings.Join(ids, ", "), Chain: placementChain,
			Detail:  converge.Detail{Title: "move the load balancer", Settings: p.placementSettings(ids, wanted)},
			Pretend: func(context.Context) error { p.pretendToBeIn(ids); retyped(); return nil },
			Apply: func(ctx context.Context) error {
				out, err := call(ctx, p.client, p.elb.SetSubnets, input)
				if err == nil {
					p.state.AvailabilityZones = out.AvailabilityZones
					retyped()
				}
				return err
			}})
	}
	if retype && len(steps) == 0 {
		detail := converge.Detail{Title: "change the load balancer", Settings: p.placementSettings(p.subnetIDs(), wanted)}
		p.change(converge.Change{Summary: "make the load balancer " + string(wanted.addressType), Detail: detail,
			Pretend: func(context.Context) error { retyped(); return nil },
			Apply: func(ctx context.Context) error {
				err := write(ctx, p.client, p.elb.SetIpAddressType, &elb.SetIpAddressTypeInput{LoadBalancerArn: &p.arn, IpAddressType: wanted.addressType})
				if err == nil {
					retyped()
				}
				return err
			}})
	}
}

// subnetSteps returns the subnets for each call that it takes to get to the wanted ones.
func (p *planner) subnetSteps(ctx context.Context) (steps [][]elbtypes.SubnetMapping, ok bool) {
	lacking := p.uncoveredZones()
	_, named := p.service.Annotations[keySubnets.Name()]
	mayGrow := !named && p.created() && !p.spec.placement.hasFixedAddresses() && !p.hasElasticIPs()

	var wanted []subnet
	if len(p.spec.placement.subnets) > 0 && !p.pristine || mayGrow && len(lacking) > 0 {
		var err error
		// Discovering no subnet is no failure for a load balancer that has some.
		if wanted, err = p.wantedSubnets(ctx, p.state.Scheme); (named || calls.KindOf(err) != "") && p.failed(err) {
			return nil, false
		}
	}
	inWanted := func(zone string) bool {
		return slices.ContainsFunc(wanted, func(n subnet) bool { return n.zone == zone })
	}
	if unserved := slices.DeleteFunc(slices.Clone(lacking), inWanted); len(unserved) > 0 {
		p.caveat("nodes in %s get no traffic: the load balancer has no subnet there. Name one in %s", strings.Join(unserved, ", "), keySubnets.Name())
	}

	switch {
	case len(wanted) == 0:
		return nil, true
	case mayGrow:
		added := slices.DeleteFunc(wanted, func(n subnet) bool { return !slices.Contains(lacking, n.zone) })
		if len(added) == 0 {
			return nil, true
		}
		var mappings []elbtypes.SubnetMapping
		for _, zone := range p.state.AvailabilityZones {
			mappings = append(mappings, elbtypes.SubnetMapping{SubnetId: zone.SubnetId})
		}
		return append(steps, append(mappings, p.mappingsFor(added)...)), true
	case p.isIn(wanted):
		return nil, true
	}

	final := p.mappingsFor(wanted)
	if final == nil {
		return nil, false
	}
	// A zone must be left before it can be entered through another subnet.
	var first []elbtypes.SubnetMapping
	for i, n := range wanted {
		if p.uses(n) || !p.covers(n.zone) {
			first = append(first, final[i])
		}
	}
	if len(first) == 0 {
		p.failed(converge.Refuse(converge.ReplacementRefused, "%s: swapping every subnet at once would take the load balancer down; change one zone at a time", keySubnets.Name()))
		return nil, false
	}
	if len(first) < len(final) {
		steps = append(steps, first)
	}
	return append(steps, final), true
}

// mappingsFor returns nil after a failure. A subnet that stays keeps its IPv4 addresses.
func (p *planner) mappingsFor(subnets []subnet) []elbtypes.SubnetMapping {
	mappings, err := p.spec.placement.mappings(subnets)
	if p.failed(err) {
		return nil
	}
	for i, mapping := range mappings {
		for _, zone := range p.state.AvailabilityZones {
			if sdk.ToString(zone.SubnetId) != *mapping.SubnetId {
				continue
			}
			mappings[i].AllocationId, mappings[i].PrivateIPv4Address = nil, nil
			for _, address := range zone.LoadBalancerAddresses {
				if mappings[i].AllocationId = cmp.Or(mappings[i].AllocationId, address.AllocationId); p.state.Scheme == internal {
					mappings[i].PrivateIPv4Address = cmp.Or(mappings[i].PrivateIPv4Address, address.PrivateIPv4Address)
				}
			}
		}
	}
	return mappings
}

func (p *planner) currentSubnets(all []subnet) []subnet {
	if named, err := namedSubnets(all, p.spec.placement.subnets); err == nil && len(named) > 0 {
		return named
	}
	return slices.DeleteFunc(slices.Clone(all), func(n subnet) bool { return !p.uses(n) })
}

func (l *loadBalancer) fixedAddresses() []string {
	var fixed []string
	for _, zone := range l.state.AvailabilityZones {
		for _, address := range zone.LoadBalancerAddresses {
			fixed = append(fixed, sdk.ToString(address.AllocationId), sdk.ToString(address.PrivateIPv4Address))
		}
	}
	return fixed
}

func (l *loadBalancer) hasElasticIPs() bool {
	return slices.ContainsFunc(l.fixedAddresses(), func(id string) bool { return strings.HasPrefix(id, "eipalloc-") })
}

// noteFixedAddresses warns of addresses that only a change of subnet could apply.
func (p *planner) noteFixedAddresses() {
	wanted := slices.Clone(p.spec.placement.eips)
	for _, address := range p.spec.placement.privateIPs {
		wanted = append(wanted, address.String())
	}
	actual := p.fixedAddresses()
	if unused := slices.DeleteFunc(wanted, func(id string) bool { return slices.Contains(actual, id) }); len(unused) > 0 && !p.pristine {
		p.caveat("the load balancer does not use %s: a subnet's address is fixed when the subnet is added", strings.Join(unused, ", "))
	}
}

// uncoveredZones lists the zones that have targets but no subnet of the load balancer.
func (p *planner) uncoveredZones() []string {
	var zones []string
	for _, node := range p.Nodes.Eligible() {
		zone := node.Node.Labels[v1.LabelTopologyZone]
		if zone != "" && p.selects(node) && !p.covers(zone) && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	slices.Sort(zones)
	return zones
}
