package e2e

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

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestBindingLifecycle(t *testing.T) {
	w := tgbWorld(t)
	nodes := w.awsNodeGroup()
	// A controller ends with the case that started it, and most cases restart theirs.
	run := func(name string, test func(*testing.T, *world)) {
		w.subtest(name, func(t *testing.T, w *world) {
			w.start(noDriftChecks)
			test(t, w)
		})
	}

	run("deletion needs nothing to exist", func(t *testing.T, w *world) {
		app, kept, deleted := w.podApp(nil), w.tgbGroup("ip"), w.tgbGroup("ip")
		web := app.service()
		app.run("a", podSpec{})
		noService, noGroup := app.bind("no-service", kept, tgbAdmit(someonesRange, 1)), app.bind("no-group", deleted, tgbShared, tgbAdmit(someonesRange, 2))
		invalid := w.tgbAwait(app.bind("invalid", "not an ARN"), "TargetGroupNotFound", "not an ARN")
		noName := w.tgbAwait(app.bind("no-name", "", tgbByName("/not a name")), "TargetGroupNotFound")
		w.podAwaitRules(nodes, "tcp/1 from "+someonesRange, "tcp/2 from "+someonesRange)

		w.controller.Kill()
		w.remove(web)
		awsCall(w, w.awsELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &deleted})
		all := []*tgb{noService, noGroup, invalid, noName}
		for _, b := range all {
			require.NoError(t, w.tgbClient().Delete(w.ctx, b))
		}
		w.start()
		for _, b := range all {
			w.tgbAwaitGone(b)
		}
		assert.Empty(t, app.targets(kept))
		assert.Empty(t, w.podRules(nodes))
		assert.Empty(t, w.tgbLeases())
	})

	run("the Service comes and goes", func(t *testing.T, w *world) {
		app, arn := w.podApp(nil), w.tgbGroup("ip")
		app.run("a", podSpec{})
		b := w.tgbAwait(app.bind("web", arn), "ServiceNotFound")
		web := app.service()
		app.awaitTargets(arn, "a:8080")
		w.remove(web)
		app.awaitTargets(arn)
		w.tgbRemove(b)
	})

	run("the first binding keeps the group", func(t *testing.T, w *world) {
		app, rival, arn := w.podApp(nil), w.podApp(nil), w.tgbGroup("ip")
		app.service()
		rival.service()
		app.run("a", podSpec{})
		rival.run("b", podSpec{})
		first := w.tgbAwaitReady(app.bind("z-first", arn, func(b *tgb) { b.Finalizers = []string{"example.com/hold"} }))
		second := w.tgbAwait(rival.bind("a-second", arn, tgbShared), "OwnershipConflict", app.Namespace+"/z-first")

		calls := w.callsDuring(func() {
			w.restart()
			w.tgbAwait(w.tgbUpdate(second, tgbAdmit(someonesRange, 1)), "OwnershipConflict")
			w.tgbAwaitReady(w.tgbUpdate(first, func(b *tgb) { b.Spec.TargetType = "ip" }))
		})
		assert.Empty(t, calls.Writes())

		// Someone else's finalizer keeps the first in the cluster, but not in the way.
		require.NoError(t, w.tgbClient().Delete(w.ctx, first))
		rival.awaitTargets(arn, "b:8080")
		w.await("only the other finalizer is left", func() error { return same([]string{"example.com/hold"}, w.tgbGet(first).Finalizers) })
		w.restart()
		w.tgbAwaitReady(w.tgbUpdate(second, func(b *tgb) { b.Spec.TargetType = "ip" }))
		w.tgbRemove(second)
		assert.Empty(t, app.targets(arn))
	})

	run("shared bindings that want the same targets", func(t *testing.T, w *world) {
		app, arn := w.podApp(nil), w.tgbGroup("ip")
		app.service()
		app.run("a", podSpec{})
		app.run("b", podSpec{})
		var all []*tgb
		for i := range 3 {
			all = append(all, w.tgbAwaitReady(app.bind(fmt.Sprint("web-", i), arn, tgbShared)))
		}
		w.tgbRemove(all[0])
		assert.Equal(t, []string{"a:8080", "b:8080"}, app.targets(arn))
		app.terminate("b")
		app.awaitTargets(arn, "a:8080")
		w.tgbRemove(all[1:]...)
		assert.Empty(t, app.targets(arn))
		assert.Empty(t, w.tgbLeases())
	})

	run("two clusters remove only their own", func(t *testing.T, w *world) {
		other := w.neighbour()
		other.installResources()
		other.start(noDriftChecks)
		blue, green, arn := w.podApp(nil), other.podApp(nil), w.tgbGroup("ip")
		green.addresses = blue.addresses
		blue.service()
		green.service()
		blue.run("a", podSpec{})
		green.run("g", podSpec{node: "green-1"})
		ours, theirs := blue.bind("web", arn, tgbShared), green.bind("web", arn, tgbShared)
		blue.awaitTargets(arn, "a:8080", "g:8080")

		w.controller.Kill()
		blue.terminate("a")
		blue.run("b", podSpec{})
		w.start()
		blue.awaitTargets(arn, "b:8080", "g:8080")
		other.tgbRemove(theirs)
		assert.Equal(t, []string{"b:8080"}, blue.targets(arn))
		w.tgbRemove(ours)
		assert.Empty(t, blue.targets(arn))
	})

	w.subtest("drift", func(t *testing.T, w *world) {
		w.start("--drift-interval=1s")
		instance := w.awsAddInstance("node-3", localaws.InstanceSpec{})
		require.NoError(t, w.Join(w.ctx, "node-3", w.machines["node-3"]))
		app, arn := w.podApp(nil), w.tgbGroup("ip")
		app.service()
		app.run("a", podSpec{node: "node-3"})
		b := w.tgbAwaitReady(app.bind("web", arn, tgbAdmit(someonesRange, 80)))
		rule := "tcp/80 from " + someonesRange
		w.podAwaitRules(nodes, rule)
		w.podAwaitPasses(arn)

		awsCall(w, w.awsELB().DeregisterTargets, elb.DeregisterTargetsInput{TargetGroupArn: &arn,
			Targets: []elbtypes.TargetDescription{{Id: new(app.addresses["a"].String()), Port: new(int32(8080))}}})
		require.NoError(t, w.Cloud.RemoveNodeRules(w.ctx))
		w.awaitEvent(tgbSubject(b), "DriftRepaired", "register a (")
		w.awaitEvent(tgbSubject(b), "DriftRepaired", "open", someonesRange)
		assert.Equal(t, []string{"a:8080"}, app.targets(arn))
		assert.Equal(t, []string{rule}, w.podRules(nodes))

		swapped := w.awsAddGroup("swapped", nil)
		awsCall(w, w.awsEC2().ModifyNetworkInterfaceAttribute, ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: instance.NetworkInterfaces[0].NetworkInterfaceId, Groups: []string{swapped},
		})
		w.podAwaitRules(swapped, rule)
		w.podAwaitRules(nodes)
	})
}

