package services

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const serves, fails = metav1.ConditionTrue, metav1.ConditionFalse

type reportedTarget struct {
	Port, CheckedPort       int
	ID, Node, State, Reason string
}

// reported is what fairlead status says of a Service.
type reported struct {
	State, Firewall string
	Serving         struct{ Reason, Message string }
	Targets         struct{ NotHealthy, Draining []reportedTarget }
	table           string
}

// requireStatus runs the command for its JSON and for its table.
func requireStatus(w *harness.World, service *v1.Service, state, reason string) reported {
	w.T.Helper()
	name := service.Namespace + "/" + service.Name
	run, table := w.Fairlead("status", "-o=json", name), w.Fairlead("status", name)
	got := harness.Decoded[struct{ Services []reported }](w.T, run).Services[0]
	require.Equal(w.T, state+" "+reason, got.State+" "+got.Serving.Reason, run.Stdout)
	code := map[bool]int{true: 0, false: 1}[state == "ready"]
	assert.Equal(w.T, []int{code, code}, []int{run.Code, table.Code}, run.Stderr)
	assert.NotRegexp(w.T, `.{121}`, table.Stdout)
	w.T.Log("\n" + table.Stdout)
	got.table = harness.Unwrapped(table.Stdout)
	return got
}

func awaitSilence(w *harness.World, service *v1.Service) {
	w.T.Helper()
	w.Await(service.Name+" does not answer", func() error {
		_, err := w.Ask(harness.RouteTo(service))
		return harness.Same(true, err != nil)
	})
}

// checkingKubeProxy has AWS check what DigitalOcean does by default, and brings the first look at the result forward.
func checkingKubeProxy(w *harness.World) harness.Edit {
	if w.Cloud.Name() != sandbox.AWSName {
		return func(*v1.Service) {}
	}
	return harness.AWSSet("healthcheck-protocol", "HTTP", "healthcheck-port", "10256", "healthcheck-path", "/healthz",
		"healthcheck-interval", "5", "healthcheck-timeout", "2", "healthcheck-healthy-threshold", "2")
}

