package digitalocean

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

func TestDigitalOceanOneServicesSizeAffectsNoOther(t *testing.T) {
	w := harness.DOWorld(t)
	w.Start(harness.NoDriftChecks)
	var ports []int32
	for i := range int32(36) {
		ports = append(ports, 1000+i)
	}
	huge := w.Create("huge", harness.OnPorts(ports...), harness.WithSourceRanges(append(harness.Ranges(499), harness.SomeonesRange)...))
	w.Await("its pass has run", func() error { return harness.Same(true, harness.HasAllConditions(w.Get(huge))) })

	web := w.Serve("web")
	w.AwaitTraffic(web, 80, "node-1", "node-2")
	w.AwaitTraffic(huge, 1035, "node-1", "node-2")
	w.Restart()
	w.Remove(web)
	assert.False(t, doAdmits(w, 80, harness.Someone))
	w.Remove(huge)
	w.RequireNoTrace()
}
