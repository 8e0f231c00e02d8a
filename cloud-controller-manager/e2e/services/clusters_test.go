package services

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestSecondClusterGetsALoadBalancerOnlyByTakingOver(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, blue *harness.World) {
		green := blue.Neighbour()
		blue.Start("--drift-interval=500ms")
		web := blue.Serve("web", harness.Annotated(blue.Words.NameAnnotation, "shop"))
		lb := blue.LoadBalancerOf(web)
		green.Start()
		// Whatever a cluster sets up for itself is then in place.
		green.Serve("resident")

		var restored *v1.Service
		calls := green.CallsDuring(func() {
			namesake := green.Create("namesake", harness.Annotated(green.Words.NameAnnotation, "shop"))
			restored = green.Create("web", harness.ExportOf(web), harness.Annotated(harness.PolicyKey, "Delete"))
			green.PublishAddress(restored, lb.Address)
			green.Restart()
			green.AwaitRefusal(restored, "OwnershipConflict", `owned by cluster "blue"`)
			green.AwaitRefusal(namesake, "OwnershipConflict", lb.ID)
			blue.Restart()
			assert.Equal(t, lb, blue.LoadBalancerOf(blue.Change(web)), "the first keeps it after a restart")
			green.AwaitRefusal(namesake, "OwnershipConflict", lb.ID)
			green.Remove(namesake, restored)

			restored = green.Create("web", harness.ExportOf(web), harness.Annotated(harness.TakeOverKey, "red"))
			green.AwaitRefusal(restored, "OwnershipConflict", harness.TakeOverKey+`: "blue"`)
		})
		require.Empty(t, calls.Writes())

		restored = green.Change(restored, harness.Annotated(harness.TakeOverKey, "blue"))
		assert.Equal(t, lb.Address, harness.AddressOf(restored))
		green.AwaitEvent(restored, "LoadBalancerAdopted", `from cluster "blue"`)
		blue.AwaitWarning(web, "OwnershipConflict", `owned by cluster "green"`)
		green.AwaitTraffic(green.Change(restored, harness.Unannotated(harness.TakeOverKey)), 80, "green-1", "green-2")

		taken := green.LoadBalancer(lb.ID)
		calls = blue.CallsDuring(func() {
			blue.JoinNode("node-3")
			blue.Update(web, harness.WithPort(443, v1.ProtocolTCP), harness.Annotated(harness.PolicyKey, "Delete"))
			blue.Restart()
			blue.AwaitRefusal(web, "OwnershipConflict", `owned by cluster "green"`)
			blue.Remove(web)
		})
		// The first cluster still closes its own nodes' ports.
		assert.Empty(t, slices.DeleteFunc(calls.Writes(), blue.Words.Firewall))
		assert.Equal(t, taken, green.LoadBalancer(lb.ID))
		assert.Empty(t, blue.ClaimHolders())
		green.AwaitTraffic(restored, 80, "green-1", "green-2")
	})
}

func TestTakeOverWithABadSpecTakesNothing(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, blue *harness.World) {
		green := blue.Neighbour()
		blue.Start(harness.NoDriftChecks)
		web := blue.Serve("web")
		before := blue.LoadBalancerOf(web)

		restored := green.Create("web", harness.ExportOf(web), harness.Annotated(harness.TakeOverKey, "blue"))
		green.PublishAddress(restored, before.Address)
		invalid := harness.DOSet("size-unit", "many")
		if green.Cloud.Name() == sandbox.AWSName {
			invalid = harness.AWSSet("healthcheck-interval", "many")
		}
		green.Update(restored, invalid)
		green.Start()
		green.AwaitRefusal(restored, "InvalidConfiguration", "many")

		assert.Equal(t, before, blue.LoadBalancer(before.ID))
		assert.Empty(t, green.ClaimHolders())
		blue.AwaitTraffic(web, 80, "node-1", "node-2")
	})
}

func TestBadSpecClosesNoPortOfAnUnfinishedTakeOver(t *testing.T) {
	blue := harness.AWSWorld(t)
	green := blue.Neighbour()
	blue.Start(harness.NoDriftChecks)
	id := blue.IDOf(blue.Serve("web"))
	blue.Controller.Kill()

	green.Start(harness.NoDriftChecks)
	green.Inject(tap.Fault{Match: tap.Op("AddTags"), Refuse: harness.Denial})
	moved := green.Create("web", harness.Annotated(green.Words.IDAnnotation, id), harness.Annotated(harness.TakeOverKey, "blue"))
	green.AwaitTraffic(moved, 80, "green-1", "green-2")

	green.Update(moved, harness.AWSSet("healthcheck-interval", "many"))
	green.AwaitRefusal(moved, "InvalidConfiguration", "many")
	green.AwaitTraffic(moved, 80, "green-1", "green-2")
}

func TestChangedClusterIDClosesNoPort(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start()
		web := w.Serve("web")
		rules := w.NodeRules()

		if w.Cloud.Name() == sandbox.AWSName {
			w.Extra.Args = append(w.Extra.Args, harness.AWSConfigFlag(t, "Region = "+localaws.Region, "VPC = "+w.AWSCloud().VPC, "KubernetesClusterID = teal"))
		} else {
			w.Setenv("DO_CLUSTER_ID=teal")
		}
		w.Restart()
		w.AwaitRefusal(web, "OwnershipConflict", harness.TakeOverKey+`: "blue"`)
		assert.Equal(t, rules, w.NodeRules())
		w.AwaitTraffic(web, 80, "node-1", "node-2")

		requireUnbroken := w.ProbeAfterEachWrite(web, 80)
		w.Change(web, harness.Annotated(harness.TakeOverKey, "blue"))
		requireUnbroken()
		w.AwaitTraffic(w.Change(web, harness.Unannotated(harness.TakeOverKey), harness.WithPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2")
	})
}
