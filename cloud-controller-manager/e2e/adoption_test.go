package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
)

func TestChartRecreatesAServicePinnedByID(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")
		lb := w.loadBalancerOf(web)
		// The chart's author copies the ID into it, which changes no value.
		pinned := applyv1.Service(web.Name, web.Namespace).WithAnnotations(map[string]string{w.words.IDAnnotation: lb.ID})
		_, err := w.kube.CoreV1().Services(web.Namespace).Apply(w.ctx, pinned, metav1.ApplyOptions{FieldManager: "helm"})
		require.NoError(t, err)

		for range 2 {
			w.remove(web)
			w.awaitEvent(web, "LoadBalancerReleased", lb.ID)
			web = w.serve("web", annotated(w.words.IDAnnotation, lb.ID))
			assert.Equal(t, lb.Address, addressOf(web))
			w.awaitTraffic(web, 80, "node-1", "node-2")
		}
		assert.Len(t, w.Cloud.Tap().Calls().Where(w.words.Create), 1)
	})
}

func TestIDIsAcceptedOnlyBeforeTheServiceIsBound(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		other := w.foreignLoadBalancer("terraform")
		w.start()
		web := w.serve("web")
		own := w.idOf(web)

		calls := w.callsDuring(func() {
			w.update(web, annotated(w.words.IDAnnotation, other.ID))
			w.awaitRefusal(web, "IDChangeRefused", own)
		})
		assert.Empty(t, calls.Writes())
		w.restart()
		w.awaitRefusal(web, "IDChangeRefused", own)
		assert.Equal(t, other.ID, w.idOf(web), "the user's value is not rewritten")
		w.addNode("node-3")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
		assert.Equal(t, own, w.idOf(w.change(web, unannotated(w.words.IDAnnotation))))

		w.update(web, annotated(w.words.IDAnnotation, other.ID))
		late := w.create("late", ofType(v1.ServiceTypeClusterIP), annotated(w.words.IDAnnotation, other.ID))
		w.remove(web)
		require.Len(t, w.loadBalancers(), 1)
		assert.Equal(t, other, w.loadBalancer(other.ID))

		w.update(late, ofType(v1.ServiceTypeLoadBalancer))
		assert.Equal(t, other.Address, addressOf(w.awaitReady(late)))
		w.awaitTraffic(late, 80, "node-1", "node-2", "node-3")
	})
}

func TestDeletionPolicy(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		adopted, unused := w.foreignLoadBalancer("adopted"), w.foreignLoadBalancer("unused")
		// This one is deleted before it has ever held the load balancer.
		fleeting := w.create("fleeting", annotated(w.words.IDAnnotation, unused.ID), annotated(policyKey, "Delete"), withFinalizers(stockFinalizer))
		w.startDeleting(fleeting)
		w.start()
		retained := w.serve("retained", annotated(policyKey, " retain "))
		deleted := w.serve("deleted", annotated(w.words.IDAnnotation, adopted.ID), annotated(policyKey, "Delete"))
		mistyped := w.serve("mistyped")
		w.update(mistyped, annotated(policyKey, "Retian"))
		w.awaitWarning(mistyped, "InvalidConfiguration", policyKey, `"Retian"`)
		kept := []string{w.idOf(retained), w.idOf(mistyped), unused.ID}

		w.remove(retained, deleted, mistyped)
		w.awaitGone(fleeting)
		assert.ElementsMatch(t, kept, w.loadBalancerIDs())
		w.awaitEvent(retained, "LoadBalancerReleased", kept[0], policyKey)
		w.awaitEvent(mistyped, "LoadBalancerReleased", kept[1], policyKey)
		assert.Empty(t, w.claimHolders())
	})
}

func TestOnlySelectedNamespacesMayAdopt(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		lb := w.foreignLoadBalancer("terraform")
		trusted, tenant := w.namespace(map[string]string{"adopt": "yes"}), w.namespace(nil)
		w.start("--adoption-namespace-selector=adopt=yes")
		own := w.serve("own", inNamespace(tenant), annotated(w.words.NameAnnotation, "shop"))

		calls := w.callsDuring(func() {
			byID := w.create("by-id", inNamespace(tenant), annotated(w.words.IDAnnotation, lb.ID), annotated(policyKey, "Delete"))
			byName := w.create("by-name", inNamespace(tenant), annotated(w.words.NameAnnotation, lb.Name))
			forger := w.create("forger", inNamespace(tenant), ofType(v1.ServiceTypeClusterIP))
			w.update(forger, ofType(v1.ServiceTypeLoadBalancer), annotated(w.words.IDAnnotation, lb.ID), annotated(claimKey, fmt.Sprintf(
				`{"id":%q,"cluster":%q,"namespace":%q,"name":"forger","uid":%q,"origin":"Created"}`, lb.ID, w.ID, tenant, forger.UID)))
			for _, service := range []*v1.Service{byID, byName, forger} {
				w.awaitRefusal(service, "AdoptionRefused", `"adopt=yes"`)
			}
			w.remove(byID, byName, forger)

			// Finding one's own load balancer again is no adoption.
			w.controller.Kill()
			w.deleteClaims()
			w.start()
			w.change(own)
		})
		assert.Empty(t, calls.Writes())

		assert.Equal(t, lb.Address, addressOf(w.serve("web", inNamespace(trusted), annotated(w.words.IDAnnotation, lb.ID))))
	})
}

func TestAdoptionByID(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		existing := w.foreignLoadBalancer("terraform")
		w.start()
		web := w.serve("web", annotated(w.words.IDAnnotation, existing.ID))

		assert.Equal(t, existing.Address, addressOf(web))
		w.awaitTraffic(web, 80, "node-1", "node-2")
		w.awaitEvent(web, "LoadBalancerAdopted", existing.ID)
		w.requireSettled(web)

		w.remove(web)
		w.awaitEvent(web, "LoadBalancerReleased", existing.ID)
		left, err := w.Cloud.Leftovers(w.ctx)
		require.NoError(t, err)
		assert.Equal(t, []string{"load balancer " + existing.ID}, left)
		assert.Equal(t, "terraform", w.loadBalancer(existing.ID).Name)
	})
}

func TestMistypedIDCreatesNothing(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		existing := w.foreignLoadBalancer("terraform")
		last := "0"
		if strings.HasSuffix(existing.ID, last) {
			last = "1"
		}
		mistyped := existing.ID[:len(existing.ID)-1] + last
		w.start()
		web := w.create("web", annotated(w.words.IDAnnotation, mistyped))

		w.awaitWarning(web, "LoadBalancerNotFound", mistyped)
		assert.Empty(t, w.Cloud.Tap().Calls().Where(w.words.Create))

		web = w.change(web, annotated(w.words.IDAnnotation, existing.ID))
		assert.Equal(t, existing.Address, addressOf(web))
	})
}
