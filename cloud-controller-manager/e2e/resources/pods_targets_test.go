package resources

import (
	"slices"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestPodTargets(t *testing.T) {
	w := harness.AWSWorld(t)
	kube := w.TapKubernetes()
	// Each watch then begins with a list, which the tap sees.
	w.Setenv("KUBE_FEATURE_WatchListClient=false")
	lists := func(resource string) tap.Calls {
		return kube.Calls().Where(func(call tap.Call) bool { return call.Op == "GET "+resource && call.Resource == "" })
	}
	w.Start(harness.NoDriftChecks)

	w.Subtest("from instances to pods in place, watching only what is needed", func(t *testing.T, w *harness.World) {
		app := w.PodApp(nil)
		web := w.Serve("web", app.Behind, harness.PodTargets, harness.AWSSet("nlb-target-type", "instance"), harness.AWSQuickDrain)
		app.Run("a", harness.PodSpec{})
		app.StartPod("unready", harness.PodSpec{})
		w.AwaitTraffic(web, 80, "node-1", "node-2")
		// Every cluster has the watch that keeps only a summary of each EndpointSlice.
		w.Await("the summaries are watched", func() error { return harness.Same(true, len(lists("endpointslices")) > 0) })

		address := harness.AddressOf(web)
		lift := w.Inject(tap.Fault{Match: tap.Op("ModifyListener"), Refuse: harness.Denial})
		w.Update(web, harness.PodTargets)
		w.AwaitCondition(web, harness.LoadBalancerReady, "LoadBalancerFailed")
		_, err := w.Fetch(web, harness.Someone, 80)
		require.NoError(t, err, "the nodes must stay open while the listener leads to them")

		lift()
		assert.Equal(t, address, harness.AddressOf(w.AwaitReady(web)))
		w.PodAwaitTraffic(address, 80, "a:8080")
		w.AWSAwaitTargetGroups(1)
		w.Await("pods were listed only at the start, for gates from the policy", func() error { return harness.Same(1, len(lists("pods"))) })

		app.Run("gated", harness.PodSpec{Gated: true})
		app.AwaitReady("gated")
		assert.Greater(t, len(lists("pods")), 1)
		w.Remove(web)
		w.RequireNoTrace()
	})

	w.Subtest("follow the endpoints down to none", func(t *testing.T, w *harness.World) {
		apart := w.AWSAddGroup("nodes.apart", nil)
		w.AWSAddNode("node-3", localaws.InstanceSpec{SecurityGroups: []string{apart}})
		app := w.PodApp(nil)
		web := w.Serve("web", harness.OnPorts(80, 81), app.Behind, harness.AWSSet("type", "nlb-ip", "scheme", "internet-facing"))
		http, admin := w.AWSTargetGroup(web, 80), w.AWSTargetGroup(web, 81)
		assert.Empty(t, w.NodeRules())

		app.Run("a", harness.PodSpec{})
		app.Run("b", harness.PodSpec{Node: "node-2", HTTP: 9000})
		app.StartPod("c", harness.PodSpec{Node: "node-3"})
		w.PodAwaitTraffic(harness.AddressOf(web), 80, "a:8080", "b:9000")
		w.PodAwaitTraffic(harness.AddressOf(web), 81, "a:8081", "b:9001")
		assert.Empty(t, podRules(w, apart))

		app.SetContainersReady("c", true)
		w.PodAwaitTraffic(harness.AddressOf(web), 80, "a:8080", "b:9000", "c:8080")
		assert.NotEmpty(t, podRules(w, apart))
		w.RequireSettled(web)

		app.Terminate("c")
		app.SetContainersReady("b", false)
		app.AwaitTargets(http, "a:8080")
		podAwaitRules(w, apart)

		app.Terminate("a")
		app.AwaitTargets(http)
		app.AwaitTargets(admin)
		podAwaitRules(w, w.AWSNodeGroup())
		assert.Empty(t, w.Warnings(w.AwaitReady(web)))
		w.Remove(web)
		w.RequireNoTrace()
	})

	w.Subtest("multi-cluster-target-group", func(t *testing.T, w *harness.World) {
		app := w.PodApp(nil)
		shared := w.Serve("shared", app.Behind, harness.PodTargets, harness.AWSSet("multi-cluster-target-group", "true"))
		alone := w.Serve("alone", app.Behind, harness.PodTargets)
		app.Run("a", harness.PodSpec{})
		for _, service := range []*v1.Service{shared, alone} {
			app.AwaitTargets(w.AWSTargetGroup(service, 80), "a:8080")
			harness.AWSCall(w, w.AWSELB().RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: new(w.AWSTargetGroup(service, 80)),
				Targets: []elbtypes.TargetDescription{{Id: new("172.16.0.1"), AvailabilityZone: new("all")}}})
		}

		w.Controller.Kill()
		app.Terminate("a")
		app.Run("b", harness.PodSpec{})
		w.Start()
		app.AwaitTargets(w.AWSTargetGroup(shared, 80), "172.16.0.1:80", "b:8080")
		app.AwaitTargets(w.AWSTargetGroup(alone, 80), "b:8080")
		w.Remove(shared, alone)
		w.RequireNoTrace()
		awaitNoLeases(w)
	})
}

