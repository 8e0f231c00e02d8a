package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDriftIsRepaired(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start(quickDrift)
		services := w.serveMany("web", 2, onPorts(80, 443))
		// A new process has no poll or node change pending that could make the repair first.
		w.restart()
		for _, service := range services {
			id := w.idOf(w.change(service))
			w.awaitSweeps(1)
			resume := w.oneSweepAfter(func() error { return w.Cloud.RemoveTarget(w.ctx, id, w.machines["node-2"].ID) })
			w.awaitTargets(service, "node-1", "node-2")
			resume()
			w.awaitEvent(service, "DriftRepaired", "register node-2")

			awaitRepair := w.expectRepair(w.awaitReady(service))
			w.awaitSweeps(1)
			resume = w.oneSweepAfter(func() error { return w.Cloud.RemovePort(w.ctx, id, 443) })
			w.await("the port is back", func() error { return same([]int{80, 443}, w.loadBalancer(id).Ports) })
			resume()
			awaitRepair()
			w.awaitTraffic(w.awaitReady(service), 443, "node-1", "node-2")
		}

		web, rules := w.get(newService("web-0")), w.nodeRules()
		require.NotEmpty(t, rules)
		awaitRepair := w.expectRepair(web)
		w.awaitSweeps(1)
		resume := w.oneSweepAfter(func() error { return w.Cloud.RemoveNodeRules(w.ctx) })
		w.await("the rules are back", func() error { return same(rules, w.nodeRules()) })
		resume()
		awaitRepair()
		w.awaitEvent(web, "DriftRepaired", "firewall")

		w.publishAddress(web, "192.0.2.1")
		w.awaitEvent(web, "DriftRepaired", "in place of 192.0.2.1")
		assert.Equal(t, addressOf(web), addressOf(w.get(web)))
	})
}

// expectRepair returns a wait for a DriftRepaired event beyond those so far.
func (w *world) expectRepair(service *v1.Service) (await func()) {
	before := w.countEvents(service, "DriftRepaired")
	return func() {
		w.t.Helper()
		w.await("the repair has an event", func() error { return same(true, w.countEvents(service, "DriftRepaired") > before) })
	}
}

func TestVanishedLoadBalancerIsReplacedOnlyIfItWasCreated(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		byID, byName := w.foreignLoadBalancer("by-id"), w.foreignLoadBalancer("by-name")
		w.start(quickDrift)
		created, pinned := w.serve("created"), w.serve("pinned")
		w.change(pinned, annotated(v1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"`+w.words.IDAnnotation+`":"`+w.idOf(pinned)+`"}}}`))
		lost := []*v1.Service{
			pinned,
			w.serve("by-id", annotated(w.words.IDAnnotation, byID.ID)),
			w.serve("by-name", annotated(w.words.NameAnnotation, byName.Name)),
		}

		old := w.idOf(created)
		for _, id := range w.loadBalancerIDs() {
			require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, id))
		}
		w.await("the new address is published", func() error {
			all := w.loadBalancers()
			return same(true, len(all) > 0 && all[0].Address != "" && all[0].Address == addressOf(w.get(created)))
		})
		w.awaitEvent(created, "DriftRepaired", old, w.idOf(created))
		w.awaitTraffic(w.awaitReady(created), 80, "node-1", "node-2")
		for _, service := range lost {
			w.awaitWarning(service, "LoadBalancerNotFound", w.idOf(service))
			assert.Empty(t, addressOf(w.get(service)), "the address may pass to a stranger")
		}
		assert.Equal(t, []string{w.idOf(created)}, w.loadBalancerIDs())
		assert.Zero(t, w.countEvents(created, "LoadBalancerAdopted"), "a replacement is the Service's own")

		// As the Warning advises.
		w.awaitTraffic(w.change(pinned, unannotated(w.words.IDAnnotation)), 80, "node-1", "node-2")
		w.remove(append(lost, created)...)
		w.requireNoTrace()
	})
}

func TestReplacementIsRecordedOverAPredecessorsID(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		gone := w.foreignLoadBalancer("legacy")
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, gone.ID))
		web, err := w.kube.CoreV1().Services(metav1.NamespaceDefault).Create(w.ctx, newService("web", annotated(w.words.IDAnnotation, gone.ID)),
			metav1.CreateOptions{FieldManager: "previous-cloud-controller-manager"})
		require.NoError(t, err)
		w.tapKubernetes().Inject(tap.Fault{Match: tap.Op("PATCH services"), Times: 1, Refuse: &tap.Refusal{Status: http.StatusInternalServerError}})

		w.start()
		web = w.awaitReady(web)
		assert.Equal(t, []string{w.idOf(web)}, w.loadBalancerIDs())
	})
}

func TestIdleSweepsWriteNothing(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		existing := w.foreignLoadBalancer("terraform")
		kube := w.tapKubernetes()
		w.start(quickDrift)
		w.serve("web", onPorts(80, 443), withSourceRanges(someonesRange), annotated("fairlead.dev/no-such-key", "x"))
		w.serve("classed", ofClass(fairleadClass), withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))
		w.serve("adopter", annotated(w.words.IDAnnotation, existing.ID))
		invalid := annotated(w.words.NameAnnotation, "not a name")
		w.awaitWarning(w.create("never-valid", invalid), "InvalidConfiguration")
		w.awaitWarning(w.update(w.serve("frozen"), invalid), "InvalidConfiguration")
		w.awaitSweeps(5)

		kube.Reset()
		assert.Empty(t, w.callsDuring(func() { w.awaitSweeps(5) }).Writes())
		// The stock node controller looks after the nodes' addresses by itself.
		assert.Empty(t, kube.Calls().Where(func(call tap.Call) bool { return !strings.Contains(call.Op, "nodes") }).Writes())
	})
}

func TestNodeThatJoinsDuringAnOutageIsRegistered(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.start(noDriftChecks)
		services := w.serveMany("web", 2)

		lift := w.inject(tap.Fault{Refuse: outage})
		w.addNode("node-3")
		for _, service := range services {
			w.awaitWarning(service, "LoadBalancerFailed", outage.Message)
		}
		lift()
		for _, service := range services {
			w.awaitTraffic(service, 80, "node-1", "node-2", "node-3")
			w.awaitReady(service)
		}
	})
}

func TestEachFailingPassWarnsOnceAndBacksOff(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start(quickDrift)
		web := w.serve("web")
		w.Cloud.Tap().Reset()
		refused := func() int {
			return len(w.Cloud.Tap().Calls().Where(func(call tap.Call) bool { return w.words.Register(call) && call.Status == denial.Status }))
		}

		lift := w.inject(tap.Fault{Match: w.words.Register, Refuse: denial})
		w.addNode("node-3")
		w.await("it has been retried", func() error { return same(true, refused() >= 2) })
		w.awaitSweeps(12)
		lift()
		assert.Less(t, refused(), 10, "neither the condition's change nor a drift check may start a pass")

		w.change(web)
		w.await("there is a Warning for each failure", func() error { return same(refused(), w.countEvents(web, "TargetsFailed")) })
		assert.Len(t, w.warnings(web), 1, "they are one event, and the stock controller adds none")
	})
}
