package e2e

import "github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"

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
