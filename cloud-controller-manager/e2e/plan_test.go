package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestControllerDoesWhatPlanPrinted(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		tuned, proxied := doSet("healthcheck-check-interval-seconds", "20"), doRegional
		if w.Cloud.Name() == sandbox.AWSName {
			tuned, proxied = awsSet("healthcheck-interval", "20", "cross-zone-load-balancing-enabled", "true"), awsSet("scheme", "internet-facing")
		}
		existing := w.foreignLoadBalancer("terraform")
		named, adopting := annotated(w.words.NameAnnotation, "shop"), annotated(w.words.IDAnnotation, existing.ID)
		w.initializeNodes()

		t.Log("create")
		file := manifestFile(t, newService("web", tuned, withSourceRanges(someonesRange)), newService("classed", ofClass(fairleadClass)),
			newService("shop", proxied, named, withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)))
		text := w.readOnlyCommand("plan", "-f", file).stdout
		for _, want := range []string{"default/web  " + file + ":1", "+ create load balancer a<uid>", "node-1", "+ open tcp/80 from " + someonesRange,
			"<node port of 80>", "<health check node port>", "3 Services: 3 with changes in the cloud."} {
			assert.Contains(t, text, want)
		}
		assert.NotRegexp(t, `\x1b|\b327[0-6][0-6]\b|\ba[0-9a-f]{31}\b`, text, "colour, or a made-up node port or UID")
		plan := w.plan(1, "-f", file)
		w.kubectlApply(file)
		w.holdToPlan(plan)
		w.plan(0, "-f", file)

		t.Log("edit: what the manifest no longer has goes, and a port that keeps its name keeps its node port")
		file = manifestFile(t, newService("web", withPort(443, v1.ProtocolTCP)), newService("classed", ofType(v1.ServiceTypeClusterIP)),
			newService("shop", proxied, named, func(s *v1.Service) { s.Spec.Ports[0].Port = 8080 }))
		plan = w.plan(1, "-f", file)
		assert.Regexp(t, `health check: .*every 20s.* -> .*every 30?s`, plan.of("web").String())
		assert.Contains(t, plan.of("web").String()+plan.Shared.String(), "close tcp/80 from "+someonesRange)
		assert.NotContains(t, plan.of("shop").String(), "<node port")
		assert.Contains(t, plan.of("classed").String(), "delete load balancer")
		w.kubectlApply(file)
		w.holdToPlan(plan)

		t.Log("adoption, and an edit, by server-side apply")
		for _, port := range []int32{80, 8443} {
			file = manifestFile(t, newService("adopter", adopting, onPorts(port)))
			plan = w.plan(1, "-f", file)
			assert.Equal(t, port == 80, strings.Contains(plan.of("adopter").String(), "adopt load balancer terraform"))
			w.kubectlApply(file, "--server-side")
			w.holdToPlan(plan)
		}

		t.Log("drift")
		web, shop := newService("web"), newService("shop")
		require.NoError(t, w.Cloud.RemovePort(w.ctx, w.idOf(web), 443))
		require.NoError(t, w.Cloud.RemoveTarget(w.ctx, w.idOf(web), w.machines["node-2"].ID))
		require.NoError(t, w.Cloud.RemoveNodeRules(w.ctx))
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(shop)))
		plan = w.plan(1)
		assert.Contains(t, plan.of("web").String(), "register node-2")
		assert.Contains(t, plan.of("shop").String(), "has vanished")
		assert.Len(t, w.plan(1, "-n", "default", "web").Services, 1)
		w.holdToPlan(plan)

		t.Log("deletion and release")
		for _, service := range []*v1.Service{web, shop, newService("adopter")} {
			w.startDeleting(service)
		}
		plan = w.plan(1)
		assert.Contains(t, plan.of("adopter").String(), "release the load balancer without deleting it: it was adopted")
		w.holdToPlan(plan)
		assert.Equal(t, []string{existing.ID}, w.loadBalancerIDs())
	})
}

// Every annotation has a case, so this holds the drafts to the real creations.
func TestPlanForeseesEveryKindOfNewLoadBalancer(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.initializeNodes()
		if w.Cloud.Name() == sandbox.AWSName {
			for _, c := range w.awsCases() {
				w.submit(c.service())
			}
		} else {
			for _, c := range w.doCases() {
				w.submit(c.service())
			}
			w.create("node-port", ofType(v1.ServiceTypeNodePort))
		}
		var plan planned
		calls := w.callsDuring(func() { plan = w.plan(1) })
		assert.Less(t, len(calls), len(plan.Services)/2, "the Services share their reads")
		w.holdToPlan(plan)

		listings := w.callsDuring(func() { w.plan(0) }).Where(tap.Op("GET /v2/load_balancers", "GET /v2/load_balancers/{id}", "DescribeLoadBalancers"))
		assert.Less(t, len(listings), len(plan.Services)/2)
	})
}

