package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestNodesAreInitialized(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		node := w.node("node-1")

		assert.Equal(t, w.machines["node-1"].ProviderID, node.Spec.ProviderID)
		assert.Empty(t, node.Spec.Taints)
		assert.NotEmpty(t, node.Labels[v1.LabelInstanceTypeStable])
		assert.NotEmpty(t, node.Labels[v1.LabelTopologyRegion])
		assert.True(t, slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP }))
	})
}

func TestStoppedMachineTaintsAndDeletedMachineRemovesItsNode(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.start(quickNodeChecks)

		w.Cloud.StopMachine(w.machines["node-1"].ID)
		w.Cloud.DeleteMachine(w.machines["node-2"].ID)
		w.loseNode("node-1")
		w.loseNode("node-2")

		w.awaitNodeGone("node-2")
		w.awaitShutDown("node-1")
	})
}

func TestFailedLookupIsNeverGone(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start(quickNodeChecks)
		liftOutage := w.inject(tap.Fault{Refuse: outage})
		liftDenial := w.inject(tap.Fault{Refuse: denial})
		w.Cloud.DeleteMachine(w.machines["node-1"].ID)
		w.loseNode("node-1")

		survives := func(refusal *tap.Refusal) {
			w.await("lookups have failed", func() error {
				failed := w.Cloud.Tap().Calls().Where(func(call tap.Call) bool { return call.Status == refusal.Status })
				return same(true, len(failed) >= 3)
			})
			require.Nil(t, w.node("node-1").DeletionTimestamp)
		}
		survives(outage)
		liftOutage()
		survives(denial)
		liftDenial()
		w.awaitNodeGone("node-1")
	})
}
