package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWSClosesIPv6InThePassThatLeavesDualStack(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web", awsSet("ip-address-type", "dualstack"))
	assert.Contains(t, w.awsSettings(web).Admits, "tcp/80 from ::/0")

	w.controller.Kill()
	w.update(web, awsUnset("ip-address-type"))
	plan := w.plan(1)
	require.Contains(t, plan.of("web").String(), "close tcp/80 from ::/0")
	w.holdToPlan(plan)
}
