package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// awaitWinner waits until one of two Services is served and the other told so.
func (w *world) awaitWinner(a, b *v1.Service) (winner, loser *v1.Service) {
	w.t.Helper()
	w.await("one of the Services is ready", func() error {
		for _, pair := range [][2]*v1.Service{{a, b}, {b, a}} {
			if winner, loser = pair[0], pair[1]; meta.IsStatusConditionTrue(w.get(winner).Status.Conditions, loadBalancerReady) {
				return nil
			}
		}
		return fmt.Errorf("neither %s nor %s is", a.Name, b.Name)
	})
	w.awaitRefusal(loser, "OwnershipConflict", "Service default/"+winner.Name)
	return w.awaitReady(winner), loser
}

func TestExportedCopyNeverTouchesTheOriginal(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")

		calls := w.callsDuring(func() {
			duplicate := w.create("web", exportOf(web), inNamespace(w.namespace(nil)), onPorts(8080), annotated(policyKey, "Delete"))
			w.awaitRefusal(duplicate, "OwnershipConflict", "held by Service default/web")
			w.restart()
			w.awaitRefusal(duplicate, "OwnershipConflict", "held by Service default/web")
			assert.Empty(t, addressOf(w.get(duplicate)))
			w.remove(duplicate)
			w.reconcile(web)
		})
		assert.Empty(t, calls.Writes())
		assert.Equal(t, []string{"default/web"}, w.claimHolders())
		w.awaitTraffic(web, 80, "node-1", "node-2")
	})
}

func TestOriginalBeatsACopyThatPredatesTheFirstStart(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		lb := w.foreignLoadBalancer("legacy")
		id := annotated(w.words.IDAnnotation, lb.ID)
		// The copies are older and come first, so neither age nor order helps the original.
		duplicate := w.create("a-copy", id, onPorts(8080))
		doomed := w.create("b-copy", id, annotated(policyKey, "Delete"), withFinalizers(stockFinalizer))
		w.startDeleting(doomed)
		web := w.create("web", id)
		w.publishAddress(web, lb.Address)

		w.start("--concurrent-service-syncs=1")
		w.awaitGone(doomed)
		w.awaitRefusal(duplicate, "OwnershipConflict", "held by Service default/web")
		w.awaitTraffic(w.awaitReady(web), 80, "node-1", "node-2")
		assert.NotContains(t, w.loadBalancer(lb.ID).Ports, 8080)
	})
}

func TestOwnershipSurvivesTheLossOfTheLedger(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		existing := w.foreignLoadBalancer("terraform")
		w.start()
		web := w.serve("web", annotated(w.words.NameAnnotation, "shop"))
		adopter := w.serve("adopter", annotated(w.words.IDAnnotation, existing.ID))
		w.change(adopter, unannotated(w.words.IDAnnotation))

		w.controller.Kill()
		w.deleteClaims()
		duplicate := w.create("a-copy", exportOf(web), onPorts(8080))
		calls := w.callsDuring(func() {
			w.start()
			w.awaitRefusal(duplicate, "OwnershipConflict", "held by Service default/web")
			w.change(web)
			w.change(adopter)
		})
		assert.Empty(t, calls.Writes())
		assert.ElementsMatch(t, []string{"default/web", "default/adopter"}, w.claimHolders())

		// This time under a running controller.
		w.deleteClaims()
		w.remove(duplicate, web, adopter)
		assert.Equal(t, []string{existing.ID}, w.loadBalancerIDs(), "what was created goes, and what was adopted stays")
	})
}

func TestTwoServicesAskForOneName(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		shop := annotated(w.words.NameAnnotation, "shop")
		a, b := w.create("a", shop), w.create("b", shop)
		w.start()
		winner, loser := w.awaitWinner(a, b)
		require.Len(t, w.loadBalancers(), 1)

		calls := w.callsDuring(func() {
			w.restart()
			w.awaitRefusal(loser, "OwnershipConflict", "Service default/"+winner.Name)
			w.remove(loser)
		})
		assert.Empty(t, calls.Writes())
		assert.Equal(t, "shop", w.loadBalancerOf(winner).Name)
	})
}

func TestNameStaysWithTheServiceThatIsAlreadyCreating(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		shop := annotated(w.words.NameAnnotation, "shop")
		// The Service that would win a tie asks second.
		second, first := w.create("a", shop, ofType(v1.ServiceTypeClusterIP)), w.create("b", shop, ofType(v1.ServiceTypeClusterIP))
		if first.CreationTimestamp.Equal(&second.CreationTimestamp) && first.UID < second.UID {
			first, second = second, first
		}
		held := w.hold(w.Cloud.Tap(), w.words.Create)
		w.start()
		w.update(first, ofType(v1.ServiceTypeLoadBalancer))
		held.await()

		w.update(second, ofType(v1.ServiceTypeLoadBalancer))
		w.awaitWarning(second, "OwnershipConflict", "Service default/"+first.Name)
		held.release()
		w.awaitReady(first)
		assert.Len(t, w.loadBalancers(), 1)
	})
}

func TestTwoServicesRaceToAdoptOneLoadBalancer(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		lb := w.foreignLoadBalancer("terraform")
		id := annotated(w.words.IDAnnotation, lb.ID)
		a, b := w.create("a", id, onPorts(81)), w.create("b", id, onPorts(82))
		claims := w.hold(w.tapKubernetes(), tap.Op("POST leases"))
		w.start()
		w.await("both have found it free", func() error { return same(true, claims.count.Load() >= 2) })
		claims.release()

		winner, loser := w.awaitWinner(a, b)
		assert.NotContains(t, w.loadBalancer(lb.ID).Ports, int(loser.Spec.Ports[0].Port))
		assert.NotContains(t, fmt.Sprint(w.warnings(loser)), "LoadBalancerFailed")

		// Once it is released, the other gets its turn.
		w.remove(winner)
		w.awaitTraffic(w.change(loser), int(loser.Spec.Ports[0].Port), "node-1", "node-2")
	})
}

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
