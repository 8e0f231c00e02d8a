package trace

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

var selfAddress = netip.MustParseAddr("10.0.0.9")

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// randomScene leaves nothing in doubt: each range holds all of the load balancer's subnet, or none of it.
func randomScene(r *rand.Rand) *scene {
	s, rarely := newScene(), func() bool { return r.IntN(6) == 0 }
	peer := func() model.Peer {
		return oneOf(r, ownGroup, model.AnyIPv4, ranged("10.0.0.0/8"), ranged("198.51.100.0/24"), ranged("203.0.113.0/24"))
	}
	rules := func(most int) (all []model.Rule) {
		for range r.IntN(most + 1) {
			ports := oneOf(r, model.Ports{}, model.Ports{From: 30000, To: 32767}, model.Port(nodePort), model.Port(model.KubeProxyHealthPort))
			all = append(all, model.Allow(oneOf(r, model.TCP, model.TCP, model.UDP), ports, peer())...)
		}
		return all
	}
	s.From, s.lb().FailsOpen = netip.MustParseAddr("198.51.100.7"), r.IntN(2) == 0
	if rarely() {
		s.admit(peer())
	}
	if r.IntN(2) == 0 {
		s.local()
	}
	if rarely() {
		s.pool().Check.Port = oneOf(r, 0, model.KubeProxyHealthPort, 31000)
	}
	if rarely() {
		s.pool().Check.Path = "/ready"
	}
	if r.IntN(2) == 0 {
		s.pool().Preserved.Value = AllIPv4
	}
	s.each(func(i int) {
		t := s.target(i)
		if r.IntN(2) == 0 {
			t.Firewalls.Value = Firewalls{{Name: "a", Allow: rules(4)}, {Name: "b", Allow: rules(3), Deny: rules(1)}}
		}
		if rarely() {
			t.Idle = "draining"
		}
		if rarely() {
			t.Port = nodePort + 1
		}
		if r.IntN(3) == 0 {
			s.unready(i)
		}
	})
	if s.lb().FailsOpen || r.IntN(2) == 0 {
		s.each(func(i int) {
			s.target(i).Health = map[bool]model.Health{true: model.Healthy, false: model.Unhealthy}[s.passesCheck(i)]
		})
	}
	return s
}

// lets follows one packet, which shares no code with the judge's arithmetic on sets.
func lets(firewalls Firewalls, port int, from netip.Addr, viaGroup bool) bool {
	matches := func(rule model.Rule) bool {
		prefix, _ := netip.ParsePrefix(rule.Peer.ID)
		return !rule.Outbound && rule.Protocol == model.TCP && rule.Ports.Contains(model.Port(port)) && (prefix.Contains(from) || viaGroup && rule.Peer == ownGroup)
	}
	return slices.ContainsFunc(firewalls, func(f Firewall) bool { return slices.ContainsFunc(f.Allow, matches) }) &&
		!slices.ContainsFunc(firewalls, func(f Firewall) bool { return slices.ContainsFunc(f.Deny, matches) })
}

// answers plays kube-proxy on a node.
func (s *scene) answers(node, port int) bool {
	ready := func(i int) bool { return s.endpoint(i).Conditions.Ready == nil }
	switch local := s.Service.Spec.HealthCheckNodePort != 0; {
	case port == model.KubeProxyHealthPort:
		return s.pool().Check.Path == "/healthz"
	case local && (port == nodePort || port == healthNodePort):
		return ready(node)
	default:
		return port == nodePort && (ready(0) || ready(1) || ready(2))
	}
}

func (s *scene) passesCheck(i int) bool {
	t, port := s.target(i), s.pool().Check.Port
	if port == 0 {
		port = t.Port
	}
	return t.Idle == "" && lets(t.Firewalls.Value, port, selfAddress, true) && s.answers(i, port)
}

func (s *scene) flows() (some bool) {
	source := selfAddress
	if len(s.pool().Preserved.Value) > 0 {
		source = s.From
	}
	tryAll := s.lb().FailsOpen && !s.passesCheck(0) && !s.passesCheck(1) && !s.passesCheck(2)
	s.each(func(i int) {
		t := s.target(i)
		some = some || (s.passesCheck(i) || tryAll && t.Idle == "") && lets(t.Firewalls.Value, t.Port, source, true) && s.answers(i, t.Port)
	})
	return some && lets(s.lb().Firewalls.Value, 80, s.From, false)
}

func TestAHopIsBrokenExactlyIfNoPacketArrives(t *testing.T) {
	seen := map[HopName]int{}
	for seed := range uint64(3000) {
		s := randomScene(rand.New(rand.NewPCG(seed, 0)))
		path := Judge(s.Input)[0]
		require.Equal(t, s.flows(), path.BrokenAt == "", "seed %d: %+v", seed, path)
		require.True(t, path.BrokenAt == "" || hopOf(path, path.BrokenAt).Fix != "", "seed %d: %+v", seed, path)
		seen[path.BrokenAt]++
	}
	for _, name := range []HopName{"", HopSourceRanges, HopHealthCheck, HopTargets, HopFirewall, HopNodePort, HopTrafficPolicy, HopEndpoints} {
		require.NotZero(t, seen[name], "no scene ends at %q", name)
	}
}

func TestWhatWasNotReadIsNeitherFineNorBroken(t *testing.T) {
	blind := map[HopName]func(*scene){
		HopAddress:      func(s *scene) { s.LoadBalancer = model.Read[*LoadBalancer]{Err: errDenied} },
		HopSourceRanges: func(s *scene) { s.lb().Firewalls = model.Read[Firewalls]{Err: errDenied} },
		HopListener:     func(s *scene) { s.lb().Listeners = model.Read[[]Listener]{Err: errDenied} },
		HopCertificate:  func(s *scene) { s.listener().Certificates.Err = errDenied },
		HopTargets:      func(s *scene) { s.pool().Targets = model.Read[[]Target]{Err: errDenied} },
		HopFirewall:     func(s *scene) { s.each(func(i int) { s.target(i).Firewalls = model.Read[Firewalls]{Err: errDenied} }) },
		HopEndpoints:    func(s *scene) { s.Slices.Value, s.Slices.Err = nil, errDenied },
	}
	for seed := range uint64(300) {
		for name, hide := range blind {
			s := randomScene(rand.New(rand.NewPCG(seed, 1)))
			if !s.flows() {
				continue
			}
			hide(s)
			path := Judge(s.Input)[0]
			require.Empty(t, path.BrokenAt, "seed %d, without the %s: %+v", seed, name, path)
			require.Equal(t, Unchecked, hopOf(path, name).Status, "seed %d, without the %s: %+v", seed, name, path)
		}
	}
}

func TestRangesAgreeWithTheirAddresses(t *testing.T) {
	holds := func(r Ranges, address netip.Addr) bool {
		return slices.ContainsFunc(r, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
	}
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2))
		var a, b Ranges
		prefix := func() netip.Prefix {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(r.IntN(256))}), 23+r.IntN(10)).Masked()
		}
		for range 2 {
			a, b = append(a, prefix()), append(b, prefix())
		}
		both, rest := a.within(b), a.without(b)
		for last := range 256 {
			address := netip.AddrFrom4([4]byte{10, 0, 0, byte(last)})
			require.Equal(t, holds(a, address) && holds(b, address), holds(both, address), "seed %d", seed)
			require.Equal(t, holds(a, address) && !holds(b, address), holds(rest, address), "seed %d", seed)
		}
	}
}
