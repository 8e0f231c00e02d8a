package e2e

import (
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// heldCalls are calls that a tap keeps waiting.
type heldCalls struct {
	w       *world
	count   atomic.Int64
	release func()
}

func (w *world) hold(t *tap.Tap, match func(tap.Call) bool) *heldCalls {
	held := &heldCalls{w: w}
	held.release = t.Inject(tap.Fault{Hang: true, Match: func(call tap.Call) bool { return match(call) && held.count.Add(1) > 0 }})
	w.t.Cleanup(held.release)
	return held
}

func (h *heldCalls) await() {
	h.w.t.Helper()
	h.w.await("a call is being held", func() error { return same(true, h.count.Load() > 0) })
}

// tapKubernetes passes the Kubernetes calls of controllers that start from now on through a tap.
func (w *world) tapKubernetes() *tap.Tap {
	w.t.Helper()
	kube := &tap.Tap{}
	kubeconfig, _, err := w.Plane.Proxy(kube, "fairlead", "system:masters")
	require.NoError(w.t, err)
	w.extra.Args = append(w.extra.Args, "--kubeconfig="+kubeconfig)
	return kube
}

// interrupt runs end after the next matching cloud call has taken effect, and before its reply.
func (w *world) interrupt(match func(tap.Call) bool, end func()) {
	var once sync.Once
	w.Cloud.Tap().Observe(func(call tap.Call) {
		if match(call) {
			once.Do(end)
		}
	})
}

// inject adds a fault to the cloud, for the rest of the test unless it is lifted.
func (w *world) inject(fault tap.Fault) (lift func()) {
	lift = w.Cloud.Tap().Inject(fault)
	w.t.Cleanup(lift)
	return lift
}

func answeredWith(status int) func(tap.Call) bool {
	return func(call tap.Call) bool { return call.Status == status }
}
