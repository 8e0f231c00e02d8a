package e2e

import (
	"slices"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestPodTargets(t *testing.T) {
	w := awsWorld(t)
	kube := w.tapKubernetes()
	// Each watch then begins with a list, which the tap sees.
	w.setenv("KUBE_FEATURE_WatchListClient=false")
	lists := func(resource string) tap.Calls {
		return kube.Calls().Where(func(call tap.Call) bool { return call.Op == "GET "+resource && call.Resource == "" })
	}
	w.start(noDriftChecks)

	w.subtest("from instances to pods in place, watching only what is needed", func(t *testing.T, w *world) {
		app := w.podApp(nil)
		web := w.serve("web", app.behind, podTargets, awsSet("nlb-target-type", "instance"))
		app.run("a", podSpec{})
		app.start("unready", podSpec{})
		w.awaitTraffic(web, 80, "node-1", "node-2")
		assert.Empty(t, lists("endpointslices"))

		address := addressOf(web)
		lift := w.inject(tap.Fault{Match: tap.Op("ModifyListener"), Refuse: denial})
		w.update(web, podTargets)
		w.awaitCondition(web, loadBalancerReady, "LoadBalancerFailed")
		_, err := w.fetch(web, someone, 80)
		require.NoError(t, err, "the nodes must stay open while the listener leads to them")

		lift()
		assert.Equal(t, address, addressOf(w.awaitReady(web)))
		w.podAwaitTraffic(address, 80, "a:8080")
		groups, err := w.awsCloud().TargetGroups(w.ctx)
		require.NoError(t, err)
		assert.Len(t, groups, 1)
		assert.NotEmpty(t, lists("endpointslices"))
		assert.Empty(t, lists("pods"))

		app.run("gated", podSpec{gated: true})
		app.awaitReady("gated")
		assert.NotEmpty(t, lists("pods"))
		w.remove(web)
		w.requireNoTrace()
	})

	w.subtest("follow the endpoints down to none", func(t *testing.T, w *world) {
		apart := w.awsAddGroup("nodes.apart", nil)
		w.awsAddNode("node-3", localaws.InstanceSpec{SecurityGroups: []string{apart}})
		app := w.podApp(nil)
		web := w.serve("web", onPorts(80, 81), app.behind, awsSet("type", "nlb-ip", "scheme", "internet-facing"))
		http, admin := w.awsTargetGroup(web, 80), w.awsTargetGroup(web, 81)
		assert.Empty(t, w.nodeRules())

		app.run("a", podSpec{})
		app.run("b", podSpec{node: "node-2", http: 9000})
		app.start("c", podSpec{node: "node-3"})
		w.podAwaitTraffic(addressOf(web), 80, "a:8080", "b:9000")
		w.podAwaitTraffic(addressOf(web), 81, "a:8081", "b:9001")
		assert.Empty(t, w.podRules(apart))

		app.setContainersReady("c", true)
		w.podAwaitTraffic(addressOf(web), 80, "a:8080", "b:9000", "c:8080")
		assert.NotEmpty(t, w.podRules(apart))
		w.requireSettled(web)

		app.terminate("c")
		app.setContainersReady("b", false)
		app.awaitTargets(http, "a:8080")
		w.podAwaitRules(apart)

		app.terminate("a")
		app.awaitTargets(http)
		app.awaitTargets(admin)
		w.podAwaitRules(w.awsNodeGroup())
		assert.Empty(t, w.warnings(w.awaitReady(web)))
		w.remove(web)
		w.requireNoTrace()
	})

	w.subtest("multi-cluster-target-group", func(t *testing.T, w *world) {
		app := w.podApp(nil)
		shared := w.serve("shared", app.behind, podTargets, awsSet("multi-cluster-target-group", "true"))
		alone := w.serve("alone", app.behind, podTargets)
		app.run("a", podSpec{})
		for _, service := range []*v1.Service{shared, alone} {
			app.awaitTargets(w.awsTargetGroup(service, 80), "a:8080")
			awsCall(w, w.awsELB().RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: new(w.awsTargetGroup(service, 80)),
				Targets: []elbtypes.TargetDescription{{Id: new("172.16.0.1"), AvailabilityZone: new("all")}}})
		}

		w.controller.Kill()
		app.terminate("a")
		app.run("b", podSpec{})
		w.start()
		app.awaitTargets(w.awsTargetGroup(shared, 80), "172.16.0.1:80", "b:8080")
		app.awaitTargets(w.awsTargetGroup(alone, 80), "b:8080")
		w.remove(shared, alone)
		w.requireNoTrace()
		assert.Empty(t, w.tgbLeases())
	})
}

func TestPodRulesOutlastARestart(t *testing.T) {
	w := tgbWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	withGroups := w.serve("with-groups", app.behind, podTargets)
	without := w.serve("without", app.behind, podTargets, awsSet(awsIDKey, w.foreignLoadBalancer("terraform").ID))
	app.run("a", podSpec{})
	w.podAwaitTraffic(addressOf(withGroups), 80, "a:8080")
	w.podAwaitTraffic(addressOf(without), 80, "a:8080")
	rules := w.nodeRules()
	require.Len(t, rules, 3, "one for the backend group, and one for each subnet of the other load balancer")

	// A binding has the group written while neither Service can say what it needs.
	w.controller.Kill()
	lift := w.inject(tap.Fault{Match: tap.Op("DescribeLoadBalancers"), Refuse: outage})
	w.start()
	w.tgbAwaitReady(app.bind("other", w.tgbGroup("ip"), tgbService("without"), tgbAdmit(someonesRange, 99)))
	assert.ElementsMatch(t, slices.Concat(rules, []string{"tcp/99 from " + someonesRange}), w.nodeRules())

	lift()
	w.remove(withGroups, without)
	w.podAwaitRules(w.awsNodeGroup())
}

func TestRestrictedAndOpenServicesShareAPodPort(t *testing.T) {
	w := tgbWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	restricted := withSourceRanges(someonesRange)
	ungrouped := awsSet("disable-nlb-sg", "true", "target-group-attributes", "preserve_client_ip.enabled=true")
	open := w.serve("open", app.behind, podTargets, ungrouped)
	guarded := w.serve("guarded", app.behind, podTargets, restricted)
	exposed := w.serve("exposed", app.behind, podTargets, restricted, ungrouped)
	app.run("a", podSpec{})

	admits := func(service *v1.Service) bool {
		_, err := w.Cloud.Network().Get(w.ctx, network.Flow{From: stranger, To: addressOf(service), Port: 80}, "/")
		return err == nil
	}
	w.podAwaitTraffic(addressOf(open), 80, "a:8080")
	w.podAwaitTraffic(addressOf(guarded), 80, "a:8080")
	w.await("the open Service admits anyone", func() error { return same(true, admits(open)) })
	assert.False(t, admits(guarded), "its own security group holds the restriction")
	assert.Empty(t, w.warnings(guarded))
	w.awaitWarning(exposed, "Caveat", "may not hold", "another Service may open the same port")
}
