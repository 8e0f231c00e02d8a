package aws

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// namedSubnets resolves the annotation, in its order.
func namedSubnets(all []subnet, names []string) ([]subnet, error) {
	var chosen []subnet
	for _, name := range names {
		matches := slices.DeleteFunc(slices.Clone(all), func(s subnet) bool { return s.id != name && s.tags["Name"] != name })
		if len(matches) != 1 {
			return nil, fmt.Errorf("%s: %d subnets of the cluster's VPC are called %q, not one", keySubnets.Name(), len(matches), name)
		}
		if i := slices.IndexFunc(chosen, func(s subnet) bool { return s.zone == matches[0].zone }); i >= 0 {
			return nil, fmt.Errorf("%s: %s and %s are both in %s", keySubnets.Name(), chosen[i].id, matches[0].id, chosen[i].zone)
		}
		chosen = append(chosen, matches[0])
	}
	return chosen, nil
}

// discoverSubnets picks one subnet for each zone, as the controller whose
// defaults apply does. The order matters: Elastic IPs are paired by it.
func (c *config) discoverSubnets(all []subnet, s spec, scheme elbtypes.LoadBalancerSchemeEnum) ([]subnet, error) {
	roleTag := "kubernetes.io/role/elb"
	if scheme == internal {
		roleTag = "kubernetes.io/role/internal-elb"
	}
	hasRole := func(n subnet) bool {
		value, ok := n.tags[roleTag]
		return ok && (s.defaults == cpa || value == "" || value == "1")
	}
	isOurs := func(n subnet) bool { return slices.Contains(n.tags.clusters(), c.clusterID) }
	anyRole := slices.ContainsFunc(all, hasRole)

	suits := func(n subnet) bool {
		switch {
		case len(n.tags.clusters()) > 0 && !isOurs(n), !n.ipv4.IsValid(), s.placement.addressType == dualStack && !n.ipv6.IsValid():
			return false
		case s.defaults == cpa:
			return n.regular && (n.public || scheme == internal)
		case anyRole:
			return hasRole(n) && n.free >= leastFreeAddresses
		default:
			return n.regular && n.public == (scheme == internetFacing) && n.free >= leastFreeAddresses
		}
	}
	first := func(yes bool) int {
		if yes {
			return 0
		}
		return 1
	}
	best := map[string]subnet{}
	for _, n := range all {
		rival, taken := best[n.zone]
		if suits(n) && (!taken || cmp.Or(first(hasRole(n))-first(hasRole(rival)), first(isOurs(n))-first(isOurs(rival)), cmp.Compare(n.id, rival.id)) < 0) {
			best[n.zone] = n
		}
	}

	chosen := slices.SortedFunc(maps.Values(best), func(a, b subnet) int {
		if s.defaults == cpa {
			return cmp.Compare(a.zone, b.zone)
		}
		return cmp.Compare(a.id, b.id)
	})
	if i := slices.IndexFunc(all, func(n subnet) bool { return n.id == c.fallbackSubnet }); len(chosen) == 0 && i >= 0 {
		chosen = all[i : i+1]
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no subnet of %s suits an %s load balancer: tag some %s=1, or set %s", c.vpc, scheme, roleTag, keySubnets.Name())
	}
	return chosen, nil
}

// mappings pairs the subnets with the addresses that the Service asks for.
func (p placement) mappings(subnets []subnet) ([]elbtypes.SubnetMapping, error) {
	for _, list := range []struct {
		key   string
		count int
	}{
		{keyEIPs.Name(), len(p.eips)}, {keyPrivateIPs.Name(), len(p.privateIPs)},
		{keyIPv6Addresses.Name(), len(p.ipv6Addresses)}, {keyNATPrefixes.Name(), len(p.natPrefixes)},
	} {
		if list.count != 0 && list.count != len(subnets) {
			return nil, fmt.Errorf("%s lists %d entries for %d subnets", list.key, list.count, len(subnets))
		}
	}
	within := func(key string, addresses []netip.Addr, n subnet, prefix netip.Prefix) (*string, error) {
		if i := slices.IndexFunc(addresses, prefix.Contains); i >= 0 {
			return new(addresses[i].String()), nil
		} else if len(addresses) > 0 {
			return nil, fmt.Errorf("%s has no address in %s", key, n.id)
		}
		return nil, nil
	}
	mappings := make([]elbtypes.SubnetMapping, len(subnets))
	for i, n := range subnets {
		m := &mappings[i]
		m.SubnetId = &n.id
		if len(p.eips) > 0 {
			m.AllocationId = &p.eips[i]
		}
		if len(p.natPrefixes) > 0 {
			m.SourceNatIpv6Prefix = new(p.natPrefixes[i].String())
		}
		var err error
		if m.PrivateIPv4Address, err = within(keyPrivateIPs.Name(), p.privateIPs, n, n.ipv4); err != nil {
			return nil, err
		}
		if m.IPv6Address, err = within(keyIPv6Addresses.Name(), p.ipv6Addresses, n, n.ipv6); err != nil {
			return nil, err
		}
	}
	return mappings, nil
}
