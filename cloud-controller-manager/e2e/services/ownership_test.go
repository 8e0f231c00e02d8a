package services

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// awaitWinner waits until one of two Services is served and the other told so.
func awaitWinner(w *harness.World, a, b *v1.Service) (winner, loser *v1.Service) {
	w.T.Helper()
	w.Await("one of the Services is ready", func() error {
		for _, pair := range [][2]*v1.Service{{a, b}, {b, a}} {
			if winner, loser = pair[0], pair[1]; meta.IsStatusConditionTrue(w.Get(winner).Status.Conditions, harness.LoadBalancerReady) {
				return nil
			}
		}
		return fmt.Errorf("neither %s nor %s is", a.Name, b.Name)
	})
	w.AwaitRefusal(loser, "OwnershipConflict", "Service default/"+winner.Name)
	return w.AwaitReady(winner), loser
}

func TestExportedCopyNeverTouchesTheOriginal(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start()
		web := w.Serve("web")

		calls := w.CallsDuring(func() {
			duplicate := w.Create("web", harness.ExportOf(web), harness.InNamespace(w.Namespace(nil)), harness.OnPorts(8080), harness.Annotated(harness.PolicyKey, "Delete"))
			w.AwaitRefusal(duplicate, "OwnershipConflict", "owned by Service default/web")
			w.Restart()
			w.AwaitRefusal(duplicate, "OwnershipConflict", "owned by Service default/web")
			assert.Empty(t, harness.AddressOf(w.Get(duplicate)))
			w.Remove(duplicate)
			w.Reconcile(web)
		})
		assert.Empty(t, calls.Writes())
		assert.Equal(t, []string{"default/web"}, w.ClaimHolders())
		w.AwaitTraffic(web, 80, "node-1", "node-2")
	})
}

func TestOriginalBeatsACopyThatPredatesTheFirstStart(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		lb := w.ForeignLoadBalancer("legacy")
		id := harness.Annotated(w.Words.IDAnnotation, lb.ID)
		// The copies are older and come first, so neither age nor order helps the original.
		duplicate := w.Create("a-copy", id, harness.OnPorts(8080))
		doomed := w.Create("b-copy", id, harness.Annotated(harness.PolicyKey, "Delete"), harness.WithFinalizers(harness.StockFinalizer))
		w.StartDeleting(doomed)
		web := w.Create("web", id)
		w.PublishAddress(web, lb.Address)

		w.Start("--concurrent-service-syncs=1")
		w.AwaitGone(doomed)
		w.AwaitRefusal(duplicate, "OwnershipConflict", "owned by Service default/web")
		w.AwaitTraffic(w.AwaitReady(web), 80, "node-1", "node-2")
		assert.NotContains(t, w.LoadBalancer(lb.ID).Ports, 8080)
	})
}

func TestOwnershipSurvivesTheLossOfTheRecords(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		existing := w.ForeignLoadBalancer("terraform")
		w.Start()
		web := w.Serve("web", harness.Annotated(w.Words.NameAnnotation, "shop"))
		adopter := w.Serve("adopter", harness.Annotated(w.Words.IDAnnotation, existing.ID))
		w.Change(adopter, harness.Unannotated(w.Words.IDAnnotation))

		w.Controller.Kill()
		w.LoseRecords("claim")
		duplicate := w.Create("a-copy", harness.ExportOf(web), harness.OnPorts(8080))
		calls := w.CallsDuring(func() {
			w.Start()
			w.AwaitRefusal(duplicate, "OwnershipConflict", "owned by Service default/web")
			w.Change(web)
			w.Change(adopter)
		})
		assert.Empty(t, calls.Writes())
		assert.ElementsMatch(t, []string{"default/web", "default/adopter"}, w.ClaimHolders())

		// This time under a running controller.
		w.LoseRecords("claim")
		w.Remove(duplicate, web, adopter)
		assert.Equal(t, []string{existing.ID}, w.LoadBalancerIDs(), "what was created goes, and what was adopted stays")
	})
}

func TestTwoServicesAskForOneName(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		shop := harness.Annotated(w.Words.NameAnnotation, "shop")
		a, b := w.Create("a", shop), w.Create("b", shop)
		w.Start()
		winner, loser := awaitWinner(w, a, b)
		require.Len(t, w.LoadBalancers(), 1)

		calls := w.CallsDuring(func() {
			w.Restart()
			w.AwaitRefusal(loser, "OwnershipConflict", "Service default/"+winner.Name)
			w.Remove(loser)
		})
		assert.Empty(t, calls.Writes())
		assert.Equal(t, "shop", w.LoadBalancerOf(winner).Name)
	})
}

func TestNameStaysWithTheServiceThatIsAlreadyCreating(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		shop := harness.Annotated(w.Words.NameAnnotation, "shop")
		// The Service that would win a tie asks second.
		second, first := w.Create("a", shop, harness.OfType(v1.ServiceTypeClusterIP)), w.Create("b", shop, harness.OfType(v1.ServiceTypeClusterIP))
		if first.CreationTimestamp.Equal(&second.CreationTimestamp) && first.UID < second.UID {
			first, second = second, first
		}
		held := w.Hold(w.Cloud.Tap(), w.Words.Create)
		w.Start()
		w.Update(first, harness.OfType(v1.ServiceTypeLoadBalancer))
		held.Await()

		w.Update(second, harness.OfType(v1.ServiceTypeLoadBalancer))
		w.AwaitWarning(second, "OwnershipConflict", "Service default/"+first.Name)
		held.Release()
		w.AwaitReady(first)
		assert.Len(t, w.LoadBalancers(), 1)
	})
}

func TestTwoServicesRaceToAdoptOneLoadBalancer(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		lb := w.ForeignLoadBalancer("terraform")
		id := harness.Annotated(w.Words.IDAnnotation, lb.ID)
		a, b := w.Create("a", id, harness.OnPorts(81)), w.Create("b", id, harness.OnPorts(82))
		claims := w.Hold(w.TapKubernetes(), tap.Op("POST leases"))
		w.Start()
		w.Await("both have found it free", func() error { return harness.Same(true, claims.Count.Load() >= 2) })
		claims.Release()

		winner, loser := awaitWinner(w, a, b)
		assert.NotContains(t, w.LoadBalancer(lb.ID).Ports, int(loser.Spec.Ports[0].Port))
		assert.NotContains(t, fmt.Sprint(w.Warnings(loser)), "LoadBalancerFailed")

		// Once it is released, the other gets its turn.
		w.Remove(winner)
		w.AwaitTraffic(w.Change(loser), int(loser.Spec.Ports[0].Port), "node-1", "node-2")
	})
}