func TestForegroundAndNamespaceDeletionOfBindings(t *testing.T) {
	w := tgbWorld(t)
	require.NoError(t, w.Plane.StartGarbageCollector())
	kube := w.tapKubernetes()
	w.start(noDriftChecks)
	app := w.podApp(nil)
	app.service()

	// AWS takes four writes of targets a second, so most bindings are for pods that do not exist.
	var bindings []*tgb
	for i := range 110 {
		kind := elbtypes.TargetTypeEnumIp
		if i%5 == 0 {
			kind = elbtypes.TargetTypeEnumInstance
		}
		bindings = append(bindings, app.bind(fmt.Sprint("web-", i), w.tgbGroup(kind), tgbShared, tgbAdmit(someonesRange, 1000+i)))
	}
	for _, b := range bindings {
		w.tgbAwaitReady(b)
	}
	require.Len(t, w.nodeRules(), 22)
	require.Greater(t, len(w.tgbLeases()), 22)

	for _, b := range bindings[:100] {
		require.NoError(t, w.tgbClient().Delete(w.ctx, b, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
	require.NoError(t, w.kube.CoreV1().Namespaces().Delete(w.ctx, app.Namespace, metav1.DeleteOptions{}))
	for _, b := range bindings {
		w.tgbAwaitGone(b)
	}

	for _, b := range bindings {
		assert.Empty(t, app.targets(b.Spec.TargetGroupARN))
	}
	assert.Empty(t, w.nodeRules())
	assert.Empty(t, w.tgbLeases())
	assert.Empty(t, kube.Calls().Where(func(call tap.Call) bool { return call.Status == http.StatusUnprocessableEntity }))
}
