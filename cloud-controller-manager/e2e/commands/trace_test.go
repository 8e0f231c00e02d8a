package commands

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/kubelet"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// traceOutput is the JSON as its users read it.
type traceOutput struct {
	Broken     bool
	NotChecked []string
	Paths      []struct {
		LoadBalancer struct{ ID, Group, Role string }
		Port         int
		BrokenAt     string
		Hops         []tracedHop
	}
}

type tracedHop struct {
	Name, Status, Message, Fix string
	Suspect                    bool
}

func (o traceOutput) hop(name string) tracedHop {
	for _, hop := range o.Paths[0].Hops {
		if hop.Name == name {
			return hop
		}
	}
	return tracedHop{}
}

// breakage is one way to stop a Service that works. The controller is down when it is done, so nothing repairs it.
type breakage struct {
	name  string
	edits []harness.Edit
	do    func(s *subject)
	// hop is the one that is to be named, with the text in its message. Without it, traffic goes on, and warnedAt mentions the text.
	hop, warnedAt, text string
	// likely is set if traffic stops, and trace can name the hop only as the likely cause.
	likely bool
	// from is the client, and is given to trace.
	from netip.Addr
	// first is what the user must do before the Service works.
	first func(s *subject)
}

// subject is a Service in a namespace of its own, with one pod on node-1.
type subject struct {
	*harness.World
	kubelet kubelet.Kubelet
	service *v1.Service
	pod     *v1.Pod
	id      string
	port    int
	tls     bool
	client  netip.Addr
}

var (
	localPolicy = harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)
	ipv6Client  = netip.MustParseAddr("2001:db8:ffff::7")
)

func overUDP(service *v1.Service) { service.Spec.Ports[0].Protocol = v1.ProtocolUDP }

// dualStack also gives the subject's pod an IPv6 address, in place of its IPv4 one.
func dualStack(service *v1.Service) {
	service.Spec.IPFamilyPolicy = new(v1.IPFamilyPolicyRequireDualStack)
}

// newSubject gives each Service a port of its own, since a REGIONAL_NETWORK load balancer has that opened on the nodes.
func newSubject(w *harness.World, edits ...harness.Edit) *subject {
	app := w.PodApp(nil)
	s := &subject{World: w, kubelet: app.Kubelet, client: harness.Someone, port: 1000 + int(harness.Serial.Add(1))}
	s.pod = &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web-1", Labels: map[string]string{"app": "web"}}, Spec: v1.PodSpec{
		NodeName: "node-1", Containers: []v1.Container{{Name: "web", Image: "web", Ports: []v1.ContainerPort{{Name: "http", ContainerPort: int32(s.port) + 8000}}}},
	}}
	s.service = w.Create("web", append([]harness.Edit{harness.InNamespace(app.Namespace), harness.OnPorts(int32(s.port)), func(service *v1.Service) {
		service.Spec.Selector, service.Spec.Ports[0].TargetPort = s.pod.Labels, intstr.FromString("http")
	}}, edits...)...)
	s.pod.Spec.Containers[0].Ports[0].Protocol = s.service.Spec.Ports[0].Protocol
	s.startPodIn(s.pod, slices.Contains(s.service.Spec.IPFamilies, v1.IPv6Protocol))
	s.sync()
	return s
}

func (s *subject) startPod(pod *v1.Pod) { s.startPodIn(pod, false) }

func (s *subject) startPodIn(pod *v1.Pod, ipv6 bool) {
	serial, machine := byte(harness.Serial.Add(1)), s.Machines[pod.Spec.NodeName].ID
	address := netip.AddrFrom4([4]byte{10, 244, 0, serial})
	switch onAWS := s.Cloud.Name() == "aws"; {
	case onAWS && ipv6:
		address = s.AWSAPI().AddIPv6Address(machine, kubelet.Host(pod))
	case onAWS:
		address = s.AWSAPI().AddAddress(machine, kubelet.Host(pod))
	case ipv6:
		address = netip.AddrFrom16([16]byte{0: 0xfd, 14: 1, 15: serial})
	}
	require.NoError(s.T, s.kubelet.Start(s.Ctx, pod, address))
	require.NoError(s.T, s.kubelet.SetCondition(s.Ctx, pod.Name, v1.ContainersReady, true))
}

func (s *subject) sync() { require.NoError(s.T, s.kubelet.Sync(s.Ctx)) }

// edit returns when the nodes act on the change.
func (s *subject) edit(edits ...harness.Edit) {
	s.service = s.Update(s.service, edits...)
	s.sync()
	s.awaitNodes()
}

