package aws

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// peerCase is one use of a Service that another controller's end-to-end suite covers.
type peerCase struct {
	name  string
	given []harness.Edit
	check func(t *testing.T, w *harness.World, s *v1.Service)
}

func given(edits ...harness.Edit) []harness.Edit { return edits }

// runPeerCases creates all the Services first, so that they are built side by side.
func runPeerCases(scene *harness.AWSScene, cases []peerCase) (services []*v1.Service) {
	for _, c := range cases {
		services = append(services, scene.W.Create(c.name, append(c.given, harness.InNamespace(scene.Namespace))...))
	}
	scene.SyncSlices()
	for i, c := range cases {
		scene.W.Subtest(c.name, func(t *testing.T, w *harness.World) {
			w.Await(c.name+" has an address", func() error { return harness.Same(true, harness.AddressOf(w.Get(services[i])) != "") })
			c.check(t, w, w.Get(services[i]))
		})
	}
	return services
}

// routeTo leads to port 80.
func routeTo(s *v1.Service, from netip.Addr, prefix string) harness.Route {
	return harness.Route{Flow: network.Flow{From: from, To: harness.AddressOf(s), Port: 80}, Prefix: prefix}
}

func requirePrivate(w *harness.World, s *v1.Service) {
	w.T.Helper()
	_, err := w.Fetch(s, harness.Someone, 80)
	require.ErrorIs(w.T, err, network.ErrRefused)
}

// awaitShares waits until a round of requests to port 80 is shared out like this, by a part of each answer.
func awaitShares(w *harness.World, s *v1.Service, want map[string]int) {
	w.T.Helper()
	w.Await(fmt.Sprint("the shares are ", want), func() error {
		got := map[string]int{}
		for _, weight := range want {
			for range weight {
				answer, err := w.Ask(routeTo(s, harness.Someone, ""))
				if err != nil {
					return err
				}
				for part := range want {
					got[part] += strings.Count(answer, part)
				}
			}
		}
		return harness.Same(want, got)
	})
}

