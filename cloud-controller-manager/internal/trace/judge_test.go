package trace

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	nodePort, healthNodePort, podPort = 30080, 30999, 8080
	nodeCount                         = 3
)

var (
	errDenied = errors.New("access denied")
	ownGroup  = model.Peer{Kind: model.PeerSecurityGroup, ID: "sg-lb"}
	letsOut   = model.Rule{Outbound: true, Protocol: model.AllProtocols, Peer: model.AnyIPv4}
)

func ranged(text string) model.Peer { return model.RangePeer(netip.MustParsePrefix(text)) }

func tcp(port int, peers ...model.Peer) []model.Rule {
	return model.Allow(model.TCP, model.Port(port), peers...)
}

// scene is a Service that works, on three nodes with one pod each. Its cloud reports no health.
type scene struct{ Input }

func newScene() *scene {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web"}, Spec: v1.ServiceSpec{
		Selector: map[string]string{"app": "web"},
		Ports:    []v1.ServicePort{{Port: 80, Protocol: v1.ProtocolTCP, NodePort: nodePort, TargetPort: intstr.FromInt32(podPort)}},
	}}
	service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	lb := &LoadBalancer{
		State: model.StateActive, Addresses: []string{"192.0.2.1"}, Self: Party{Ranges: Ranges{netip.MustParsePrefix("10.0.0.0/24")}, Names: []model.Peer{ownGroup}},
		Firewalls: model.ReadOf(Firewalls{{Name: "front", Allow: append(tcp(80, model.AnyIPv4), letsOut)}}, nil),
		Listeners: model.ReadOf([]Listener{{Port: 80, Protocol: "TCP", Transports: []model.Protocol{model.TCP}, Pools: []Pool{{
			Check: Check{Protocol: "HTTP", Port: model.KubeProxyHealthPort, Path: "/healthz"},
		}}}}, nil),
	}
	s := &scene{Input{Service: service, LoadBalancer: model.ReadOf(lb, nil), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
	s.Slices.Value = []discoveryv1.EndpointSlice{{Ports: []discoveryv1.EndpointPort{{Port: new(int32(podPort))}}}}
	for i := range nodeCount {
		node, pod, address := fmt.Sprint("node-", i), fmt.Sprint("pod-", i), fmt.Sprint("10.1.0.", i+1)
		s.Nodes.All = append(s.Nodes.All, model.Node{MachineID: fmt.Sprint("i-", i), Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}})
		s.pool().Targets.Value = append(s.pool().Targets.Value, Target{
			ID: fmt.Sprint("i-", i), Port: nodePort, Address: netip.AddrFrom4([4]byte{10, 0, 1, byte(i)}),
			Firewalls: model.ReadOf(Firewalls{{Name: "nodes", Allow: model.Allow(model.TCP, model.Ports{}, ownGroup)}}, nil),
		})
		s.Pods.Value = append(s.Pods.Value, v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: pod, Labels: map[string]string{"app": "web"}}, Status: v1.PodStatus{PodIP: address},
			Spec: v1.PodSpec{Containers: []v1.Container{{Ports: []v1.ContainerPort{{ContainerPort: podPort}}}}},
		})
		s.Slices.Value[0].Endpoints = append(s.Slices.Value[0].Endpoints,
			discoveryv1.Endpoint{Addresses: []string{address}, NodeName: &node, TargetRef: &v1.ObjectReference{Kind: "Pod", Name: pod}})
	}
	return s
}

func (s *scene) lb() *LoadBalancer                    { return s.LoadBalancer.Value }
func (s *scene) listener() *Listener                  { return &s.lb().Listeners.Value[0] }
func (s *scene) pool() *Pool                          { return &s.listener().Pools[0] }
func (s *scene) target(i int) *Target                 { return &s.pool().Targets.Value[i] }
func (s *scene) endpoint(i int) *discoveryv1.Endpoint { return &s.Slices.Value[0].Endpoints[i] }

func (s *scene) each(edit func(i int)) {
	for i := range nodeCount {
		edit(i)
	}
}

func (s *scene) allow(rules ...model.Rule) {
	s.each(func(i int) { s.target(i).Firewalls.Value[0].Allow = rules })
}

func (s *scene) admit(peers ...model.Peer) {
	s.lb().Firewalls.Value[0].Allow = slices.Concat(tcp(80, peers...), []model.Rule{letsOut})
}

func (s *scene) report(health model.Health) {
	s.each(func(i int) { s.target(i).Health, s.target(i).Reason = health, "Request timed out" })
}

