package nlb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// subnetRemovalSeconds is how long AWS may take to leave a subnet.
const subnetRemovalSeconds = 180

// placed is what the rules depend on in a load balancer's placement.
type placed struct {
	subnets   []string
	dualStack bool
	// changing is set for the union of two placements, which holds while the plan runs.
	changing bool
	// by is the operation that brings it about, if any.
	by plan.ID
}

func (l *LoadBalancer) placed() placed {
	return placed{subnets: l.SubnetIDs(), dualStack: l.State.IpAddressType == spec.DualStack}
}

func (a placed) with(b placed) placed {
	return placed{subnets: slices.Concat(a.subnets, b.subnets), dualStack: a.dualStack || b.dualStack, changing: true}
}

// NeedsSubnets saves the read of the VPC's subnets where no plan would use it.
func (o *Observation) NeedsSubnets() bool {
	l, wanted := o.LB, o.LB.Spec.Placement
	return len(wanted.Subnets)+len(wanted.IPv6Addresses)+len(o.uncoveredZones(l)) > 0 || wanted.SourceNAT != "" ||
		l.State.EnablePrefixForIpv6SourceNat == elbtypes.EnablePrefixForIpv6SourceNatEnumOn || len(l.State.SecurityGroups) == 0 || l.Tags.Maker() == resource.CPA
}

// planPlacement keeps the subnets and the address families in step, and returns what they will be.
func (p *planner) planPlacement() (after placed) {
	for _, part := range p.plan.Parts.OfKind(PartSubnet) {
		if !p.Leaving.Has(part.ID) {
			p.plan.Parts.Drop(part.Name)
		}
	}
	// CPA has no dual-stack, so on its load balancers that was turned on by hand.
	wanted, resets := p.Spec.Placement, p.created() && p.Tags.Maker() != resource.CPA
	if resets {
		wanted.AddressType = cmp.Or(wanted.AddressType, elbtypes.IpAddressTypeIpv4)
	}
	addressType, sourceNAT := cmp.Or(p.State.IpAddressType, elbtypes.IpAddressTypeIpv4), p.State.EnablePrefixForIpv6SourceNat
	if sourceNAT == elbtypes.EnablePrefixForIpv6SourceNatEnumOn && (resets || wanted.AddressType == elbtypes.IpAddressTypeIpv4) {
		wanted.SourceNAT = cmp.Or(wanted.SourceNAT, elbtypes.EnablePrefixForIpv6SourceNatEnumOff)
	} else if sourceNAT == elbtypes.EnablePrefixForIpv6SourceNatEnumOn {
		wanted.SourceNAT = cmp.Or(wanted.SourceNAT, sourceNAT) // AWS may take its absence for the default.
	}
	retype := wanted.AddressType != "" && wanted.AddressType != addressType
	// AWS may leave the setting out of its replies, so "on" is sent only over an explicit "off".
	renat := wanted.SourceNAT != "" && sourceNAT != "" && wanted.SourceNAT != sourceNAT

	after = p.placed()
	steps, ok := p.subnetSteps()
	if ok && len(steps) == 0 {
		if p.noteFixedAddresses(); renat || retype && len(wanted.IPv6Addresses) > 0 {
			ok = !p.failed(p.Subnets.Err)
			steps = append(steps, p.mappingsFor(p.currentSubnets(p.Subnets.Value)))
		}
	}
	if !ok || slices.ContainsFunc(steps, func(mappings []elbtypes.SubnetMapping) bool { return mappings == nil }) {
		return after
	}
	settings := func(from, to []string) []plan.Setting {
		return balancer.Moved(
			plan.Setting{Name: "subnets", From: balancer.SortedList(from), To: balancer.SortedList(to)},
			plan.Setting{Name: "address type", From: string(addressType), To: string(cmp.Or(wanted.AddressType, addressType))},
			plan.Setting{Name: "IPv6 source NAT", From: string(sourceNAT), To: string(cmp.Or(wanted.SourceNAT, sourceNAT))},
		)
	}

	last := p.withdrawIPv6(wanted.AddressType)
	for _, mappings := range steps {
		ids := make([]string, len(mappings))
		for i, mapping := range mappings {
			ids[i] = *mapping.SubnetId
		}
		op := plan.Op{Summary: "put the load balancer in " + strings.Join(ids, ", "), Title: "move the load balancer", Settings: settings(after.subnets, ids),
			Wait: p.awaitZones(ids), Request: SetSubnets{plan.Resource(p.ARN), mappings, wanted.AddressType, wanted.SourceNAT}}
		for _, zone := range p.State.AvailabilityZones {
			if id := sdk.ToString(zone.SubnetId); slices.Contains(after.subnets, id) && !slices.Contains(ids, id) {
				part := model.Part{Kind: PartSubnet, Name: sdk.ToString(zone.ZoneName), ID: id, State: model.PartDraining, Since: p.Now, Seconds: subnetRemovalSeconds}
				op.Puts = append(op.Puts, part)
				p.plan.Parts.Put(part)
			}
		}
		last, after.subnets = p.plan.Add(op, last), ids
	}
	if retype && len(steps) == 0 {
		last = p.plan.Add(plan.Op{Summary: "make the load balancer " + string(wanted.AddressType), Title: "change the load balancer", Settings: settings(nil, nil),
			Request: SetAddressType{plan.Resource(p.ARN), wanted.AddressType}}, last)
	}
	if after.by = last; last != 0 {
		p.retiring, after.dualStack = append(p.retiring, last), cmp.Or(wanted.AddressType, addressType) == spec.DualStack
	}
	return after
}