func TestPlanBeforeATakeoverOnDigitalOcean(t *testing.T) {
	w := doWorld(t)
	cases := w.doCases()[:6]
	for i, c := range cases {
		w.doInherit(c, w.submit(c.service()), doLegacy{noID: i%2 == 1})
	}
	edited := w.get(cases[0].service())
	require.NoError(t, w.Cloud.RemoveTarget(w.ctx, w.idOf(edited), w.machines["node-1"].ID))
	// The predecessor opens a port to anyone, whatever the source ranges say.
	restricted := w.update(w.doInherit(doCase{want: func(r *godo.LoadBalancerRequest, _ *v1.Service) {
		r.ForwardingRules[0].EntryPort, r.ForwardingRules[0].TargetPort = 8443, 8443
	}}, w.create("restricted", onPorts(8443)), doLegacy{}), withSourceRanges(someonesRange))
	anyone := []string{"0.0.0.0/0", "::/0"}
	_, _, err := w.doAPI().Console().Firewalls.Create(w.ctx, &godo.FirewallRequest{
		Name:          sandbox.FirewallName(w.ID),
		InboundRules:  []godo.InboundRule{doInbound("8443", godo.Sources{Addresses: anyone}), doInbound("22", godo.Sources{Addresses: anyone})},
		OutboundRules: []godo.OutboundRule{{Protocol: "udp", PortRange: "all", Destinations: &godo.Destinations{Addresses: anyone}}},
	})
	require.NoError(t, err)
	w.initializeNodes()

	plan := w.plan(1)
	assert.Contains(t, plan.of(restricted.Name).String(), "close tcp/8443 from 0.0.0.0/0")
	assert.Contains(t, plan.Shared.String(), "attach firewall")
	assert.NotContains(t, fmt.Sprint(plan), "tcp/22 ")
	assert.Contains(t, plan.of(edited.Name).String(), "register node-1")
	assert.Contains(t, plan.of(cases[1].name).String(), "when the Service goes:  -> it is deleted")
	assert.Contains(t, plan.Shared.String(), "open tcp/all to 0.0.0.0/0")
	w.holdToPlan(plan)
}

func TestPlanBeforeATakeoverOnAWS(t *testing.T) {
	w := awsWorld(t)
	w.initializeNodes()
	backend := w.awsAddGroup("k8s-traffic-prod-6754af9632", localaws.Tags{"elbv2.k8s.aws/cluster": "prod", "elbv2.k8s.aws/resource": "backend-sg"})
	w.awsAllow(w.awsNodeGroup(), awsRule{"tcp", 30000, 32767, backend, awsLBCSharedRule})
	w.awsServeAsCPA("dormant", false, awsSet("proxy-protocol", "*"))
	narrowed := w.update(w.awsServeAsCPA("narrowed", true), withSourceRanges(someonesRange))
	w.awsServeAsLBC("named", awsLBC{clusterName: "prod", backend: backend}, ofClass(awsLBCClass), awsSet("name", "shop"))
	classic := w.create("classic")
	w.publishAddress(classic, "a1b2-123456789.us-east-1.elb.localhost")

	blocked := w.plan(2)
	assert.Contains(t, blocked.of("classic").String(), "Unsupported: the Service has a Classic load balancer")
	assert.Contains(t, blocked.of("named").Skipped, awsLBCClass)
	flags := []string{"--load-balancer-class=" + awsLBCClass}
	assert.Contains(t, w.plan(2, append(flags, "named")...).of("named").String(), "OwnershipConflict", "without LBC's cluster name")

	w.remove(classic)
	flags = append(flags, "--cluster-name=prod")
	plan := w.plan(1, flags...)
	for _, name := range []string{"dormant", "named"} {
		assert.False(t, slices.ContainsFunc(plan.of(name).Changes, func(c plannedChange) bool { return c.In == "cloud" }), plan.of(name))
	}
	assert.Contains(t, plan.of("dormant").String(), "the previous controller ignored it")
	assert.Contains(t, plan.of(narrowed.Name).String(), "close tcp/80 from 0.0.0.0/0")
	w.holdToPlan(plan, flags...)

	t.Log("from instances to pods")
	app := w.podApp(nil)
	web := w.create("web", app.behind, podTargets, awsSet("nlb-target-type", "instance"))
	app.run("a", podSpec{})
	w.holdToPlan(w.plan(1, flags...), flags...)
	w.update(web, podTargets)
	plan = w.plan(1, flags...)
	assert.Contains(t, plan.of("web").String(), "register a ("+app.addresses["a"].String())
	w.holdToPlan(plan, flags...)
}