func (s *subject) awaitNodes() {
	s.Await("the nodes know the Service", func() error { return harness.Same(true, s.Proxy.Routes(s.Get(s.service))) })
}

func (s *subject) deletePod() {
	require.NoError(s.T, s.Kube.CoreV1().Pods(s.service.Namespace).Delete(s.Ctx, s.pod.Name, *metav1.NewDeleteOptions(0)))
	s.sync()
}

func (s *subject) nodePort() int { return int(s.service.Spec.Ports[0].NodePort) }

// ask is a client that checks certificates, and that the right Service answers.
func (s *subject) ask() (err error) {
	var body string
	var chain []*x509.Certificate
	service := s.Get(s.service)
	flow := network.Flow{From: s.client, To: harness.AddressOf(service), Port: s.port, UDP: service.Spec.Ports[0].Protocol == v1.ProtocolUDP}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if s.client.Is6() && strings.Contains(ingress.IP, ":") {
			flow.To = ingress.IP
		}
	}
	if !s.tls {
		body, err = s.Cloud.Network().Get(s.Ctx, flow, "/")
	} else if body, chain, err = s.Cloud.Network().GetTLS(s.Ctx, flow, authority.DefaultName, "/"); err == nil {
		intermediates := x509.NewCertPool()
		intermediates.AddCert(chain[len(chain)-1])
		_, err = chain[0].Verify(x509.VerifyOptions{DNSName: authority.DefaultName, Roots: authority.Roots(), Intermediates: intermediates})
	}
	if err == nil && !strings.HasPrefix(body, s.service.Namespace+"/web on ") && !strings.HasPrefix(body, "web-1:") {
		err = fmt.Errorf("the answer %q is another's", body)
	}
	return err
}

// answers gives up after more requests than there are targets.
func (s *subject) answers() bool {
	for range 4 {
		if s.ask() == nil {
			return true
		}
	}
	return false
}

// trace also shows that the command writes nothing and prints no credential.
func (s *subject) trace(args ...string) harness.CommandRun {
	s.T.Helper()
	run := s.ReadOnlyCommand(append([]string{"trace", s.service.Namespace + "/web"}, args...)...)
	for _, variable := range s.Settings.Env {
		if name, value, _ := strings.Cut(variable, "="); name == "DO_ACCESS_TOKEN" || name == "AWS_SECRET_ACCESS_KEY" {
			assert.NotContains(s.T, run.Stdout+run.Stderr, value)
		}
	}
	assert.NotContains(s.T, run.Stdout+run.Stderr, "PRIVATE KEY")
	return run
}

func (s *subject) requireFlowing(args ...string) traceOutput {
	s.T.Helper()
	require.True(s.T, s.answers(), "before the trace")
	run := s.trace(append(args, "-o=json")...)
	require.Zero(s.T, run.Code, run.Stdout+run.Stderr)
	out := harness.Decoded[traceOutput](s.T, run)
	for _, path := range out.Paths {
		require.Empty(s.T, path.BrokenAt, run.Stdout)
	}
	require.True(s.T, s.answers(), "after the trace")
	return out
}

// expire puts a certificate on the listener that the cloud still takes, and waits until clients do not.
func (s *subject) expire(install func(authority.Issued) error) {
	lifetime := time.Second
	s.Await("the cloud has taken the certificate before its end", func() error {
		lifetime *= 2
		return install(authority.Issue(authority.Request{Key: authority.P256, NotAfter: time.Now().Add(lifetime)}))
	})
	s.Await("clients refuse the certificate", func() error {
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](s.ask()); ok && invalid.Reason == x509.Expired {
			return nil
		}
		return errors.New("it has not expired")
	})
}

