package services

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var (
	doListing = tap.Op("GET /v2/load_balancers")
	doLookup  = tap.Op("GET /v2/load_balancers/{id}")
)

func TestQueuedPassesShareAListing(t *testing.T) {
	const workers, waves = 8, 6
	w := harness.DOWorld(t)
	// A listing serves for five seconds, and waiting for the firewall would double the time that the waves take.
	w.Setenv("PUBLIC_ACCESS_FIREWALL_NAME=", "PUBLIC_ACCESS_FIREWALL_TAGS=")
	w.Start(harness.NoDriftChecks)
	services := make([]*v1.Service, workers*waves)
	for i := range services {
		services[i] = w.Create(fmt.Sprint("web-", i))
	}
	for _, service := range services {
		w.AwaitReady(service)
	}

	// All are due at once, and only a few can have their turn.
	w.Controller.Kill()
	for _, service := range services {
		w.StartDeleting(service)
	}
	calls := w.CallsDuring(func() {
		w.Start(fmt.Sprint("--concurrent-service-syncs=", workers), "--orphan-scan-interval=0")
		for _, service := range services {
			w.AwaitGone(service)
		}
	})
	assert.Less(t, len(calls.Where(doListing)), waves-1, "each wave read a listing of its own")
	assert.Less(t, len(calls.Where(doLookup)), len(services)/2)
	w.RequireNothingLeft()
}

func TestSharedListingIsNeverOlderThanTheEdit(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks, "--orphan-scan-interval=0")
	services := w.ServeMany("web", 8)
	web := services[0]
	// The nodes are initialized by now, so the join is the first change of nodes that this controller sees.
	w.Restart()
	w.ReconcileAll(services)
	calls := w.CallsDuring(func() {
		w.JoinNode("node-3")
		for _, service := range services {
			w.AwaitTargets(service, "node-1", "node-2", "node-3")
		}
	})
	require.NotEmpty(t, calls.Where(doListing), "the passes for a new node share a listing")

	require.NoError(t, w.Cloud.RemoveTarget(w.Ctx, w.IDOf(web), w.Machines["node-2"].ID))
	w.Update(web, harness.Annotated("example.com/edited", "once"))
	w.AwaitTargets(web, "node-1", "node-2", "node-3")
}

func TestPollsForAPendingFirewallReadOnlyTheState(t *testing.T) {
	w := harness.NewWorld(t, sandbox.AWSName)
	w.Start(harness.NoDriftChecks)
	lift := w.Inject(tap.Fault{Match: func(call tap.Call) bool { return w.Words.Firewall(call) && call.Write }, Hang: true})
	web := w.Create("web")
	w.AwaitCondition(web, harness.LoadBalancerReady, "Synced")

	w.Await("the last reads were polls of the load balancer alone", func() error {
		reads := w.Cloud.Tap().Calls().Where(tap.Op("DescribeLoadBalancers", "DescribeListeners")).Ops()
		return harness.Same([]string{"DescribeLoadBalancers", "DescribeLoadBalancers"}, reads[max(0, len(reads)-2):])
	})
	lift()
	w.AwaitReady(web)
}

func TestStockControllerHearsOfManyNodesAtOnce(t *testing.T) {
	const joining = 20
	w := harness.DOWorld(t)
	port := harness.FreePort(t)
	w.Start(harness.NoDriftChecks, fmt.Sprint("--secure-port=", port), "--authorization-always-allow-paths=/metrics")
	web := w.Serve("web")
	metric := func(name string, labels ...string) float64 {
		found := harness.ParseScrape(w.AwaitPage(fmt.Sprintf("https://127.0.0.1:%d/metrics", port), http.StatusOK)).Where(name, labels...)
		require.Len(t, found, 1, name)
		return found[0].Value
	}

	// The first node keeps the stock controller waiting while the others join.
	registering := w.Hold(w.Cloud.Tap(), w.Words.Register)
	w.JoinNode("first")
	registering.Await()
	queued := metric("workqueue_adds_total", "name", "node")
	for i := range joining {
		w.JoinNode(fmt.Sprint("joining-", i))
	}
	w.Await("the nodes are initialized", func() error { return w.Initialized(w.Ctx) })
	assert.Less(t, metric("workqueue_adds_total", "name", "node")-queued, float64(joining/2))

	registering.Release()
	w.Await("all nodes are targets", func() error { return harness.Same(len(w.Machines), len(w.LoadBalancerOf(web).Targets)) })
}
