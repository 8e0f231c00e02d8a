package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// doRestartWithoutNodes deletes the Nodes, and leaves their droplets running.
func (w *world) doRestartWithoutNodes() {
	w.t.Helper()
	w.controller.Kill()
	for name := range w.machines {
		w.deleteNode(name)
	}
	w.start()
}

func TestDigitalOceanClusterWithoutNodesSparesWhatWasTakenFromIt(t *testing.T) {
	blue := doWorld(t)
	green := blue.neighbour()
	blue.start(noDriftChecks)
	green.start(noDriftChecks)
	old, own := blue.serve("web", doRegional), blue.serve("own")
	id := blue.idOf(old)
	moved := green.serve("web", doRegional, annotated(doIDKey, id), annotated(takeOverKey, "blue"))
	taken := green.doState(moved)

	blue.doRestartWithoutNodes()
	blue.reconcile(old)
	blue.remove(old, own)
	require.Equal(t, []string{id}, blue.loadBalancerIDs(), "only the one with blue's droplets goes")
	assert.Equal(t, taken, green.doState(moved))
	blue.awaitEvent(old, "LoadBalancerReleased", id, `cluster "green"`)
	green.awaitTraffic(moved, 80, "green-1", "green-2")
}

func TestDigitalOceanTeardownWhenDropletsCarryAnIDThatWasNotGiven(t *testing.T) {
	w := doWorld(t)
	w.setenv("DO_CLUSTER_ID=")
	w.start(noDriftChecks)
	vouched, unsure, emptied := w.serve("vouched"), w.serve("unsure", onPorts(81)), w.serve("emptied", onPorts(82))
	kept := w.idOf(unsure)

	// The firewall's tags say that k8s:blue is this cluster's.
	w.doRestartWithoutNodes()
	w.remove(vouched)
	require.Len(t, w.loadBalancers(), 2)

	// Now nothing does. The node list may only have come back empty, so ports stay open.
	w.setenv("PUBLIC_ACCESS_FIREWALL_TAGS=workers")
	w.restart()
	w.awaitRefusal(unsure, "OwnershipConflict", "no node")
	assert.Subset(t, w.nodeRules(), doPublic("tcp/81", "tcp/82"))
	w.remove(unsure)
	w.awaitEvent(unsure, "LoadBalancerReleased", kept, `cluster "blue"`, "no node")

	for _, machine := range w.machines {
		w.Cloud.DeleteMachine(machine.ID)
	}
	w.remove(emptied)
	assert.Equal(t, []string{kept}, w.loadBalancerIDs())
}
