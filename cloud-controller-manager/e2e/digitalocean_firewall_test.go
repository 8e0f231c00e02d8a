package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var doAnywhere = []string{"0.0.0.0/0", "::/0"}

// doFromItsLoadBalancer is how nodeRules lists ports that only the Service's load balancer may use.
func (w *world) doFromItsLoadBalancer(service *v1.Service, protocol string, ports ...int) []string {
	var rules []string
	for _, port := range ports {
		rules = append(rules, fmt.Sprintf("%s/%d from %s", protocol, port, w.idOf(service)))
	}
	return rules
}

// doGuardOutbound fails the test if any call leaves the nodes unable to reach out.
func (w *world) doGuardOutbound() {
	node := w.doDroplet("node-1")
	w.Cloud.Tap().Observe(func(call tap.Call) {
		for _, protocol := range []string{"tcp", "udp", "icmp"} {
			for _, to := range []netip.Addr{stranger, netip.MustParseAddr("2001:db8:1::9")} {
				assert.True(w.t, w.doAPI().LetsOut(node, protocol, 53, to), "%s to %s is cut off after %s", protocol, to, call.Op)
			}
		}
	})
}

// doPortGuard checks after every call that no needed port has closed, and that
// none has opened unasked. A port counts as needed from when it first opens.
type doPortGuard struct {
	mu sync.Mutex
	// leaving ports may close, and then must stay closed.
	asked, leaving, open sets.Set[string]
}

func (w *world) doGuardPorts(asked ...string) *doPortGuard {
	g := &doPortGuard{asked: sets.New(asked...), leaving: sets.New[string](), open: w.doPublicPorts()}
	w.Cloud.Tap().Observe(func(call tap.Call) {
		g.mu.Lock()
		defer g.mu.Unlock()
		open := w.doPublicPorts()
		assert.Empty(w.t, sets.List(g.open.Difference(open).Difference(g.leaving)), "closed by %s", call.Op)
		assert.Empty(w.t, sets.List(open.Difference(g.open).Difference(g.asked)), "opened by %s", call.Op)
		g.open = open
	})
	return g
}

func (g *doPortGuard) release(ports ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.asked.Delete(ports...)
	g.leaving.Insert(ports...)
}

// doPublicPorts lists what the cluster's droplets admit from anywhere, like "tcp/80".
func (w *world) doPublicPorts() sets.Set[string] {
	ports := sets.New[string]()
	for _, fw := range w.doAPI().Firewalls() {
		for _, rule := range fw.InboundRules {
			if slices.Contains(fw.Tags, sandbox.ClusterTag(w.ID)) && slices.Contains(rule.Sources.Addresses, doAnywhere[0]) {
				ports.Insert(rule.Protocol + "/" + rule.PortRange)
			}
		}
	}
	return ports
}

