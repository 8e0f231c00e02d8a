package resources

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestGatesOpenForWhatWentWhileTheControllerWasDown(t *testing.T) {
	w := tgbWorld(t)
	w.Start(harness.NoDriftChecks)
	podHoldHealth(w)
	bound, deleted, retained, toNodes, shared := w.PodApp(nil), w.PodApp(nil), w.PodApp(nil), w.PodApp(nil), w.PodApp(nil)
	bound.Service()
	only := bound.Bind("only", w.NewTargetGroup("ip"))
	gone := w.Create("web", deleted.Behind, harness.PodTargets)
	kept := w.Create("web", retained.Behind, harness.PodTargets, harness.AWSRetained)
	switched := w.Create("web", toNodes.Behind, harness.PodTargets)
	// These pods stay behind another Service, through a binding.
	shared.Service()
	staying := shared.Bind("staying", w.NewTargetGroup("ip"))
	leaving := w.Create("leaving", shared.Behind, harness.PodTargets)
	tgbAwaitReady(w, only)
	tgbAwaitReady(w, staying)
	for _, service := range []*v1.Service{gone, kept, switched, leaving} {
		w.AwaitReady(service)
	}

	w.Controller.Kill()
	for _, app := range []*harness.PodApp{bound, deleted, retained, toNodes, shared} {
		app.Run("new", harness.PodSpec{Gated: true})
		app.StartPod("pending", harness.PodSpec{Gated: true, Pending: true})
	}
	deleted.StartPod("starting", harness.PodSpec{Gated: true})
	require.NoError(t, w.BindingClient().Delete(w.Ctx, only))
	w.StartDeleting(gone)
	w.StartDeleting(kept)
	w.StartDeleting(leaving)
	w.Update(switched, harness.AWSSet("nlb-target-type", "instance"))
	w.Start()

	for name, app := range map[string]*harness.PodApp{"binding": bound, "Service": deleted, "retained": retained, "instance targets": toNodes} {
		w.Subtest(name, func(_ *testing.T, w *harness.World) {
			w.Await("the pod is ready", func() error { return harness.Same(true, app.IsReady("new")) })
		})
		app.AwaitOpenGate("pending")
	}
	w.AwaitGone(gone)
	require.False(t, deleted.IsReady("starting"))
	deleted.SetContainersReady("starting", true)
	deleted.AwaitReady("starting")

	w.AwaitGone(leaving)
	assert.False(t, shared.IsReady("new"), "a binding still waits for its target")
	assert.False(t, shared.HasCondition("pending", endpoints.Gate))
	w.RemoveBinding(staying)
	shared.AwaitReady("new")
	shared.AwaitOpenGate("pending")
}

func TestAGateWaitsForEveryOwnerAfterARestart(t *testing.T) {
	w := tgbWorld(t)
	w.Start(harness.NoDriftChecks)
	app, group := w.PodApp(nil), w.NewTargetGroup("ip")
	web := w.Serve("web", app.Behind, harness.PodTargets)
	unread := tgbAwaitReady(w, app.Bind("unread", group))
	w.Create("refused", app.Behind, harness.PodTargets, harness.AWSSet("scheme", "sideways"))

	w.Controller.Kill()
	app.Run("new", harness.PodSpec{Gated: true})
	lift := w.Inject(tap.Fault{Match: tgbCallTo(group, "DescribeTargetHealth"), Refuse: harness.Denial})
	w.Start()
	w.PodAwaitTraffic(harness.AddressOf(web), 80, "new:8080")
	w.Reconcile(web)
	require.False(t, app.IsReady("new"), "the binding has not seen the pod")

	lift()
	w.RemoveBinding(unread)
	app.AwaitReady("new")
}
