package resources

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestBindingLifecycle(t *testing.T) {
	w := tgbWorld(t)
	nodes := w.AWSNodeGroup()
	// A controller ends with the case that started it, and most cases restart theirs.
	run := func(name string, test func(*testing.T, *harness.World)) {
		w.Subtest(name, func(t *testing.T, w *harness.World) {
			w.Start(harness.NoDriftChecks)
			test(t, w)
		})
	}

	run("deletion needs nothing to exist", func(t *testing.T, w *harness.World) {
		app, kept, deleted := w.PodApp(nil), w.NewTargetGroup("ip"), w.NewTargetGroup("ip")
		web := app.Service()
		app.Run("a", harness.PodSpec{})
		noService, noGroup := app.Bind("no-service", kept, tgbAdmit(harness.SomeonesRange, 1)), app.Bind("no-group", deleted, tgbShared, tgbAdmit(harness.SomeonesRange, 2))
		invalid := w.AwaitBinding(app.Bind("invalid", "not an ARN"), "TargetGroupNotFound", "not an ARN")
		noName := w.AwaitBinding(app.Bind("no-name", "", tgbByName("/not a name")), "TargetGroupNotFound")
		podAwaitRules(w, nodes, "tcp/1 from "+harness.SomeonesRange, "tcp/2 from "+harness.SomeonesRange)

		w.Controller.Kill()
		w.Remove(web)
		harness.AWSCall(w, w.AWSELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &deleted})
		all := []*harness.Binding{noService, noGroup, invalid, noName}
		for _, b := range all {
			require.NoError(t, w.BindingClient().Delete(w.Ctx, b))
		}
		w.Start()
		for _, b := range all {
			w.AwaitBindingGone(b)
		}
		assert.Empty(t, app.Targets(kept))
		assert.Empty(t, podRules(w, nodes))
		awaitNoLeases(w)
	})

	run("the Service comes and goes", func(t *testing.T, w *harness.World) {
		app, arn := w.PodApp(nil), w.NewTargetGroup("ip")
		app.Run("a", harness.PodSpec{})
		b := w.AwaitBinding(app.Bind("web", arn), "ServiceNotFound")
		web := app.Service()
		app.AwaitTargets(arn, "a:8080")
		w.Remove(web)
		app.AwaitTargets(arn)
		w.RemoveBinding(b)
	})

	run("the first binding keeps the group", func(t *testing.T, w *harness.World) {
		app, rival, arn := w.PodApp(nil), w.PodApp(nil), w.NewTargetGroup("ip")
		app.Service()
		rival.Service()
		app.Run("a", harness.PodSpec{})
		rival.Run("b", harness.PodSpec{})
		first := tgbAwaitReady(w, app.Bind("z-first", arn, func(b *harness.Binding) { b.Finalizers = []string{"example.com/hold"} }))
		second := w.AwaitBinding(rival.Bind("a-second", arn, tgbShared), "OwnershipConflict", app.Namespace+"/z-first")

		calls := w.CallsDuring(func() {
			w.Restart()
			w.AwaitBinding(tgbUpdate(w, second, tgbAdmit(harness.SomeonesRange, 1)), "OwnershipConflict")
			tgbAwaitReady(w, tgbUpdate(w, first, func(b *harness.Binding) { b.Spec.TargetType = "ip" }))
		})
		assert.Empty(t, calls.Writes())

		// Someone else's finalizer keeps the first in the cluster, but not in the way.
		require.NoError(t, w.BindingClient().Delete(w.Ctx, first))
		rival.AwaitTargets(arn, "b:8080")
		w.Await("only the other finalizer is left", func() error { return harness.Same([]string{"example.com/hold"}, w.GetBinding(first).Finalizers) })
		w.Restart()
		tgbAwaitReady(w, tgbUpdate(w, second, func(b *harness.Binding) { b.Spec.TargetType = "ip" }))
		w.RemoveBinding(second)
		assert.Empty(t, app.Targets(arn))
	})

	run("shared bindings that want the same targets", func(t *testing.T, w *harness.World) {
		app, arn := w.PodApp(nil), w.NewTargetGroup("ip")
		app.Service()
		app.Run("a", harness.PodSpec{})
		app.Run("b", harness.PodSpec{})
		var all []*harness.Binding
		for i := range 3 {
			all = append(all, tgbAwaitReady(w, app.Bind(fmt.Sprint("web-", i), arn, tgbShared)))
		}
		w.RemoveBinding(all[0])
		assert.Equal(t, []string{"a:8080", "b:8080"}, app.Targets(arn))
		app.Terminate("b")
		app.AwaitTargets(arn, "a:8080")
		w.RemoveBinding(all[1:]...)
		assert.Empty(t, app.Targets(arn))
		awaitNoLeases(w)
	})

	run("two clusters remove only their own", func(t *testing.T, w *harness.World) {
		other := w.Neighbour()
		other.InstallResources()
		other.Start(harness.NoDriftChecks)
		blue, green, arn := w.PodApp(nil), other.PodApp(nil), w.NewTargetGroup("ip")
		green.Addresses = blue.Addresses
		blue.Service()
		green.Service()
		blue.Run("a", harness.PodSpec{})
		green.Run("g", harness.PodSpec{Node: "green-1"})
		ours, theirs := blue.Bind("web", arn, tgbShared), green.Bind("web", arn, tgbShared)
		blue.AwaitTargets(arn, "a:8080", "g:8080")

		w.Controller.Kill()
		blue.Terminate("a")
		blue.Run("b", harness.PodSpec{})
		w.Start()
		blue.AwaitTargets(arn, "b:8080", "g:8080")
		other.RemoveBinding(theirs)
		assert.Equal(t, []string{"b:8080"}, blue.Targets(arn))
		w.RemoveBinding(ours)
		assert.Empty(t, blue.Targets(arn))
	})

	w.Subtest("drift", func(t *testing.T, w *harness.World) {
		w.Start("--drift-interval=1s")
		instance := w.AWSAddInstance("node-3", localaws.InstanceSpec{})
		require.NoError(t, w.Join(w.Ctx, "node-3", w.Machines["node-3"]))
		app, arn := w.PodApp(nil), w.NewTargetGroup("ip")
		app.Service()
		app.Run("a", harness.PodSpec{Node: "node-3"})
		b := tgbAwaitReady(w, app.Bind("web", arn, tgbAdmit(harness.SomeonesRange, 80)))
		rule := "tcp/80 from " + harness.SomeonesRange
		podAwaitRules(w, nodes, rule)
		podAwaitPasses(w, arn)

		harness.AWSCall(w, w.AWSELB().DeregisterTargets, elb.DeregisterTargetsInput{TargetGroupArn: &arn,
			Targets: []elbtypes.TargetDescription{{Id: new(app.Addresses["a"].String()), Port: new(int32(8080))}}})
		require.NoError(t, w.Cloud.RemoveNodeRules(w.Ctx))
		w.AwaitEvent(tgbSubject(b), "DriftRepaired", "register a (")
		w.AwaitEvent(tgbSubject(b), "DriftRepaired", "open", harness.SomeonesRange)
		assert.Equal(t, []string{"a:8080"}, app.Targets(arn))
		assert.Equal(t, []string{rule}, podRules(w, nodes))

		swapped := w.AWSAddGroup("swapped", nil)
		harness.AWSCall(w, w.AWSEC2().ModifyNetworkInterfaceAttribute, ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: instance.NetworkInterfaces[0].NetworkInterfaceId, Groups: []string{swapped},
		})
		podAwaitRules(w, swapped, rule)
		podAwaitRules(w, nodes)
	})
}

