package services

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestStandbyFinishesWhatTheLeaderBegan(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		// Any shorter, and a busy machine would cost the leader its lease.
		w.Start("--leader-elect=true", "--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=9s", "--leader-elect-retry-period=500ms")
		leader := w.Controller
		standbyCalls := w.TapKubernetes()
		standby := w.Launch(sandbox.Settings{})
		w.Await("the standby is waiting", func() error { return harness.Same(true, len(standbyCalls.Calls().Where(tap.Op("GET leases"))) > 0) })
		services := w.ServeMany("web", 2)
		staying, leaving := services[0], services[1]
		require.Empty(t, standbyCalls.Calls().Writes())

		w.Interrupt(w.Words.Create, leader.Kill)
		late := w.Create("late", harness.Annotated(w.Words.NameAnnotation, "shop"))
		w.AwaitExit(leader)
		w.JoinNode("node-3")
		w.Remove(leaving)

		for _, service := range []*v1.Service{staying, late} {
			w.AwaitTraffic(w.AwaitReady(service), 80, "node-1", "node-2", "node-3")
		}
		assert.Equal(t, harness.AddressOf(staying), harness.AddressOf(w.Get(staying)))
		assert.ElementsMatch(t, []string{w.IDOf(staying), w.IDOf(late)}, w.LoadBalancerIDs())
		assert.Zero(t, harness.Terminate(standby))
	})
}

func TestATerminatedLeaderFreesItsLeasesAfterItsLastWrite(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		// These Leases never expire, so only a release lets the standby in.
		args := []string{"--leader-elect=true", "--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=50m", harness.NoDriftChecks}
		if _, isAWS := w.Cloud.(*sandbox.AWS); isAWS { // One of the two worlds is enough for the second Lease.
			args = append(args, "--enable-leader-migration")
		}
		leaderCalls := w.TapKubernetes()
		w.Start(args...)
		leader, web := w.Controller, w.Serve("web")
		w.TapKubernetes()
		standby := w.Launch(sandbox.Settings{})
		isRenewal := func(call tap.Call) bool {
			return call.Op == "PUT leases" && strings.HasPrefix(call.Resource, "kube-system/cloud-")
		}
		isRelease := func(call tap.Call) bool { return isRenewal(call) && strings.Contains(call.Body, `"holderIdentity":""`) }

		held := w.Hold(w.Cloud.Tap(), w.Words.Register)
		w.JoinNode("node-3")
		held.Await()
		require.NoError(t, syscall.Kill(leader.Pid(), syscall.SIGTERM))
		w.Await("the leader is stopping", func() error { return harness.Same(true, strings.Contains(w.Log(), "Stopping once the writes")) })
		late, before := w.Create("late"), len(leaderCalls.Calls().Where(isRenewal))
		w.Await("it goes on renewing", func() error { return harness.Same(true, len(leaderCalls.Calls().Where(isRenewal)) >= before+2) })
		require.Empty(t, leaderCalls.Calls().Where(isRelease))
		require.Empty(t, w.Get(late).Finalizers, "a leader that is stopping starts no write")

		held.Release()
		require.Zero(t, w.AwaitExit(leader))
		writes := leaderCalls.Calls().Writes()
		first := slices.IndexFunc(writes, isRelease)
		require.Positive(t, first)
		assert.Equal(t, writes[first:], writes.Where(isRelease), "only releases follow a release")
		for _, service := range []*v1.Service{web, late} {
			w.AwaitTraffic(w.AwaitReady(service), 80, "node-1", "node-2", "node-3")
		}

		idle := w.Launch(sandbox.Settings{})
		w.Await("a third is waiting", func() error {
			return harness.Same(3, strings.Count(w.Log(), `acquire leader lease..." lock="kube-system/cloud-controller-manager"`))
		})
		assert.Zero(t, harness.Terminate(idle))
		assert.Len(t, writes.Where(isRelease), strings.Count(w.Log(), "Released the Lease"), "a standby has nothing to release")
		assert.Zero(t, harness.Terminate(standby))
	})
}

func TestTerminationInTheMiddleOfAPassLosesNothing(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		terminateDuring := func(match func(tap.Call) bool) {
			controller := w.Controller
			w.Interrupt(match, func() { harness.Terminate(controller) })
		}
		w.Start()
		terminateDuring(w.Words.Create)
		web := w.Create("web")
		require.Zero(t, w.AwaitExit(w.Controller))

		w.Start()
		w.AwaitTraffic(w.AwaitReady(web), 80, "node-1", "node-2")
		require.Len(t, w.LoadBalancers(), 1)
		assert.NotContains(t, fmt.Sprint(w.Warnings(web)), "LoadBalancerFailed")

		terminateDuring(func(call tap.Call) bool { return call.Write })
		w.StartDeleting(web)
		require.Zero(t, w.AwaitExit(w.Controller))
		require.NotEmpty(t, w.Get(web).Finalizers)

		w.Start()
		w.AwaitGone(web)
		w.RequireNoTrace()
	})
}

func TestCallThatNeverAnswersIsGivenUpAndRetried(t *testing.T) {
	harness.OnEveryCloud(t, func(_ *testing.T, w *harness.World) {
		w.Start(harness.NoDriftChecks)
		web := w.Serve("web")

		w.Inject(tap.Fault{Match: w.Words.Register, Times: 1, Hang: true})
		w.JoinNode("node-3")
		w.AwaitWarning(web, "TargetsFailed", "no reply in time")
		w.AwaitTargets(web, "node-1", "node-2", "node-3")
		w.AwaitReady(web)
	})
}

func TestLeaderAndStandbyAreHealthyOnTheSecurePort(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		launch := func() {
			port := harness.FreePort(t)
			w.Launch(sandbox.Settings{Args: []string{"--leader-elect=true", fmt.Sprint("--secure-port=", port)}})
			assert.Contains(t, w.AwaitPage(fmt.Sprintf("https://127.0.0.1:%d/healthz?verbose", port), http.StatusOK), "[+]leaderElection ok")
		}
		launch()
		w.Serve("web")
		lease, err := w.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.Ctx, "cloud-controller-manager", metav1.GetOptions{})
		require.NoError(t, err)
		assert.NotEmpty(t, *lease.Spec.HolderIdentity)

		launch()
		w.Serve("second")
		assert.Equal(t, 1, strings.Count(w.Log(), "Serving load balancers"), "the standby must not work")
	})
}
