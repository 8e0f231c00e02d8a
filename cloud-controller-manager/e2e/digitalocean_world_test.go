package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	doIDKey       = "kubernetes.digitalocean.com/load-balancer-id"
	targetByKey   = "fairlead.dev/target-by"
	doDisownKey   = "service.kubernetes.io/do-loadbalancer-disown"
	doFirewallKey = "kubernetes.digitalocean.com/firewall-managed"
)

var doRegional = doSet("type", "REGIONAL")

func doWorld(t *testing.T) *world {
	t.Helper()
	return newWorld(t, sandbox.DigitalOceanName)
}

func (w *world) doAPI() *localdo.Cloud { return w.Cloud.(*sandbox.DigitalOcean).API }

// doKey completes an annotation's short name.
func doKey(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return "service.beta.kubernetes.io/do-loadbalancer-" + name
}

func doSet(name, value string) edit { return annotated(doKey(name), value) }

func doUnset(name string) edit { return unannotated(doKey(name)) }

// doState is the true state of the Service's load balancer.
func (w *world) doState(service *v1.Service) godo.LoadBalancer {
	w.t.Helper()
	state, ok := w.doAPI().LoadBalancer(w.idOf(service))
	require.True(w.t, ok, "%s has no load balancer", service.Name)
	return state
}

// doAddNode joins a droplet of a particular kind.
func (w *world) doAddNode(spec localdo.DropletSpec) godo.Droplet {
	w.t.Helper()
	spec.Tags, spec.Host = []string{sandbox.ClusterTag(w.ID)}, w.Proxy.Node(spec.Name)
	droplet := w.doAPI().AddDroplet(spec)
	w.machines[spec.Name] = sandbox.DropletMachine(droplet)
	require.NoError(w.t, w.Join(w.ctx, spec.Name, w.machines[spec.Name]))
	return droplet
}

func (w *world) doDroplet(node string) int { return sandbox.DropletID(w.machines[node].ID) }

// doShowEverything sets whether replies hold the fields that the API may leave out.
func (w *world) doShowEverything(show bool) {
	w.doAPI().Configure(func(o *localdo.Options) { o.ShowTags, o.ShowProxyProtocol, o.ShowDefaults = show, show, show })
}

// doLoadBalancerWrites leaves out only the writes that cannot touch a load balancer.
func doLoadBalancerWrites(calls tap.Calls) tap.Calls {
	return calls.Writes().Where(func(call tap.Call) bool {
		return !strings.Contains(call.Op, "/v2/firewalls") && call.Op != "POST /v2/tags"
	})
}

// doRule forwards a Service port to its node port.
func doRule(service *v1.Service, entry string, port int, target, certificateID string) godo.ForwardingRule {
	return godo.ForwardingRule{
		EntryProtocol: entry, EntryPort: port, TargetProtocol: target, TargetPort: nodePortOf(service, port), CertificateID: certificateID,
	}
}

// doPublic is how nodeRules lists ports, such as "tcp/80", that are open to everyone.
func doPublic(ports ...string) []string {
	var rules []string
	for _, port := range ports {
		rules = append(rules, port+" from 0.0.0.0/0", port+" from ::/0")
	}
	return rules
}

func (w *world) doAwaitRules(rules ...[]string) {
	w.t.Helper()
	want := slices.Sorted(slices.Values(slices.Concat(rules...)))
	w.await("the firewalls hold the wanted rules", func() error { return same(want, w.nodeRules()) })
}

func (w *world) doAdmits(port int, from netip.Addr) bool {
	return w.doAPI().Admits(w.doDroplet("node-1"), "tcp", port, localdo.Source{Address: from})
}

func doInbound(ports string, sources godo.Sources) godo.InboundRule {
	return godo.InboundRule{Protocol: "tcp", PortRange: ports, Sources: &sources}
}