// awaitZones holds back a subnet while the load balancer is still leaving another of its zone.
func (p *planner) awaitZones(subnetIDs []string) *plan.Wait {
	for _, n := range p.Subnets.Value {
		if part := p.plan.Parts.Get(n.Zone); part.Kind == PartSubnet && slices.Contains(subnetIDs, n.ID) && !p.uses(n) {
			return plan.WaitFor("AWS to take the load balancer out of %s, which can take %d seconds", part.ID, part.Seconds)
		}
	}
	return nil
}

// subnetSteps returns the subnets for each call that it takes to get to the wanted ones.
func (p *planner) subnetSteps() (steps [][]elbtypes.SubnetMapping, ok bool) {
	lacking := p.uncoveredZones(p.LoadBalancer)
	_, named := p.Service.Annotations[spec.KeySubnets.Name()]
	mayGrow := !named && p.created() && !p.Spec.Placement.HasFixedAddresses() && !p.hasElasticIPs()

	var wanted []resource.Subnet
	if len(p.Spec.Placement.Subnets) > 0 && p.exists() || mayGrow && len(lacking) > 0 {
		var err error
		// Discovering no subnet is no failure for a load balancer that has some.
		if wanted, err = p.WantedSubnets(p.Subnets, p.State.Scheme); (named || calls.KindOf(err) != "") && p.failed(err) {
			return nil, false
		}
	}
	balancer.WarnOfUncoveredZones(p.plan, lacking, wanted)
	switch {
	case len(wanted) == 0:
		return nil, true
	case mayGrow:
		added := slices.DeleteFunc(wanted, func(n resource.Subnet) bool { return !slices.Contains(lacking, n.Zone) })
		if len(added) == 0 {
			return nil, true
		}
		var mappings []elbtypes.SubnetMapping
		for _, zone := range p.State.AvailabilityZones {
			mappings = append(mappings, elbtypes.SubnetMapping{SubnetId: zone.SubnetId})
		}
		return append(steps, append(mappings, p.mappingsFor(added)...)), true
	case p.IsIn(wanted):
		return nil, true
	}

	final := p.mappingsFor(wanted)
	if final == nil {
		return nil, false
	}
	// A zone must be left before it can be entered through another subnet.
	var first []elbtypes.SubnetMapping
	for i, n := range wanted {
		if p.uses(n) || !p.covers(n.Zone) {
			first = append(first, final[i])
		}
	}
	if len(first) == 0 {
		p.failed(model.Explained(model.Refuse(model.ReplacementRefused, "%s: swapping every subnet at once would take the load balancer down; change one zone at a time", spec.KeySubnets.Name()),
			"Meanwhile it serves from its present subnets"))
		return nil, false
	}
	if len(first) < len(final) {
		steps = append(steps, first)
	}
	return append(steps, final), true
}

