package commands

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func (s *subject) editInConsole(edit func(*godo.LoadBalancerRequest)) {
	require.NoError(s.T, s.DOAPI().EditLoadBalancer(s.Ctx, s.id, edit))
}

// closeInConsole takes a port's rules out of every firewall.
func (s *subject) closeInConsole(port int) {
	for _, fw := range s.DOAPI().Firewalls() {
		rules := slices.DeleteFunc(fw.InboundRules, func(rule godo.InboundRule) bool { return rule.PortRange == fmt.Sprint(port) })
		_, _, err := s.DOAPI().Console().Firewalls.Update(s.Ctx, fw.ID,
			&godo.FirewallRequest{Name: fw.Name, Tags: fw.Tags, DropletIDs: fw.DropletIDs, InboundRules: rules, OutboundRules: fw.OutboundRules})
		require.NoError(s.T, err)
	}
}

// denyOn adds a firewall that is not Fairlead's.
func (s *subject) denyOn(port int, nodes ...string) {
	rule := harness.DOInbound(fmt.Sprint(port), godo.Sources{Addresses: []string{"0.0.0.0/0", "::/0"}})
	rule.Action = godo.FirewallRuleActionDeny
	request := &godo.FirewallRequest{Name: fmt.Sprint("security-team-", port), InboundRules: []godo.InboundRule{rule}}
	for _, node := range nodes {
		request.DropletIDs = append(request.DropletIDs, s.DODroplet(node))
	}
	_, _, err := s.DOAPI().Console().Firewalls.Create(s.Ctx, request)
	require.NoError(s.T, err)
}

// allowOnNodes adds a firewall of the user's, which opens the Service's port for TCP.
func (s *subject) allowOnNodes(source string) (id string) {
	made, _, err := s.DOAPI().Console().Firewalls.Create(s.Ctx, &godo.FirewallRequest{
		Name: fmt.Sprint("own-", s.port), DropletIDs: []int{s.DODroplet("node-1"), s.DODroplet("node-2")},
		InboundRules: []godo.InboundRule{harness.DOInbound(fmt.Sprint(s.port), godo.Sources{Addresses: []string{source}})},
	})
	require.NoError(s.T, err)
	return made.ID
}

