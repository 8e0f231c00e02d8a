package localaws

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const (
	// spareAddresses is how many free addresses a load balancer wants in a subnet.
	spareAddresses = 8
	natPrefixBits  = 80
)

// placement is a subnet mapping. What is zero is left to AWS.
type placement struct {
	subnet       *subnet
	allocationID string
	ipv4, ipv6   netip.Addr
	natPrefix    netip.Prefix
	// wantsNAT is set for a prefix and for auto_assigned.
	wantsNAT bool
}

// describes reports whether node has everything that p names.
func (p placement) describes(node *networkInterface) bool {
	return p.subnet == node.subnet && agrees(p.allocationID, node.allocationID) && agrees(p.ipv4, node.primary(false)) &&
		agrees(p.ipv6, node.primary(true)) && agrees(p.natPrefix, node.natPrefix)
}

func agrees[T comparable](wanted, actual T) bool { return cmp.Or(wanted, actual) == actual }

func (s *session) parsePlacements(subnetIDs []string, mappings []elbtypes.SubnetMapping) ([]placement, error) {
	if (len(subnetIDs) == 0) == (len(mappings) == 0) {
		return nil, invalid("Either subnets or subnet mappings must be specified, but not both")
	}
	for _, id := range subnetIDs {
		mappings = append(mappings, elbtypes.SubnetMapping{SubnetId: &id})
	}
	var placements []placement
	for _, mapping := range mappings {
		p, err := s.parsePlacement(mapping)
		if err != nil {
			return nil, err
		}
		for _, other := range placements {
			switch {
			case other.subnet.zone == p.subnet.zone:
				return nil, misconfigured("A load balancer cannot have two subnets in the zone '%s'", p.subnet.zone.id)
			case other.subnet.zone.zoneType != p.subnet.zone.zoneType:
				return nil, misconfigured("The subnets '%s' and '%s' are in different types of zone", other.subnet.id, p.subnet.id)
			case p.allocationID != "" && p.allocationID == other.allocationID:
				return nil, invalid("The allocation ID '%s' is given more than once", p.allocationID)
			}
		}
		placements = append(placements, p)
	}
	return placements, nil
}

func (s *session) parsePlacement(mapping elbtypes.SubnetMapping) (placement, error) {
	p := placement{
		subnet:       s.subnets.byID[aws.ToString(mapping.SubnetId)],
		allocationID: aws.ToString(mapping.AllocationId),
		wantsNAT:     mapping.SourceNatIpv6Prefix != nil,
	}
	if p.subnet == nil {
		return p, refuse("SubnetNotFound", "The subnet ID '%s' is not valid", aws.ToString(mapping.SubnetId))
	}
	if p.allocationID != "" && !s.elasticIPs[p.allocationID].IsValid() {
		return p, refuse("AllocationIdNotFound", "The allocation ID '%s' does not exist", p.allocationID)
	}
	var err error
	if p.ipv4, err = parseWantedAddress(mapping.PrivateIPv4Address, &p.subnet.ipv4); err != nil {
		return p, err
	}
	if p.ipv6, err = parseWantedAddress(mapping.IPv6Address, &p.subnet.ipv6); err != nil {
		return p, err
	}
	if text := aws.ToString(mapping.SourceNatIpv6Prefix); p.wantsNAT && text != "auto_assigned" {
		p.natPrefix, err = netip.ParsePrefix(text)
		if err != nil || p.natPrefix.Bits() != natPrefixBits || !p.subnet.ipv6.block.Contains(p.natPrefix.Addr()) {
			return p, invalid("The source NAT prefix '%s' must be a /%d in the subnet '%s'", text, natPrefixBits, p.subnet.id)
		}
	}
	return p, nil
}

func parseWantedAddress(text *string, pool *addressPool) (netip.Addr, error) {
	if text == nil {
		return netip.Addr{}, nil
	}
	address, err := netip.ParseAddr(*text)
	if err != nil || !pool.assignable(address) {
		return address, invalid("The address '%s' is not one that its subnet can assign", *text)
	}
	return address, nil
}

