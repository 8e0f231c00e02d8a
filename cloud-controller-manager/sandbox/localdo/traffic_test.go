package localdo_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const healthPort = 10256

var client = netip.MustParseAddr("127.1.0.5")

// backend is a droplet that answers every port with its name.
type backend struct {
	godo.Droplet
	sick     atomic.Bool
	lastFlow atomic.Pointer[network.Flow]
}

func (f fixture) addBackend(spec localdo.DropletSpec) *backend {
	b := &backend{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && b.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, spec.Name)
	}))
	f.t.Cleanup(server.Close)
	spec.Host = func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		if flow.Port != healthPort {
			b.lastFlow.Store(&flow)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	b.Droplet = f.AddDroplet(spec)
	return b
}

// answer is the name of the backend that served the flow, or "refused".
func (f fixture) answer(from netip.Addr, to string, port int) string {
	f.t.Helper()
	name, err := f.Network().Get(f.t.Context(), network.Flow{From: from, To: to, Port: port}, "/")
	if err != nil {
		require.ErrorIs(f.t, err, network.ErrRefused)
		return "refused"
	}
	return name
}

func (f fixture) guard(b *backend, name string, rule godo.InboundRule) {
	request := firewallRequest(name, rule)
	request.DropletIDs = []int{b.ID}
	f.createFirewall(request)
}

func checkedRequest(dropletIDs ...int) *godo.LoadBalancerRequest {
	request := webRequest(dropletIDs...)
	request.HealthCheck = &godo.HealthCheck{Protocol: "http", Port: healthPort, Path: "/healthz"}
	return request
}

func passThroughRequest(dropletIDs ...int) *godo.LoadBalancerRequest {
	request := checkedRequest(dropletIDs...)
	request.Type, request.ForwardingRules = "REGIONAL_NETWORK", []godo.ForwardingRule{tcpRule(80, 80)}
	return request
}

func TestFlowsRotateOverRunningHealthyBackends(t *testing.T) {
	f := start(t, localdo.Options{})
	a, b := f.addBackend(localdo.DropletSpec{Name: "a"}), f.addBackend(localdo.DropletSpec{Name: "b"})
	lb := f.createLoadBalancer(checkedRequest(a.ID, b.ID))
	twoAnswers := func() []string { return []string{f.answer(client, lb.IP, 80), f.answer(client, lb.IP, 80)} }

	assert.Equal(t, []string{"a", "b"}, twoAnswers())
	assert.Equal(t, "refused", f.answer(client, lb.IP, 81))
	a.sick.Store(true)
	assert.Equal(t, []string{"b", "b"}, twoAnswers())
	f.SetDropletStatus(b.ID, "off")
	assert.Equal(t, []string{"refused", "refused"}, twoAnswers())
}

func TestOnlyAnActiveLoadBalancerAnswers(t *testing.T) {
	f := start(t, localdo.Options{})
	lb := f.createLoadBalancer(checkedRequest(f.addBackend(localdo.DropletSpec{Name: "a"}).ID))

	f.SetLoadBalancerStatus(lb.ID, "errored")
	assert.Equal(t, "refused", f.answer(client, lb.IP, 80))
	f.SetLoadBalancerStatus(lb.ID, "active")
	assert.Equal(t, "a", f.answer(client, lb.IP, 80))
	require.Equal(t, 204, status(f.api.LoadBalancers.Delete(t.Context(), lb.ID)))
	assert.Equal(t, "refused", f.answer(client, lb.IP, 80))
}

func TestAllowAndDenyLists(t *testing.T) {
	f := start(t, localdo.Options{})
	request := checkedRequest(f.addBackend(localdo.DropletSpec{Name: "a"}).ID)
	request.Firewall = &godo.LBFirewall{Allow: []string{"cidr:127.1.0.0/16"}, Deny: []string{"ip:127.1.0.6"}}
	lb := f.createLoadBalancer(request)

	assert.Equal(t, "a", f.answer(client, lb.IP, 80))
	assert.Equal(t, "refused", f.answer(client.Next(), lb.IP, 80))
	assert.Equal(t, "refused", f.answer(localdo.Internet, lb.IP, 80))
}