func TestDigitalOceanFirewallOpensWhatEachKindNeeds(t *testing.T) {
	w := doWorld(t)
	w.doGuardOutbound()
	w.start()
	health := func(service *v1.Service) []string { return w.doFromItsLoadBalancer(service, "tcp", 10256) }
	dns := withPort(53, v1.ProtocolUDP)

	w.subtest("REGIONAL_NETWORK opens its ports to its clients", func(t *testing.T, w *world) {
		web := w.serve("network", dns)
		w.doAwaitRules(doPublic("tcp/80", "udp/53"), health(web))
		assert.Equal(t, []v1.LoadBalancerIngress{{IP: w.doState(web).IP, IPMode: new(v1.LoadBalancerIPModeVIP)}}, web.Status.LoadBalancer.Ingress)

		web = w.change(web, withSourceRanges(someonesRange), withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))
		w.doAwaitRules([]string{"tcp/80 from " + someonesRange, "udp/53 from " + someonesRange},
			w.doFromItsLoadBalancer(web, "tcp", int(web.Spec.HealthCheckNodePort)))
		w.remove(web)
		w.requireNothingLeft()
	})

	w.subtest("REGIONAL opens its node ports to itself alone", func(t *testing.T, w *world) {
		web := w.serve("regional", doRegional, dns, withSourceRanges(someonesRange))
		w.doAwaitRules(w.doFromItsLoadBalancer(web, "tcp", nodePortOf(web, 80), 10256), w.doFromItsLoadBalancer(web, "udp", nodePortOf(web, 53)))
		state, proxy := w.doState(web), new(v1.LoadBalancerIPModeProxy)
		assert.Equal(t, []v1.LoadBalancerIngress{{IP: state.IP, IPMode: proxy}, {IP: state.IPv6, IPMode: proxy}}, web.Status.LoadBalancer.Ingress)
		w.awaitTraffic(web, 80, "node-1", "node-2")
		_, err := w.fetch(web, stranger, 80)
		require.Error(t, err)

		w.Proxy.SetLocalEndpoints(web.Namespace, web.Name, "node-2")
		w.awaitTraffic(w.change(web, withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)), 80, "node-2")
		w.awaitTraffic(w.change(web, withTrafficPolicy(v1.ServiceExternalTrafficPolicyCluster), doSet("override-health-check", "")), 80, "node-1", "node-2")
		w.doAwaitRules(w.doFromItsLoadBalancer(web, "tcp", nodePortOf(web, 80)), w.doFromItsLoadBalancer(web, "udp", nodePortOf(web, 53)))
		w.remove(web)
	})

	w.subtest("internal ones open nothing to the public", func(t *testing.T, w *world) {
		proxied, passed := w.serve("proxied", doRegional, doSet("network", "INTERNAL")), w.serve("passed", doSet("network", "INTERNAL"))
		w.doAwaitRules(w.doFromItsLoadBalancer(proxied, "tcp", nodePortOf(proxied, 80), 10256), w.doFromItsLoadBalancer(passed, "tcp", 80, 10256))
		insider := netip.MustParseAddr("127.10.200.1")
		_, err := w.fetch(proxied, insider, 80)
		require.NoError(t, err)

		// Passed-through packets keep their client's address, which the VPC's own firewall admits.
		vpc, _, err := w.doAPI().Console().Firewalls.Create(w.ctx, &godo.FirewallRequest{
			Name: "vpc", Tags: []string{sandbox.ClusterTag(w.ID)},
			InboundRules: []godo.InboundRule{doInbound("all", godo.Sources{Addresses: []string{localdo.PrivateRange.String()}})},
		})
		require.NoError(t, err)
		_, err = w.fetch(passed, insider, 80)
		require.NoError(t, err)
		_, err = w.doAPI().Console().Firewalls.Delete(w.ctx, vpc.ID)
		require.NoError(t, err)
		w.remove(proxied, passed)
	})

	w.subtest("a restriction holds on a port shared with an open Service", func(t *testing.T, w *world) {
		open, restricted := w.serve("open"), w.serve("restricted", withSourceRanges(someonesRange))
		w.awaitTraffic(restricted, 80, "node-1", "node-2")
		_, err := w.fetch(restricted, stranger, 80)
		require.Error(t, err)
		_, err = w.fetch(open, stranger, 80)
		require.NoError(t, err)
		w.remove(open)
		w.doAwaitRules([]string{"tcp/80 from " + someonesRange}, health(restricted))
		w.remove(restricted)
	})

	w.subtest("a NodePort Service is open until it is something else", func(_ *testing.T, w *world) {
		web := w.create("node-port", ofType(v1.ServiceTypeNodePort), dns, withPort(9, v1.ProtocolSCTP))
		w.doAwaitRules(doPublic(fmt.Sprint("tcp/", nodePortOf(web, 80)), fmt.Sprint("udp/", nodePortOf(web, 53))))

		web = w.awaitReady(w.update(web, ofType(v1.ServiceTypeLoadBalancer), onPorts(80)))
		w.doAwaitRules(doPublic("tcp/80"), health(web))
		web = w.update(web, ofType(v1.ServiceTypeNodePort))
		w.doAwaitRules(doPublic(fmt.Sprint("tcp/", nodePortOf(web, 80))))
		w.remove(web)
		w.doAwaitRules()
	})
}