func (s *scene) unready(pods ...int) {
	for _, i := range pods {
		s.endpoint(i).Conditions.Ready = new(false)
	}
}

func (s *scene) local() {
	s.Service.Spec.ExternalTrafficPolicy, s.Service.Spec.HealthCheckNodePort, s.pool().Check.Port = v1.ServiceExternalTrafficPolicyLocal, healthNodePort, healthNodePort
}

func (s *scene) toPods() {
	s.pool().OfPods, s.pool().Check, s.lb().FailsOpen = true, Check{Protocol: "TCP"}, true
	s.each(func(i int) { s.target(i).ID, s.target(i).Port = s.Pods.Value[i].Status.PodIP, podPort })
}

func (s *scene) udp() {
	s.Service.Spec.Ports[0].Protocol, s.Slices.Value[0].Ports[0].Protocol, s.listener().Transports[0] = v1.ProtocolUDP, new(v1.ProtocolUDP), model.UDP
	s.lb().Firewalls.Value = nil
	s.allow(model.Rule{Protocol: model.AllProtocols, Peer: ownGroup})
}

func (s *scene) dualStack() {
	s.lb().IPv6, s.lb().Addresses = true, append(s.lb().Addresses, "2001:db8::5")
	s.admit(model.AnyIPv4, model.AnyIPv6)
}

func (s *scene) passThrough() {
	s.pool().PassesThrough, s.pool().Preserved.Value = true, Everyone
	s.each(func(i int) { s.target(i).Port = 80 })
	s.allow(model.Allow(model.TCP, model.Ports{}, model.AnyIPv4, model.AnyIPv6)...)
}

func (s *scene) passThroughBoth() {
	s.passThrough()
	s.dualStack()
	s.Service.Status.LoadBalancer.Ingress = append(s.Service.Status.LoadBalancer.Ingress, v1.LoadBalancerIngress{IP: "2001:db8::5"})
}

func (s *scene) fromFirstTarget() {
	s.lb().Internal, s.pool().Preserved.Value, s.From = true, AllIPv4, s.target(0).Address
}

func (s *scene) toUndeclaredPort() {
	s.toPods()
	s.each(func(i int) { s.target(i).Port = 81 })
}

func (s *scene) gate(gate v1.PodConditionType) {
	s.unready(0, 1, 2)
	s.each(func(i int) {
		s.Pods.Value[i].Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: gate}}
		s.Pods.Value[i].Status.Conditions = []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}}
	})
}

func (s *scene) terminate() {
	s.each(func(i int) {
		s.endpoint(i).Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	})
}

func (s *scene) expire(in ...time.Duration) {
	for i, left := range in {
		s.listener().Certificates.Value = append(s.listener().Certificates.Value, Certificate{fmt.Sprint("cert-", i), s.Now.Add(left)})
	}
}

func hopOf(path Path, name HopName) Hop {
	if i := slices.IndexFunc(path.Hops, func(hop Hop) bool { return hop.Name == name }); i >= 0 {
		return path.Hops[i]
	}
	return Hop{}
}

