package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestManyNodesJoinUnderManyServices(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		const services, joining = 200, 50
		if w.Cloud.Name() == sandbox.AWSName {
			w.awsQuotas(localaws.Quotas{LoadBalancers: services})
		}
		w.start(noDriftChecks)
		w.serveMany("web", services)
		complete := func() int {
			return len(slices.DeleteFunc(w.loadBalancers(), func(lb sandbox.LoadBalancer) bool { return len(lb.Targets) != len(w.machines) }))
		}

		// Whichever load balancer comes first never answers.
		var slow string
		release := w.inject(tap.Fault{
			Hang: true,
			Match: func(call tap.Call) bool {
				if w.words.Register(call) {
					slow = cmp.Or(slow, call.Resource)
				}
				return w.words.Register(call) && call.Resource == slow
			},
			Abandoned: func() {
				assert.NotEmpty(t, w.Cloud.Tap().Calls().Where(w.words.Register), "the others waited until the slow call was given up")
			},
		})
		w.Cloud.Tap().Reset()
		calls := w.callsDuring(func() {
			var names []string
			for i := range joining {
				name := fmt.Sprint("joining-", i)
				machine, err := w.Cloud.AddMachine(w.ctx, w.ID, name, w.Proxy.Node(name))
				require.NoError(t, err)
				names, w.machines[name] = append(names, name), machine
			}
			var joins sync.WaitGroup
			for _, name := range names {
				joins.Go(func() { assert.NoError(t, w.Join(w.ctx, name, w.machines[name])) })
			}
			joins.Wait()

			w.await("all others have their targets", func() error { return same(services-1, complete()) })
			release()
			w.await("all have their targets", func() error { return same(services, complete()) })
			w.await("the nodes are initialized", func() error { return w.Initialized(w.ctx) })
		})

		writes := map[string]int{}
		for _, call := range calls.Writes() {
			writes[call.Resource]++
			assert.LessOrEqual(t, writes[call.Resource], 3, call.Op)
		}
		assert.Len(t, writes, services)
	})
}

func TestNoLoadBalancerWaitsForASlowOne(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		// The stock controller, with one worker, would take them in turn.
		w.start(noDriftChecks, "--concurrent-service-syncs=1")
		services := w.serveMany("web", 6)

		// All are slow, so no order of work can hide a wait.
		var mu sync.Mutex
		called := sets.New[string]()
		release := w.inject(tap.Fault{
			Hang: true,
			Match: func(call tap.Call) bool {
				mu.Lock()
				defer mu.Unlock()
				if w.words.Register(call) {
					called.Insert(call.Resource)
				}
				return w.words.Register(call)
			},
			Abandoned: func() { t.Error("a slow call was given up before all the others were made") },
		})
		w.addNode("node-3")
		w.await("every load balancer has a call under way", func() error {
			mu.Lock()
			defer mu.Unlock()
			return same(len(services), called.Len())
		})
		release()
		for _, service := range services {
			w.awaitTargets(service, "node-1", "node-2", "node-3")
		}
	})
}

func TestForeignLoadBalancersCostNoCalls(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start(noDriftChecks)
		web := w.serve("web")
		cost := func() []string {
			w.restart()
			return w.costOfAPass(web)
		}

		alone := cost()
		require.NotEmpty(t, alone)
		for i := range 450 {
			w.foreignLoadBalancer(fmt.Sprint("foreign-", i))
		}
		assert.ElementsMatch(t, alone, cost())
	})
}

func TestNeededPortsStayOpenWhileServicesChurnAndCachesLag(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		kubeconfig, lag, err := w.Plane.Proxy(&tap.Tap{}, "fairlead", "system:masters")
		require.NoError(t, err)
		w.start("--kubeconfig=" + kubeconfig)
		lag(300 * time.Millisecond)
		// These race to create the group that all share.
		steady := w.serveMany("steady", 2)[0]
		w.awaitTraffic(steady, 80, "node-1", "node-2")
		rules := w.nodeRules()

		requireUnbroken := w.probeAfterEachWrite(steady, 80)
		var old []*v1.Service
		for round := range int32(3) {
			for _, service := range old {
				w.startDeleting(service)
			}
			old = w.serveMany(fmt.Sprint("round-", round), 4, onPorts(80, 8000+round))
			for _, service := range old {
				w.awaitTraffic(service, int(8000+round), "node-1", "node-2")
			}
		}
		w.remove(old...)
		w.await("only the steady Services' rules are left", func() error { return same(rules, w.nodeRules()) })
		requireUnbroken()
		assert.Len(t, w.Cloud.Tap().Calls().Where(createsSharedGroup), 1, "one group, not two")
	})
}

// createsSharedGroup matches DigitalOcean's firewall, and AWS's backend group.
func createsSharedGroup(call tap.Call) bool {
	return call.Op == "POST /v2/firewalls" || call.Op == "CreateSecurityGroup" && strings.Contains(call.Body, "k8s-fairlead-blue-")
}
