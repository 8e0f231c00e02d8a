package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// reclassify goes through ClusterIP, as the API server demands. An empty class is none.
func (w *world) reclassify(service *v1.Service, class string) {
	w.t.Helper()
	w.update(service, ofType(v1.ServiceTypeClusterIP))
	w.update(service, ofType(v1.ServiceTypeLoadBalancer), func(s *v1.Service) {
		if class != "" {
			ofClass(class)(s)
		}
	})
}

func TestClassedServiceLifecycle(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		// No firewall rule that these could be using would ever be closed.
		ports := onPorts(9000)
		foreign := w.create("foreign", ofClass(edgeClass), ports)
		// Some controllers of other classes use the stock finalizer.
		leaving := w.create("leaving", ofClass(edgeClass), ports, withFinalizers(stockFinalizer))
		w.startDeleting(leaving)
		leaving = w.get(leaving)
		w.start()

		web := w.serve("web", ofClass(fairleadClass))
		assert.Equal(t, []string{fairleadClass}, web.Finalizers)
		assert.Equal(t, w.loadBalancerOf(web).Address, addressOf(web))
		w.addNode("node-3")
		w.awaitTraffic(w.change(web, withPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2", "node-3")
		w.requireSettled(web)
		assert.Empty(t, w.warnings(web))

		w.update(web, ofType(v1.ServiceTypeClusterIP))
		w.awaitFinalizers(web)
		w.requireNoTrace()
		assert.Empty(t, w.get(web).Status)
		assert.NotContains(t, w.get(web).Annotations, w.words.IDAnnotation)

		w.update(web, ofType(v1.ServiceTypeLoadBalancer), ofClass(fairleadClass))
		w.remove(w.awaitReady(web))
		w.requireNoTrace()
		w.requireUntouched(foreign)
		w.requireUntouched(leaving)
	})
}

func TestClassChangesWhileTheControllerIsDown(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		staying, leaving := w.serveMany("staying", 2), w.serveMany("leaving", 2)

		w.controller.Kill()
		w.reclassify(staying[0], fairleadClass)
		w.reclassify(staying[1], "")
		for _, service := range leaving {
			w.reclassify(service, edgeClass)
		}
		w.start()

		for _, service := range leaving {
			w.awaitFinalizers(service)
			assert.Empty(t, w.get(service).Annotations)
		}
		for _, service := range staying {
			assert.Equal(t, addressOf(service), addressOf(w.change(service)))
			w.awaitTraffic(service, 80, "node-1", "node-2")
		}
		w.remove(staying...)
		w.requireNoTrace()
	})
}

func TestClassOnlyModeTouchesNothingElse(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		// The cluster's own controller has initialized two nodes, serves a Service, and leads.
		w.start()
		managed := w.serve("managed")
		w.controller.Kill()
		_, err := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).Create(w.ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "cloud-controller-manager"},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("managed"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NewMicroTime(time.Now())),
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		before := w.loadBalancerOf(managed)
		w.create("new")
		w.create("node-port", ofType(v1.ServiceTypeNodePort))
		w.startDeleting(w.create("leaving", withFinalizers(stockFinalizer)))

		kube := w.tapKubernetes()
		w.launch(sandbox.Settings{Args: []string{classOnly, "--leader-elect=true", quickDrift}})
		web := w.serve("web", ofClass(fairleadClass))
		thief := w.create("web-thief", ofClass(fairleadClass), exportOf(managed), withFinalizers())
		w.awaitWarning(thief, "OwnershipConflict", "default/managed")
		w.addNode("node-3")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
		w.awaitSweeps(2)
		w.remove(web, thief)

		assert.Empty(t, slices.DeleteFunc(kube.Calls().Writes(), func(call tap.Call) bool {
			return strings.HasPrefix(call.Resource, "default/web") || strings.HasPrefix(call.Resource, "kube-system/fairlead-")
		}))
		assert.Equal(t, []sandbox.LoadBalancer{before}, w.loadBalancers())
		w.awaitTraffic(managed, 80, "node-1", "node-2")
	})
}

func TestTwoProcessesServeDifferentClasses(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		edgeSettings := sandbox.Settings{Args: []string{classOnly, "--load-balancer-class=" + edgeClass}}
		w.start()
		edgeController := w.launch(edgeSettings)
		services := w.serveMany("web", 2)
		edge := w.serve("edge", ofClass(edgeClass))
		ids := w.loadBalancerIDs()

		// After a restart each knows the other's claims.
		calls := w.callsDuring(func() {
			edgeController.Kill()
			edgeController = w.launch(edgeSettings)
			w.restart()
			for _, service := range append(services, edge) {
				w.change(service)
			}
		})
		require.Empty(t, calls.Writes())

		// The class is gone from the spec, so only the finalizer says whose turn it is.
		edgeController.Kill()
		w.reclassify(edge, fairleadClass)
		w.awaitWarning(edge, "OwnershipConflict", edge.Finalizers[0])
		require.Equal(t, ids, w.loadBalancerIDs())
		w.launch(edgeSettings)
		w.awaitFinalizers(edge, fairleadClass)
		w.awaitTraffic(w.awaitReady(edge), 80, "node-1", "node-2")

		w.remove(append(services, edge)...)
		assert.Empty(t, w.loadBalancers())
		assert.Empty(t, w.claimHolders())
	})
}