// mappingsFor returns nil after a failure. A subnet that stays keeps its IPv4 addresses.
func (p *planner) mappingsFor(subnets []resource.Subnet) []elbtypes.SubnetMapping {
	mappings, err := subnetMappings(p.Spec.Placement, subnets)
	if p.failed(err) {
		return nil
	}
	for i, mapping := range mappings {
		for _, zone := range p.State.AvailabilityZones {
			if sdk.ToString(zone.SubnetId) != *mapping.SubnetId {
				continue
			}
			mappings[i].AllocationId, mappings[i].PrivateIPv4Address = nil, nil
			for _, address := range zone.LoadBalancerAddresses {
				if mappings[i].AllocationId = cmp.Or(mappings[i].AllocationId, address.AllocationId); p.State.Scheme == spec.Internal {
					mappings[i].PrivateIPv4Address = cmp.Or(mappings[i].PrivateIPv4Address, address.PrivateIPv4Address)
				}
			}
		}
	}
	return mappings
}

func (p *planner) currentSubnets(all []resource.Subnet) []resource.Subnet {
	if named, err := balancer.NamedSubnets(all, p.Spec.Placement.Subnets); err == nil && len(named) > 0 {
		return named
	}
	return slices.DeleteFunc(slices.Clone(all), func(n resource.Subnet) bool { return !p.uses(n) })
}

// noteFixedAddresses warns of addresses that only a change of subnet could apply.
func (p *planner) noteFixedAddresses() {
	wanted := slices.Clone(p.Spec.Placement.EIPs)
	for _, address := range p.Spec.Placement.PrivateIPs {
		wanted = append(wanted, address.String())
	}
	actual := p.fixedAddresses()
	if unused := slices.DeleteFunc(wanted, func(id string) bool { return slices.Contains(actual, id) }); len(unused) > 0 && p.exists() {
		p.caveat("the load balancer does not use %s: a subnet's address is fixed when the subnet is added. Clients must use its present addresses; undo the edit, or move each zone to another subnet", strings.Join(unused, ", "))
	}
}

// uncoveredZones lists the zones that have targets but no subnet of the load balancer.
func (o *Observation) uncoveredZones(l *LoadBalancer) []string {
	var covered, uncovered []string
	for _, zone := range l.State.AvailabilityZones {
		covered = append(covered, sdk.ToString(zone.ZoneName))
	}
	for _, m := range o.Members {
		uncovered = append(uncovered, m.UncoveredZones(o.Nodes, covered)...)
	}
	return model.Unique(uncovered)
}

// subnetMappings pairs the subnets with the addresses that the Service asks for.
func subnetMappings(p spec.Placement, subnets []resource.Subnet) ([]elbtypes.SubnetMapping, error) {
	for _, list := range []struct {
		key   string
		count int
	}{
		{spec.KeyEIPs.Name(), len(p.EIPs)}, {spec.KeyPrivateIPs.Name(), len(p.PrivateIPs)},
		{spec.KeyIPv6Addresses.Name(), len(p.IPv6Addresses)}, {spec.KeyNATPrefixes.Name(), len(p.NATPrefixes)},
	} {
		if list.count != 0 && list.count != len(subnets) {
			return nil, fmt.Errorf("%s lists %d entries for %d subnets", list.key, list.count, len(subnets))
		}
	}
	within := func(key string, addresses []netip.Addr, n resource.Subnet, prefix netip.Prefix) (*string, error) {
		if i := slices.IndexFunc(addresses, prefix.Contains); i >= 0 {
			return new(addresses[i].String()), nil
		} else if len(addresses) > 0 {
			return nil, fmt.Errorf("%s has no address in %s", key, n.ID)
		}
		return nil, nil
	}
	mappings := make([]elbtypes.SubnetMapping, len(subnets))
	for i, n := range subnets {
		m := &mappings[i]
		m.SubnetId = &n.ID
		if len(p.EIPs) > 0 {
			m.AllocationId = &p.EIPs[i]
		}
		if len(p.NATPrefixes) > 0 {
			m.SourceNatIpv6Prefix = &p.NATPrefixes[i]
		}
		var err error
		if m.PrivateIPv4Address, err = within(spec.KeyPrivateIPs.Name(), p.PrivateIPs, n, n.IPv4); err != nil {
			return nil, err
		}
		if m.IPv6Address, err = within(spec.KeyIPv6Addresses.Name(), p.IPv6Addresses, n, n.IPv6); err != nil {
			return nil, err
		}
	}
	return mappings, nil
}
