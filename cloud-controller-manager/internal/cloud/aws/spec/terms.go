package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	// mostListeners is a quota that AWS does not raise.
	mostListeners = 50
	// quicClaim is stored: never reword it.
	quicClaim = "the QUIC listener"
)

// Terms are those of a Service that was read for the given kind.
func (s LoadBalancer) Terms(service *v1.Service, readFor Kind, has model.Immutable) model.Terms {
	kind := cmp.Or(s.Kind, kindOfType(has.Type), readFor)
	t := model.Terms{
		Fixed:    model.Immutable{Type: types[kind], Exposure: cmp.Or(string(s.Scheme), has.Exposure, string(s.SchemeAtCreation()))},
		Settings: s.wholeSettings(), MostListeners: mostListeners, Addresses: s.Placement.staticAddresses(),
	}
	for _, port := range service.Spec.Ports {
		if claim := model.PortClaim(port.Port); !slices.Contains(t.Claims, claim) {
			t.Claims, t.Listeners = append(t.Claims, claim), t.Listeners+1
		}
	}
	if s.UsesQUIC() {
		t.Claims = append(t.Claims, quicClaim)
	} else if slices.ContainsFunc(s.Ports, func(p Port) bool { return HasDatagrams(p.Listener) }) {
		t.Excludes = []string{quicClaim} // AWS allows no other UDP listener beside it.
	}
	if kind == KindClassic {
		t.Unshareable = fmt.Errorf("a Classic load balancer cannot be shared, since it has one health check for all ports; set %s: nlb, or remove %s", KeyType.Name(), model.GroupKey)
	}
	return t
}

func (p Placement) staticAddresses() []string {
	prefixes := slices.DeleteFunc(slices.Clone(p.NATPrefixes), func(prefix string) bool { return prefix == autoAssigned })
	return slices.Concat(p.EIPs, spelled(p.PrivateIPs), spelled(p.IPv6Addresses), prefixes)
}

func spelled(addresses []netip.Addr) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return texts
}

var (
	// attributeKeys are the attributes that have an annotation of their own.
	attributeKeys = map[string]annotations.Named{AttributeCrossZone: keyCrossZone, AttributeAccessLog: keyAccessLog, attributeLogBucket: keyLogBucket, attributeLogPrefix: keyLogPrefix}
	// defaultAttributes are those of a new Network Load Balancer.
	defaultAttributes = Attributes{
		AttributeCrossZone: "false", AttributeAccessLog: "false", "deletion_protection.enabled": "false",
		"zonal_shift.config.enabled": "false", "dns_record.client_routing_policy": "any_availability_zone",
	}
)

// wholeSettings leaves out what is at its default, so that saying so is the same as saying nothing.
func (s LoadBalancer) wholeSettings() (settings []model.Annotation) {
	add := func(name string, values ...string) {
		if value := strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), ","); value != "" {
			settings = append(settings, model.Annotation{Key: name, Value: value})
		}
	}
	when := func(holds bool, key annotations.Named, value string) {
		if holds {
			add(key.Name(), value)
		}
	}
	p, access := s.Placement, s.Access
	add(KeyName.Name(), strings.ToLower(s.Name))
	add(KeySubnets.Name(), p.Subnets...)
	add(KeyEIPs.Name(), p.bySubnet(p.EIPs)...)
	add(KeyPrivateIPs.Name(), spelled(p.PrivateIPs)...)
	add(KeyIPv6Addresses.Name(), spelled(p.IPv6Addresses)...)
	when(p.AddressType == DualStack, keyAddressType, string(DualStack))
	when(p.SourceNAT == "on", keySourceNAT, "on")
	if slices.ContainsFunc(p.NATPrefixes, func(prefix string) bool { return prefix != autoAssigned }) {
		add(KeyNATPrefixes.Name(), p.bySubnet(p.NATPrefixes)...)
	}

	add(KeyGroups.Name(), access.Groups...)
	when(len(access.Groups) > 0, keyManageBackend, fmt.Sprint(!access.LeaveTargets))
	when(access.NoGroup || s.UsesQUIC(), KeyNoGroup, "true")
	add(KeyPrivateLink.Name(), string(access.PrivateLink))

	for _, key := range slices.Sorted(maps.Keys(s.Attributes)) {
		name := key + " in " + keyAttributes.Name()
		if own, has := attributeKeys[key]; has {
			name = own.Name()
		}
		if s.Attributes[key] != defaultAttributes[key] {
			add(name, s.Attributes[key])
		}
	}
	if s.Capacity != nil {
		add(keyCapacity.Name(), fmt.Sprint("CapacityUnits=", *s.Capacity))
	}
	add(KeyTags.Name(), s.Tags.Pairs())
	return append(settings, s.EndpointService.settings()...)
}

// bySubnet spells a list whose order pairs it with the subnets, so that it can be sorted.
func (p Placement) bySubnet(values []string) []string {
	if len(values) != len(p.Subnets) {
		return []string{strings.Join(values, ",")}
	}
	pairs := make([]string, len(values))
	for i, value := range values {
		pairs[i] = value + " in " + p.Subnets[i]
	}
	return pairs
}
