package commands

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestControllerDoesWhatPlanPrinted(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		tuned, proxied := harness.DOSet("healthcheck-check-interval-seconds", "20"), harness.DORegional
		if w.Cloud.Name() == sandbox.AWSName {
			tuned, proxied = harness.AWSSet("healthcheck-interval", "20", "cross-zone-load-balancing-enabled", "true"), harness.AWSSet("scheme", "internet-facing")
		}
		existing := w.ForeignLoadBalancer("terraform")
		named, adopting := harness.Annotated(w.Words.NameAnnotation, "shop"), harness.Annotated(w.Words.IDAnnotation, existing.ID)
		w.InitializeNodes()

		t.Log("create")
		file := manifestFile(t, harness.NewService("web", tuned, harness.WithSourceRanges(harness.SomeonesRange)), harness.NewService("classed", harness.OfClass(harness.FairleadClass)),
			harness.NewService("shop", proxied, named, harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)))
		text := w.ReadOnlyCommand("plan", "-f", file).Stdout
		for _, want := range []string{"default/web  " + file + ":1", "+ create load balancer a<uid>", "node-1", "+ open tcp/80 from " + harness.SomeonesRange,
			"<node port of 80>", "<health check node port>", "3 Services: 3 with changes in the cloud."} {
			assert.Contains(t, text, want)
		}
		assert.NotRegexp(t, `\x1b|\b327[0-6][0-6]\b|\ba[0-9a-f]{31}\b`, text, "colour, or a made-up node port or UID")
		plan := w.Plan(1, "-f", file)
		kubectlApply(w, file)
		w.HoldToPlan(plan)
		w.Plan(0, "-f", file)

		t.Log("edit: what the manifest no longer has goes, and a port that keeps its name keeps its node port")
		file = manifestFile(t, harness.NewService("web", harness.WithPort(443, v1.ProtocolTCP)), harness.NewService("classed", harness.OfType(v1.ServiceTypeClusterIP)),
			harness.NewService("shop", proxied, named, func(s *v1.Service) { s.Spec.Ports[0].Port = 8080 }))
		plan = w.Plan(1, "-f", file)
		assert.Regexp(t, `health check: .*every 20s.* -> .*every 30?s`, plan.Of("web").String())
		assert.Contains(t, plan.Of("web").String()+plan.Shared.String(), "close tcp/80 from "+harness.SomeonesRange)
		assert.NotContains(t, plan.Of("shop").String(), "<node port")
		assert.Contains(t, plan.Of("classed").String(), "delete load balancer")
		kubectlApply(w, file)
		w.HoldToPlan(plan)

		t.Log("adoption, and an edit, by server-side apply")
		for _, port := range []int32{80, 8443} {
			file = manifestFile(t, harness.NewService("adopter", adopting, harness.OnPorts(port)))
			plan = w.Plan(1, "-f", file)
			assert.Equal(t, port == 80, strings.Contains(plan.Of("adopter").String(), "adopt load balancer terraform"))
			kubectlApply(w, file, "--server-side")
			w.HoldToPlan(plan)
		}

		t.Log("drift")
		web, shop := harness.NewService("web"), harness.NewService("shop")
		require.NoError(t, w.Cloud.RemovePort(w.Ctx, w.IDOf(web), 443))
		require.NoError(t, w.Cloud.RemoveTarget(w.Ctx, w.IDOf(web), w.Machines["node-2"].ID))
		require.NoError(t, w.Cloud.RemoveNodeRules(w.Ctx))
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, w.IDOf(shop)))
		plan = w.Plan(1)
		assert.Contains(t, plan.Of("web").String(), "register node-2")
		assert.Contains(t, plan.Of("shop").String(), "has vanished")
		assert.Len(t, w.Plan(1, "-n", "default", "web").Services, 1)
		w.HoldToPlan(plan)

		t.Log("deletion and release")
		for _, service := range []*v1.Service{web, shop, harness.NewService("adopter")} {
			w.StartDeleting(service)
		}
		plan = w.Plan(1)
		assert.Contains(t, plan.Of("adopter").String(), "release the load balancer without deleting it: it was adopted")
		w.HoldToPlan(plan)
		assert.Equal(t, []string{existing.ID}, w.LoadBalancerIDs())
	})
}