func TestServingIsTrueOnlyWhileTrafficFlows(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		kube := w.TapKubernetes()
		w.Start(harness.NoDriftChecks)
		web := w.Create("a-service-with-a-name-as-long-as-those-that-helm-releases-have", checkingKubeProxy(w), harness.InNamespace(w.Namespace(nil)))
		w.SetEndpoints(web)
		web = w.AwaitReady(web)

		w.Subtest("no endpoints, although the nodes pass their checks", func(t *testing.T, w *harness.World) {
			w.AwaitServing(web, fails, "NoEndpoints", "Port 80/TCP", "has no ready endpoint")
			awaitSilence(w, web)
			status := requireStatus(w, web, "unhealthy", "NoEndpoints")
			assert.Contains(t, status.table, harness.AddressOf(web))
			assert.Empty(t, status.Targets.NotHealthy)
		})

		w.Subtest("kubectl wait returns once there are some", func(t *testing.T, w *harness.World) {
			w.SetEndpoints(web, "node-1")
			w.Kubectl("", "wait", "--namespace", web.Namespace, "service/"+web.Name, "--for=condition=LoadBalancerServing", "--timeout="+harness.Patience.String())
			_, err := w.Ask(harness.RouteTo(web))
			require.NoError(t, err)
			condition := w.AwaitServing(web, serves, "Serving")
			assert.Equal(t, w.Cloud.Name() == sandbox.DigitalOceanName, strings.Contains(condition.Message, "does not report the targets' health"))
			assert.Equal(t, "synced", requireStatus(w, web, "ready", "Serving").Firewall)
		})

		w.Subtest("endpoints cost no cloud call, and a write only if the answer changes", func(t *testing.T, w *harness.World) {
			w.CostOfAPass(web)
			kube.Reset()
			assert.Empty(t, w.CallsDuring(func() {
				w.SetEndpoints(web, "node-1", "node-2")
				w.SetEndpoints(web)
				w.AwaitServing(web, fails, "NoEndpoints")
				w.SetEndpoints(web, "node-2")
				w.AwaitServing(web, serves, "Serving")
			}))
			assert.Len(t, kube.Calls().Where(tap.Op("PATCH services/status")), 2)
			assert.Empty(t, kube.Calls().Where(tap.Op("GET services", "GET pods")))
		})

		// These keep their endpoints, and so must stay True through the restart too.
		if w.Cloud.Name() == sandbox.AWSName {
			classic := w.Serve("new-classic", harness.AWSClassic, checkingKubeProxy(w))
			w.SetEndpoints(classic, "node-1")
			w.Subtest("a new Classic load balancer needs no drift check", func(_ *testing.T, w *harness.World) {
				w.AwaitServing(classic, serves, "Serving")
				w.AwaitAnswer(harness.RouteTo(classic))
			})
		} else {
			edited := w.Serve("edited")
			w.SetEndpoints(edited, "node-1")
			w.Subtest("an edit ends the old answer while the firewall opens", func(_ *testing.T, w *harness.World) {
				w.AwaitServing(edited, serves, "Serving")
				held := w.Hold(w.Cloud.Tap(), func(call tap.Call) bool { return w.Words.Firewall(call) && call.Write })
				edited = w.Update(edited, func(s *v1.Service) { s.Spec.Ports[0].Port = 8081 })
				w.AwaitServing(edited, metav1.ConditionUnknown, "NotChecked", "Port 8081/TCP", "FirewallSynced")
				held.Release()
				w.AwaitServing(edited, serves, "Serving")
				w.AwaitAnswer(harness.RouteTo(edited))
			})
		}

		t.Log("a restart, a new node and drift checks write nothing")
		w.Controller.Kill()
		kube.Reset()
		w.Start(harness.QuickDrift)
		w.JoinNode("node-3")
		w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
		w.AwaitSweeps(3)
		assert.Empty(t, kube.Calls().Where(func(call tap.Call) bool { return strings.Contains(call.Body, harness.LoadBalancerServing) }))

		idle := w.Serve("idle")
		w.SetEndpoints(idle)

		w.Subtest("the policy Local needs an endpoint on a target", func(_ *testing.T, w *harness.World) {
			local := w.Serve("local", harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))
			w.SetEndpoints(local, "no-target")
			w.AwaitServing(local, fails, "NoEndpoints", "externalTrafficPolicy is Local")
			awaitSilence(w, local)
			w.SetEndpoints(local, "node-2")
			w.AwaitServing(local, serves, "Serving")
			w.AwaitTraffic(local, 80, "node-2")

			w.Update(local, harness.OfType(v1.ServiceTypeNodePort))
			w.Await("the conditions are gone", func() error { return harness.Same(0, len(w.Get(local).Status.Conditions)) })
		})

		w.Subtest("members are judged by their own ports", func(_ *testing.T, w *harness.World) {
			a, b := w.ServeIn("edge", "a", 81), w.ServeIn("edge", "b", 82)
			w.SetEndpoints(a, "node-1")
			w.SetEndpoints(b)
			w.AwaitServing(a, serves, "Serving")
			w.AwaitServing(b, fails, "NoEndpoints", "Port 82/TCP")
			w.AwaitAnswer(harness.RouteTo(a))
			awaitSilence(w, b)
			requireStatus(w, a, "ready", "Serving")

			// Port 82 is b's, so a's edit is refused.
			w.Update(a, harness.WithPort(82, v1.ProtocolTCP))
			if w.Cloud.Name() == sandbox.AWSName {
				w.AwaitServing(a, fails, "NoListener", "Port 82/TCP")
			} else {
				w.AwaitServing(a, fails, "LoadBalancerUnavailable") // It loses the address, or kube-proxy would send it b's traffic.
			}
		})

		w.Subtest("a certificate expires", func(t *testing.T, w *harness.World) {
			w.Issue("secure", authority.Request{Key: authority.P256})
			secure := w.Serve("secure", harness.OnPorts(443), harness.WithTLSSecrets("secure"))
			w.SetEndpoints(secure, "node-1")
			w.AwaitServing(secure, serves, "Serving")
			require.NoError(t, askAndVerify(w, secure))

			brief := serveBriefly(w, secure, func(request authority.Request) authority.Issued { return w.Issue("secure", request) })
			w.AwaitServing(secure, fails, "CertificateExpired", "Port 443/TCP", "Secret secure", expiredAt(brief))
			require.ErrorContains(t, askAndVerify(w, secure), "expired")
			assert.Equal(t, 1, w.Fairlead("status", "secure").Code)
			w.AwaitEvent(secure, "CertificateExpired", "Secret secure")
			w.Issue("secure", authority.Request{Key: authority.P256})
			w.AwaitServing(secure, serves, "Serving")
			require.NoError(t, askAndVerify(w, secure))

			// One that the cloud manages is no error of Fairlead's when it expires.
			brief = serveBriefly(w, secure, func(request authority.Request) authority.Issued {
				issued := authority.Issue(request)
				w.Update(secure, harness.Unannotated(harness.TLSSecretKey), w.CloudCertificate(issued))
				return issued
			})
			w.AwaitServing(secure, fails, "CertificateExpired", expiredAt(brief))
			require.ErrorContains(t, askAndVerify(w, secure), "expired")
			assert.Contains(t, requireStatus(w, secure, "unhealthy", "CertificateExpired").table, "which "+expiredAt(brief))
		})

		if w.Cloud.Name() == sandbox.AWSName {
			followsAWSHealth(w)
		}

		// This comes late, since the event takes a minute.
		w.Subtest("kubectl describe tells of an outage and of its end", func(t *testing.T, w *harness.World) {
			w.AwaitEvent(idle, "NoEndpoints", "Port 80/TCP")
			awaitSilence(w, idle)
			assert.Contains(t, w.Kubectl("", "describe", "service", idle.Name), "has no ready endpoint")
			w.AwaitSweeps(2)
			w.SetEndpoints(idle, "node-1")
			w.AwaitEvent(idle, "Serving")
			w.AwaitAnswer(harness.RouteTo(idle))
			assert.Equal(t, []int{1, 1}, []int{w.CountEvents(idle, "NoEndpoints"), w.CountEvents(idle, "Serving")})
			assert.Empty(t, w.Warnings(idle))
		})

		w.Subtest("a firewall that Fairlead does not manage", func(t *testing.T, w *harness.World) {
			w.Controller.Kill()
			edits, open := []harness.Edit{harness.OnPorts(8080)}, func(*v1.Service) { doOpenByHand(w, "8080", "10256") }
			if w.Cloud.Name() == sandbox.AWSName {
				own := w.AWSAddGroup("own", nil)
				w.AWSAllow(own, harness.AWSTCP(8080, "0.0.0.0/0", ""))
				w.AWSAllow(w.AWSNodeGroup(), harness.AWSTCP(10256, own, ""))
				edits = append(edits, harness.AWSSet("security-groups", own, "manage-backend-security-group-rules", "false", "healthcheck-port", "10256"))
				open = func(s *v1.Service) { w.AWSAllow(w.AWSNodeGroup(), harness.AWSTCP(s.Spec.Ports[0].NodePort, own, "")) }
			} else {
				w.Setenv("PUBLIC_ACCESS_FIREWALL_NAME=", "PUBLIC_ACCESS_FIREWALL_TAGS=")
			}
			w.Start()
			blocked := w.Serve("blocked", edits...)
			w.SetEndpoints(blocked, "node-1")
			awaitSilence(w, blocked)
			status := requireStatus(w, blocked, "unhealthy", "FirewallBlocked")
			assert.Equal(t, "blocked", status.Firewall)
			assert.Contains(t, status.table, "Port 8080/TCP: no rule of")

			open(blocked)
			w.AwaitAnswer(harness.RouteTo(blocked))
			assert.Equal(t, "unmanaged", requireStatus(w, blocked, "ready", "Serving").Firewall)
		})
	})
}