func TestAWSCasesOfCloudProviderAWS(t *testing.T) {
	w := harness.AWSWorld(t)
	scene := w.AWSEmptyScene("")
	w.Start(harness.NoDriftChecks, "--default-load-balancer-kind=classic", awsConfigWith(w, "NLBSecurityGroupMode = Managed"))
	w.EditNode("node-1", func(n *v1.Node) { n.Labels[v1.LabelHostname] = "node-1" })
	w.EditNode("node-2", func(n *v1.Node) { n.Labels["example.com/worker"] = "" })
	addresses := w.Node("node-1").Status.Addresses
	firstNode := netip.MustParseAddr(addresses[slices.IndexFunc(addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP })].Address)
	own := w.AWSAddGroup("own", nil)
	w.AWSAllow(own, harness.AWSTCP(80, harness.SomeonesRange, ""))

	nlb, twoPorts, ownGroup := harness.AWSSet("type", "nlb"), harness.OnPorts(80, 81), harness.AWSSet("security-groups", own)
	toItself := harness.AWSSet("internal", "true", "target-node-labels", v1.LabelHostname+"=node-1")
	serves := func(classic bool, nodes ...string) func(*testing.T, *harness.World, *v1.Service) {
		return func(t *testing.T, w *harness.World, s *v1.Service) {
			assert.Equal(t, classic, strings.HasSuffix(harness.AddressOf(s), ".elb.amazonaws.com"))
			w.AwaitTraffic(s, 80, nodes...)
			w.AwaitTraffic(s, 81, nodes...)
			w.AwaitReady(s)
		}
	}
	hairpins := func(_ *testing.T, w *harness.World, s *v1.Service) {
		awaitAnswers(w, routeTo(w.AwaitReady(s), firstNode, "shop/"+s.Name+" on "), "node-1")
		requirePrivate(w, s)
	}
	requireGroups := func(w *harness.World, s *v1.Service, names ...string) {
		w.T.Helper()
		require.Equal(w.T, names, readSettings(w, s).Groups)
	}

	services := runPeerCases(scene, []peerCase{
		{"classic", given(twoPorts), serves(true, "node-1", "node-2")},
		{"classic-hairpin", given(twoPorts, toItself), hairpins},
		{"nlb", given(nlb, twoPorts), serves(false, "node-1", "node-2")},
		{"nlb-workers", given(nlb, twoPorts, harness.AWSSet("target-node-labels", "example.com/worker")), serves(false, "node-2")},
		{"nlb-hairpin", given(nlb, toItself, harness.AWSSet("target-group-attributes", "preserve_client_ip.enabled=false")), hairpins},
		{"own-group", given(nlb, ownGroup), func(_ *testing.T, w *harness.World, s *v1.Service) {
			w.RequireRestricted(w.AwaitReady(s))
			requireGroups(w, s, "backend", "own")
		}},
		{"to-own-group", given(nlb), func(t *testing.T, w *harness.World, s *v1.Service) {
			w.AwaitTraffic(w.AwaitReady(s), 80, "node-1", "node-2")
			before := w.Leftovers()
			w.RequireRestricted(w.Change(s, ownGroup))
			requireGroups(w, s, "backend", "own")
			frontend := func(left string) bool { return strings.HasPrefix(left, "security group k8s-shop-toowngro-") }
			require.True(t, slices.ContainsFunc(before, frontend))
			w.Await("its first group is deleted", func() error { return harness.Same(false, slices.ContainsFunc(w.Leftovers(), frontend)) })
		}},
		{"from-own-group", given(nlb, ownGroup), func(_ *testing.T, w *harness.World, s *v1.Service) {
			w.RequireRestricted(w.AwaitReady(s))
			w.Change(s, harness.AWSUnset("security-groups"))
			requireGroups(w, s, "backend", "frontend")
			awaitAnswers(w, routeTo(s, harness.Stranger, "shop/"+s.Name+" on "), "node-1", "node-2")
		}},
	})

	for _, service := range services {
		w.Update(service, harness.OfType(v1.ServiceTypeClusterIP))
	}
	w.Await("only the user's group is left", func() error { return harness.Same([]string{"security group own"}, w.Leftovers()) })
}

// weighted shares port 80 between a Service, at weight 1, and the Services blue and green.
func weighted(inBlue, inConfig string) harness.Edit {
	return harness.Annotated("service.beta.kubernetes.io/actions.TCP-80", `{"type": "forward", "forwardConfig": {"baseServiceWeight": 1, `+inConfig+`"targetGroups": [
		{`+inBlue+`"serviceName": "blue", "servicePort": 81, "weight": 4}, {"serviceName": "green", "servicePort": 82, "weight": 2}]}}`)
}

// requireOwnTargetGroups shows that a weighted Service has three target groups, and shares none.
func requireOwnTargetGroups(w *harness.World, s *v1.Service) {
	w.T.Helper()
	groups := harness.AWSCall(w, w.AWSELB().DescribeTargetGroups, elb.DescribeTargetGroupsInput{LoadBalancerArn: new(w.IDOf(s))}).TargetGroups
	require.Len(w.T, groups, 3)
	for _, group := range groups {
		require.Len(w.T, group.LoadBalancerArns, 1)
	}
}