// Every annotation has a case, so this holds the drafts to the real creations.
func TestPlanShowsEveryKindOfNewLoadBalancer(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.InitializeNodes()
		if w.Cloud.Name() == sandbox.AWSName {
			for _, c := range w.AWSCases() {
				w.Submit(c.Service())
			}
		} else {
			for _, c := range w.DOCases() {
				w.Submit(c.Service())
			}
			w.Create("node-port", harness.OfType(v1.ServiceTypeNodePort))
		}
		var plan harness.Planned
		calls := w.CallsDuring(func() { plan = w.Plan(1) })
		assert.Less(t, len(calls), len(plan.Services)/2, "the Services share their reads")
		w.HoldToPlan(plan)

		listings := w.CallsDuring(func() { w.Plan(0) }).Where(tap.Op("GET /v2/load_balancers", "GET /v2/load_balancers/{id}", "DescribeLoadBalancers"))
		assert.Less(t, len(listings), len(plan.Services)/2)
	})
}

func TestPlanBeforeATakeoverOnDigitalOcean(t *testing.T) {
	w := harness.DOWorld(t)
	cases := w.DOCases()[:6]
	for i, c := range cases {
		w.DOInherit(c, w.Submit(c.Service()), harness.DOLegacy{NoID: i%2 == 1})
	}
	edited := w.Get(cases[0].Service())
	require.NoError(t, w.Cloud.RemoveTarget(w.Ctx, w.IDOf(edited), w.Machines["node-1"].ID))
	// The predecessor opens a port to anyone, whatever the source ranges say.
	restricted := w.Update(w.DOInherit(harness.DOCase{Want: func(r *godo.LoadBalancerRequest, _ *v1.Service) {
		r.ForwardingRules[0].EntryPort, r.ForwardingRules[0].TargetPort = 8443, 8443
	}}, w.Create("restricted", harness.OnPorts(8443)), harness.DOLegacy{}), harness.WithSourceRanges(harness.SomeonesRange))
	anyone := []string{"0.0.0.0/0", "::/0"}
	_, _, err := w.DOAPI().Console().Firewalls.Create(w.Ctx, &godo.FirewallRequest{
		Name:          sandbox.FirewallName(w.ID),
		InboundRules:  []godo.InboundRule{harness.DOInbound("8443", godo.Sources{Addresses: anyone}), harness.DOInbound("22", godo.Sources{Addresses: anyone})},
		OutboundRules: []godo.OutboundRule{{Protocol: "udp", PortRange: "all", Destinations: &godo.Destinations{Addresses: anyone}}},
	})
	require.NoError(t, err)
	w.InitializeNodes()

	plan := w.Plan(1)
	assert.Contains(t, plan.Of(restricted.Name).String(), "close tcp/8443 from 0.0.0.0/0")
	assert.Contains(t, plan.Shared.String(), "attach firewall")
	assert.NotContains(t, fmt.Sprint(plan), "tcp/22 ")
	assert.Contains(t, plan.Of(edited.Name).String(), "register node-1")
	assert.Contains(t, plan.Of(cases[1].Name).String(), "when the Service goes:  -> it is deleted")
	assert.Contains(t, plan.Shared.String(), "open outbound tcp/all to 0.0.0.0/0")
	w.HoldToPlan(plan)
}