// askAndVerify is a request from a client that checks the certificate.
func askAndVerify(w *harness.World, service *v1.Service) error {
	_, chain, err := w.AskAndSee(harness.TLSRouteTo(service, 443))
	if err == nil {
		options := x509.VerifyOptions{Roots: authority.Roots(), Intermediates: x509.NewCertPool()}
		options.Intermediates.AddCert(chain[1])
		_, err = chain[0].Verify(options)
	}
	return err
}

// serveBriefly gets a certificate onto port 443 that is about to expire. If one expires first, as on a slow machine, the next lives longer.
func serveBriefly(w *harness.World, service *v1.Service, issue func(authority.Request) authority.Issued) (brief authority.Issued) {
	w.T.Helper()
	life := 2 * time.Second
	w.Await("the port presents a short-lived certificate", func() error {
		if brief.Leaf == nil || time.Now().After(brief.Leaf.NotAfter) && w.Presents(harness.TLSRouteTo(service, 443), brief.Leaf) != nil {
			life *= 2
			brief = issue(authority.Request{Key: authority.P256, NotAfter: time.Now().Add(life)})
		}
		return w.Presents(harness.TLSRouteTo(service, 443), brief.Leaf)
	})
	return brief
}

// expiredAt tells a certificate's expiry from that of one which serveBriefly tried before it.
func expiredAt(issued authority.Issued) string {
	return "expired at " + issued.Leaf.NotAfter.UTC().Format(time.RFC3339)
}