func TestPlanAndStatusTellOfTrouble(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		type status struct {
			Name, State, Firewall string
			OK                    bool
			Addresses             []string
			LoadBalancer          struct{ ID string }
			Targets               struct{ Wanted, Registered int }
			LastError             struct{ Reason, Message string }
		}
		statusOf := func(wantExit int, name string) status {
			out := w.readOnlyCommand("status", "-o", "json", name)
			require.Equal(t, wantExit, out.code, "%s%s", out.stdout, out.stderr)
			return decoded[struct{ Services []status }](t, out).Services[0]
		}
		existing := w.foreignLoadBalancer("terraform")
		w.start(noDriftChecks)
		web := w.serve("web")
		w.awaitTraffic(web, 80, "node-1", "node-2")
		w.awaitCondition(w.create("bad", annotated(w.words.NameAnnotation, "\x1b[2Jno name")), loadBalancerReady, "InvalidConfiguration")
		w.controller.Kill()

		well := statusOf(0, "default/web")
		assert.Equal(t, "ready synced {2 2}", fmt.Sprint(well.State, " ", well.Firewall, " ", well.Targets))
		assert.Equal(t, w.idOf(web), well.LoadBalancer.ID)
		assert.Contains(t, well.Addresses, addressOf(web))
		bad := statusOf(1, "bad")
		assert.Equal(t, "unserved InvalidConfiguration", bad.State+" "+bad.LastError.Reason)

		require.NoError(t, w.Cloud.RemoveTarget(w.ctx, w.idOf(web), w.machines["node-2"].ID))
		require.NoError(t, w.Cloud.RemoveNodeRules(w.ctx))
		table := w.readOnlyCommand("status").stdout
		lines := strings.Split(table, "\n")
		assert.Regexp(t, `^default/web +out-of-sync +a[0-9a-f]{31} +\S+ +1/2.* out-of-sync +-$`, lines[2])
		assert.Equal(t, strings.Index(lines[0], "ADDRESS"), strings.Index(lines[2], addressOf(web)))
		assert.Contains(t, table, "default/bad: "+bad.LastError.Message)

		adopting := annotated(w.words.IDAnnotation, existing.ID)
		refused := w.plan(2, "-f", manifestFile(t, newService("first", adopting), newService("second", adopting),
			newService("copy", annotated(w.words.IDAnnotation, w.idOf(web))), newService("web", ofClass(fairleadClass)),
			newService("lost", annotated(w.words.IDAnnotation, existing.ID[:len(existing.ID)-4]+"ffff"))))
		assert.Empty(t, refused.of("first").Errors)
		for name, want := range map[string]string{
			"second": "default/first would adopt", "copy": "held by Service default/web", "web": "loadBalancerClass", "lost": "LoadBalancerNotFound",
		} {
			assert.Contains(t, refused.of(name).String(), want)
			assert.Empty(t, refused.of(name).Changes, name)
		}
		assert.Contains(t, w.plan(2, "--adoption-namespace-selector=team=edge", "-f", manifestFile(t, newService("first", adopting))).of("first").String(), "AdoptionRefused")
		missing := w.readOnlyCommand("plan", "wbe")
		assert.Equal(t, commandRun{"", "fairlead: there is no Service \"wbe\"; name one as NAME or NAMESPACE/NAME\n", 2}, missing)

		// A failed read must never pass for "no change", or for "create".
		lift := w.inject(tap.Fault{Match: tap.Op("GET /v2/load_balancers", "DescribeLoadBalancers"), Refuse: denial})
		unread := w.plan(2, "web").of("web")
		assert.Contains(t, unread.String(), denial.Message)
		assert.Empty(t, unread.Changes)
		assert.Equal(t, "unknown", statusOf(2, "web").State)
		lift()

		w.create("other", ofClass("example.com/other"))
		mixed := w.readOnlyCommand("status", "web", "other")
		assert.Equal(t, 2, mixed.code)
		assert.Contains(t, mixed.stderr, "default/other is not Fairlead's")

		w.inject(tap.Fault{Refuse: outage})
		blind := w.readOnlyCommand("status")
		assert.Equal(t, 2, blind.code)
		assert.Contains(t, blind.stderr, outage.Message)
		assert.Contains(t, blind.stdout, addressOf(web))
		assert.Contains(t, blind.stdout, bad.LastError.Message)
	})
}
