package localaws

import (
	"cmp"
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// anonymousClient stands for a flow without a source: someone on the internet.
var anonymousClient = netip.MustParseAddr("203.0.113.1")

// sourcePort goes into PROXY headers, as a flow has none.
const sourcePort = 49152

// hop is a connection from a load balancer to a target, worked out under the lock.
type hop struct {
	from   netip.Addr
	target netip.AddrPort
	udp    bool
	// blocked is set if a security group drops the connection, or it would loop back to its sender.
	blocked bool
	// preamble is the PROXY protocol header, if the target group sends one.
	preamble []byte
}

// candidate is a target that a connection might go to.
type candidate struct {
	*examination
	traffic hop
}

// hostFor carries an NLB's flows.
func (a *account) hostFor(lb *loadBalancer) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		flow.From = cmp.Or(flow.From.Unmap(), anonymousClient)
		candidates, turn, certificates, err := a.candidatesFor(lb, flow)
		if err != nil {
			return nil, err
		}
		a.runExaminations(ctx, lists.Map(candidates, func(c candidate) *examination { return c.examination }))
		// With no healthy target, an NLB fails open and tries the unhealthy ones.
		if passing := lists.Where(candidates, func(c candidate) bool { return c.health.State == healthy.State }); len(passing) > 0 {
			candidates = passing
		} else {
			a.failedOpen.Add(1)
		}
		candidates = lists.Where(candidates, func(c candidate) bool { return !c.traffic.blocked })
		if len(candidates) == 0 {
			return nil, network.Refused("%s has no target in service that its security groups let it reach", lb.name)
		}
		return certificates.before(candidates[turn%len(candidates)].traffic.open(ctx, a.network))
	}
}

func (a *account) candidatesFor(lb *loadBalancer, flow network.Flow) (candidates []candidate, turn int, certificates offer, err error) {
	defer a.lock().unlock()
	if err := a.checkClient(lb, flow); err != nil {
		return nil, 0, offer{}, err
	}
	l := lb.listenerOn(int32(flow.Port))
	if l == nil || !takes(l.protocol, flow) {
		return nil, 0, offer{}, network.Refused("%s has no %s listener on port %d", lb.name, strings.ToUpper(flow.Protocol()), flow.Port)
	}
	if certificates = a.offerOf(l.tls.certificate, l.extraCertificates...); certificates.breaksNLB() {
		return nil, 0, offer{}, network.Refused("port %d of %s has a certificate with an RSA 4096 key", flow.Port, lb.name)
	}
	// A group keeps its share even if it has no target to give it to.
	group := l.groupFor(l.turn)
	l.turn++
	if group == nil {
		return nil, 0, offer{}, network.Refused("every target group on port %d of %s has weight 0", flow.Port, lb.name)
	}
	for _, t := range group.targets {
		// Unused, initial and draining targets have their state without a probe, and take nothing.
		if e := a.examine(group, t); e.health.State == "" {
			candidates = append(candidates, candidate{e, a.hopTo(group, t, t.port, &flow)})
		}
	}
	group.turn++
	return candidates, group.turn - 1, certificates, nil
}

func takes(listener elbtypes.ProtocolEnum, flow network.Flow) bool {
	if flow.UDP {
		return listener == elbtypes.ProtocolEnumUdp || listener == elbtypes.ProtocolEnumTcpUdp
	}
	return listener != elbtypes.ProtocolEnumUdp
}

// checkClient refuses a flow that does not get as far as a listener.
func (a *account) checkClient(lb *loadBalancer, flow network.Flow) error {
	if e := a.endpointOf(flow); e != nil {
		return a.checkConsumer(e, lb, flow)
	}
	client := peer{address: flow.From}
	if eni := a.interfaceAt(lb.vpc, flow.From); eni != nil {
		client.groups = eni.groups
	}
	switch {
	case !lb.active:
		return network.Refused("%s is provisioning", lb.name)
	case !lb.reachableFrom(flow.From):
		return network.Refused("%s has no route to %s", flow.From, lb.name)
	case !a.permits(lb.groups, ingress, client, ipProtocol(flow.Protocol()), int32(flow.Port)):
		return network.Refused("the security groups of %s do not admit %s on port %d", lb.name, flow.From, flow.Port)
	}
	return nil
}

