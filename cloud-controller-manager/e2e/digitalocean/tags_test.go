package digitalocean

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanTagFollowsTheNodesAndSwitchingNeverEmpties(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks)
	first, second := w.Serve("first"), w.Serve("second", harness.OnPorts(81), harness.Annotated(harness.TargetByKey, "tag"))
	w.Cloud.Tap().Observe(func(call tap.Call) {
		for _, lb := range w.DOAPI().LoadBalancers() {
			assert.NotEmpty(t, lb.DropletIDs, "after %s", call.Op)
		}
	})

	// The tag goes stale while no load balancer uses it.
	w.Change(second, harness.Unannotated(harness.TargetByKey))
	assert.Empty(t, doState(w, second).Tag)
	w.JoinNode("node-3")
	w.EditNode("node-1", harness.Exclude)
	w.AwaitTargets(second, "node-2", "node-3")

	w.Change(first, harness.Annotated(harness.TargetByKey, "tag"))
	w.Change(second, harness.Annotated(harness.TargetByKey, "tag"))
	w.AwaitTraffic(first, 80, "node-2", "node-3")

	calls := w.CallsDuring(func() {
		w.JoinNode("node-4")
		w.DeleteNode("node-2")
		w.AwaitTargets(first, "node-3", "node-4")
		w.AwaitTargets(second, "node-3", "node-4")
		// Further passes must add no write.
		w.Reconcile(first)
		w.Reconcile(second)
	})
	assert.ElementsMatch(t, []string{"POST /v2/tags/{name}/resources", "DELETE /v2/tags/{name}/resources"}, calls.Writes().Ops())
}
