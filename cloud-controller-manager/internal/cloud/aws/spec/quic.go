package spec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	QUIC    = elbtypes.ProtocolEnumQuic
	TCPQUIC = elbtypes.ProtocolEnumTcpQuic

	serverIDVariable = "AWS_LBC_QUIC_SERVER_ID"
	serverIDBytes    = 8
)

// IsQUIC reports whether AWS routes the protocol's packets by their server ID.
func IsQUIC(protocol elbtypes.ProtocolEnum) bool { return protocol == QUIC || protocol == TCPQUIC }

// HasDatagrams reports whether the protocol runs over UDP, at least in part.
func HasDatagrams(protocol elbtypes.ProtocolEnum) bool {
	return protocol == UDP || protocol == TCPUDP || IsQUIC(protocol)
}

var serverIDs = &model.ServerIDs{Variable: serverIDVariable, Parse: func(text string) (string, error) {
	if text == "" {
		return "", errors.New("a QUIC target needs a server ID, and Fairlead injects none. Set the container's variable " + serverIDVariable +
			" to 8 bytes in base64, as a literal value that no other pod has, or have an admission webhook do so")
	}
	id, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(id) != serverIDBytes {
		return "", errors.New(serverIDVariable + " must be 8 bytes in base64")
	}
	return fmt.Sprintf("0x%x", id), nil
}}

// ServerIDsFor returns nil for a target group whose targets need none.
func ServerIDsFor(protocol elbtypes.ProtocolEnum) *model.ServerIDs {
	if IsQUIC(protocol) {
		return serverIDs
	}
	return nil
}

// UsesQUIC reports whether any listener does.
func (s LoadBalancer) UsesQUIC() bool {
	return slices.ContainsFunc(s.Ports, func(p Port) bool { return IsQUIC(p.Listener) })
}

// parseQUIC upgrades the listed ports, and refuses what AWS would.
func parseQUIC(r *annotations.Reader, s LoadBalancer, ports []Port) {
	upgrades := map[elbtypes.ProtocolEnum]elbtypes.ProtocolEnum{UDP: QUIC, TCPUDP: TCPQUIC, QUIC: QUIC, TCPQUIC: TCPQUIC}
	for _, entry := range keyQUIC.Get(r) {
		i := slices.IndexFunc(ports, func(p Port) bool {
			return HasDatagrams(p.Listener) && (namesPort(entry, p.Port) || p.Alone != nil && namesPort(entry, p.Twin))
		})
		if i < 0 {
			r.Unused(fmt.Sprintf("%q in %s", entry, keyQUIC.Name()), "the Service has no such UDP port, so that entry serves no QUIC; correct or remove it")
			continue
		}
		for _, p := range []*Port{&ports[i], ports[i].Alone} {
			if p != nil && HasDatagrams(p.Listener) {
				p.Listener, p.Backend = upgrades[p.Listener], upgrades[p.Listener]
			}
		}
	}
	switch s.Ports = ports; {
	case !s.UsesQUIC():
	case len(slices.DeleteFunc(slices.Clone(ports), func(p Port) bool { return !HasDatagrams(p.Listener) })) > 1:
		r.Invalid(keyQUIC, "AWS allows no other QUIC or UDP listener beside a QUIC one")
	case s.Targets.Kind != IPTarget:
		r.Invalid(keyQUIC, "only pods have server IDs, so it needs "+KeyTargetType.Name()+": ip")
	case s.Placement.AddressType == DualStack:
		r.Invalid(keyQUIC, "AWS allows no QUIC listener on a dualstack load balancer")
	case len(s.Access.Groups) > 0:
		r.Invalid(keyQUIC, "AWS allows no QUIC listener on a load balancer that has security groups")
	}
}