func TestJudge(t *testing.T) {
	stranger, check := netip.MustParseAddr("203.0.113.9"), tcp(model.KubeProxyHealthPort, ownGroup)
	ipv6Client, unproven := netip.MustParseAddr("2001:db8:ffff::7"), regexp.MustCompile("declare only|outside the VPC|private addresses|own address|are shut out")
	prefixList := model.Peer{Kind: model.PeerPrefixList, ID: "pl-1"}
	for name, c := range map[string]struct {
		edit   func(*scene)
		hop    HopName
		status Status
		text   string
	}{
		"nothing is wrong":       {func(*scene) {}, HopEndpoints, OK, "3 ready (pod-0, pod-1, pod-2), on port 8080"},
		"no load balancer":       {func(s *scene) { s.LoadBalancer.Value, s.Service.Status = nil, v1.ServiceStatus{} }, HopAddress, Broken, "has no load balancer"},
		"unread load balancer":   {func(s *scene) { s.LoadBalancer.Err = errDenied }, HopAddress, Unchecked, "access denied"},
		"provisioning":           {func(s *scene) { s.lb().State = model.StateProvisioning }, HopAddress, Broken, "provisioning"},
		"failed":                 {func(s *scene) { s.lb().State = model.StateFailed }, HopAddress, Broken, "failed"},
		"unpublished":            {func(s *scene) { s.Service.Status = v1.ServiceStatus{} }, HopAddress, Broken, "shows no address"},
		"unpublished on purpose": {func(s *scene) { s.Service.Status, s.Unpublished = v1.ServiceStatus{}, true }, HopAddress, OK, "192.0.2.1"},
		"a host name of the user's": {func(s *scene) {
			s.Service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{Hostname: "shop.example.com"}}
		}, HopAddress, Unchecked, "DNS record"},
		"private subnets":         {func(s *scene) { s.lb().Unrouted = []string{"subnet-b"} }, HopAddress, Warning, "internet gateway in subnet-b"},
		"internal, from outside":  {func(s *scene) { s.lb().Internal, s.From = true, stranger }, HopAddress, Broken, "public address"},
		"IPv4 only, from IPv6":    {func(s *scene) { s.From = netip.MustParseAddr("2001:db8::1") }, HopAddress, Broken, "no IPv6 address"},
		"restricted":              {func(s *scene) { s.admit(ranged("198.51.100.0/24")) }, HopSourceRanges, OK, "only 198.51.100.0/24"},
		"restricted, from others": {func(s *scene) { s.admit(ranged("198.51.100.0/24")); s.From = stranger }, HopSourceRanges, Broken, "admits 203.0.113.9 to tcp/80, which is open only to 198.51.100.0/24"},
		"only private clients":    {func(s *scene) { s.admit(ranged("10.0.0.0/8")) }, HopSourceRanges, Warning, "public addresses"},
		"a prefix list":           {func(s *scene) { s.admit(prefixList); s.From = stranger }, HopSourceRanges, Unchecked, "prefix list pl-1"},
		"a listener for UDP":      {func(s *scene) { s.listener().Transports[0] = model.UDP }, HopListener, Broken, "tcp/80"},
		"no weight":               {func(s *scene) { s.listener().Pools = nil }, HopListener, Broken, "weight"},
		"expired":                 {func(s *scene) { s.expire(-time.Second) }, HopCertificate, Broken, "cert-0 expired"},
		"one of two expired":      {func(s *scene) { s.expire(time.Hour, -time.Hour) }, HopCertificate, Warning, "cert-1 expired"},
		"no known end":            {func(s *scene) { s.listener().Certificates.Value = []Certificate{{ID: "iam"}} }, HopCertificate, Unchecked, "does not tell"},
		"health is not reported":  {func(*scene) {}, HopHealthCheck, Unchecked, "does not report"},
		"unhealthy":               {func(s *scene) { s.report(model.Unhealthy) }, HopHealthCheck, Broken, "Request timed out"},
		"unhealthy, failing open": {func(s *scene) { s.report(model.Unhealthy); s.lb().FailsOpen = true }, HopHealthCheck, Warning, "tries them all"},
		"one unhealthy":           {func(s *scene) { s.report(model.Healthy); s.target(1).Health = model.Unhealthy }, HopHealthCheck, Warning, "node-1: HTTP"},
		"pods that refuse":        {func(s *scene) { s.toPods(); s.report(model.Unhealthy) }, HopHealthCheck, Broken, "TCP on the traffic port fails"},
		"k3s hides the port": {func(s *scene) {
			s.each(func(i int) { s.Nodes.All[i].Node.Status.NodeInfo.KubeletVersion = "v1.33.0+k3s1" })
		}, HopHealthCheck, Warning, "k3s"},
		"another cluster's machines": {func(s *scene) { s.Nodes.All = nil }, HopTargets, Broken, "not a node"},
		"unread targets":             {func(s *scene) { s.pool().Targets = model.Read[[]Target]{Err: errDenied} }, HopFirewall, Unchecked, "unknown"},
		"an empty second pool":       {func(s *scene) { s.listener().Pools = append(s.listener().Pools, Pool{Name: "b"}) }, HopTargets, Warning, "b has none"},
		"unregistered gated pods":    {func(s *scene) { s.toPods(); s.gate("fairlead.dev/target-healthy"); s.pool().Targets.Value = nil }, HopTargets, Broken, "none"},
		"no pod to register":         {func(s *scene) { s.toPods(); s.gate("example.com/warm"); s.pool().Targets.Value = nil }, HopEndpoints, Broken, "example.com/warm"},
		"unready pods as targets":    {func(s *scene) { s.toPods(); s.unready(0, 1, 2) }, HopEndpoints, Warning, "no pod is ready"},
		"a closed node port":         {func(s *scene) { s.allow(check...) }, HopFirewall, Broken, "opens tcp/30080 to the load balancer"},
		"a closed health port":       {func(s *scene) { s.allow(tcp(nodePort, ownGroup)...) }, HopFirewall, Broken, "tcp/10256"},
		"closed, but still healthy":  {func(s *scene) { s.allow(tcp(nodePort, ownGroup)...); s.report(model.Healthy) }, HopFirewall, Warning, "tcp/10256"},
		"part of its subnet":         {func(s *scene) { s.allow(append(tcp(nodePort, ranged("10.0.0.0/25")), check...)...) }, HopFirewall, Unchecked, "may not include"},
		"no firewall":                {func(s *scene) { s.each(func(i int) { s.target(i).Firewalls.Value = nil }) }, HopFirewall, OK, "no cloud firewall"},
		"only some clients": {func(s *scene) {
			s.pool().Preserved.Value = AllIPv4
			s.allow(append(tcp(nodePort, ranged("198.51.100.0/24")), check...)...)
		}, HopFirewall, Warning, "only to 198.51.100.0/24"},
		"the only node with a pod is closed": {func(s *scene) { s.local(); s.unready(0, 1); s.target(2).Firewalls.Value[0].Allow = nil }, HopFirewall, Broken, "tcp/30080"},
		"another Service's node port": {func(s *scene) {
			other := s.Service.DeepCopy()
			other.Name, other.UID, s.Service.Spec.Ports[0].NodePort, s.Services = "api", "api", nodePort+1, []*v1.Service{other}
		}, HopNodePort, Broken, "Service shop/api"},
		"no node port": {func(s *scene) { s.Service.Spec.Ports[0].NodePort = 0 }, HopNodePort, Broken, "has no node port"},
		"passing through to ipMode Proxy": {func(s *scene) {
			s.pool().PassesThrough, s.Service.Status.LoadBalancer.Ingress[0].IPMode = true, new(v1.LoadBalancerIPModeProxy)
			s.each(func(i int) { s.target(i).Port = 80 })
		}, HopNodePort, Broken, "ipMode VIP"},
		"Local with one pod": {func(s *scene) { s.local(); s.unready(0, 1) }, HopTrafficPolicy, OK, "on 1 target"},
		"Local with kube-proxy's check": {func(s *scene) {
			s.local()
			s.unready(0)
			s.pool().Check.Port = model.KubeProxyHealthPort
		}, HopTrafficPolicy, Warning, "node-0"},
		"Local without a pod":       {func(s *scene) { s.local(); s.unready(0, 1, 2); s.report(model.Unhealthy) }, HopEndpoints, Broken, "no pod is ready"},
		"terminating":               {(*scene).terminate, HopEndpoints, Warning, "terminating"},
		"terminating, under Local":  {func(s *scene) { s.local(); s.terminate() }, HopEndpoints, Broken, "no pod is ready"},
		"one pod is unready":        {func(s *scene) { s.unready(1) }, HopEndpoints, Warning, "pod-1"},
		"no selector and no slice":  {func(s *scene) { s.Service.Spec.Selector, s.Slices.Value = nil, nil }, HopEndpoints, Broken, "no selector"},
		"an undeclared port":        {func(s *scene) { s.Slices.Value[0].Ports[0].Port = new(int32(81)) }, HopEndpoints, Warning, "declare only tcp/8080"},
		"pods that declare nothing": {func(s *scene) { s.each(func(i int) { s.Pods.Value[i].Spec.Containers[0].Ports = nil }) }, HopEndpoints, Unchecked, "no container declares"},
		"an undeclared port that a probe uses": {func(s *scene) {
			s.Slices.Value[0].Ports[0].Port = new(int32(81))
			probe := &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(81)}}}
			s.each(func(i int) { s.Pods.Value[i].Spec.Containers[0].ReadinessProbe = probe })
		}, HopEndpoints, OK, "on port 81"},
		"an undeclared port that passes the check": {func(s *scene) {
			s.Slices.Value[0].Ports[0].Port, s.pool().Check = new(int32(81)), Check{Protocol: "TCP"}
			s.report(model.Healthy)
		}, HopEndpoints, OK, "on port 81"},
		"an undeclared port that refuses the check": {func(s *scene) {
			s.Slices.Value[0].Ports[0].Port, s.pool().Check, s.lb().FailsOpen = new(int32(81)), Check{Protocol: "TCP"}, true
			s.report(model.Unhealthy)
		}, HopEndpoints, Broken, "declare only tcp/8080"},
		"an undeclared port with an unreported check": {func(s *scene) {
			s.Slices.Value[0].Ports[0].Port, s.pool().Check = new(int32(81)), Check{Protocol: "TCP"}
		}, HopEndpoints, Warning, "declare only tcp/8080"},
		"pod targets on an undeclared port": {(*scene).toUndeclaredPort, HopEndpoints, Warning, "declare only tcp/8080"},
		"pod targets that refuse there":     {func(s *scene) { s.toUndeclaredPort(); s.report(model.Unhealthy) }, HopEndpoints, Broken, "declare only tcp/8080"},
		"pod targets that fail an HTTP check there": {func(s *scene) {
			s.toUndeclaredPort()
			s.pool().Check.Protocol = "HTTP"
			s.report(model.Unhealthy)
		}, HopEndpoints, Warning, "declare only tcp/8080"},
		"only HTTP/3": {func(s *scene) { s.listener().Protocol, s.listener().EndsQUIC = "HTTP3", true }, HopListener, Warning, "only HTTP3"},
		"HTTP/3 as well": {func(s *scene) {
			s.lb().Listeners.Value = append(s.lb().Listeners.Value, *s.listener())
			s.listener().Protocol, s.listener().EndsQUIC = "HTTP3", true
		}, HopListener, OK, "TCP on port 80"},
		"internal, from a VPC with a public range": {func(s *scene) {
			s.lb().Internal, s.lb().VPC, s.From = true, Ranges{netip.MustParsePrefix("203.0.113.0/24")}, stranger
		}, HopAddress, OK, "internal"},
		"internal, from IPv6 outside":   {func(s *scene) { s.dualStack(); s.lb().Internal, s.From = true, ipv6Client }, HopAddress, Warning, "outside the VPC"},
		"internal, only public clients": {func(s *scene) { s.lb().Internal = true; s.admit(ranged("198.51.100.0/24")) }, HopSourceRanges, Warning, "from private addresses"},
		"internal, nodes open only to public clients": {func(s *scene) {
			s.lb().Internal, s.pool().Preserved.Value = true, AllIPv4
			s.allow(append(tcp(nodePort, ranged("198.51.100.0/24")), check...)...)
		}, HopFirewall, Warning, "from private addresses"},
		"internal, nodes open only to the load balancer": {func(s *scene) {
			s.passThrough()
			s.lb().Internal = true
			s.allow(append(tcp(80, model.Peer{Kind: model.PeerLoadBalancer, ID: "lb"}), check...)...)
		}, HopFirewall, Warning, "but the targets see each client's own address"},
		"a target as the client":        {(*scene).fromFirstTarget, HopTargets, Warning, "the client is on node-0"},
		"the only target as the client": {func(s *scene) { s.fromFirstTarget(); s.local(); s.unready(1, 2) }, HopTargets, Broken, "the client is on node-0"},
		"the same, beside a pool that is unread": {func(s *scene) {
			s.fromFirstTarget()
			s.pool().Targets.Value = s.pool().Targets.Value[:1]
			s.listener().Pools = append(s.listener().Pools, Pool{Name: "other", Targets: model.Read[[]Target]{Err: assert.AnError}})
		}, HopTargets, Warning, "the client is on node-0"},
		"a target's pod as the client": {func(s *scene) {
			s.fromFirstTarget()
			s.From, s.Pods.Value[1].Spec.NodeName = netip.MustParseAddr(s.Pods.Value[1].Status.PodIP), "node-1"
		}, HopTargets, Warning, "the client is on node-1"},
		"a target as a public load balancer's client": {func(s *scene) { s.fromFirstTarget(); s.lb().Internal = false }, HopTargets, OK, "3 registered"},
		"a target whose address may be preserved": {func(s *scene) {
			s.fromFirstTarget()
			s.pool().Preserved = model.Read[Ranges]{Err: assert.AnError}
		}, HopTargets, Unchecked, "whether clients' addresses are preserved"},
		"a target whose address is not preserved": {func(s *scene) { s.fromFirstTarget(); s.pool().Preserved.Value = nil }, HopTargets, OK, "3 registered"},
		"only translated clients get through": {func(s *scene) {
			s.dualStack()
			s.pool().Preserved.Value = AllIPv4
			s.allow(append(tcp(nodePort, ranged("10.0.0.0/8")), check...)...)
		}, HopFirewall, Warning, "IPv4 clients are shut out"},
		"only preserved clients get through": {func(s *scene) {
			s.dualStack()
			s.admit(ranged("198.51.100.0/24"), model.AnyIPv6)
			s.pool().Preserved.Value = AllIPv4
			s.allow(append(tcp(nodePort, ranged("198.51.100.0/24")), check...)...)
		}, HopFirewall, Warning, "IPv6 clients are shut out"},
		"IPv4 targets for an IPv6 Service": {func(s *scene) { s.Service.Spec.IPFamilies = families{v1.IPv6Protocol} }, HopNodePort, Broken, "takes only IPv6"},
		"IPv6 targets for IPv4 pods": {func(s *scene) {
			s.pool().IPv6, s.lb().Firewalls.Value = true, nil
		}, HopEndpoints, Broken, "no endpoint has an IPv6 address"},
		"IPv6 pod targets for IPv4 pods": {func(s *scene) { s.toPods(); s.pool().IPv6, s.pool().Targets.Value = true, nil }, HopEndpoints, Broken, "no endpoint has an IPv6 address"},
		"passing IPv6 through to an IPv4 Service": {func(s *scene) {
			s.passThroughBoth()
			s.Service.Spec.IPFamilies, s.From = families{v1.IPv4Protocol}, ipv6Client
		}, HopNodePort, Broken, "takes only IPv4"},
		"passing IPv6 through, unpublished":          {func(s *scene) { s.passThrough(); s.dualStack(); s.From = ipv6Client }, HopNodePort, Broken, "addressed to 2001:db8::5, and"},
		"only the clients of an unpublished address": {func(s *scene) { s.passThrough(); s.dualStack(); s.admit(model.AnyIPv6) }, HopSourceRanges, Broken, "any client"},
		"passing IPv6 through to IPv4 pods":          {(*scene).passThroughBoth, HopEndpoints, Warning, "IPv6 clients get no answer"},
		"a node without IPv6":                        {func(s *scene) { s.passThroughBoth(); s.target(1).IPv4Only = true }, HopTargets, Warning, "node-1: no public IPv6"},
		"UDP, with a TCP check of its node port": {func(s *scene) {
			s.udp()
			s.pool().Check, s.lb().FailsOpen = Check{Protocol: "TCP"}, true
		}, HopHealthCheck, Warning, "takes only UDP; with no healthy target"},
		"UDP to pods that answer a TCP check": {func(s *scene) { s.udp(); s.toPods(); s.report(model.Healthy) }, HopEndpoints, Warning, "declare only tcp/8080"},
		"UDP, with a check of a TCP port that has no endpoint": {func(s *scene) {
			s.udp()
			s.Service.Spec.Ports = append(s.Service.Spec.Ports, v1.ServicePort{Name: "admin", Port: 81, Protocol: v1.ProtocolTCP, NodePort: nodePort + 1})
			s.pool().Check = Check{Protocol: "TCP", Port: nodePort + 1}
		}, HopHealthCheck, Broken, "81/TCP, which has no ready endpoint"},
		"other Services' pods": {func(s *scene) { s.listener().Delegated = true; s.unready(0, 1, 2) }, HopEndpoints, Unchecked, "other Services"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.edit(s)
			path := Judge(s.Input)[0]
			hop := hopOf(path, c.hop)
			require.Equal(t, c.status, hop.Status, "%+v", path)
			assert.Contains(t, hop.Message, c.text)
			assert.Equal(t, c.status == Warning && unproven.MatchString(c.text), hop.Suspect)
			if c.status == Broken {
				assert.Equal(t, c.hop, path.BrokenAt, "%+v", path)
				assert.NotEmpty(t, hop.Fix)
			} else {
				assert.Empty(t, path.BrokenAt, "%+v", path)
			}
		})
	}
}

func TestFirewallsAreJudgedWithoutTheCluster(t *testing.T) {
	s := newScene()
	status := func() Status { return JudgeFirewalls(*s.lb(), s.Service.Spec.Ports[0]).Status }
	assert.Equal(t, OK, status())
	s.target(0).Firewalls.Value[0].Allow = nil
	assert.Equal(t, Warning, status())
	s.allow(tcp(nodePort, ownGroup)...)
	assert.Equal(t, Broken, status())
	s.lb().FailsOpen = true
	assert.Equal(t, Warning, status())
	s.lb().Listeners.Value = nil
	assert.Equal(t, Skipped, status())
	s.lb().Listeners.Err = errDenied
	assert.Equal(t, Unchecked, status())
}
