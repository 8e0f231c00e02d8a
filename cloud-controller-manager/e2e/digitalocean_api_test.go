package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanAmongAThousandLoadBalancers(t *testing.T) {
	w := doWorld(t)
	var onPageThree string
	for i := range 1000 {
		if lb := w.foreignLoadBalancer(fmt.Sprint("foreign-", i)); i == 450 {
			onPageThree = lb.ID
		}
	}
	w.start(noDriftChecks)

	web := w.serve("web", doSet("name", "foreign-450"))
	assert.Equal(t, onPageThree, w.idOf(web))
	assert.Empty(t, w.Cloud.Tap().Calls().Where(w.words.Create))

	assert.Equal(t, []string{"GET /v2/load_balancers/{id}"}, w.costOfAPass(web))
}

func TestDigitalOceanLoadBalancerStates(t *testing.T) {
	w := doWorld(t)
	w.doAPI().Configure(func(o *localdo.Options) { o.ProvisionTime = time.Hour })
	w.start()
	web := w.create("web", doSet("name", "shop"))

	w.subtest("provisioning is a condition", func(t *testing.T, w *world) {
		assert.Equal(t, metav1.ConditionFalse, w.awaitCondition(web, loadBalancerReady, "Provisioning").Status)
		w.addNode("node-3")
		w.awaitCondition(web, targetsSynced, "Provisioning")
		assert.Empty(t, addressOf(w.get(web)))
		assert.Empty(t, w.Cloud.Tap().Calls().Where(answeredWith(http.StatusForbidden)), "a new load balancer takes no writes")

		w.doAPI().FinishProvisioning()
		w.awaitTraffic(w.awaitReady(web), 80, "node-1", "node-2", "node-3")
		assert.Equal(t, "shop", w.doState(web).Name)
		assert.Empty(t, w.warnings(web))
	})

	w.subtest("a busy load balancer is waited for", func(t *testing.T, w *world) {
		w.doAPI().Configure(func(o *localdo.Options) { o.BusyAfterWrite = time.Hour })
		w.update(web, withPort(443, v1.ProtocolTCP))
		w.awaitCondition(web, loadBalancerReady, "Provisioning")
		require.NotEmpty(t, w.Cloud.Tap().Calls().Where(answeredWith(http.StatusForbidden)))
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")

		w.doAPI().Configure(func(o *localdo.Options) { o.BusyAfterWrite = 0 })
		w.awaitTraffic(w.awaitReady(web), 443, "node-1", "node-2", "node-3")
		assert.Empty(t, w.warnings(web))
	})

	w.subtest("an errored one is reported and kept", func(t *testing.T, w *world) {
		before := w.doState(web)
		calls := w.callsDuring(func() {
			w.doAPI().SetLoadBalancerStatus(before.ID, "errored")
			assert.Equal(t, before.IP, addressOf(w.reconcile(web)))
			w.awaitWarning(web, "LoadBalancerFailed", before.ID)
			w.doAPI().SetLoadBalancerStatus(before.ID, "active")
			w.awaitReady(web)
		})
		assert.Empty(t, calls.Writes())
	})

	w.subtest("a full quota is named, and harms no other Service", func(t *testing.T, w *world) {
		w.doAPI().Configure(func(o *localdo.Options) { o.ProvisionTime, o.MaxLoadBalancers = 0, 1 })
		before, rules := w.doState(web), w.nodeRules()
		second := w.create("second")
		w.awaitWarning(second, "QuotaExceeded", "limit of 1")
		assert.Equal(t, before, w.doState(web))
		assert.Equal(t, rules, w.nodeRules())
		w.addNode("node-4")
		w.awaitTraffic(w.change(web, withPort(8080, v1.ProtocolTCP)), 8080, "node-1", "node-2", "node-3", "node-4")
		assert.NotContains(t, fmt.Sprint(w.warnings(web)), "QuotaExceeded")

		w.remove(web)
		w.awaitReady(second)
	})
}

func TestDigitalOceanUndocumentedAnswers(t *testing.T) {
	w := doWorld(t)
	w.doAPI().Configure(func(o *localdo.Options) { o.DropNetworkOptions, o.UniqueNames, o.FilterLists = true, true, true })
	w.start(noDriftChecks)

	w.subtest("a setting that is dropped in silence is not sent again", func(_ *testing.T, w *world) {
		web := w.change(w.serve("dropped", doSet("name", "unique"), doSet("enable-proxy-protocol", "true")))
		w.awaitWarning(web, "Caveat", "did not apply the change of PROXY protocol")
		w.requireSettled(web)
		w.awaitTraffic(w.change(web, onPorts(443)), 443, "node-1", "node-2")
	})

	w.subtest("droplets over a limit are named", func(_ *testing.T, w *world) {
		w.doAPI().Configure(func(o *localdo.Options) { o.MaxDropletsPerLoadBalancer = 1 })
		web := w.create("limited")
		w.awaitWarning(web, "TargetsFailed", "node-2", "at most 1")
		w.awaitTraffic(web, 80, "node-1")
	})
}

// This test waits for the minute to turn: nothing less shows that the limit is kept.
func TestDigitalOceanStaysWithinTheRealRateLimits(t *testing.T) {
	const perMinute = 250
	w := doWorld(t)
	w.doAPI().Configure(func(o *localdo.Options) { o.RateLimits = localdo.RealRateLimits })
	services := make([]*v1.Service, perMinute/2)
	for i := range services {
		services[i] = w.create(fmt.Sprint("web-", i), doSet("name", fmt.Sprint("web-", i)))
	}
	w.start()

	// The pause after the last allowed call takes most of one wait's patience.
	for _, count := range []int{perMinute / 2, perMinute, perMinute + 1} {
		w.await(fmt.Sprint(count, " calls have been made"), func() error { return same(true, len(w.Cloud.Tap().Calls()) >= count) })
	}
	for _, service := range services {
		w.awaitReady(service)
	}
	assert.Empty(t, w.Cloud.Tap().Calls().Where(answeredWith(http.StatusTooManyRequests)))
}

func TestDigitalOceanChecksForDriftUnderTheRealRateLimits(t *testing.T) {
	w := doWorld(t)
	w.doAPI().Configure(func(o *localdo.Options) { o.RateLimits = localdo.RealRateLimits })
	w.start("--drift-interval=1s")
	web := w.serve("web")

	require.NoError(t, w.Cloud.RemoveTarget(w.ctx, w.idOf(web), w.machines["node-1"].ID))
	w.awaitTargets(web, "node-1", "node-2")
}

func TestDigitalOceanHonoursRetryAfter(t *testing.T) {
	w := doWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web")
	w.doAPI().Configure(func(o *localdo.Options) {
		o.RateLimits = []localdo.RateLimit{{Requests: 10, Window: 5 * time.Second}, localdo.RealRateLimits[1]}
	})

	var refused tap.Calls
	w.await("a pass has met the limit", func() error {
		// Another program uses up the token's allowance.
		for err := error(nil); err == nil; {
			_, _, err = w.doAPI().Client().Account.Get(w.ctx)
		}
		calls := w.callsDuring(func() { w.change(web) })
		refused = calls.Where(answeredWith(http.StatusTooManyRequests))
		return same(true, len(refused) > 0)
	})
	assert.Len(t, refused, 1, "it came back too early")
	assert.Empty(t, w.warnings(web))
}