func TestPodRulesOutlastARestart(t *testing.T) {
	w := tgbWorld(t)
	w.Start(harness.NoDriftChecks)
	app := w.PodApp(nil)
	withGroups := w.Serve("with-groups", app.Behind, harness.PodTargets)
	without := w.Serve("without", app.Behind, harness.PodTargets, harness.AWSSet(harness.AWSIDKey, w.ForeignLoadBalancer("terraform").ID))
	app.Run("a", harness.PodSpec{})
	w.PodAwaitTraffic(harness.AddressOf(withGroups), 80, "a:8080")
	w.PodAwaitTraffic(harness.AddressOf(without), 80, "a:8080")
	// The subnets' rules admit both load balancers, so traffic can flow before the last rule is written.
	w.Await("there is a rule for the backend group, and one for each subnet of the other load balancer", func() error { return harness.Same(3, len(w.NodeRules())) })
	rules := w.NodeRules()

	// A binding has the group written while neither Service can say what it needs.
	w.Controller.Kill()
	lift := w.Inject(tap.Fault{Match: tap.Op("DescribeLoadBalancers"), Refuse: harness.Outage})
	w.Start()
	tgbAwaitReady(w, app.Bind("other", w.NewTargetGroup("ip"), tgbService("without"), tgbAdmit(harness.SomeonesRange, 99)))
	assert.ElementsMatch(t, slices.Concat(rules, []string{"tcp/99 from " + harness.SomeonesRange}), w.NodeRules())

	lift()
	w.Remove(withGroups, without)
	podAwaitRules(w, w.AWSNodeGroup())
}

func TestRestrictedAndOpenServicesShareAPodPort(t *testing.T) {
	w := tgbWorld(t)
	w.Start(harness.NoDriftChecks)
	app := w.PodApp(nil)
	restricted := harness.WithSourceRanges(harness.SomeonesRange)
	ungrouped := harness.AWSSet("disable-nlb-sg", "true", "target-group-attributes", "preserve_client_ip.enabled=true")
	open := w.Serve("open", app.Behind, harness.PodTargets, ungrouped)
	guarded := w.Serve("guarded", app.Behind, harness.PodTargets, restricted)
	exposed := w.Serve("exposed", app.Behind, harness.PodTargets, restricted, ungrouped)
	app.Run("a", harness.PodSpec{})

	admits := func(service *v1.Service) bool {
		_, err := w.Cloud.Network().Get(w.Ctx, network.Flow{From: harness.Stranger, To: harness.AddressOf(service), Port: 80}, "/")
		return err == nil
	}
	w.PodAwaitTraffic(harness.AddressOf(open), 80, "a:8080")
	w.PodAwaitTraffic(harness.AddressOf(guarded), 80, "a:8080")
	w.Await("the open Service admits anyone", func() error { return harness.Same(true, admits(open)) })
	assert.False(t, admits(guarded), "its own security group holds the restriction")
	assert.Empty(t, w.Warnings(guarded))
	w.AwaitWarning(exposed, "Caveat", "may not hold", "another Service may open the same port")
}
