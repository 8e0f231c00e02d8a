package loadbalancer

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// unreachedCloud is for passes that fail before they come to the cloud.
type unreachedCloud struct{ reconcile.Cloud }

func (unreachedCloud) Conventions() reconcile.Conventions { return reconcile.Conventions{} }

// failingPasses returns a controller with one Service. Each pass makes one request, which fails.
func failingPasses(t *testing.T) (*Controller, *v1.Service, *fake.Clientset) {
	web := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}}
	web.Spec.Type = v1.ServiceTypeLoadBalancer
	services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	require.NoError(t, services.Add(web))
	client := &fake.Clientset{}
	client.AddReactor("list", "services", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("outage")
	})
	c := New(reconcile.New(reconcile.Config{
		Scope: reconcile.Scope{Classless: true}, Cloud: unreachedCloud{}, Client: client, Services: corelisters.NewServiceLister(services),
	}), time.Hour)
	t.Cleanup(c.shutDown)
	return c, web, client
}

func TestRetriesSlowToOneEveryThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, web, client := failingPasses(t)
		want := []time.Duration{0, 1, 2, 4, 8, 16, 30, 30, 30}
		var seconds []time.Duration
		c.enqueue(web, reconcile.FollowUp)
		for range want {
			last := time.Now()
			serveNext(t, c)
			seconds = append(seconds, time.Since(last)/time.Second)
		}
		assert.Equal(t, want, seconds)
		assert.Len(t, client.Actions(), len(want), "each turn was a pass")
	})
}

func TestWorkersDoNotWaitForTheNextBurstOfNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, web, client := failingPasses(t)
		start := time.Now()
		c.enqueue(web, reconcile.NodesChanged)
		c.nodes.touch()
		serveNext(t, c)
		assert.Zero(t, time.Since(start))
		assert.Len(t, client.Actions(), 1)
		c.nodes.wait(t.Context())
	})
}

func TestAPassThatLeavesNothingUndoneCancelsOnlyEarlierPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, web, _ := failingPasses(t)
		now := time.Now()
		earlier, later := reconcile.Result{Ended: now.Add(-time.Second)}, reconcile.Result{Ended: now.Add(time.Second)}

		c.poll(web, reconcile.Result{Ended: now})
		c.cancelPoll(web.UID, earlier)
		assert.True(t, c.isPending(web.UID), "the poll is a later pass's")
		c.cancelPoll(web.UID, later)
		assert.Empty(t, c.pending)

		c.poll(web, reconcile.Result{Ended: now})
		c.followUp(web, now.Add(time.Minute))
		c.cancelPoll(web.UID, later)
		assert.True(t, c.isPending(web.UID), "a retry has taken the poll's place")
	})
}

func TestOnlyANodeThatJoinsAfterACalmIsServedAtOnce(t *testing.T) {
	const join, leave, moment = true, false, 100 * time.Millisecond
	for name, test := range map[string]struct {
		changes []bool
		gap     time.Duration
		want    []time.Duration
	}{
		"one joins":               {[]bool{join}, 0, []time.Duration{0, time.Second}},
		"one is replaced":         {[]bool{leave, join}, moment, []time.Duration{moment + time.Second}},
		"fifty join":              {slices.Repeat([]bool{join}, 50), moment, []time.Duration{0, 49*moment + time.Second}},
		"they join now and again": {[]bool{join, join}, 2 * time.Second, []time.Duration{0, time.Second, 3 * time.Second}},
		"they join far apart":     {[]bool{join, join}, time.Minute, []time.Duration{0, time.Second, time.Minute, time.Minute + time.Second}},
		"constant churn":          {slices.Repeat([]bool{join}, 30), 7 * moment, []time.Duration{0, 100 * moment, 205 * moment}},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, _, _ := failingPasses(t)
			start, passes := time.Now(), make(chan []time.Duration)
			go func() {
				var at []time.Duration
				for key, ended := c.queue.Get(); !ended; key, ended = c.queue.Get() {
					at = append(at, time.Since(start))
					c.queue.Done(key)
				}
				passes <- at
			}()
			for _, joins := range test.changes {
				c.nodeChanged(joins)
				time.Sleep(test.gap)
			}
			time.Sleep(time.Minute)
			c.queue.ShutDown()
			assert.Equal(t, test.want, <-passes, name)
		})
	}
}

func TestARetryWaitsForItsTurnBehindAnotherTrigger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, web, _ := failingPasses(t)
		c.probes.refused(keyOf(web), "quota")
		c.probes.refused(key{uid: "other"}, "quota")
		require.Zero(t, c.probes.turn("other"))

		c.followUp(web, time.Now())
		c.enqueue(web, reconcile.NodesChanged)
		trigger, due := c.take(web)
		assert.True(t, due)
		assert.Equal(t, reconcile.NodesChanged, trigger)

		time.Sleep(time.Second)
		trigger, due = c.take(web)
		assert.True(t, due)
		assert.Equal(t, reconcile.FollowUp, trigger)
	})
}

func serveNext(t *testing.T, c *Controller) {
	t.Helper()
	key, shutDown := c.queue.Get()
	require.False(t, shutDown)
	defer c.queue.Done(key)
	c.serve(t.Context(), key)
}
