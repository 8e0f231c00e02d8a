package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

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