func TestForegroundAndNamespaceDeletionOfBindings(t *testing.T) {
	w := tgbWorld(t)
	require.NoError(t, w.Plane.StartGarbageCollector())
	kube := w.TapKubernetes()
	w.Start(harness.NoDriftChecks)
	app := w.PodApp(nil)
	app.Service()

	// AWS takes four writes of targets a second, so most bindings are for pods that do not exist.
	var bindings []*harness.Binding
	for i := range 110 {
		kind := elbtypes.TargetTypeEnumIp
		if i%5 == 0 {
			kind = elbtypes.TargetTypeEnumInstance
		}
		bindings = append(bindings, app.Bind(fmt.Sprint("web-", i), w.NewTargetGroup(kind), tgbShared, tgbAdmit(harness.SomeonesRange, 1000+i)))
	}
	for _, b := range bindings {
		tgbAwaitReady(w, b)
	}
	require.Len(t, w.NodeRules(), 22)
	require.Greater(t, len(tgbLeases(w)), 22)

	for _, b := range bindings[:100] {
		require.NoError(t, w.BindingClient().Delete(w.Ctx, b, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
	require.NoError(t, w.Kube.CoreV1().Namespaces().Delete(w.Ctx, app.Namespace, metav1.DeleteOptions{}))
	for _, b := range bindings {
		w.AwaitBindingGone(b)
	}

	for _, b := range bindings {
		assert.Empty(t, app.Targets(b.Spec.TargetGroupARN))
	}
	assert.Empty(t, w.NodeRules())
	awaitNoLeases(w)
	assert.Empty(t, kube.Calls().Where(func(call tap.Call) bool { return call.Status == http.StatusUnprocessableEntity }))
}