// place gives lb exactly these subnets and families, or changes nothing.
func (s *session) place(lb *loadBalancer, placements []placement, families addressFamilies) error {
	if lb.kind == elbtypes.LoadBalancerTypeEnumApplication && len(placements) < 2 {
		return invalid("An Application Load Balancer needs subnets in at least two zones")
	}
	for _, p := range placements {
		if err := cmp.Or(p.checkFit(lb, families), s.checkAvailable(lb, p)); err != nil {
			return err
		}
	}
	for _, l := range lb.listeners {
		if err := families.checkListener(l.listenerSettings); err != nil {
			return err
		}
	}

	before := lb.nodes
	lb.families = families
	lb.nodes = lists.Map(placements, func(p placement) *networkInterface {
		node := lb.nodeIn(p.subnet.zone)
		if node == nil {
			node = s.addNode(lb, p)
		}
		node.setFamilies(families, p)
		return node
	})
	for _, node := range before {
		if !slices.Contains(lb.nodes, node) {
			s.leaveSubnet(lb, node)
		}
	}
	return nil
}

func (p placement) checkFit(lb *loadBalancer, families addressFamilies) error {
	switch {
	case p.subnet.vpc != lb.vpc:
		return refuse("InvalidSubnet", "The subnet '%s' is not in the VPC '%s'", p.subnet.id, lb.vpc.id)
	case p.subnet.zone.constrained && lb.nodeIn(p.subnet.zone) == nil:
		return refuse("AvailabilityZoneNotSupported", "The Availability Zone '%s' is not supported", p.subnet.zone.id)
	case !lb.isInternal() && lb.vpc.gatewayID == "":
		return refuse("InvalidSubnet", "VPC %s has no internet gateway", lb.vpc.id)
	case p.allocationID != "" && (lb.isInternal() || !lb.isNetwork()):
		return misconfigured("Only an internet-facing Network Load Balancer can have Elastic IP addresses")
	case p.ipv4.IsValid() && !lb.isInternal():
		return misconfigured("Only an internal load balancer can be given private IPv4 addresses")
	case families.dualstack && !p.subnet.ipv6.block.IsValid():
		return refuse("InvalidSubnet", "The subnet '%s' has no IPv6 CIDR block", p.subnet.id)
	case p.ipv6.IsValid() && !families.dualstack:
		return misconfigured("Only a dualstack load balancer can be given IPv6 addresses")
	case p.wantsNAT && !families.sourceNAT:
		return misconfigured("A source NAT prefix needs EnablePrefixForIpv6SourceNat to be on")
	}
	return nil
}

func (s *session) checkAvailable(lb *loadBalancer, p placement) error {
	// Unconfirmed [subnet-removal]: the error code, and that the very subnet must wait too.
	if slices.ContainsFunc(lb.leaving, func(old *networkInterface) bool { return old.subnet.zone == p.subnet.zone }) {
		return misconfigured("A subnet in the zone '%s' is still being removed", p.subnet.zone.id)
	}
	node := lb.nodeIn(p.subnet.zone)
	if node != nil {
		if node.subnet != p.subnet {
			return misconfigured("The subnet in the zone '%s' must be removed before another is added there", p.subnet.zone.id)
		}
		// Unconfirmed [kept-subnet]: a kept subnet may gain IPv6, but an address that it has
		// cannot change, and stays if the request leaves it out.
		kept := p
		if len(node.ipv6) == 0 {
			kept.ipv6 = netip.Addr{}
		}
		if !node.natPrefix.IsValid() {
			kept.natPrefix = netip.Prefix{}
		}
		if !kept.describes(node) {
			return misconfigured("The addresses in the subnet '%s' cannot be changed", p.subnet.id)
		}
	} else {
		needed := spareAddresses
		if p.ipv4.IsValid() {
			needed = 1
		}
		if p.subnet.freeAddresses() < needed {
			return refuse("InvalidSubnet", "The subnet '%s' needs at least %d free IP addresses", p.subnet.id, needed)
		}
	}
	holder := lists.First(s.interfaces.rows, func(eni *networkInterface) bool {
		clashes := slices.Contains(eni.ipv4, p.ipv4) || slices.Contains(eni.ipv6, p.ipv6) || eni.natPrefix.Overlaps(p.natPrefix)
		return eni != node && (eni.subnet == p.subnet && clashes || p.allocationID != "" && eni.allocationID == p.allocationID)
	})
	if holder != nil {
		return refuse("ResourceInUse", "An address wanted in the subnet '%s' is in use by '%s'", p.subnet.id, holder.id)
	}
	return nil
}

