package localdo_test

import (
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

const unknownID = "11111111-2222-4333-8444-555555555555"

type fixture struct {
	*localdo.Cloud
	t   *testing.T
	api *godo.Client
}

func start(t *testing.T, options localdo.Options) fixture {
	cloud := localdo.Start(options)
	t.Cleanup(cloud.Close)
	return fixture{cloud, t, cloud.Client()}
}

func (f fixture) addDroplets(count int) []int {
	ids := make([]int, count)
	for i := range ids {
		ids[i] = f.AddDroplet(localdo.DropletSpec{}).ID
	}
	return ids
}

func (f fixture) createLoadBalancer(request *godo.LoadBalancerRequest) *godo.LoadBalancer {
	f.t.Helper()
	created, _, err := f.api.LoadBalancers.Create(f.t.Context(), request)
	require.NoError(f.t, err)
	return f.readLoadBalancer(created.ID)
}

func (f fixture) readLoadBalancer(id string) *godo.LoadBalancer {
	f.t.Helper()
	lb, _, err := f.api.LoadBalancers.Get(f.t.Context(), id)
	require.NoError(f.t, err)
	return lb
}

func (f fixture) createFirewall(request *godo.FirewallRequest) *godo.Firewall {
	f.t.Helper()
	created, _, err := f.api.Firewalls.Create(f.t.Context(), request)
	require.NoError(f.t, err)
	return f.readFirewall(created.ID)
}

func (f fixture) readFirewall(id string) *godo.Firewall {
	f.t.Helper()
	fw, _, err := f.api.Firewalls.Get(f.t.Context(), id)
	require.NoError(f.t, err)
	return fw
}

func webRequest(dropletIDs ...int) *godo.LoadBalancerRequest {
	return &godo.LoadBalancerRequest{
		Name:            "web",
		Region:          localdo.Region,
		ForwardingRules: []godo.ForwardingRule{tcpRule(80, 30080)},
		DropletIDs:      dropletIDs,
	}
}

func tcpRule(entry, target int) godo.ForwardingRule {
	return godo.ForwardingRule{EntryProtocol: "tcp", EntryPort: entry, TargetProtocol: "tcp", TargetPort: target}
}

func firewallRequest(name string, rules ...godo.InboundRule) *godo.FirewallRequest {
	return &godo.FirewallRequest{Name: name, InboundRules: rules}
}

func fromAddresses(ports string, addresses ...string) godo.InboundRule {
	return godo.InboundRule{Protocol: "tcp", PortRange: ports, Sources: &godo.Sources{Addresses: addresses}}
}

func fromLoadBalancer(ports, id string) godo.InboundRule {
	return godo.InboundRule{Protocol: "tcp", PortRange: ports, Sources: &godo.Sources{LoadBalancerUIDs: []string{id}}}
}

// status and statusOf reduce the results of a godo call to its HTTP status.
func status(response *godo.Response, _ error) int {
	if response == nil {
		return 0
	}
	return response.StatusCode
}

func statusOf[T any](_ T, response *godo.Response, err error) int { return status(response, err) }

func requireRefusal(t *testing.T, err error, status int, messagePart string) (requestID string) {
	t.Helper()
	var refusal *godo.ErrorResponse
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, status, refusal.Response.StatusCode, refusal.Message)
	require.Contains(t, refusal.Message, messagePart)
	return refusal.RequestID
}
