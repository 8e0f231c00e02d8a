package endpoints

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// twoOwners is a new process, in which a gated pod is the target of "a" and of "b".
type twoOwners struct {
	*Watcher
	t      *testing.T
	client *fake.Clientset
	bGone  atomic.Bool
}

func newTwoOwners(t *testing.T) *twoOwners {
	client := fake.NewSimpleClientset(newPod(kinds{Gate}, kinds{v1.ContainersReady}), newSlice(discoveryv1.EndpointConditions{Ready: new(false)}))
	o := &twoOwners{Watcher: NewWatcher(t.Context(), client, nil), t: t, client: client}
	o.AddOwners(func(cache.ObjectName) []types.UID {
		if o.bGone.Load() {
			return []types.UID{"a"}
		}
		return []types.UID{"a", "b"}
	})
	_, err := o.Resolve(t.Context(), web)
	require.NoError(t, err)
	return o
}

func (o *twoOwners) report(owner types.UID, healthy map[model.Pod]bool) {
	require.NoError(o.t, o.ReportHealth(o.t.Context(), owner, healthy))
}

func (o *twoOwners) opened() bool {
	return slices.ContainsFunc(o.client.Actions(), func(a clienttesting.Action) bool { return a.Matches("patch", "pods") })
}

func TestGateWaitsForAnOwnerThatHasNotReported(t *testing.T) {
	well := map[model.Pod]bool{webPod: true}
	for name, then := range map[string]func(*twoOwners){
		"it finds the pod healthy": func(o *twoOwners) { o.report("b", well) },
		"it has no port there":     func(o *twoOwners) { o.report("b", map[model.Pod]bool{}) },
		"it has no say":            func(o *twoOwners) { o.report("b", nil) },
		"it lets go":               func(o *twoOwners) { require.NoError(o.t, o.Release(o.t.Context(), "b")) },
		"it goes without a word":   func(o *twoOwners) { o.bGone.Store(true) },
		"it goes after the other": func(o *twoOwners) {
			require.NoError(o.t, o.Release(o.t.Context(), "a"))
			require.False(o.t, o.opened())
			o.bGone.Store(true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newTwoOwners(t)
			o.report("a", well)
			require.False(t, o.opened())
			then(o)
			assert.Eventually(t, o.opened, time.Minute, 10*time.Millisecond)
		})
	}
}

func TestAReportFromBeforeThePodCameDoesNotOpenItsGate(t *testing.T) {
	for opens, earlier := range map[bool]map[model.Pod]bool{false: {}, true: nil} {
		o := newTwoOwners(t)
		o.report("b", earlier)
		o.changed(cache.NewObjectName("shop", "web"))
		o.report("a", map[model.Pod]bool{webPod: true})
		assert.Equal(t, opens, o.opened())
	}
}