// runBreakages serves one Service for each, stops the controller, and then breaks them in order. besides runs before that.
func runBreakages(w *harness.World, all []breakage, besides func()) {
	subjects := make([]*subject, len(all))
	for i, b := range all {
		subjects[i] = newSubject(w, b.edits...)
		subjects[i].tls, subjects[i].client = b.hop == "certificate", cmp.Or(b.from, harness.Someone)
	}
	for i, s := range subjects {
		s.service = w.AwaitReady(s.service)
		if s.id = w.IDOf(s.service); all[i].first != nil {
			all[i].first(s)
		}
		w.Await("the Service answers", s.ask)
	}
	besides()
	for i, b := range all {
		w.Subtest(b.name, func(t *testing.T, w *harness.World) {
			s, args := subjects[i], []string{"-o=json"}
			if s.World = w; b.from.IsValid() {
				args = append(args, "--from="+b.from.String())
			}
			for _, hop := range s.requireFlowing(args...).Paths[0].Hops {
				assert.Contains(t, []string{"ok", "unchecked"}, hop.Status, hop)
			}

			b.do(s)
			if b.hop == "" {
				hop := s.requireFlowing(args...).hop(b.warnedAt)
				assert.Equal(t, "warning", hop.Status, hop)
				assert.Contains(t, hop.Message, b.text)
				return
			}
			require.False(t, s.answers(), "traffic still flows")
			run := s.trace(args...)
			out := harness.Decoded[traceOutput](t, run)
			if b.likely {
				require.Zero(t, run.Code, run.Stdout+run.Stderr)
				assert.True(t, out.hop(b.hop).Suspect, run.Stdout)
			} else {
				require.Equal(t, 1, run.Code, run.Stdout+run.Stderr)
				assert.True(t, out.Broken)
				assert.Equal(t, b.hop, out.Paths[0].BrokenAt, run.Stdout)
			}
			assert.Contains(t, out.hop(b.hop).Message, b.text)
			assert.NotEmpty(t, out.hop(b.hop).Fix)
		})
	}
}

// clusterBreakages are the same on every cloud.
func clusterBreakages() map[string]breakage {
	targetPort := func(port intstr.IntOrString) func(*subject) {
		return func(s *subject) { s.edit(func(service *v1.Service) { service.Spec.Ports[0].TargetPort = port }) }
	}
	return map[string]breakage{
		"selector": {hop: "endpoints", text: "matches the selector app=wbe", do: func(s *subject) {
			s.edit(func(service *v1.Service) { service.Spec.Selector = map[string]string{"app": "wbe"} })
		}},
		"named targetPort": {hop: "endpoints", text: `targetPort is "htp"`, do: targetPort(intstr.FromString("htp"))},
		"unready pod": {hop: "endpoints", text: "no pod is ready: web-1", do: func(s *subject) {
			require.NoError(s.T, s.kubelet.SetCondition(s.Ctx, s.pod.Name, v1.ContainersReady, false))
			s.sync()
		}},
		"shut gate": {hop: "endpoints", text: "readiness gate example.com/warm", do: func(s *subject) {
			s.deletePod()
			s.pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "example.com/warm"}}
			s.startPod(s.pod)
			s.sync()
		}},
		"pod without IPv6": {hop: "endpoints", text: "no endpoint has an IPv6 address", edits: []harness.Edit{dualStack}, from: ipv6Client, do: func(s *subject) {
			s.deletePod()
			s.startPod(s.pod)
			s.sync()
		}},
		"no target": {hop: "targets", text: "none is registered", do: func(s *subject) {
			for _, machine := range s.Machines {
				require.NoError(s.T, s.Cloud.RemoveTarget(s.Ctx, s.id, machine.ID))
			}
		}},
		"pod on no target": {hop: "traffic policy", text: "not on the targets but on node-1", edits: []harness.Edit{localPolicy}, do: func(s *subject) {
			require.NoError(s.T, s.Cloud.RemoveTarget(s.Ctx, s.id, s.Machines["node-1"].ID))
		}},
		"deleted load balancer": {hop: "address", text: "does not exist", do: func(s *subject) { require.NoError(s.T, s.Cloud.DeleteLoadBalancer(s.Ctx, s.id)) }},
		"stale address":         {hop: "address", text: "the Service shows 192.0.2.77", do: func(s *subject) { s.PublishAddress(s.service, "192.0.2.77") }},
		"changed node port": {hop: "node port", text: "but the Service's node port is", do: func(s *subject) {
			s.edit(func(service *v1.Service) { service.Spec.Ports[0].NodePort = harness.AWSFreeNodePort() })
		}},
		"changed port": {hop: "listener", text: "does not listen on tcp/81", do: func(s *subject) {
			s.port = 81
			s.edit(func(service *v1.Service) { service.Spec.Ports[0].Port = 81 })
		}},
	}
}

// common returns one of the clusterBreakages, on a kind of load balancer.
func common(kind, name string, edits ...harness.Edit) breakage {
	b := clusterBreakages()[name]
	b.name, b.edits = kind+": "+name, slices.Concat(b.edits, edits)
	return b
}

func assertFits(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		assert.LessOrEqual(t, utf8.RuneCountInString(strings.TrimSuffix(line, "\n")), 120, line)
	}
	assert.NotContains(t, text, "\x1b")
}