func TestRegionalConnectsOnItsOwnBehalf(t *testing.T) {
	f := start(t, localdo.Options{})
	a := f.addBackend(localdo.DropletSpec{Name: "a", Private: true})
	lb := f.createLoadBalancer(checkedRequest(a.ID))

	f.guard(a, "traffic", fromLoadBalancer("30080", lb.ID))
	assert.Equal(t, "refused", f.answer(client, lb.IP, 80), "the health check is shut out")
	f.guard(a, "health", fromAddresses("10256", localdo.PrivateRange.String()))
	require.Equal(t, "a", f.answer(client, lb.IP, 80))

	flow := a.lastFlow.Load()
	assert.Equal(t, a.Networks.V4[0].IPAddress, flow.To)
	assert.Equal(t, 30080, flow.Port)
	assert.True(t, localdo.PrivateRange.Contains(flow.From))
}

func TestNetworkLoadBalancerPassesTheClientThrough(t *testing.T) {
	f := start(t, localdo.Options{})
	a := f.addBackend(localdo.DropletSpec{Name: "a"})
	lb := f.createLoadBalancer(passThroughRequest(a.ID))

	f.guard(a, "balancer", fromLoadBalancer("all", lb.ID))
	assert.Equal(t, "refused", f.answer(client, lb.IP, 80), "the packets do not come from the load balancer")
	f.guard(a, "clients", fromAddresses("80", client.String()))
	require.Equal(t, "a", f.answer(client, lb.IP, 80))
	assert.Equal(t, network.Flow{From: client, To: lb.IP, Port: 80}, *a.lastFlow.Load())
}

func TestPassThroughNeedsAPublicAddressOfTheSameFamily(t *testing.T) {
	f := start(t, localdo.Options{})
	request := passThroughRequest(
		f.addBackend(localdo.DropletSpec{Name: "private", Private: true}).ID,
		f.addBackend(localdo.DropletSpec{Name: "v4"}).ID,
		f.addBackend(localdo.DropletSpec{Name: "dual", IPv6: true}).ID,
	)
	request.NetworkStack = "DUALSTACK"
	lb := f.createLoadBalancer(request)

	for _, want := range []string{"v4", "dual", "v4"} {
		assert.Equal(t, want, f.answer(client, lb.IP, 80))
	}
	for range 2 {
		assert.Equal(t, "dual", f.answer(netip.MustParseAddr("2001:db8:1::1"), lb.IPv6, 80))
	}
}

func TestInternalLoadBalancerAnswersOnlyPrivateAddresses(t *testing.T) {
	f := start(t, localdo.Options{})
	a := f.addBackend(localdo.DropletSpec{Name: "a", Private: true})
	request := passThroughRequest(a.ID)
	request.Network = "INTERNAL"
	lb := f.createLoadBalancer(request)

	assert.True(t, localdo.PrivateRange.Contains(netip.MustParseAddr(lb.IP)))
	assert.Equal(t, "refused", f.answer(client, lb.IP, 80))
	assert.Equal(t, "a", f.answer(netip.MustParseAddr(a.Networks.V4[0].IPAddress), lb.IP, 80))
}

func TestDropletAnswersAtEachAddressBehindItsFirewall(t *testing.T) {
	f := start(t, localdo.Options{})
	a := f.addBackend(localdo.DropletSpec{Name: "a"})
	f.guard(a, "ssh", fromAddresses("22", anywhere))
	for _, address := range a.Networks.V4 {
		assert.Equal(t, "a", f.answer(client, address.IPAddress, 22))
		assert.Equal(t, "refused", f.answer(client, address.IPAddress, 23))
	}

	idle := f.AddDroplet(localdo.DropletSpec{})
	assert.Equal(t, "refused", f.answer(client, idle.Networks.V4[0].IPAddress, 22), "nothing runs on it")
}
