package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanTagFollowsTheNodesAndSwitchingNeverEmpties(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks)
	first, second := w.serve("first"), w.serve("second", onPorts(81), annotated(targetByKey, "tag"))
	w.Cloud.Tap().Observe(func(call tap.Call) {
		for _, lb := range w.doAPI().LoadBalancers() {
			assert.NotEmpty(t, lb.DropletIDs, "after %s", call.Op)
		}
	})

	// The tag goes stale while no load balancer uses it.
	w.change(second, unannotated(targetByKey))
	assert.Empty(t, w.doState(second).Tag)
	w.addNode("node-3")
	w.editNode("node-1", exclude)
	w.awaitTargets(second, "node-2", "node-3")

	w.change(first, annotated(targetByKey, "tag"))
	w.change(second, annotated(targetByKey, "tag"))
	w.awaitTraffic(first, 80, "node-2", "node-3")

	calls := w.callsDuring(func() {
		w.addNode("node-4")
		w.deleteNode("node-2")
		w.awaitTargets(first, "node-3", "node-4")
		w.awaitTargets(second, "node-3", "node-4")
		// The tap records a call only after it has taken effect.
		w.reconcile(first)
		w.reconcile(second)
	})
	assert.ElementsMatch(t, []string{"POST /v2/tags/{name}/resources", "DELETE /v2/tags/{name}/resources"}, calls.Writes().Ops())
}