func (lb *loadBalancer) reachableFrom(client netip.Addr) bool {
	if client.Is6() && !lb.families.dualstack {
		return false
	}
	if isPrivate(client) || lb.vpc.contains(client) {
		return true
	}
	return !lb.isInternal() && slices.ContainsFunc(lb.nodes, func(node *networkInterface) bool { return node.subnet.public })
}

// nodeFor is nil if the target's zone is not enabled.
func (lb *loadBalancer) nodeFor(t *target) *networkInterface {
	if t.zone == nil {
		return lb.nodes[0]
	}
	return lb.nodeIn(t.zone)
}

// hopTo routes a client's flow to a target, or a health check if client is nil.
func (a *account) hopTo(group *targetGroup, t *target, port int32, client *network.Flow) hop {
	lb := group.loadBalancer()
	node := lb.nodeFor(t)
	h := hop{from: node.primary(group.ipv6), target: netip.AddrPortFrom(t.address, uint16(port))}
	protocol := tcp
	if client != nil {
		h.udp, protocol = client.UDP, ipProtocol(client.Protocol())
	}
	if client != nil && a.endpointOf(*client) == nil && group.attributes.enabled(preserveClientIP) && client.From.Is6() == group.ipv6 && group.vpc.contains(t.address) {
		h.from = client.From
	}

	// An address on no interface of the account is outside the reach of its security groups.
	receiver := peer{address: t.address}
	if eni := a.interfaceAt(group.vpc, t.address); eni != nil {
		receiver.groups = eni.groups
	}
	h.blocked = !a.permits(lb.groups, egress, receiver, protocol, port) || !a.permits(receiver.groups, ingress, peer{h.from, lb.groups}, protocol, port)

	// A machine that gets its own packets answers itself, and not the load balancer.
	if client != nil && h.from == client.From {
		sender, holder := a.interfaceAt(group.vpc, h.from), a.interfaceAt(group.vpc, t.address)
		h.blocked = h.blocked || h.from == t.address || t.instance != nil && sender != nil && sender.instance == holder.instance
	}
	switch {
	case !group.attributes.enabled(proxyProtocol):
	case client == nil:
		h.preamble = proxyHeader(h.from, h.target)
	default:
		h.preamble = proxyHeader(client.From, netip.AddrPortFrom(node.primary(client.From.Is6()), uint16(client.Port)))
	}
	return h
}

func (h hop) open(ctx context.Context, n *network.Network) (net.Conn, error) {
	if h.blocked {
		return nil, network.Refused("security groups keep %s from %s", h.from, h.target)
	}
	conn, err := n.Dial(ctx, network.Flow{From: h.from, To: h.target.Addr().String(), Port: int(h.target.Port()), UDP: h.udp})
	if err != nil || h.preamble == nil {
		return conn, err
	}
	if _, err := conn.Write(h.preamble); err != nil {
		_ = conn.Close() // The write's error is the one to report.
		return nil, err
	}
	return conn, nil
}

// proxyHeader is version 2 of the PROXY protocol, for TCP.
func proxyHeader(source netip.Addr, destination netip.AddrPort) []byte {
	const signature, proxyCommand, tcpOverIPv4, tcpOverIPv6 = "\r\n\r\n\x00\r\nQUIT\n", 0x21, 0x11, 0x21
	family := byte(tcpOverIPv4)
	if source.Is6() {
		family = tcpOverIPv6
	}
	addresses := slices.Concat(source.AsSlice(), destination.Addr().AsSlice())
	addresses = binary.BigEndian.AppendUint16(addresses, sourcePort)
	addresses = binary.BigEndian.AppendUint16(addresses, destination.Port())
	header := append([]byte(signature), proxyCommand, family)
	return append(binary.BigEndian.AppendUint16(header, uint16(len(addresses))), addresses...)
}