func (a *account) addNode(lb *loadBalancer, p placement) *networkInterface {
	node := a.addInterface(p.subnet, lb.groups, p.ipv4)
	node.description = "ELB " + lb.path()
	if lb.isNetwork() {
		node.interfaceType = ec2types.NetworkInterfaceTypeNetworkLoadBalancer
	}
	if p.allocationID != "" {
		node.allocationID, node.public = p.allocationID, a.elasticIPs[p.allocationID]
	} else if !lb.isInternal() {
		node.public = a.newPublicAddress()
	}
	return node
}

func (eni *networkInterface) setFamilies(families addressFamilies, p placement) {
	switch {
	case !families.dualstack:
		eni.release(eni.primary(true))
	case len(eni.ipv6) == 0:
		eni.ipv6 = []netip.Addr{eni.subnet.ipv6.take(p.ipv6)}
	}
	if !families.sourceNAT {
		eni.natPrefix = netip.Prefix{}
		return
	}
	// Numbering the prefix after the node's IPv4 address keeps it unique in the subnet.
	assigned, ipv4 := eni.subnet.ipv6.block.Addr().As16(), eni.ipv4[0].As4()
	binary.BigEndian.PutUint16(assigned[8:], binary.BigEndian.Uint16(ipv4[2:]))
	eni.natPrefix = cmp.Or(eni.natPrefix, p.natPrefix, netip.PrefixFrom(netip.AddrFrom16(assigned), natPrefixBits))
}

// leaveSubnet lets an interface linger. Unconfirmed [subnet-removal]: the load balancer stops listing its zone at once.
func (a *account) leaveSubnet(lb *loadBalancer, node *networkInterface) {
	lb.leaving = append(lb.leaving, node)
	a.after(&a.options.SubnetRemovalTime, func() {
		lb.leaving = lists.Without(lb.leaving, node)
		a.removeInterface(node)
	})
}

func (s *session) setSubnets(in *elb.SetSubnetsInput) (*elb.SetSubnetsOutput, error) {
	lb, err := s.findLoadBalancer(aws.ToString(in.LoadBalancerArn))
	if err != nil {
		return nil, err
	}
	families, err := lb.families.changed(in.IpAddressType, in.EnablePrefixForIpv6SourceNat)
	if err != nil {
		return nil, err
	}
	placements, err := s.parsePlacements(in.Subnets, in.SubnetMappings)
	if err != nil {
		return nil, err
	}
	if err := s.checkServiceAllows(lb, placements, families); err != nil {
		return nil, err
	}
	if err := s.place(lb, placements, families); err != nil {
		return nil, err
	}
	return &elb.SetSubnetsOutput{
		AvailabilityZones:            lb.describeZones(),
		IpAddressType:                families.addressType(),
		EnablePrefixForIpv6SourceNat: families.natSetting(),
	}, nil
}

// describeZones reports the addresses that a node holds. Unconfirmed [private-address-echo]: a private
// or IPv6 address shows even if AWS chose it.
func (lb *loadBalancer) describeZones() []elbtypes.AvailabilityZone {
	return lists.Map(lb.nodes, func(node *networkInterface) elbtypes.AvailabilityZone {
		out := elbtypes.AvailabilityZone{ZoneName: new(node.subnet.zone.id), SubnetId: new(node.subnet.id)}
		address := elbtypes.LoadBalancerAddress{IPv6Address: optionalAddress(node.primary(true))}
		if node.allocationID != "" {
			address.AllocationId, address.IpAddress = new(node.allocationID), optionalAddress(node.public)
		}
		if lb.isInternal() {
			address.PrivateIPv4Address = optionalAddress(node.primary(false))
		}
		if lb.isNetwork() && address != (elbtypes.LoadBalancerAddress{}) {
			out.LoadBalancerAddresses = []elbtypes.LoadBalancerAddress{address}
		}
		if node.natPrefix.IsValid() {
			out.SourceNatIpv6Prefixes = one(node.natPrefix.String())
		}
		return out
	})
}