func TestTraceNamesTheBrokenHopOnDigitalOcean(t *testing.T) {
	w := harness.DOWorld(t)
	for _, node := range []string{"node-1", "node-2"} {
		w.Cloud.DeleteMachine(w.Machines[node].ID)
		w.DeleteNode(node)
		w.DOAddNode(localdo.DropletSpec{Name: node, IPv6: true})
	}
	w.Proxy.FollowEndpoints()
	w.Start(harness.NoDriftChecks)
	regional, network := harness.DORegional, harness.DOSet("type", "REGIONAL_NETWORK")
	certificate := w.CloudCertificate(authority.Issue(authority.Request{Key: authority.P256}))
	onItsPort := func(service *v1.Service) { harness.DOSet("tls-ports", fmt.Sprint(service.Spec.Ports[0].Port))(service) }
	moving := newSubject(w, regional, w.QuickChecks(), harness.Overlapping(time.Hour))
	mistyped := newSubject(w, regional)
	neighbour := newSubject(w, regional, harness.InGroup("edge"), harness.AllowingNamespaces("*"))
	w.AwaitReady(neighbour.service)
	var vpcFirewall string
	inGroup := harness.InGroup(neighbour.service.Namespace + "/edge")

	runBreakages(w, []breakage{
		common("REGIONAL", "stale address", regional),
		common("REGIONAL", "changed port", regional),
		common("REGIONAL", "no target", regional),
		common("REGIONAL", "changed node port", regional),
		common("REGIONAL_NETWORK", "pod on no target", network),
		common("REGIONAL_NETWORK", "selector", network, localPolicy),
		common("shared", "shut gate", regional, inGroup),
		{name: "a deny rule for the client", edits: []harness.Edit{regional}, from: harness.Someone, hop: "source ranges", text: "denies " + harness.SomeonesRange, do: func(s *subject) {
			s.editInConsole(func(r *godo.LoadBalancerRequest) {
				r.Firewall = &godo.LBFirewall{Deny: []string{"cidr:" + harness.SomeonesRange}}
			})
		}},
		{name: "an expired certificate", edits: []harness.Edit{regional, certificate, onItsPort}, hop: "certificate", text: "expired at", do: func(s *subject) {
			s.expire(func(issued authority.Issued) error {
				made, _, err := s.DOAPI().Console().Certificates.Create(s.Ctx, &godo.CertificateRequest{
					Name: "short-lived", Type: "custom", PrivateKey: string(issued.PKCS8()),
					LeafCertificate: string(authority.Encode(issued.Leaf)), CertificateChain: string(authority.Encode(issued.Intermediate)),
				})
				if err == nil {
					s.editInConsole(func(r *godo.LoadBalancerRequest) { r.ForwardingRules[0].CertificateID = made.ID })
				}
				return err
			})
		}},
		{name: "a check of a path that kube-proxy lacks", edits: []harness.Edit{regional}, hop: "health check", text: "path /ready", do: func(s *subject) {
			s.editInConsole(func(r *godo.LoadBalancerRequest) { r.HealthCheck.Path = "/ready" })
		}},
		{name: "a closed node port", edits: []harness.Edit{regional}, hop: "firewall", text: "to the load balancer", do: func(s *subject) { s.closeInConsole(s.nodePort()) }},
		{name: "a closed health port", edits: []harness.Edit{network, localPolicy}, hop: "firewall", text: "so the health checks fail", do: func(s *subject) {
			s.closeInConsole(int(s.service.Spec.HealthCheckNodePort))
		}},
		{name: "a foreign firewall", edits: []harness.Edit{network}, hop: "firewall", text: "firewall security-team", do: func(s *subject) { s.denyOn(s.port, "node-1", "node-2") }},
		{name: "a foreign firewall on one node", edits: []harness.Edit{network}, warnedAt: "firewall", text: "node-2: a rule of firewall security-team", do: func(s *subject) {
			s.denyOn(s.port, "node-2")
		}},
		{name: "UDP: a rule for TCP only", edits: []harness.Edit{network, overUDP}, hop: "firewall", text: "opens udp/", do: func(s *subject) {
			s.closeInConsole(s.port)
			s.allowOnNodes("0.0.0.0/0")
		}},
		common("REGIONAL over UDP", "changed node port", regional, overUDP),
		common("REGIONAL_NETWORK", "pod without IPv6", network),
		{name: "IPv6: a Service that lost the family", edits: []harness.Edit{network, dualStack}, from: ipv6Client, hop: "node port", text: "takes only IPv4", do: func(s *subject) {
			s.edit(func(service *v1.Service) {
				spec := &service.Spec
				spec.IPFamilyPolicy, spec.IPFamilies, spec.ClusterIPs = new(v1.IPFamilyPolicySingleStack), spec.IPFamilies[:1], spec.ClusterIPs[:1]
			})
		}},
		{name: "internal: no rule for the VPC", edits: []harness.Edit{network, harness.DOSet("network", "INTERNAL")}, hop: "firewall", likely: true, text: "each client's own address",
			first: func(s *subject) {
				s.client, vpcFirewall = netip.MustParseAddr("127.10.200.7"), s.allowOnNodes(localdo.PrivateRange.String())
			},
			do: func(s *subject) {
				_, err := s.DOAPI().Console().Firewalls.Delete(s.Ctx, vpcFirewall)
				require.NoError(s.T, err)
			}},
		{name: "IPv6: a droplet without it", edits: []harness.Edit{network, dualStack}, from: ipv6Client, hop: "targets", text: "no public IPv6 address", do: func(s *subject) {
			droplet := s.DOAPI().AddDroplet(localdo.DropletSpec{Name: "ipv4-only", Host: s.Proxy.Node("ipv4-only")})
			s.editInConsole(func(r *godo.LoadBalancerRequest) { r.Tag, r.DropletIDs = "", []int{droplet.ID} })
		}},
		// The firewall takes no edit while it names a load balancer that is gone, so this comes late.
		common("REGIONAL_NETWORK", "deleted load balancer", network),
		{name: "droplets that are off", edits: []harness.Edit{regional}, hop: "targets", text: "status is off", do: func(s *subject) {
			for _, machine := range s.Machines {
				s.Cloud.StopMachine(machine.ID)
			}
		}},
	}, func() {
		oldID := w.IDOf(w.AwaitReady(moving.service))
		w.Update(moving.service, network)
		w.AwaitMove(w.Get(moving.service))
		mistyped.service = w.AwaitReady(mistyped.service)
		mistyped.id = w.IDOf(mistyped.service)
		w.Controller.Kill()

		w.Subtest("an undeclared targetPort is only the likely cause", func(t *testing.T, w *harness.World) {
			mistyped.World = w
			w.Await("the Service answers", mistyped.ask)
			assert.NotContains(t, mistyped.trace().Stdout, "likely cause")
			mistyped.edit(func(service *v1.Service) { service.Spec.Ports[0].TargetPort = intstr.FromInt32(81) })
			require.False(t, mistyped.answers())
			run := mistyped.trace()
			assert.Zero(t, run.Code)
			assert.Contains(t, run.Stdout, "! endpoints")
			assert.Contains(t, strings.Join(strings.Fields(run.Stdout), " "), "the likely cause is at the endpoints: traffic goes to tcp/81")
		})
		w.Subtest("another controller's Service", func(t *testing.T, w *harness.World) {
			w.Create("theirs", harness.OfClass("example.com/other"), harness.Annotated(w.Words.IDAnnotation, mistyped.id))
			run := w.Fairlead("trace", "theirs")
			assert.Equal(t, 2, run.Code)
			assert.Contains(t, run.Stderr, "is not Fairlead's")
		})
		w.Subtest("during a replacement", func(t *testing.T, w *harness.World) {
			moving.World = w
			paths := moving.requireFlowing().Paths
			require.Len(t, paths, 2)
			assert.Equal(t, []string{"current", "previous", oldID}, []string{paths[0].LoadBalancer.Role, paths[1].LoadBalancer.Role, paths[1].LoadBalancer.ID})
			moving.closeInConsole(moving.nodePort())
			run := moving.trace()
			assert.Equal(t, 1, run.Code)
			assert.Contains(t, run.Stdout, "of the old address stops at the firewall")
			assertFits(t, run.Stdout)
		})
		w.Subtest("what cannot be read gets no tick", func(t *testing.T, w *harness.World) {
			neighbour.World = w
			out := neighbour.requireFlowing()
			assert.Equal(t, neighbour.service.Namespace+"/edge", out.Paths[0].LoadBalancer.Group)
			assert.Equal(t, []string{"unchecked", "ok"}, []string{out.hop("health check").Status, out.hop("firewall").Status})
			assert.Contains(t, out.NotChecked, "NetworkPolicies")

			lift := w.Inject(tap.Fault{Match: tap.OpContains("/v2/firewalls"), Refuse: harness.Denial})
			assert.Equal(t, "unchecked", neighbour.requireFlowing().hop("firewall").Status)
			lift()
			defer w.Inject(tap.Fault{Match: tap.OpContains("/v2/load_balancers"), Refuse: harness.Denial})()
			run := neighbour.trace()
			assert.Equal(t, 2, run.Code)
			assert.Contains(t, run.Stdout, "? address")
			assert.Contains(t, run.Stderr, "could not be read")
		})
		w.Subtest("arguments", func(t *testing.T, w *harness.World) { checkTraceArguments(t, w, neighbour.service.Namespace) })
	})

	w.Subtest("an account without the cluster", func(t *testing.T, w *harness.World) {
		mistyped.World = w
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, mistyped.id))
		require.Equal(t, 1, mistyped.trace().Code)
		for _, machine := range w.Machines {
			w.Cloud.DeleteMachine(machine.ID)
		}
		run := mistyped.trace()
		assert.Equal(t, 2, run.Code)
		assert.Contains(t, run.Stdout, "? address")
		assert.Contains(t, run.Stderr, "nor any node's machine is in this account")
	})
}

func checkTraceArguments(t *testing.T, w *harness.World, namespace string) {
	config, err := clientcmd.LoadFromFile(w.Plane.Kubeconfig)
	require.NoError(t, err)
	config.Contexts[config.CurrentContext].Namespace = namespace
	file := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, file))
	assert.Zero(t, w.Fairlead("trace", "web", "--kubeconfig="+file).Code)
	assert.Zero(t, w.Fairlead("trace", "web", "-n", namespace).Code)

	for message, args := range map[string][]string{
		"name one Service":                        {},
		`no Service "web" in namespace "default"`: {"web"},
		"its type is ClusterIP":                   {"kubernetes"},
		"different namespaces":                    {"a/web", "-n", "b"},
		"is no Service's name":                    {"a/b/c"},
		"want one IP address":                     {"web", "--from=10.0.0.0/8"},
	} {
		run := w.Fairlead(append([]string{"trace"}, args...)...)
		assert.Equal(t, 2, run.Code, args)
		assert.Contains(t, run.Stderr, message)
	}
}
