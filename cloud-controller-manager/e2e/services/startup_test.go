package services

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestChangesDoNotWaitForTheChecksAfterARestart(t *testing.T) {
	w := harness.NewWorld(t, sandbox.AWSName)
	w.Start(harness.NoDriftChecks, "--concurrent-service-syncs=1")
	web := w.Serve("web")
	w.Controller.Kill()

	var checking, givenUp atomic.Bool
	w.Inject(tap.Fault{
		Hang: true, Times: 1, Abandoned: func() { givenUp.Store(true) },
		Match: func(call tap.Call) bool { return call.Op == "DescribeListeners" && !checking.Swap(true) },
	})
	w.Start()
	w.Await("the check of web hangs", func() error { return harness.Same(true, checking.Load()) })

	w.Serve("new")
	assert.False(t, givenUp.Load(), "a new Service waited for another's check")

	w.JoinNode("node-3")
	w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
	assert.NotContains(t, w.Log(), "no reply", "a node waited until the check had failed")
}
