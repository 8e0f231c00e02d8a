package localaws

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// addressFamilies is a load balancer's IPv6 set-up. Unconfirmed [dualstack]: internal load
// balancers and UDP listeners may be dualstack, although the API reference still forbids it.
type addressFamilies struct {
	dualstack bool
	sourceNAT bool
}

// changed applies the settings of a request; an empty one stays as it is.
func (f addressFamilies) changed(addressType elbtypes.IpAddressType, nat elbtypes.EnablePrefixForIpv6SourceNatEnum) (addressFamilies, error) {
	switch addressType {
	case "":
	case elbtypes.IpAddressTypeIpv4, elbtypes.IpAddressTypeDualstack:
		f.dualstack = addressType == elbtypes.IpAddressTypeDualstack
	default:
		return f, invalid("The IP address type '%s' must be ipv4 or dualstack", addressType)
	}
	if nat != "" {
		if !slices.Contains(nat.Values(), nat) {
			return f, invalid("The source NAT setting '%s' must be on or off", nat)
		}
		f.sourceNAT = nat == elbtypes.EnablePrefixForIpv6SourceNatEnumOn
	}
	if f.sourceNAT && !f.dualstack {
		return f, misconfigured("IPv6 source NAT prefixes need a dualstack load balancer")
	}
	return f, nil
}

func (f addressFamilies) addressType() elbtypes.IpAddressType {
	if f.dualstack {
		return elbtypes.IpAddressTypeDualstack
	}
	return elbtypes.IpAddressTypeIpv4
}

func (f addressFamilies) natSetting() elbtypes.EnablePrefixForIpv6SourceNatEnum {
	if f.sourceNAT {
		return elbtypes.EnablePrefixForIpv6SourceNatEnumOn
	}
	return elbtypes.EnablePrefixForIpv6SourceNatEnumOff
}

func (f addressFamilies) checkListener(l listenerSettings) error {
	udpOnDualstack := f.dualstack && carriesUDP(l.protocol)
	for _, group := range l.groups() {
		switch {
		case group.ipv6 && !f.dualstack:
			return misconfigured("The IPv6 target group '%s' needs a dualstack load balancer", group.id)
		case udpOnDualstack && !group.ipv6:
			return misconfigured("A %s listener of a dualstack load balancer cannot use the IPv4 target group '%s'", l.protocol, group.id)
		case udpOnDualstack && !f.sourceNAT:
			return misconfigured("A %s listener of a dualstack load balancer needs IPv6 source NAT prefixes", l.protocol)
		}
	}
	return nil
}

func (s *session) setIPAddressType(in *elb.SetIpAddressTypeInput) (*elb.SetIpAddressTypeOutput, error) {
	lb, err := s.findLoadBalancer(aws.ToString(in.LoadBalancerArn))
	if err != nil {
		return nil, err
	}
	families, err := lb.families.changed(in.IpAddressType, "")
	if err != nil {
		return nil, err
	}
	placements := lists.Map(lb.nodes, func(node *networkInterface) placement { return placement{subnet: node.subnet} })
	if err = s.checkServiceAllows(lb, placements, families); err == nil {
		err = s.place(lb, placements, families)
	}
	return &elb.SetIpAddressTypeOutput{IpAddressType: families.addressType()}, err
}
