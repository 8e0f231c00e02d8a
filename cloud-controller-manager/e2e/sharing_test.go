package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var (
	doListing = tap.Op("GET /v2/load_balancers")
	doLookup  = tap.Op("GET /v2/load_balancers/{id}")
)

func TestQueuedPassesShareAListing(t *testing.T) {
	const workers, waves = 8, 6
	w := doWorld(t)
	w.start(noDriftChecks)
	services := make([]*v1.Service, workers*waves)
	for i := range services {
		services[i] = w.create(fmt.Sprint("web-", i))
	}
	for _, service := range services {
		w.awaitReady(service)
	}

	// All are due at once, and only a few can have their turn.
	w.controller.Kill()
	for _, service := range services {
		w.startDeleting(service)
	}
	calls := w.callsDuring(func() {
		w.start(fmt.Sprint("--concurrent-service-syncs=", workers), "--orphan-scan-interval=0")
		for _, service := range services {
			w.awaitGone(service)
		}
	})
	assert.Less(t, len(calls.Where(doListing)), waves-1, "each wave read a listing of its own")
	assert.Less(t, len(calls.Where(doLookup)), len(services)/2)
	w.requireNothingLeft()
}

func TestSharedListingIsNeverOlderThanTheEdit(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks, "--orphan-scan-interval=0")
	services := w.serveMany("web", 8)
	web := services[0]
	w.await("a burst of passes has read a listing", func() error {
		return same(true, len(w.callsDuring(func() { w.reconcileAll(services) }).Where(doListing)) > 0)
	})

	require.NoError(t, w.Cloud.RemoveTarget(w.ctx, w.idOf(web), w.machines["node-2"].ID))
	w.update(web, annotated("example.com/edited", "once"))
	w.awaitTargets(web, "node-1", "node-2")
}

func TestPollsForAPendingFirewallReadOnlyTheState(t *testing.T) {
	w := newWorld(t, sandbox.AWSName)
	w.start(noDriftChecks)
	lift := w.inject(tap.Fault{Match: func(call tap.Call) bool { return w.words.Firewall(call) && call.Write }, Hang: true})
	web := w.create("web")
	w.awaitCondition(web, loadBalancerReady, "Synced")

	w.await("the last reads were polls of the load balancer alone", func() error {
		reads := w.Cloud.Tap().Calls().Where(tap.Op("DescribeLoadBalancers", "DescribeListeners")).Ops()
		return same([]string{"DescribeLoadBalancers", "DescribeLoadBalancers"}, reads[max(0, len(reads)-2):])
	})
	lift()
	w.awaitReady(web)
}

func TestStockControllerHearsOfManyNodesAtOnce(t *testing.T) {
	const joining = 20
	w := doWorld(t)
	port := freePort(t)
	w.start(noDriftChecks, fmt.Sprint("--secure-port=", port), "--authorization-always-allow-paths=/metrics")
	web := w.serve("web")
	metric := func(name string, labels ...string) float64 {
		found := parseScrape(w.awaitPage(fmt.Sprintf("https://127.0.0.1:%d/metrics", port), http.StatusOK)).where(name, labels...)
		require.Len(t, found, 1, name)
		return found[0].value
	}

	// The first node keeps the stock controller waiting while the others join.
	registering := w.hold(w.Cloud.Tap(), w.words.Register)
	w.addNode("first")
	registering.await()
	queued := metric("workqueue_adds_total", "name", "node")
	for i := range joining {
		w.addNode(fmt.Sprint("joining-", i))
	}
	w.await("the nodes are initialized", func() error { return w.Initialized(w.ctx) })
	assert.Less(t, metric("workqueue_adds_total", "name", "node")-queued, float64(joining/2))

	registering.release()
	w.await("all nodes are targets", func() error { return same(len(w.machines), len(w.loadBalancerOf(web).Targets)) })
}