func TestAWSInstanceCasesOfTheLoadBalancerController(t *testing.T) {
	w := harness.AWSWorld(t)
	scene := w.AWSEmptyScene("")
	echoProxyHeaders(w, "node-1")
	echoProxyHeaders(w, "node-2")
	w.Start(harness.NoDriftChecks)
	for name, port := range map[string]int32{"blue": 81, "green": 82} {
		w.Create(name, harness.InNamespace(scene.Namespace), harness.OfType(v1.ServiceTypeNodePort), harness.OnPorts(port))
	}
	first, second := w.AWSAPI().AddCertificate(), w.AWSAPI().AddCertificate()
	public := harness.AWSSet("type", "external", "nlb-target-type", "instance", "scheme", "internet-facing")
	sticky := weighted("", `"targetGroupStickinessConfig": {"enabled": true}, `)
	splits := func(t *testing.T, w *harness.World, s *v1.Service) {
		awaitShares(w, w.AwaitReady(s), map[string]int{s.Name: 1, "blue": 4, "green": 2})
		assert.True(t, *w.AWSListener(w.IDOf(s), 80).DefaultActions[0].ForwardConfig.TargetGroupStickinessConfig.Enabled)
		requireOwnTargetGroups(w, s)
	}

	services := runPeerCases(scene, []peerCase{
		{"public", given(public), func(t *testing.T, w *harness.World, s *v1.Service) {
			w.AwaitTraffic(w.AwaitReady(s), 80, "node-1", "node-2")
			assert.Equal(t, harness.AWSCheck{Protocol: "TCP", Port: "traffic-port", Interval: 10, Timeout: 10, Healthy: 3, Unhealthy: 3}, readSettings(w, s).Ports[80].Check)
			w.Change(s, harness.AWSSet("cross-zone-load-balancing-enabled", "true", "additional-resource-tags", "team=shop, stage=trial"))
			assert.Equal(t, map[string]string{"team": "shop", "stage": "trial"}, readSettings(w, s).Tags)

			w.Proxy.SetLocalEndpoints(s.Namespace, s.Name, "node-2")
			s = w.Change(s, harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal),
				harness.AWSSet("additional-resource-tags", "team=shop", "listener-attributes.TCP-80", "tcp.idle_timeout.seconds=500"))
			w.AwaitTraffic(s, 80, "node-2")
			got := readSettings(w, s)
			assert.True(t, got.CrossZone)
			assert.Equal(t, map[string]string{"team": "shop"}, got.Tags)
			assert.Equal(t, "500", got.Ports[80].IdleSeconds)
			check := got.Ports[80].Check
			assert.Equal(t, harness.AWSCheck{
				Protocol: "HTTP", Port: fmt.Sprint(s.Spec.HealthCheckNodePort), Path: "/healthz", Codes: "200-399", Interval: 10, Timeout: 6, Healthy: 2, Unhealthy: 2,
			}, check)
		}},
		{"private", given(public, harness.AWSSet("scheme", "internal"), onEchoPort(0)), func(t *testing.T, w *harness.World, s *v1.Service) {
			awaitAnswers(w, routeTo(w.AwaitReady(s), insider, "nobody via "), "node-1", "node-2")
			requirePrivate(w, s)
			w.Change(s, harness.AWSSet("target-group-attributes", "proxy_protocol_v2.enabled=true, preserve_client_ip.enabled=false, deregistration_delay.timeout_seconds=45"))
			awaitAnswers(w, routeTo(s, insider, insider.String()+" via "), "node-1", "node-2")
			port := readSettings(w, s).Ports[80]
			assert.True(t, port.HidesClients)
			assert.Equal(t, "45", port.DrainSeconds)
		}},
		{"tls", given(public, harness.AWSSet("ssl-cert", first+","+second)), func(t *testing.T, w *harness.World, s *v1.Service) {
			port := readSettings(w, w.AwaitReady(s)).Ports[80]
			assert.Equal(t, []string{"TLS", "TCP", first, second}, append([]string{port.Protocol, port.Backend}, port.Certificates...))
			w.Change(s, harness.AWSSet("ssl-cert", second))
			assert.Equal(t, []string{second}, slices.Compact(readSettings(w, s).Ports[80].Certificates))
			w.AwaitTraffic(s, 80, "node-1", "node-2")
		}},
		{"proxied", given(public, harness.AWSSet("proxy-protocol", "*"), onEchoPort(1)), func(t *testing.T, w *harness.World, s *v1.Service) {
			named := routeTo(w.AwaitReady(s), harness.Someone, harness.Someone.String()+" via ")
			awaitAnswers(w, named, "node-1", "node-2")
			w.Change(s, harness.AWSSet("target-group-attributes", "proxy_protocol_v2.enabled=false, deregistration_delay.timeout_seconds=45"))
			assert.Equal(t, "45", readSettings(w, s).Ports[80].DrainSeconds)
			awaitAnswers(w, named, "node-1", "node-2")
		}},
		{"labelled", given(public, harness.AWSSet("target-node-labels", "example.com/pool=edge")), func(_ *testing.T, w *harness.World, s *v1.Service) {
			w.EditNode("node-2", func(n *v1.Node) { n.Labels["example.com/pool"] = "edge" })
			w.AwaitTraffic(s, 80, "node-2")
			w.AwaitTraffic(w.Change(s, harness.AWSUnset("target-node-labels")), 80, "node-1", "node-2")
		}},
		{"split", given(public, sticky), splits},
		{"split-too", given(public, sticky), splits},
	})
	w.Remove(services...)
	w.RequireNothingLeft()
}

