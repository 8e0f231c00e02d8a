package services

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDriftIsRepaired(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.QuickDrift)
		services := w.ServeMany("web", 2, harness.OnPorts(80, 443))
		// A new process has no poll or node change pending that could make the repair first.
		w.Restart()
		for _, service := range services {
			id := w.IDOf(w.Change(service))
			w.AwaitSweeps(1)
			resume := w.OneSweepAfter(func() error { return w.Cloud.RemoveTarget(w.Ctx, id, w.Machines["node-2"].ID) })
			w.AwaitTargets(service, "node-1", "node-2")
			resume()
			w.AwaitEvent(service, "DriftRepaired", "register node-2")

			awaitRepair := expectRepair(w, w.AwaitReady(service))
			w.AwaitSweeps(1)
			resume = w.OneSweepAfter(func() error { return w.Cloud.RemovePort(w.Ctx, id, 443) })
			w.Await("the port is back", func() error { return harness.Same([]int{80, 443}, w.LoadBalancer(id).Ports) })
			resume()
			awaitRepair()
			w.AwaitTraffic(w.AwaitReady(service), 443, "node-1", "node-2")
		}

		web, rules := w.Get(harness.NewService("web-0")), w.NodeRules()
		require.NotEmpty(t, rules)
		awaitRepair := expectRepair(w, web)
		w.AwaitSweeps(1)
		resume := w.OneSweepAfter(func() error { return w.Cloud.RemoveNodeRules(w.Ctx) })
		w.Await("the rules are back", func() error { return harness.Same(rules, w.NodeRules()) })
		resume()
		awaitRepair()
		w.AwaitEvent(web, "DriftRepaired", "firewall")

		w.PublishAddress(web, "192.0.2.1")
		w.AwaitEvent(web, "DriftRepaired", "in place of 192.0.2.1")
		assert.Equal(t, harness.AddressOf(web), harness.AddressOf(w.Get(web)))
	})
}

// expectRepair returns a wait for a DriftRepaired event beyond those so far.
func expectRepair(w *harness.World, service *v1.Service) (await func()) {
	before := w.CountEvents(service, "DriftRepaired")
	return func() {
		w.T.Helper()
		w.Await("the repair has an event", func() error { return harness.Same(true, w.CountEvents(service, "DriftRepaired") > before) })
	}
}