func doOpenByHand(w *harness.World, ports ...string) {
	w.T.Helper()
	request := &godo.FirewallRequest{Name: "by-hand", Tags: []string{sandbox.ClusterTag(w.ID)}}
	for _, port := range ports {
		request.InboundRules = append(request.InboundRules, harness.DOInbound(port, godo.Sources{Addresses: []string{"0.0.0.0/0"}}))
	}
	_, _, err := w.DOAPI().Console().Firewalls.Create(w.Ctx, request)
	require.NoError(w.T, err)
}

// followsAWSHealth needs a controller with frequent drift checks.
func followsAWSHealth(w *harness.World) {
	for kind, test := range map[string]struct {
		edits  []harness.Edit
		reason string
	}{
		"NLB":     {reason: "Target.FailedHealthChecks"},
		"Classic": {[]harness.Edit{harness.AWSClassic}, "Instance"},
	} {
		w.Subtest(kind+" targets turn unhealthy", func(t *testing.T, w *harness.World) {
			web := w.Serve(strings.ToLower(kind), test.edits...)
			w.SetEndpoints(web, "node-1")
			w.AwaitServing(web, serves, "Serving")
			w.AwaitAnswer(harness.RouteTo(web))

			for node := range w.Machines {
				for _, address := range w.Node(node).Status.Addresses {
					w.Cloud.Network().Detach(address.Address)
					t.Cleanup(func() { w.Cloud.Network().Attach(address.Address, w.Proxy.Node(node)) })
				}
			}
			w.AwaitServing(web, fails, "NoHealthyTargets", "Port 80/TCP", "Target i-", "(node node-", "checked on port ", test.reason)
			awaitSilence(w, web)
			status := requireStatus(w, web, "unhealthy", "NoHealthyTargets")
			require.Len(t, status.Targets.NotHealthy, len(w.Machines))
			target := status.Targets.NotHealthy[0]
			assert.Equal(t, []any{80, w.Machines[target.Node].ID, test.reason}, []any{target.Port, target.ID, target.Reason})
			assert.Contains(t, []int{10256, int(web.Spec.Ports[0].NodePort)}, target.CheckedPort)
			assert.Contains(t, status.table, fmt.Sprint("checked on port ", target.CheckedPort, ": ", test.reason))
		})
	}

	w.Subtest("pods turn healthy, and drain", func(t *testing.T, w *harness.World) {
		hold := func(initial, drain time.Duration) {
			w.AWSAPI().Configure(func(o *localaws.Options) { o.InitialTime, o.DrainTime = initial, drain })
		}
		hold(time.Hour, time.Hour)
		app := w.PodApp(nil)
		web := w.Create("web", app.Behind, harness.PodTargets)
		app.Run("a", harness.PodSpec{})
		app.Run("b", harness.PodSpec{})
		web = w.AwaitReady(web)
		w.AwaitServing(web, fails, "Provisioning", "is initial")
		awaitSilence(w, web)
		hold(0, time.Hour)
		w.AwaitServing(web, serves, "Serving")
		w.PodAwaitTraffic(harness.AddressOf(web), 80, "a:8080", "b:8080")

		app.Terminate("a")
		w.AwaitServing(web, serves, "Draining")
		status := requireStatus(w, web, "ready", "Draining")
		require.Len(t, status.Targets.Draining, 1)
		assert.Equal(t, app.Addresses["a"].String(), status.Targets.Draining[0].ID)
		assert.Contains(t, status.table, "1 healthy, 1 draining")
		hold(0, 0)
		w.AwaitServing(web, serves, "Serving")
		assert.Empty(t, requireStatus(w, web, "ready", "Serving").Targets.Draining)
	})
}
