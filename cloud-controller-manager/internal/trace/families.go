package trace

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// families are IP families. kube-proxy keeps them apart: a packet gets only to an endpoint of its own.
type families []v1.IPFamily

func familyName(ipv6 bool) v1.IPFamily {
	if ipv6 {
		return v1.IPv6Protocol
	}
	return v1.IPv4Protocol
}

func (fs families) ranges() (all Ranges) {
	for _, family := range fs {
		all = append(all, map[v1.IPFamily]Ranges{v1.IPv4Protocol: AllIPv4, v1.IPv6Protocol: AllIPv6}[family]...)
	}
	return all
}

// family returns all the addresses that the load balancer and the targets may have on the way between them.
func (p *Pool) family() Ranges { return families{familyName(p.IPv6)}.ranges() }

// leavesOut is false of every slice while the families are unknown.
func (fs families) leavesOut(slice discoveryv1.EndpointSlice) bool {
	return len(fs) > 0 && !slices.Contains(fs, familyName(slice.AddressType == discoveryv1.AddressTypeIPv6))
}

func (w *walk) passesThrough() bool {
	return w.listener != nil && slices.ContainsFunc(w.listener.Pools, func(p Pool) bool { return p.PassesThrough })
}

// clientFamilies are those in which clients connect. An address that no node accepts has no clients, unless that is true of all.
func (w *walk) clientFamilies() families {
	if w.From.IsValid() {
		return families{familyName(w.From.Is6())}
	}
	all := families{v1.IPv4Protocol}
	if w.lb.IPv6 {
		all = append(all, v1.IPv6Protocol)
	}
	if known := slices.DeleteFunc(slices.Clone(all), func(f v1.IPFamily) bool { return !w.nodesKnowAddress(f) }); w.passesThrough() && len(known) > 0 {
		return known
	}
	return all
}

// targetFamilies are those in which the traffic reaches the targets. There are none if that is unknown.
func (w *walk) targetFamilies() (all families) {
	if w.passesThrough() {
		return w.clientFamilies()
	}
	if w.unreadTargets() != nil {
		return nil
	}
	for _, pool := range w.listener.Pools {
		if family := familyName(pool.IPv6); !slices.Contains(all, family) {
			all = append(all, family)
		}
	}
	return all
}

// serviceHas is true of both families if the Service names none.
func (w *walk) serviceHas(family v1.IPFamily) bool {
	return len(w.Service.Spec.IPFamilies) == 0 || slices.Contains(w.Service.Spec.IPFamilies, family)
}

// addressesIn returns the load balancer's IP addresses of these families.
func (w *walk) addressesIn(wanted ...v1.IPFamily) []string {
	return slices.DeleteFunc(slices.Clone(w.lb.Addresses), func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err != nil || !slices.Contains(wanted, familyName(address.Is6()))
	})
}

// nodesKnowAddress reports whether kube-proxy takes the packets that are addressed to the load balancer.
func (w *walk) nodesKnowAddress(family v1.IPFamily) bool {
	return w.serviceHas(family) && slices.ContainsFunc(w.Service.Status.LoadBalancer.Ingress, func(ingress v1.LoadBalancerIngress) bool {
		return slices.Contains(w.addressesIn(family), ingress.IP) && (ingress.IPMode == nil || *ingress.IPMode == v1.LoadBalancerIPModeVIP)
	})
}

const fixPodFamily = "Give the pods addresses of that family, or take it out of the Service's spec.ipFamilies"

// unservedFamily mentions a family that has no endpoint, while the other has.
func (w *walk) unservedFamily() finding {
	for _, family := range w.families {
		if len(w.families) > 1 && w.serviceHas(family) && len(backendsOf(w.Input, w.port, families{family}).usable) == 0 {
			return warns(fixPodFamily, "none has an %s address, so %s clients get no answer", family, family)
		}
	}
	return finding{}
}
