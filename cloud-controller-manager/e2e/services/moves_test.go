package services

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func TestAServiceFoundsAGroupWithItsOwnLoadBalancer(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		// A joiner that is older, and comes first by name, must not get to create the group's load balancer.
		early := w.Create("a-joiner", harness.InGroup("together"), harness.OnPorts(81), harness.OfType(v1.ServiceTypeClusterIP))
		alone, together := w.AwaitAnswering(w.Create("alone")), w.AwaitAnswering(w.Create("together"))
		ids := w.LoadBalancerIDs()
		unharmed := w.KeepAsking(alone, together)

		w.Change(alone, harness.InGroup("alone"))
		late := w.ServeIn("alone", "late", 81)
		assert.Equal(t, harness.AddressOf(alone), harness.AddressOf(late))

		w.Controller.Kill()
		w.Update(early, harness.OfType(v1.ServiceTypeLoadBalancer))
		w.Update(together, harness.InGroup("together"))
		w.LoseRecords("roster") // The first founder's firewall rules must outlast it.
		w.Start()
		early = w.AwaitAnswering(early)
		assert.Equal(t, harness.AddressOf(together), harness.AddressOf(early))
		w.ReconcileAll([]*v1.Service{alone, together})
		unharmed()

		// A founder is a member like any other.
		unharmed = w.KeepAsking(early, late)
		w.Remove(alone, together)
		w.AwaitPorts(early, 81)
		unharmed()
		assert.ElementsMatch(t, ids, w.LoadBalancerIDs())
		w.Remove(early, late)
		w.AwaitNoTrace()
		assert.Len(t, w.Cloud.Tap().Calls().Where(w.Words.Create), 2)
	})
}

func TestMovingIntoAGroupFollowsTheReplacementPolicy(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		host, web := w.ServeIn("edge", "host", 81, w.QuickChecks()), w.AwaitAnswering(w.Create("web", w.QuickChecks()))
		hostUnharmed, unmoved, oldUnharmed := w.KeepAsking(host), w.KeepAsking(web), w.KeepAskingAt(web)

		calls := w.CallsDuring(func() {
			w.Update(web, harness.InGroup("edge"))
			w.AwaitNotReady(web, "ReplacementRefused", harness.ReplacementPolicyKey)
		})
		assert.Empty(t, calls.Writes())
		unmoved()

		w.Update(web, harness.Overlapping(time.Hour))
		moved := w.AwaitMove(web)
		assert.Equal(t, harness.AddressOf(host), harness.AddressOf(moved))
		newUnharmed := w.KeepAsking(moved)
		w.Controller.Kill()
		w.LoseRecords()
		w.Start()
		w.AwaitCondition(w.Reconcile(web), harness.LoadBalancerReady, "Replacing")
		oldUnharmed()

		w.EndOverlap(web)
		assert.Equal(t, []string{w.IDOf(host)}, w.LoadBalancerIDs())
		assert.Equal(t, w.IDOf(host), w.IDOf(web))
		newUnharmed()
		hostUnharmed()
		w.Remove(host, web)
		w.AwaitNoTrace()
	})
}

func TestMovingOutOfAGroupFollowsTheReplacementPolicy(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		// The first member is the one that moves away.
		first, second := w.ServeIn("edge", "first", 80, w.QuickChecks()), w.ServeIn("edge", "second", 81, w.QuickChecks())
		stays := w.ServeIn("edge", "stays", 82, w.QuickChecks())
		unharmed, unmoved := w.KeepAsking(stays), w.KeepAsking(first, second)
		firstUnharmed, secondUnharmed := w.KeepAskingAt(first), w.KeepAskingAt(second)

		calls := w.CallsDuring(func() {
			w.Update(first, harness.Unannotated(harness.GroupKey), harness.Overlapping(time.Hour))
			w.Update(second, harness.InGroup("other"))
			w.AwaitNotReady(first, "ReplacementRefused", harness.GroupKey)
			w.AwaitNotReady(second, "ReplacementRefused", harness.ReplacementPolicyKey)
		})
		assert.Empty(t, calls.Writes())
		unmoved()

		w.Update(first, harness.InGroup(""))
		w.Update(second, harness.Overlapping(time.Hour))
		newUnharmed := w.KeepAsking(w.AwaitMove(first), w.AwaitMove(second))
		w.Restart()
		w.AwaitCondition(w.Reconcile(first), harness.LoadBalancerReady, "Replacing")
		w.AwaitCondition(w.Reconcile(second), harness.LoadBalancerReady, "Replacing")
		firstUnharmed()
		secondUnharmed()

		w.EndOverlap(first)
		w.EndOverlap(second)
		w.AwaitPorts(stays, 82)
		_, err := w.Ask(harness.RouteTo(first))
		require.Error(t, err)
		assert.ElementsMatch(t, []string{w.IDOf(first), w.IDOf(second), w.IDOf(stays)}, w.LoadBalancerIDs())
		newUnharmed()
		unharmed()
		w.Remove(first, second, stays)
		w.AwaitNoTrace()
	})
}
