package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func TestGatesOpenForWhatWentWhileTheControllerWasDown(t *testing.T) {
	w := tgbWorld(t)
	w.start(noDriftChecks)
	w.podHoldHealth()
	bound, deleted, retained, toNodes, shared := w.podApp(nil), w.podApp(nil), w.podApp(nil), w.podApp(nil), w.podApp(nil)
	bound.service()
	only := bound.bind("only", w.tgbGroup("ip"))
	gone := w.create("web", deleted.behind, podTargets)
	kept := w.create("web", retained.behind, podTargets, awsRetained)
	switched := w.create("web", toNodes.behind, podTargets)
	// These pods stay behind another Service, through a binding.
	shared.service()
	staying := shared.bind("staying", w.tgbGroup("ip"))
	leaving := w.create("leaving", shared.behind, podTargets)
	w.tgbAwaitReady(only)
	w.tgbAwaitReady(staying)
	for _, service := range []*v1.Service{gone, kept, switched, leaving} {
		w.awaitReady(service)
	}

	w.controller.Kill()
	for _, app := range []*podApp{bound, deleted, retained, toNodes, shared} {
		app.run("new", podSpec{gated: true})
	}
	require.NoError(t, w.tgbClient().Delete(w.ctx, only))
	w.startDeleting(gone)
	w.startDeleting(kept)
	w.startDeleting(leaving)
	w.update(switched, awsSet("nlb-target-type", "instance"))
	w.start()

	for name, app := range map[string]*podApp{"binding": bound, "Service": deleted, "retained": retained, "instance targets": toNodes} {
		w.subtest(name, func(_ *testing.T, w *world) {
			w.await("the pod is ready", func() error { return same(true, app.isReady("new")) })
		})
	}
	w.awaitGone(leaving)
	assert.False(t, shared.isReady("new"), "a binding still waits for its target")
	w.tgbRemove(staying)
	shared.awaitReady("new")
}
