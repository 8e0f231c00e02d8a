package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// refusedFinalizers are the patches that tried to add a finalizer to a terminating Service.
func refusedFinalizers(kube *tap.Tap) tap.Calls {
	return kube.Calls().Where(func(call tap.Call) bool {
		return call.Status == http.StatusUnprocessableEntity && strings.Contains(call.Body, "finalizers")
	})
}

func TestForegroundAndNamespaceDeletionLeaveNothing(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		require.NoError(t, w.Plane.StartGarbageCollector())
		kube := w.tapKubernetes()
		w.start()
		namespace := w.namespace(nil)
		services := w.serveMany("web", 110, inNamespace(namespace))
		for _, last := range []int{99, 109} {
			require.Equal(t, []string{fairleadClass}, services[last].Finalizers, "each way deletes Services with a class too")
		}

		foreground := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
		for _, service := range services[:100] {
			require.NoError(t, w.kube.CoreV1().Services(namespace).Delete(w.ctx, service.Name, foreground))
		}
		require.NoError(t, w.kube.CoreV1().Namespaces().Delete(w.ctx, namespace, metav1.DeleteOptions{}))
		for _, service := range services {
			w.awaitGone(service)
		}

		w.requireNoTrace()
		assert.Empty(t, refusedFinalizers(kube))
	})
}

func TestServiceThatLingersAfterCleanupIsLeftAlone(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		const foreign = "example.com/hold"
		kube := w.tapKubernetes()
		w.start()
		web := w.serve("web", withFinalizers(foreign))

		w.startDeleting(web)
		w.awaitFinalizers(web, foreign)
		w.requireNoTrace()

		// The stock controller takes this for a Service that lacks its finalizer.
		w.update(web, annotated("example.com/edited", "yes"))
		w.remove(w.serve("later"))
		assert.Empty(t, refusedFinalizers(kube))
		assert.Empty(t, w.warnings(web))
		w.requireNoTrace()
	})
}

func TestDeletionNeedsNeitherALoadBalancerNorAValidSpec(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		invalid := annotated(w.words.NameAnnotation, "not a name")
		neverValid := w.create("never-valid", invalid)
		services := w.serveMany("web", 4)
		w.awaitCondition(neverValid, loadBalancerReady, "InvalidConfiguration")

		w.controller.Kill()
		for _, service := range services[:2] {
			require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(service)))
		}
		for _, service := range services[2:] {
			w.update(service, invalid, annotated(claimKey, "{"))
		}
		services = append(services, neverValid)
		for _, service := range services {
			w.startDeleting(service)
		}
		calls := w.callsDuring(func() {
			w.start()
			for _, service := range services {
				w.awaitGone(service)
			}
		})
		assert.Empty(t, calls.Where(w.words.Create))
		w.requireNoTrace()
	})
}

func TestDeletionDuringCreationLeavesNothing(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.start()

		held := w.hold(w.Cloud.Tap(), w.words.Create)
		inFlight := w.create("in-flight")
		held.await()
		w.startDeleting(inFlight)
		held.release()
		w.awaitGone(inFlight)
		w.requireNoTrace()

		// The load balancer comes to exist, but nothing records it.
		var created atomic.Bool
		lose := w.inject(tap.Fault{LoseReply: true, Match: func(call tap.Call) bool { return w.words.Create(call) && !created.Swap(true) }})
		blind := w.inject(tap.Fault{Refuse: outage, Match: func(tap.Call) bool { return created.Load() }})
		unrecorded := w.create("unrecorded")
		w.awaitWarning(unrecorded, "LoadBalancerFailed", "create the load balancer")
		w.controller.Kill()
		w.startDeleting(unrecorded)
		lose()
		blind()
		w.start()
		w.awaitGone(unrecorded)
		w.requireNoTrace()

		w.inject(tap.Fault{Match: w.words.Create, Refuse: &tap.Refusal{
			Status: http.StatusUnprocessableEntity, Code: "TooManyLoadBalancers", Message: "the limit of load balancers is reached",
		}})
		overQuota := w.create("over-quota")
		w.awaitWarning(overQuota, "QuotaExceeded", "limit of load balancers")
		w.remove(overQuota)
		w.requireNoTrace()
	})
}

func TestRefusalsAreNeverTakenForAbsence(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		services := w.serveMany("web", 3)
		live, doomed := services[2], services[:2]
		id := w.idOf(live)

		var lift func()
		for i, fault := range []tap.Fault{
			{Refuse: &tap.Refusal{Status: http.StatusForbidden, Code: "AccessDenied", Message: "reads are denied"}},
			{Refuse: &tap.Refusal{Status: http.StatusTooManyRequests, Code: "Throttling", Message: "slow down"}},
			{Refuse: &tap.Refusal{Status: http.StatusForbidden, Code: "AccessDenied", Message: "writes are denied"},
				Match: func(call tap.Call) bool { return call.Write }},
		} {
			next := w.inject(fault)
			if lift != nil {
				lift()
			}
			lift = next
			for _, service := range doomed {
				w.startDeleting(service)
				w.update(service, annotated("example.com/round", fmt.Sprint(i)))
			}
			w.reconcile(live)
			for _, service := range doomed {
				w.await("the refusal shows on "+service.Name, func() error {
					return same(true, strings.Contains(fmt.Sprint(w.get(service).Status.Conditions), fault.Refuse.Message))
				})
			}
			require.Len(t, w.loadBalancers(), len(services))
			require.Equal(t, addressOf(live), addressOf(w.get(live)))
		}

		lift()
		for _, service := range doomed {
			w.awaitGone(service)
		}
		assert.Equal(t, []string{id}, w.loadBalancerIDs())
		assert.Len(t, w.Cloud.Tap().Calls().Where(w.words.Create), len(services))
	})
}

func TestForcedOffFinalizer(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		services := w.serveMany("web", 2)

		// On a live Service it comes back.
		for _, service := range services {
			w.update(service, withFinalizers())
			w.awaitFinalizers(service, service.Finalizers...)
		}

		// A deletion that has begun is finished, and holds up no successor.
		ids := w.loadBalancerIDs()
		lift := w.inject(tap.Fault{Refuse: outage, Match: func(call tap.Call) bool {
			return call.Write && slices.Contains(ids, call.Resource)
		}})
		for _, service := range services {
			w.startDeleting(service)
			w.awaitCondition(service, loadBalancerReady, "LoadBalancerFailed")
			w.forceOut(service)
		}
		successor := w.serve(services[0].Name)
		lift()
		id := w.idOf(successor)
		w.await("only the successor is left", func() error {
			return same([][]string{{id}, {"default/" + successor.Name}}, [][]string{w.loadBalancerIDs(), w.claimHolders()})
		})

		// Behind the controller's back it leaves an orphan, which keeps its claim and can be adopted.
		w.controller.Kill()
		w.forceOut(successor)
		w.start()
		assert.Equal(t, []string{"default/" + successor.Name}, w.claimHolders())
		heir := w.serve("heir", annotated(w.words.IDAnnotation, id), annotated(policyKey, "Delete"))
		assert.Equal(t, addressOf(successor), addressOf(heir))
		w.remove(heir)
		assert.Empty(t, w.loadBalancers())
		assert.Empty(t, w.claimHolders())
	})
}
