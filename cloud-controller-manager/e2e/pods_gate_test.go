package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// podHoldHealth keeps the targets that are registered from now on from passing their health checks.
func (w *world) podHoldHealth() (release func()) {
	w.awsAPI().Configure(func(o *localaws.Options) { o.InitialTime = time.Hour })
	return func() { w.awsAPI().Configure(func(o *localaws.Options) { o.InitialTime = 0 }) }
}

// podCountOutages counts the cloud calls after which a target group has no healthy target.
func (w *world) podCountOutages(arn string) (stop func() int32) {
	var outages atomic.Int32
	var stopped atomic.Bool
	w.Cloud.Tap().Observe(func(tap.Call) {
		if stopped.Load() {
			return
		}
		out, err := w.awsELB().DescribeTargetHealth(context.Background(), &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
		if err != nil || !slices.ContainsFunc(out.TargetHealthDescriptions, func(d elbtypes.TargetHealthDescription) bool {
			return d.TargetHealth.State == elbtypes.TargetHealthStateEnumHealthy
		}) {
			outages.Add(1)
		}
	})
	return func() int32 {
		stopped.Store(true)
		return outages.Load()
	}
}

// podRollOut replaces a lone pod twice as a Deployment does: the old one goes as soon
// as the new one is ready. Each new target is slow to turn healthy.
func (w *world) podRollOut(gated bool) (outages int32) {
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	arn := w.awsTargetGroup(web, 80)
	app.run("v1", podSpec{gated: gated})
	app.awaitReady("v1")
	w.podAwaitTraffic(addressOf(web), 80, "v1:8080")

	stop := w.podCountOutages(arn)
	for version := 1; version <= 2; version++ {
		old, next := fmt.Sprint("v", version), fmt.Sprint("v", version+1)
		release := w.podHoldHealth()
		app.run(next, podSpec{gated: gated})
		app.awaitTargets(arn, old+":8080", next+":8080")
		w.reconcile(web)
		if !app.isReady(next) {
			release()
			app.awaitReady(next)
		}
		app.terminate(old)
		app.awaitTargets(arn, next+":8080")
		w.reconcile(web) // The last call has then been counted.
		release()
	}
	defer w.remove(web)
	w.podAwaitTraffic(addressOf(web), 80, "v3:8080")
	return stop()
}

func TestReadinessGate(t *testing.T) {
	w := tgbWorld(t)
	w.start(noDriftChecks)

	w.subtest("a rolling update always has a healthy target", func(t *testing.T, w *world) { assert.Zero(t, w.podRollOut(true)) })
	w.subtest("without the gate it does not", func(t *testing.T, w *world) { assert.NotZero(t, w.podRollOut(false)) })

	w.subtest("waits for the containers, and for every port", func(t *testing.T, w *world) {
		app := w.podApp(nil)
		web := w.serve("web", onPorts(80, 81), app.behind, podTargets)
		http, admin := w.awsTargetGroup(web, 80), w.awsTargetGroup(web, 81)
		app.start("gated", podSpec{gated: true})
		app.run("plain", podSpec{})
		app.awaitTargets(http, "plain:8080")
		app.awaitTargets(admin, "plain:8081")

		lift := w.inject(tap.Fault{Match: tgbCallTo(admin, "RegisterTargets"), Refuse: denial})
		app.setContainersReady("gated", true)
		w.podAwaitTraffic(addressOf(web), 80, "gated:8080", "plain:8080")
		w.reconcile(web)
		require.False(t, app.isReady("gated"))

		lift()
		app.awaitReady("gated")
		w.podAwaitTraffic(addressOf(web), 81, "gated:8081", "plain:8081")
		assert.Empty(t, w.tgbCalls(http, "DeregisterTargets"), "an opening gate must not make the target flap")
		w.remove(web)
	})

	w.subtest("opens for a binding's healthy target, or when the binding goes", func(t *testing.T, w *world) {
		app := w.podApp(nil)
		app.service()
		used, unused := w.tgbGroup("ip"), w.tgbGroup("ip")
		w.tgbListen(used, w.awsCloud().PublicSubnets)
		b := w.tgbAwaitReady(app.bind("used", used, tgbAdmit("10.0.0.0/16", 8080)))
		app.run("a", podSpec{gated: true})
		app.awaitReady("a")
		w.tgbRemove(b)

		// No load balancer checks this group's targets, so none turns healthy.
		b = w.tgbAwaitReady(app.bind("unused", unused))
		app.run("b", podSpec{gated: true})
		app.awaitTargets(unused, "a:8080", "b:8080")
		w.podAwaitPasses(unused)
		require.False(t, app.isReady("b"))
		w.tgbRemove(b)
		app.awaitReady("b")
	})
}