func TestAWSPodCasesOfTheLoadBalancerController(t *testing.T) {
	w := harness.AWSWorld(t)
	scene := w.AWSEmptyScene("")
	labels := map[string]string{"app": "web"}
	for i, id := range []string{"AAAAAAAAAAE=", "AAAAAAAAAAI="} {
		container := v1.Container{Name: "web", Image: "web", Env: []v1.EnvVar{{Name: "AWS_LBC_QUIC_SERVER_ID", Value: id}}}
		for _, port := range []int32{80, 81, 82, 443} {
			container.Ports = append(container.Ports, v1.ContainerPort{ContainerPort: port})
		}
		scene.AddPod(&v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i+1), Labels: labels, Annotations: map[string]string{harness.AWSKey("quic-enabled-containers"): "web"}},
			Spec:       v1.PodSpec{NodeName: fmt.Sprint("node-", i+1), Containers: []v1.Container{container}},
		})
	}
	w.Start(harness.NoDriftChecks)
	selecting := func(s *v1.Service) { s.Spec.Selector = labels }
	for name, port := range map[string]int32{"blue": 81, "green": 82} {
		w.Create(name, harness.InNamespace(scene.Namespace), harness.OfType(v1.ServiceTypeNodePort), harness.OnPorts(port), selecting)
	}
	public := func(s *v1.Service) {
		harness.AWSSet("type", "nlb-ip", "scheme", "internet-facing")(s)
		selecting(s)
	}
	reaches := func(w *harness.World, s *v1.Service, port int) {
		w.T.Helper()
		w.PodAwaitTraffic(harness.AddressOf(s), port, fmt.Sprint("pod-1:", port), fmt.Sprint("pod-2:", port))
	}
	splits := func(_ *testing.T, w *harness.World, s *v1.Service) {
		awaitShares(w, w.AwaitReady(s), map[string]int{":80": 1, ":81": 4, ":82": 2})
		requireOwnTargetGroups(w, s)
	}
	// The sandbox carries no QUIC, so it shows only in the listener and the targets.
	speaks := func(protocol string, serverIDs ...string) func(*testing.T, *harness.World, *v1.Service) {
		return func(t *testing.T, w *harness.World, s *v1.Service) {
			port := readSettings(w, w.AwaitReady(s)).Ports[80]
			assert.Equal(t, []string{protocol, protocol}, []string{port.Protocol, port.Backend})
			w.Await("the targets have their server IDs", func() error {
				var got []string
				for _, d := range harness.AWSCall(w, w.AWSELB().DescribeTargetHealth, elb.DescribeTargetHealthInput{TargetGroupArn: new(w.AWSTargetGroup(s, 80))}).TargetHealthDescriptions {
					got = append(got, aws.ToString(d.Target.QuicServerId))
				}
				return harness.Same(serverIDs, slices.Sorted(slices.Values(got)))
			})
			if protocol != "QUIC" {
				reaches(w, s, 80)
			}
		}
	}
	quic, serverIDs := harness.AWSSet("quic-enabled-ports", "80", "disable-nlb-sg", "true"), []string{"0x0000000000000001", "0x0000000000000002"}
	unknownField := weighted(`"unheardOf": true, `, "")

	services := runPeerCases(scene, []peerCase{
		{"pods", given(public), func(t *testing.T, w *harness.World, s *v1.Service) {
			reaches(w, w.AwaitReady(s), 80)
			assert.Equal(t, harness.AWSCheck{Protocol: "TCP", Port: "traffic-port", Interval: 10, Timeout: 10, Healthy: 3, Unhealthy: 3}, readSettings(w, s).Ports[80].Check)
			w.Change(s, harness.AWSSet("healthcheck-protocol", "HTTP", "healthcheck-port", "80", "healthcheck-path", "/alive", "healthcheck-interval", "20",
				"healthcheck-timeout", "4", "healthcheck-healthy-threshold", "2", "healthcheck-unhealthy-threshold", "5", "multi-cluster-target-group", "true"))
			assert.Equal(t, harness.AWSCheck{Protocol: "HTTP", Port: "80", Path: "/alive", Codes: "200-399", Interval: 20, Timeout: 4, Healthy: 2, Unhealthy: 5}, readSettings(w, s).Ports[80].Check)
			reaches(w, s, 80)

			group := w.AWSTargetGroup(s, 80)
			harness.AWSCall(w, w.AWSELB().RegisterTargets, elb.RegisterTargetsInput{
				TargetGroupArn: &group, Targets: []elbtypes.TargetDescription{{Id: new(scene.Addresses["pod-1"].String()), Port: new(int32(81))}},
			})
			w.Change(s)
			assert.Equal(t, []string{"pod-1:80", "pod-1:81", "pod-2:80"}, scene.Targets(group))
			w.Change(s, harness.AWSSet("multi-cluster-target-group", "false"))
			assert.Equal(t, []string{"pod-1:80", "pod-2:80"}, scene.Targets(group))
			reaches(w, s, 80)
		}},
		{"pods-tls", given(public, harness.OnPorts(80, 81, 443), harness.AWSSet("ssl-cert", scene.Values["certificate"])), func(t *testing.T, w *harness.World, s *v1.Service) {
			for _, step := range []struct{ ports, first string }{{"", "TLS"}, {"443, 81", "TCP"}, {"443, tcp-80, 81", "TLS"}} {
				if step.ports != "" {
					w.Reconcile(s, harness.AWSSet("ssl-ports", step.ports))
				}
				got := readSettings(w, w.AwaitReady(s)).Ports
				assert.Equal(t, []string{step.first, "TLS", "TLS"}, []string{got[80].Protocol, got[81].Protocol, got[443].Protocol})
				reaches(w, s, 80)
				reaches(w, s, 443)
			}
			w.Change(s, harness.AWSSet("access-log-enabled", "true", "access-log-s3-bucket-name", "logs", "access-log-s3-bucket-prefix", "shop"))
			assert.Equal(t, "logs/shop", readSettings(w, s).AccessLog)
		}},
		{"named", given(public, harness.AWSSet("name", "front-door")), func(t *testing.T, w *harness.World, s *v1.Service) {
			assert.Equal(t, "front-door", readSettings(w, w.AwaitReady(s)).Name)
			reaches(w, s, 80)
		}},
		{"split", given(public, unknownField), splits},
		{"split-too", given(public, unknownField), splits},
		{"quic", given(public, quic, func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolUDP }), speaks("QUIC", serverIDs...)},
		{"tcp-and-quic", given(public, quic, harness.WithPort(80, v1.ProtocolUDP), harness.AWSSet("enable-tcp-udp-listener", "true")), speaks("TCP_QUIC", serverIDs...)},
		{"no-quic", given(public), speaks("TCP", "", "")},
	})
	w.Remove(services...)
	w.RequireNothingLeft()
}