func TestDigitalOceanFirewallTakeover(t *testing.T) {
	w := doWorld(t)
	w.doAPI().Configure(func(o *localdo.Options) { o.RefusePortZero = true })
	plain := doCase{want: func(*godo.LoadBalancerRequest, *v1.Service) {}}
	web := w.doInherit(plain, w.create("web"), doLegacy{})
	restricted := w.doInherit(doCase{want: func(r *godo.LoadBalancerRequest, _ *v1.Service) { r.Firewall.Allow = []string{"cidr:" + someonesRange} }},
		w.create("restricted", onPorts(8443), withSourceRanges(someonesRange)), doLegacy{})
	nodePort := w.create("node-port", ofType(v1.ServiceTypeNodePort))
	w.create("unmanaged", ofType(v1.ServiceTypeNodePort), annotated(doFirewallKey, "false"))
	exposed := fmt.Sprint(nodePortOf(nodePort, 80))

	public, everywhere := godo.Sources{Addresses: doAnywhere}, &godo.Destinations{Addresses: doAnywhere}
	denial := doInbound("25", public)
	denial.Action, denial.Sources.Addresses = godo.FirewallRuleActionDeny, []string{"203.0.113.0/24"}
	byHand := []godo.InboundRule{
		doInbound("22", godo.Sources{Addresses: []string{"198.51.100.7"}, Tags: []string{sandbox.ClusterTag(w.ID)}}),
		doInbound("8000-9000", godo.Sources{DropletIDs: []int{w.doDroplet("node-2")}}),
		doInbound("80", godo.Sources{Addresses: []string{"203.0.113.0/24"}}),
		denial,
	}
	old, _, err := w.doAPI().Console().Firewalls.Create(w.ctx, &godo.FirewallRequest{
		Name: sandbox.FirewallName(w.ID), Tags: []string{sandbox.ClusterTag(w.ID)}, DropletIDs: []int{w.doDroplet("node-1")},
		InboundRules: append([]godo.InboundRule{
			doInbound("10256", godo.Sources{LoadBalancerUIDs: []string{w.idOf(web)}}),
			doInbound("10256", godo.Sources{LoadBalancerUIDs: []string{w.idOf(restricted)}}),
			doInbound(exposed, public), doInbound("80", public), doInbound("8443", public),
		}, byHand...),
		OutboundRules: []godo.OutboundRule{
			{Protocol: "tcp", PortRange: "all", Destinations: everywhere},
			{Protocol: "udp", PortRange: "all", Destinations: everywhere},
			{Protocol: "icmp", Destinations: everywhere},
		},
	})
	require.NoError(t, err)
	w.doGuardOutbound()
	guard := w.doGuardPorts()
	guard.release("tcp/8443")
	w.Cloud.Tap().Observe(func(call tap.Call) {
		assert.True(t, w.doAdmits(8443, someone) || len(w.doAPI().LoadBalancers()) < 2, "the allowed range is shut out after %s", call.Op)
	})

	w.start()
	w.awaitTraffic(w.awaitReady(web), 80, "node-1", "node-2")
	w.awaitTraffic(w.awaitReady(restricted), 8443, "node-1", "node-2")
	assert.False(t, w.doAdmits(8443, stranger), "the source range is not enforced on the nodes")
	w.requireSettled(web)

	guard.release("tcp/80", "tcp/"+exposed)
	w.remove(web, nodePort)
	w.remove(restricted)
	w.await("only the rules made by hand are left", func() error { return same(len(byHand), len(w.doAPI().Firewalls()[0].InboundRules)) })
	left := w.doAPI().Firewalls()
	require.Len(t, left, 1)
	assert.Equal(t, old.ID, left[0].ID)
	assert.Equal(t, old.DropletIDs, left[0].DropletIDs)
	assert.ElementsMatch(t, byHand, left[0].InboundRules)
}

