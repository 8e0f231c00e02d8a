package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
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

func TestAWSKeepsIPv6OpenUntilItHasLeftDualStack(t *testing.T) {
	const open = "tcp/80 from ::/0"
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web", awsSet("ip-address-type", "dualstack"))

	lift := w.inject(tap.Fault{Match: tap.Op("SetIpAddressType"), Refuse: denial})
	w.reconcile(web, awsUnset("ip-address-type"))
	w.awaitCondition(web, loadBalancerReady, "LoadBalancerFailed")
	assert.Contains(t, w.awsSettings(web).Admits, open)

	lift()
	assert.NotContains(t, w.awsSettings(w.change(web)).Admits, open)
}