func TestVanishedLoadBalancerIsReplacedOnlyIfItWasCreated(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		byID, byName := w.ForeignLoadBalancer("by-id"), w.ForeignLoadBalancer("by-name")
		w.Start(harness.QuickDrift)
		created, pinned := w.Serve("created"), w.Serve("pinned")
		w.Change(pinned, harness.Annotated(v1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"`+w.Words.IDAnnotation+`":"`+w.IDOf(pinned)+`"}}}`))
		lost := []*v1.Service{
			pinned,
			w.Serve("by-id", harness.Annotated(w.Words.IDAnnotation, byID.ID)),
			w.Serve("by-name", harness.Annotated(w.Words.NameAnnotation, byName.Name)),
		}

		old := w.IDOf(created)
		for _, id := range w.LoadBalancerIDs() {
			require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, id))
		}
		w.Await("the new address is published", func() error {
			all := w.LoadBalancers()
			return harness.Same(true, len(all) > 0 && all[0].Address != "" && all[0].Address == harness.AddressOf(w.Get(created)))
		})
		w.AwaitEvent(created, "DriftRepaired", old, w.IDOf(created))
		w.AwaitTraffic(w.AwaitReady(created), 80, "node-1", "node-2")
		for _, service := range lost {
			w.AwaitWarning(service, "LoadBalancerNotFound", w.IDOf(service))
			assert.Empty(t, harness.AddressOf(w.Get(service)), "the address may pass to a stranger")
		}
		assert.Equal(t, []string{w.IDOf(created)}, w.LoadBalancerIDs())
		assert.Zero(t, w.CountEvents(created, "LoadBalancerAdopted"), "a replacement is the Service's own")

		// As the Warning advises.
		w.AwaitTraffic(w.Change(pinned, harness.Unannotated(w.Words.IDAnnotation)), 80, "node-1", "node-2")
		w.Remove(append(lost, created)...)
		w.RequireNoTrace()
	})
}

func TestReplacementIsRecordedOverAPredecessorsID(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		gone := w.ForeignLoadBalancer("legacy")
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, gone.ID))
		web, err := w.Kube.CoreV1().Services(metav1.NamespaceDefault).Create(w.Ctx, harness.NewService("web", harness.Annotated(w.Words.IDAnnotation, gone.ID)),
			metav1.CreateOptions{FieldManager: "previous-cloud-controller-manager"})
		require.NoError(t, err)
		w.TapKubernetes().Inject(tap.Fault{Match: tap.Op("PATCH services"), Times: 1, Refuse: &tap.Refusal{Status: http.StatusInternalServerError}})

		w.Start()
		web = w.AwaitReady(web)
		assert.Equal(t, []string{w.IDOf(web)}, w.LoadBalancerIDs())
	})
}

func TestIdleSweepsWriteNothing(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		existing := w.ForeignLoadBalancer("terraform")
		kube := w.TapKubernetes()
		w.Start(harness.QuickDrift)
		// Without endpoints, each would get an event after a while.
		serve := func(name string, edits ...harness.Edit) *v1.Service {
			service := w.Serve(name, edits...)
			w.SetEndpoints(service, "node-1")
			w.AwaitServing(service, serves, "Serving")
			return service
		}
		serve("web", harness.OnPorts(80, 443), harness.WithSourceRanges(harness.SomeonesRange), harness.Annotated("fairlead.dev/no-such-key", "x"))
		serve("classed", harness.OfClass(harness.FairleadClass), harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))
		serve("adopter", harness.Annotated(w.Words.IDAnnotation, existing.ID))
		invalid := harness.Annotated(w.Words.NameAnnotation, "not a name")
		w.AwaitWarning(w.Create("never-valid", invalid), "InvalidConfiguration")
		w.AwaitWarning(w.Update(serve("frozen"), invalid), "InvalidConfiguration")
		w.AwaitSweeps(5)

		kube.Reset()
		assert.Empty(t, w.CallsDuring(func() { w.AwaitSweeps(5) }).Writes())
		// The stock node controller looks after the nodes' addresses by itself.
		assert.Empty(t, kube.Calls().Where(func(call tap.Call) bool { return !strings.Contains(call.Op, "nodes") }).Writes())
	})
}

func TestNodeThatJoinsDuringAnOutageIsRegistered(t *testing.T) {
	harness.OnEveryCloud(t, func(_ *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		services := w.ServeMany("web", 2)

		lift := w.Inject(tap.Fault{Refuse: harness.Outage})
		w.JoinNode("node-3")
		for _, service := range services {
			w.AwaitWarning(service, "LoadBalancerFailed", harness.Outage.Message)
		}
		lift()
		for _, service := range services {
			w.AwaitTraffic(service, 80, "node-1", "node-2", "node-3")
			w.AwaitReady(service)
		}
	})
}

func TestEachFailingPassWarnsOnceAndBacksOff(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.QuickDrift)
		web := w.Serve("web")
		w.Cloud.Tap().Reset()
		refused := func() int {
			return len(w.Cloud.Tap().Calls().Where(func(call tap.Call) bool { return w.Words.Register(call) && call.Status == harness.Denial.Status }))
		}

		lift := w.Inject(tap.Fault{Match: w.Words.Register, Refuse: harness.Denial})
		w.JoinNode("node-3")
		w.Await("it has been retried", func() error { return harness.Same(true, refused() >= 2) })
		w.AwaitSweeps(12)
		lift()
		assert.Less(t, refused(), 10, "neither the condition's change nor a drift check may start a pass")

		w.Change(web)
		w.Await("there is a Warning for each failure", func() error { return harness.Same(refused(), w.CountEvents(web, "TargetsFailed")) })
		assert.Len(t, w.Warnings(web), 1, "they are one event, and the stock controller adds none")
	})
}