func TestDigitalOceanFirewallSpillsAndShrinks(t *testing.T) {
	const count = 40
	w := doWorld(t)
	var ports []string
	for i := range 2 * count {
		ports = append(ports, fmt.Sprint("tcp/", 1000+i))
	}
	w.doGuardOutbound()
	guard := w.doGuardPorts(ports...)
	w.start()
	w.await("the firewall exists", func() error { return same(1, len(w.doAPI().Firewalls())) })
	w.inject(tap.Fault{Match: tap.Op("POST /v2/firewalls"), Times: 1, LoseReply: true})

	services := make([]*v1.Service, count)
	for i := range services {
		services[i] = w.create(fmt.Sprint("web-", i), onPorts(int32(1000+2*i), int32(1001+2*i)))
	}
	for i, service := range services {
		services[i] = w.awaitReady(service)
	}
	for i := range ports {
		_, err := w.fetch(services[i/2], someone, 1000+i)
		require.NoError(t, err)
	}
	require.Len(t, w.doAPI().Firewalls(), 2)
	assert.Empty(t, w.callsDuring(func() { w.restart(); w.reconcileAll(services) }).Writes())

	// Those that came first go, so that the rest must move out of the spill. The
	// first attempt to empty it fails halfway.
	const leaving = 25
	w.inject(tap.Fault{Match: tap.Op("DELETE /v2/firewalls/{id}"), Times: 1, Refuse: outage})
	guard.release(ports[:2*leaving]...)
	w.remove(services[:leaving]...)
	w.await("one firewall is left", func() error { return same(1, len(w.doAPI().Firewalls())) })
	assert.ElementsMatch(t, ports[2*leaving:], w.doPublicPorts().UnsortedList())
	assert.Equal(t, sandbox.FirewallName(w.ID), w.doAPI().Firewalls()[0].Name)

	guard.release(ports...)
	w.remove(services[leaving:]...)
	w.requireNothingLeft()
}

func TestDigitalOceanFirewallIsRebuiltWithoutCuttingNodesOff(t *testing.T) {
	w := doWorld(t)
	w.start("--drift-interval=300ms")
	web := w.serve("web", withSourceRanges(someonesRange))
	w.doGuardOutbound()

	// The rejected range makes the writer split its batch.
	w.doAPI().RejectRange(someonesRange)
	_, err := w.doAPI().Console().Firewalls.Delete(w.ctx, w.doAPI().Firewalls()[0].ID)
	require.NoError(t, err)
	assert.Contains(t, w.awaitCondition(web, firewallSynced, "FirewallFailed").Message, someonesRange)
	w.doAwaitRules(w.doFromItsLoadBalancer(web, "tcp", 10256))
}

func TestDigitalOceanFirewallSurvivesAVanishedLoadBalancer(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks)
	lost := w.idOf(w.serve("lost"))
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, lost))

	w.awaitTraffic(w.serve("web", onPorts(443)), 443, "node-1", "node-2")
	assert.NotContains(t, strings.Join(w.nodeRules(), "\n"), lost)
}

func TestDigitalOceanFailedWiderGrantKeepsTheOldRule(t *testing.T) {
	const wider = "198.51.0.0/16"
	w := doWorld(t)
	w.start()
	web := w.serve("web", withSourceRanges(someonesRange))
	before := w.nodeRules()

	lift := w.inject(tap.Fault{Refuse: outage, Match: func(call tap.Call) bool { return w.words.Firewall(call) && strings.Contains(call.Body, wider) }})
	w.reconcile(web, withSourceRanges(wider))
	w.awaitCondition(web, firewallSynced, "FirewallFailed")
	assert.Equal(t, before, w.nodeRules())
	w.awaitTraffic(web, 80, "node-1", "node-2")

	lift()
	w.awaitReady(web)
	assert.Contains(t, w.nodeRules(), "tcp/80 from "+wider)
	assert.NotContains(t, w.nodeRules(), "tcp/80 from "+someonesRange)
}
