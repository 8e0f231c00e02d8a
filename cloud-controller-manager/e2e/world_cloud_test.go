package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// Clients on the internet. Like all addresses in the sandbox, they are only names.
var (
	someone  = netip.MustParseAddr("198.51.100.7")
	stranger = netip.MustParseAddr("203.0.113.9")
)

const someonesRange = "198.51.100.0/24"

func (w *world) loadBalancers() []sandbox.LoadBalancer {
	w.t.Helper()
	all, err := w.Cloud.LoadBalancers(w.ctx)
	require.NoError(w.t, err)
	return all
}

func (w *world) loadBalancer(id string) sandbox.LoadBalancer {
	w.t.Helper()
	all := w.loadBalancers()
	i := slices.IndexFunc(all, func(lb sandbox.LoadBalancer) bool { return lb.ID == id })
	require.GreaterOrEqual(w.t, i, 0, "load balancer %q does not exist", id)
	return all[i]
}

func (w *world) loadBalancerOf(service *v1.Service) sandbox.LoadBalancer {
	w.t.Helper()
	return w.loadBalancer(w.idOf(service))
}

// foreignLoadBalancer makes one that no Service owns.
func (w *world) foreignLoadBalancer(name string) sandbox.LoadBalancer {
	w.t.Helper()
	lb, err := w.Cloud.AddLoadBalancer(w.ctx, name)
	require.NoError(w.t, err)
	return lb
}

// awaitTargets waits until exactly these nodes are the Service's targets.
func (w *world) awaitTargets(service *v1.Service, nodes ...string) {
	w.t.Helper()
	var want []string
	for _, node := range nodes {
		want = append(want, w.machines[node].ID)
	}
	slices.Sort(want)
	w.await(fmt.Sprintf("the targets of %s are %v", service.Name, nodes), func() error { return same(want, w.loadBalancerOf(service).Targets) })
}

// fetch sends one request through the Service's address, and returns the node that answered.
func (w *world) fetch(service *v1.Service, from netip.Addr, port int) (string, error) {
	body, err := w.Cloud.Network().Get(w.ctx, network.Flow{From: from, To: addressOf(service), Port: port}, "/")
	if err != nil {
		return "", err
	}
	node, ok := strings.CutPrefix(strings.TrimSpace(body), service.Namespace+"/"+service.Name+" on ")
	if !ok {
		return "", fmt.Errorf("answered by %q", body)
	}
	return node, nil
}

// probeAfterEachWrite sends a request to the port whenever the cloud has changed,
// until the function that it returns checks that all were answered.
func (w *world) probeAfterEachWrite(service *v1.Service, port int) (requireUnbroken func()) {
	var mu sync.Mutex
	var outcomes []error
	over := false
	w.Cloud.Tap().Observe(func(call tap.Call) {
		mu.Lock()
		defer mu.Unlock()
		if call.Write && !over {
			_, err := w.fetch(service, someone, port)
			if err != nil {
				err = fmt.Errorf("after %s: %w", call.Op, err)
			}
			outcomes = append(outcomes, err)
		}
	})
	return func() {
		w.t.Helper()
		mu.Lock()
		defer mu.Unlock()
		over = true
		require.NotEmpty(w.t, outcomes)
		require.NoError(w.t, errors.Join(outcomes...))
	}
}

// awaitTraffic waits until requests to the port are answered by exactly these nodes.
func (w *world) awaitTraffic(service *v1.Service, port int, nodes ...string) {
	w.t.Helper()
	w.await(fmt.Sprintf("port %d of %s is answered by %v", port, service.Name, nodes), func() error {
		service = w.get(service)
		answered := map[string]bool{}
		for range 2 * max(len(nodes), len(w.machines)) {
			node, err := w.fetch(service, someone, port)
			if err != nil {
				return err
			}
			answered[node] = true
		}
		return same(slices.Sorted(slices.Values(nodes)), slices.Sorted(maps.Keys(answered)))
	})
}

func (w *world) nodeRules() []string {
	w.t.Helper()
	rules, err := w.Cloud.NodeRules(w.ctx)
	require.NoError(w.t, err)
	return rules
}

func (w *world) leftovers() []string {
	w.t.Helper()
	left, err := w.Cloud.Leftovers(w.ctx)
	require.NoError(w.t, err)
	return left
}

// requireRestricted shows that port 80 admits someone, and no stranger.
func (w *world) requireRestricted(service *v1.Service) {
	w.t.Helper()
	w.awaitTraffic(service, 80, "node-1", "node-2")
	_, err := w.fetch(w.get(service), stranger, 80)
	require.Error(w.t, err, "%s is open", service.Name)
}

func (w *world) requireNothingLeft() {
	w.t.Helper()
	require.Empty(w.t, w.leftovers())
}

// callsDuring returns the cloud calls made while do runs.
func (w *world) callsDuring(do func()) tap.Calls {
	before := len(w.Cloud.Tap().Calls())
	do()
	return w.Cloud.Tap().Calls()[before:]
}

// costOfAPass returns the calls of a pass, sorted. It waits for three passes in a
// row to agree, since what a start reads once, or a pass for the nodes, can fall in between.
func (w *world) costOfAPass(service *v1.Service) (ops []string) {
	w.t.Helper()
	agreeing := 0
	w.await("passes cost the same", func() error {
		latest := slices.Sorted(slices.Values(w.callsDuring(func() { w.reconcile(service) }).Ops()))
		if agreeing++; !slices.Equal(ops, latest) {
			ops, agreeing = latest, 1
		}
		return same(3, agreeing)
	})
	return ops
}

// requireSettled shows that another pass reads the cloud and writes nothing to it.
func (w *world) requireSettled(service *v1.Service) {
	w.t.Helper()
	calls := w.callsDuring(func() { w.reconcile(service) })
	require.NotEmpty(w.t, calls, "the pass did not look at the cloud")
	require.Empty(w.t, calls.Writes())
}

func (w *world) loadBalancerIDs() []string {
	w.t.Helper()
	var ids []string
	for _, lb := range w.loadBalancers() {
		ids = append(ids, lb.ID)
	}
	return ids
}
