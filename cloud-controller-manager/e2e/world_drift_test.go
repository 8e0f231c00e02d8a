package e2e

import (
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	quickDrift = "--drift-interval=300ms"
	// noDriftChecks keeps a sweep out of counted calls, and from mending what a pass should.
	noDriftChecks = "--drift-interval=1h"
)

// awaitSweeps waits for drift checks, which show as one firewall read made again and again.
func (w *world) awaitSweeps(count int) {
	w.t.Helper()
	before := len(w.Cloud.Tap().Calls())
	w.await("drift checks have run", func() error {
		repeats, most := map[tap.Call]int{}, 0
		for _, call := range w.Cloud.Tap().Calls()[before:].Where(w.words.Firewall) {
			repeats[call]++
			most = max(most, repeats[call])
		}
		return same(true, most > count)
	})
}

// oneSweepAfter does damage just as a drift check begins, and lets no other begin until resume.
func (w *world) oneSweepAfter(damage func() error) (resume func()) {
	w.t.Helper()
	// A drift check begins by reading the nodes' firewall.
	var group string
	if w.Cloud.Name() == sandbox.AWSName {
		group = w.awsNodeGroup()
	}
	begins := func(call tap.Call) bool {
		return w.words.Firewall(call) && !call.Write && strings.Contains(call.Body, group)
	}

	var begun atomic.Bool
	first := w.hold(w.Cloud.Tap(), func(call tap.Call) bool { return begins(call) && !begun.Swap(true) })
	resume = w.inject(tap.Fault{Hang: true, Match: begins, Abandoned: func() { w.t.Error("one drift check did not lead to the repair") }})
	first.await()
	require.NoError(w.t, damage())
	first.release()
	return resume
}