func TestPlanBeforeATakeoverOnAWS(t *testing.T) {
	w := harness.AWSWorld(t)
	w.InitializeNodes()
	backend := w.AWSAddGroup("k8s-traffic-prod-6754af9632", localaws.Tags{"elbv2.k8s.aws/cluster": "prod", "elbv2.k8s.aws/resource": "backend-sg"})
	w.AWSAllow(w.AWSNodeGroup(), harness.AWSRule{Protocol: "tcp", From: 30000, To: 32767, Source: backend, Description: harness.AWSLBCSharedRule})
	w.AWSServeAsCPA("dormant", false, harness.AWSSet("proxy-protocol", "*"))
	narrowed := w.Update(w.AWSServeAsCPA("narrowed", true), harness.WithSourceRanges(harness.SomeonesRange))
	w.AWSServeAsLBC("named", harness.AWSLBC{ClusterName: "prod", Backend: backend}, harness.OfClass(harness.AWSLBCClass), harness.AWSSet("name", "shop"))
	w.AWSServeClassicAsCPA("classic")

	blocked := w.Plan(1)
	assert.Contains(t, blocked.Of("named").Skipped, harness.AWSLBCClass)
	flags := []string{"--load-balancer-class=" + harness.AWSLBCClass}
	assert.Contains(t, w.Plan(2, append(flags, "named")...).Of("named").String(), "OwnershipConflict", "without LBC's cluster name")

	flags = append(flags, "--cluster-name=prod")
	plan := w.Plan(1, flags...)
	for _, name := range []string{"classic", "dormant", "named"} {
		assert.False(t, slices.ContainsFunc(plan.Of(name).Changes, func(c harness.PlannedChange) bool { return c.In == "cloud" }), plan.Of(name))
	}
	assert.Contains(t, plan.Of("dormant").String(), "the previous controller ignored it")
	assert.Contains(t, plan.Of(narrowed.Name).String(), "close tcp/80 from 0.0.0.0/0")
	w.HoldToPlan(plan, flags...)

	t.Log("from instances to pods")
	app := w.PodApp(nil)
	web := w.Create("web", app.Behind, harness.PodTargets, harness.AWSSet("nlb-target-type", "instance"), harness.AWSQuickDrain)
	app.Run("a", harness.PodSpec{})
	w.HoldToPlan(w.Plan(1, flags...), flags...)
	w.Update(web, harness.PodTargets)
	plan = w.Plan(1, flags...)
	assert.Contains(t, plan.Of("web").String(), "register a ("+app.Addresses["a"].String())
	w.HoldToPlan(plan, flags...)
}

