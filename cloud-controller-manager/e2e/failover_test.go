package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestStandbyFinishesWhatTheLeaderBegan(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		// Any shorter, and a busy machine would cost the leader its lease.
		w.start("--leader-elect=true", "--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=9s", "--leader-elect-retry-period=500ms")
		leader := w.controller
		standbyCalls := w.tapKubernetes()
		standby := w.launch(sandbox.Settings{})
		w.await("the standby is waiting", func() error { return same(true, len(standbyCalls.Calls().Where(tap.Op("GET leases"))) > 0) })
		services := w.serveMany("web", 2)
		staying, leaving := services[0], services[1]
		require.Empty(t, standbyCalls.Calls().Writes())

		w.interrupt(w.words.Create, leader.Kill)
		late := w.create("late", annotated(w.words.NameAnnotation, "shop"))
		w.awaitExit(leader)
		w.addNode("node-3")
		w.remove(leaving)

		for _, service := range []*v1.Service{staying, late} {
			w.awaitTraffic(w.awaitReady(service), 80, "node-1", "node-2", "node-3")
		}
		assert.Equal(t, addressOf(staying), addressOf(w.get(staying)))
		assert.ElementsMatch(t, []string{w.idOf(staying), w.idOf(late)}, w.loadBalancerIDs())
		standby.Stop()
		assert.Zero(t, standby.ExitCode())
	})
}

func TestTerminationInTheMiddleOfAPassLosesNothing(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		w.interrupt(w.words.Create, w.controller.Stop)
		web := w.create("web")
		require.Zero(t, w.awaitExit(w.controller))

		w.start()
		w.awaitTraffic(w.awaitReady(web), 80, "node-1", "node-2")
		require.Len(t, w.loadBalancers(), 1)
		assert.NotContains(t, fmt.Sprint(w.warnings(web)), "LoadBalancerFailed")

		w.interrupt(func(call tap.Call) bool { return call.Write }, w.controller.Stop)
		w.startDeleting(web)
		require.Zero(t, w.awaitExit(w.controller))
		require.NotEmpty(t, w.get(web).Finalizers)

		w.start()
		w.awaitGone(web)
		w.requireNoTrace()
	})
}

func TestCallThatNeverAnswersIsGivenUpAndRetried(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.start(noDriftChecks)
		web := w.serve("web")

		w.inject(tap.Fault{Match: w.words.Register, Times: 1, Hang: true})
		w.addNode("node-3")
		w.awaitWarning(web, "TargetsFailed", "no reply in time")
		w.awaitTargets(web, "node-1", "node-2", "node-3")
		w.awaitReady(web)
	})
}

func TestLeaderAndStandbyAreHealthyOnTheSecurePort(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		launch := func() {
			port := freePort(t)
			w.launch(sandbox.Settings{Args: []string{"--leader-elect=true", fmt.Sprint("--secure-port=", port)}})
			assert.Contains(t, w.awaitPage(fmt.Sprintf("https://127.0.0.1:%d/healthz?verbose", port), http.StatusOK), "[+]leaderElection ok")
		}
		launch()
		w.serve("web")
		lease, err := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.ctx, "cloud-controller-manager", metav1.GetOptions{})
		require.NoError(t, err)
		assert.NotEmpty(t, *lease.Spec.HolderIdentity)

		launch()
		w.serve("second")
		assert.Equal(t, 1, strings.Count(w.log(), "Serving load balancers"), "the standby must not work")
	})
}
