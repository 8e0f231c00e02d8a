package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// podHoldHealth keeps the targets that are registered from now on from passing their health checks.
func podHoldHealth(w *harness.World) (release func()) {
	w.AWSAPI().Configure(func(o *localaws.Options) { o.InitialTime = time.Hour })
	return func() { w.AWSAPI().Configure(func(o *localaws.Options) { o.InitialTime = 0 }) }
}

// podCountOutages counts the cloud calls after which a target group has no healthy target.
func podCountOutages(w *harness.World, arn string) (stop func() int32) {
	var outages atomic.Int32
	var stopped atomic.Bool
	w.Cloud.Tap().Observe(func(tap.Call) {
		if stopped.Load() {
			return
		}
		out, err := w.AWSELB().DescribeTargetHealth(context.Background(), &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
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
func podRollOut(w *harness.World, gated bool) (outages int32) {
	app := w.PodApp(nil)
	web := w.Serve("web", app.Behind, harness.PodTargets)
	arn := w.AWSTargetGroup(web, 80)
	app.Run("v1", harness.PodSpec{Gated: gated})
	app.AwaitReady("v1")
	w.PodAwaitTraffic(harness.AddressOf(web), 80, "v1:8080")

	stop := podCountOutages(w, arn)
	for version := 1; version <= 2; version++ {
		old, next := fmt.Sprint("v", version), fmt.Sprint("v", version+1)
		release := podHoldHealth(w)
		app.Run(next, harness.PodSpec{Gated: gated})
		app.AwaitTargets(arn, old+":8080", next+":8080")
		w.Reconcile(web)
		if !app.IsReady(next) {
			release()
			app.AwaitReady(next)
		}
		app.Terminate(old)
		app.AwaitTargets(arn, next+":8080")
		w.Reconcile(web) // The last call has then been counted.
		release()
	}
	defer w.Remove(web)
	w.PodAwaitTraffic(harness.AddressOf(web), 80, "v3:8080")
	return stop()
}

func TestReadinessGate(t *testing.T) {
	w := tgbWorld(t)
	w.Start(harness.NoDriftChecks)

	w.Subtest("a rolling update always has a healthy target", func(t *testing.T, w *harness.World) { assert.Zero(t, podRollOut(w, true)) })
	w.Subtest("without the gate it does not", func(t *testing.T, w *harness.World) { assert.NotZero(t, podRollOut(w, false)) })

	w.Subtest("waits for the containers, and for every port", func(t *testing.T, w *harness.World) {
		app := w.PodApp(nil)
		web := w.Serve("web", harness.OnPorts(80, 81), app.Behind, harness.PodTargets)
		http, admin := w.AWSTargetGroup(web, 80), w.AWSTargetGroup(web, 81)
		app.StartPod("gated", harness.PodSpec{Gated: true})
		app.Run("plain", harness.PodSpec{})
		app.AwaitTargets(http, "plain:8080")
		app.AwaitTargets(admin, "plain:8081")

		lift := w.Inject(tap.Fault{Match: tgbCallTo(admin, "RegisterTargets"), Refuse: harness.Denial})
		app.SetContainersReady("gated", true)
		w.PodAwaitTraffic(harness.AddressOf(web), 80, "gated:8080", "plain:8080")
		w.Reconcile(web)
		require.False(t, app.IsReady("gated"))

		lift()
		app.AwaitReady("gated")
		w.PodAwaitTraffic(harness.AddressOf(web), 81, "gated:8081", "plain:8081")
		assert.Empty(t, tgbCalls(w, http, "DeregisterTargets"), "an opening gate must not make the target flap")
		w.Remove(web)
	})

	w.Subtest("opens for a binding's healthy target, or when the binding goes", func(t *testing.T, w *harness.World) {
		app := w.PodApp(nil)
		app.Service()
		used, unused := w.NewTargetGroup("ip"), w.NewTargetGroup("ip")
		tgbListen(w, used, w.AWSCloud().PublicSubnets)
		b := tgbAwaitReady(w, app.Bind("used", used, tgbAdmit("10.0.0.0/16", 8080)))
		app.Run("a", harness.PodSpec{Gated: true})
		app.AwaitReady("a")
		w.RemoveBinding(b)

		// No load balancer checks this group's targets, so none turns healthy.
		b = tgbAwaitReady(w, app.Bind("unused", unused))
		app.Run("b", harness.PodSpec{Gated: true})
		app.AwaitTargets(unused, "a:8080", "b:8080")
		podAwaitPasses(w, unused)
		require.False(t, app.IsReady("b"))
		w.RemoveBinding(b)
		app.AwaitReady("b")
	})

	w.Subtest("waits for a new binding that has yet to read its target group", func(t *testing.T, w *harness.World) {
		app := w.PodApp(nil)
		app.Service()
		first, second := w.NewTargetGroup("ip"), w.NewTargetGroup("ip")
		old := tgbAwaitReady(w, app.Bind("old", first))
		app.Run("a", harness.PodSpec{Gated: true})
		app.AwaitTargets(first, "a:8080")

		lift := w.Inject(tap.Fault{Match: tgbCallTo(second, "DescribeTargetGroups"), Refuse: harness.Denial})
		next := app.Bind("next", second)
		w.Await("the read has failed", func() error {
			if len(tgbCalls(w, second, "DescribeTargetGroups")) == 0 {
				return errors.New("it has not been made")
			}
			return nil
		})
		w.RemoveBinding(old)
		require.False(t, app.IsReady("a"))

		lift()
		app.AwaitTargets(second, "a:8080")
		require.False(t, app.IsReady("a"))
		w.RemoveBinding(tgbAwaitReady(w, next))
		app.AwaitReady("a")
	})

	w.Subtest("opens when a pod loses its Service in any other way", func(t *testing.T, w *harness.World) {
		defer podHoldHealth(w)()
		bind := func(app *harness.PodApp) *harness.Binding {
			app.Service()
			return tgbAwaitReady(w, app.Bind("web", w.NewTargetGroup("ip")))
		}
		for name, prepare := range map[string]func(*harness.PodApp) (lose func()){
			"another selector": func(app *harness.PodApp) func() {
				web := w.Serve("web", app.Behind, harness.PodTargets)
				return func() { w.Update(web, func(s *v1.Service) { s.Spec.Selector["app"] = "next" }) }
			},
			"a refused Service is deleted": func(app *harness.PodApp) func() {
				web := w.Create("web", app.Behind, harness.PodTargets, harness.AWSSet("scheme", "sideways"))
				w.AwaitCondition(web, harness.LoadBalancerReady, "InvalidConfiguration")
				return func() { w.Remove(web) }
			},
			"a binding's Service is deleted": func(app *harness.PodApp) func() {
				bind(app)
				return func() {
					require.NoError(t, w.Kube.CoreV1().Services(app.Namespace).Delete(w.Ctx, "web", metav1.DeleteOptions{}))
				}
			},
			"a binding gets another Service": func(app *harness.PodApp) func() {
				b := bind(app)
				return func() {
					w.Kubectl("", "patch", "ftgb", b.Name, "--namespace", b.Namespace, "--type=merge", `--patch={"spec":{"serviceRef":{"name":"next"}}}`)
				}
			},
		} {
			t.Log(name)
			app := w.PodApp(nil)
			lose := prepare(app)
			app.Run("running", harness.PodSpec{Gated: true})
			app.StartPod("pending", harness.PodSpec{Gated: true, Pending: true})
			require.False(t, app.IsReady("running"))
			lose()
			app.AwaitReady("running")
			app.AwaitOpenGate("pending")
		}
	})
}