func TestPlanAndStatusTellOfTrouble(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		type status struct {
			Name, State, Firewall string
			OK                    bool
			Addresses             []string
			LoadBalancer          struct{ ID string }
			Targets               struct{ Wanted, Registered int }
			LastError             struct{ Reason, Message string }
		}
		statusOf := func(wantExit int, name string) status {
			out := w.ReadOnlyCommand("status", "-o", "json", name)
			require.Equal(t, wantExit, out.Code, "%s%s", out.Stdout, out.Stderr)
			return harness.Decoded[struct{ Services []status }](t, out).Services[0]
		}
		existing := w.ForeignLoadBalancer("terraform")
		w.Start(harness.NoDriftChecks)
		web := w.Serve("web")
		w.SetEndpoints(web, "node-1")
		w.AwaitTraffic(web, 80, "node-1", "node-2")
		w.AwaitCondition(w.Create("bad", harness.Annotated(w.Words.NameAnnotation, "\x1b[2Jno name")), harness.LoadBalancerReady, "InvalidConfiguration")
		w.Controller.Kill()

		well := statusOf(0, "default/web")
		assert.Equal(t, "ready synced {2 2}", fmt.Sprint(well.State, " ", well.Firewall, " ", well.Targets))
		assert.Equal(t, w.IDOf(web), well.LoadBalancer.ID)
		assert.Contains(t, well.Addresses, harness.AddressOf(web))
		bad := statusOf(1, "bad")
		assert.Equal(t, "unserved InvalidConfiguration", bad.State+" "+bad.LastError.Reason)

		require.NoError(t, w.Cloud.RemoveTarget(w.Ctx, w.IDOf(web), w.Machines["node-2"].ID))
		require.NoError(t, w.Cloud.RemoveNodeRules(w.Ctx))
		table := w.ReadOnlyCommand("status").Stdout
		assert.Regexp(t, `(?m)^default/web +out-of-sync .*1/2.* out-of-sync +-$`, table)
		assert.Regexp(t, ` a[0-9a-f]{31}\s+(address: )?`+harness.AddressOf(web), table)
		assert.Contains(t, harness.Unwrapped(table), harness.Unwrapped("default/bad: "+bad.LastError.Message))

		adopting := harness.Annotated(w.Words.IDAnnotation, existing.ID)
		refused := w.Plan(2, "-f", manifestFile(t, harness.NewService("first", adopting), harness.NewService("second", adopting),
			harness.NewService("copy", harness.Annotated(w.Words.IDAnnotation, w.IDOf(web))), harness.NewService("web", harness.OfClass(harness.FairleadClass)),
			harness.NewService("lost", harness.Annotated(w.Words.IDAnnotation, existing.ID[:len(existing.ID)-4]+"ffff"))))
		assert.Empty(t, refused.Of("first").Errors)
		for name, want := range map[string]string{
			"second": "default/first would adopt", "copy": "owned by Service default/web", "web": "loadBalancerClass", "lost": "LoadBalancerNotFound",
		} {
			assert.Contains(t, refused.Of(name).String(), want)
			assert.Empty(t, refused.Of(name).Changes, name)
		}
		assert.Contains(t, w.Plan(2, "--adoption-namespace-selector=team=edge", "-f", manifestFile(t, harness.NewService("first", adopting))).Of("first").String(), "AdoptionRefused")
		missing := w.ReadOnlyCommand("plan", "wbe")
		assert.Equal(t, harness.CommandRun{Stdout: "", Stderr: "fairlead: there is no Service \"wbe\"; name one as NAME or NAMESPACE/NAME\n", Code: 2}, missing)

		// A failed read must never pass for "no change", or for "create".
		lift := w.Inject(tap.Fault{Match: tap.Op("GET /v2/load_balancers", "DescribeLoadBalancers"), Refuse: harness.Denial})
		unread := w.Plan(2, "web").Of("web")
		assert.Contains(t, unread.String(), harness.Denial.Message)
		assert.Empty(t, unread.Changes)
		assert.Equal(t, "unknown", statusOf(2, "web").State)
		lift()

		w.Create("other", harness.OfClass("example.com/other"))
		mixed := w.ReadOnlyCommand("status", "web", "other")
		assert.Equal(t, 2, mixed.Code)
		assert.Contains(t, mixed.Stderr, "default/other is not Fairlead's")

		w.Inject(tap.Fault{Refuse: harness.Outage})
		blind := w.ReadOnlyCommand("status")
		assert.Equal(t, 2, blind.Code)
		assert.Contains(t, blind.Stderr, harness.Outage.Message)
		assert.Contains(t, blind.Stdout, harness.AddressOf(web))
		assert.Contains(t, harness.Unwrapped(blind.Stdout), harness.Unwrapped(bad.LastError.Message))
	})
}

// manifestFile writes Services as a stream of JSON objects.
func manifestFile(t *testing.T, services ...*v1.Service) string {
	t.Helper()
	var content []byte
	for _, service := range services {
		service.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
		encoded, err := json.Marshal(service)
		require.NoError(t, err)
		// Nobody writes these zero values, and kubectl would send them.
		content = append(content, strings.NewReplacer(`,"targetPort":0`, "", `,"status":{"loadBalancer":{}}`, "").Replace(string(encoded))+"\n"...)
	}
	file := filepath.Join(t.TempDir(), "services.json")
	require.NoError(t, os.WriteFile(file, content, 0o600))
	return file
}

func kubectlApply(w *harness.World, file string, flags ...string) {
	w.T.Helper()
	w.Kubectl("", append([]string{"apply", "--validate=false", "-f", file}, flags...)...)
}
