package reconcile

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

func TestHealthPollsBackOffToTheDriftCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c servingCache
		delays := func(after time.Duration) (all []time.Duration) {
			waiting := serving.Verdict{Awaited: []serving.Awaited{{After: after}}}
			for at := c.nextPoll(waiting, 5*time.Minute); !at.IsZero(); at = c.nextPoll(waiting, 5*time.Minute) {
				all = append(all, time.Until(at))
				time.Sleep(time.Second)
				assert.Equal(t, at, c.nextPoll(waiting, 5*time.Minute), "another verdict does not put it off")
				time.Sleep(time.Until(at))
				assert.True(t, c.takePoll())
				assert.False(t, c.takePoll())
			}
			return all
		}
		assert.Equal(t, []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute, 4 * time.Minute}, delays(30*time.Second))
		assert.Zero(t, c.nextPoll(serving.Verdict{}, 5*time.Minute))
		assert.Empty(t, delays(30*time.Second), "endpoints that come and go start no new polls")

		c.nextPoll(serving.Verdict{Settled: true}, 5*time.Minute)
		assert.Empty(t, delays(5*time.Minute))
		assert.Equal(t, quickestHealthPoll, delays(0)[0])
	})
}

func TestAnAnswerOutlastsAPendingCheckButNoEdit(t *testing.T) {
	var c servingCache
	service, pending := &v1.Service{}, serving.Finding{Status: metav1.ConditionUnknown, Pending: true}
	service.Status.Conditions = []metav1.Condition{{Type: serving.Condition, Status: metav1.ConditionTrue}}
	assert.Empty(t, c.patch(service, pending), "a restart")
	service.Finalizers = []string{stockFinalizer}
	assert.Empty(t, c.patch(service, pending), "it asks for the same")

	service.Spec.Ports = []v1.ServicePort{{Port: 81}}
	assert.Len(t, c.patch(service, pending), 1, "an edit")
	assert.Len(t, c.patch(service, pending), 1, "that write has failed")

	assert.Empty(t, c.patch(service, serving.Finding{Status: metav1.ConditionTrue}))
	assert.Empty(t, c.patch(service, pending), "a node joins")
}

// withHealthyPool gives a Service that has just had a pass.
func withHealthyPool(t *testing.T, test func(*testing.T, *Reconciler, *v1.Service, *passCache)) {
	synctest.Test(t, func(t *testing.T) {
		r, service := &Reconciler{}, &v1.Service{ObjectMeta: metav1.ObjectMeta{UID: "web"}}
		r.Serving, r.caches.byUID = &Serving{DriftInterval: 4 * time.Minute}, map[types.UID]*passCache{}
		cache, targets := r.caches.of(service.UID), serving.Targets{At: time.Now(), Healthy: 1}
		cache.visited, cache.serving.observed = true, &serving.Observed{Paths: []serving.Path{
			{Pool: serving.Pool{ID: "checked", Checked: true, Targets: targets}},
			{Pool: serving.Pool{ID: "unchecked", Targets: targets}},
			{Pool: serving.Pool{ID: "unread", Checked: true}},
		}}
		test(t, r, service, cache)
	})
}

func TestOneReadMakesUpForSkippedDriftChecks(t *testing.T) {
	withHealthyPool(t, func(t *testing.T, r *Reconciler, service *v1.Service, cache *passCache) {
		r.NoteSkipped(service)
		at, _ := cache.serving.nextRefresh(r.Serving.DriftInterval)
		assert.Equal(t, 6*time.Minute, time.Until(at))
		assert.Empty(t, r.takeDuePoll(service))

		time.Sleep(time.Until(at))
		due := r.takeDuePoll(service)
		assert.Len(t, due, 1)
		assert.Contains(t, due, "checked")

		time.Sleep(time.Hour)
		assert.Empty(t, r.takeDuePoll(service), "age alone is no reason, or a slow drift check would cost calls")
		r.NoteSkipped(service)
		assert.Len(t, r.takeDuePoll(service), 1)
	})
}

func TestAPollDoesNotUndoAPass(t *testing.T) {
	withHealthyPool(t, func(t *testing.T, r *Reconciler, service *v1.Service, cache *passCache) {
		cache.lastPass = time.Now().Add(2 * time.Second)
		healthyAfter := func(began time.Duration) int {
			assert.True(t, r.noteHealth(service, map[string]serving.Targets{"checked": {At: time.Now().Add(began), Healthy: 2}}))
			return cache.serving.observed.Paths[0].Pool.Targets.Healthy
		}
		assert.Equal(t, 1, healthyAfter(time.Second))
		assert.Equal(t, 2, healthyAfter(3*time.Second))
	})
}
