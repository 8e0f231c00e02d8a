package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestSecondClusterGetsALoadBalancerOnlyByTakingOver(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, blue *world) {
		green := blue.neighbour()
		blue.start("--drift-interval=500ms")
		web := blue.serve("web", annotated(blue.words.NameAnnotation, "shop"))
		lb := blue.loadBalancerOf(web)
		green.start()
		// Whatever a cluster sets up for itself is then in place.
		green.serve("resident")

		var restored *v1.Service
		calls := green.callsDuring(func() {
			namesake := green.create("namesake", annotated(green.words.NameAnnotation, "shop"))
			restored = green.create("web", exportOf(web), annotated(policyKey, "Delete"))
			green.publishAddress(restored, lb.Address)
			green.restart()
			green.awaitRefusal(restored, "OwnershipConflict", `held by cluster "blue"`)
			green.awaitRefusal(namesake, "OwnershipConflict", lb.ID)
			blue.restart()
			assert.Equal(t, lb, blue.loadBalancerOf(blue.change(web)), "the first keeps it after a restart")
			green.awaitRefusal(namesake, "OwnershipConflict", lb.ID)
			green.remove(namesake, restored)

			restored = green.create("web", exportOf(web), annotated(takeOverKey, "red"))
			green.awaitRefusal(restored, "OwnershipConflict", takeOverKey+`: "blue"`)
		})
		require.Empty(t, calls.Writes())

		restored = green.change(restored, annotated(takeOverKey, "blue"))
		assert.Equal(t, lb.Address, addressOf(restored))
		green.awaitEvent(restored, "LoadBalancerAdopted", `from cluster "blue"`)
		blue.awaitWarning(web, "OwnershipConflict", `held by cluster "green"`)
		green.awaitTraffic(green.change(restored, unannotated(takeOverKey)), 80, "green-1", "green-2")

		taken := green.loadBalancer(lb.ID)
		calls = blue.callsDuring(func() {
			blue.addNode("node-3")
			blue.update(web, withPort(443, v1.ProtocolTCP), annotated(policyKey, "Delete"))
			blue.restart()
			blue.awaitRefusal(web, "OwnershipConflict", `held by cluster "green"`)
			blue.remove(web)
		})
		// The first cluster still closes its own nodes' ports.
		assert.Empty(t, slices.DeleteFunc(calls.Writes(), blue.words.Firewall))
		assert.Equal(t, taken, green.loadBalancer(lb.ID))
		assert.Empty(t, blue.claimHolders())
		green.awaitTraffic(restored, 80, "green-1", "green-2")
	})
}

func TestTakeOverWithABadSpecTakesNothing(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, blue *world) {
		green := blue.neighbour()
		blue.start(noDriftChecks)
		web := blue.serve("web")
		before := blue.loadBalancerOf(web)

		restored := green.create("web", exportOf(web), annotated(takeOverKey, "blue"))
		green.publishAddress(restored, before.Address)
		invalid := doSet("size-unit", "many")
		if green.Cloud.Name() == sandbox.AWSName {
			invalid = awsSet("healthcheck-interval", "many")
		}
		green.update(restored, invalid)
		green.start()
		green.awaitRefusal(restored, "InvalidConfiguration", "many")

		assert.Equal(t, before, blue.loadBalancer(before.ID))
		assert.Empty(t, green.claimHolders())
		blue.awaitTraffic(web, 80, "node-1", "node-2")
	})
}

func TestBadSpecClosesNoPortOfAnUnfinishedTakeOver(t *testing.T) {
	blue := awsWorld(t)
	green := blue.neighbour()
	blue.start(noDriftChecks)
	id := blue.idOf(blue.serve("web"))
	blue.controller.Kill()

	green.start(noDriftChecks)
	green.inject(tap.Fault{Match: tap.Op("AddTags"), Refuse: denial})
	moved := green.create("web", annotated(green.words.IDAnnotation, id), annotated(takeOverKey, "blue"))
	green.awaitTraffic(moved, 80, "green-1", "green-2")

	green.update(moved, awsSet("healthcheck-interval", "many"))
	green.awaitRefusal(moved, "InvalidConfiguration", "many")
	green.awaitTraffic(moved, 80, "green-1", "green-2")
}

func TestChangedClusterIDClosesNoPort(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")
		rules := w.nodeRules()

		if w.Cloud.Name() == sandbox.AWSName {
			w.extra.Args = append(w.extra.Args, awsConfigFlag(t, "Region = "+localaws.Region, "VPC = "+w.awsCloud().VPC, "KubernetesClusterID = teal"))
		} else {
			w.setenv("DO_CLUSTER_ID=teal")
		}
		w.restart()
		w.awaitRefusal(web, "OwnershipConflict", takeOverKey+`: "blue"`)
		assert.Equal(t, rules, w.nodeRules())
		w.awaitTraffic(web, 80, "node-1", "node-2")

		w.change(web, annotated(takeOverKey, "blue"))
		w.awaitTraffic(w.change(web, unannotated(takeOverKey), withPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2")
	})
}
