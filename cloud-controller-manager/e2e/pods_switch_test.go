package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestTargetTypeSwitchesOnlyOnceThePortsAreOpen(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	app.run("a", podSpec{})
	w.podAwaitTraffic(addressOf(web), 80, "a:8080")
	ofPods := w.awsTargetGroup(web, 80)

	lift := w.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Refuse: denial})
	w.reconcile(web, awsSet("nlb-target-type", "instance"))
	w.awaitCondition(web, firewallSynced, "FirewallFailed")
	assert.Equal(t, ofPods, w.awsTargetGroup(web, 80))

	// The group that is still in service goes on following its pods.
	app.run("b", podSpec{})
	app.terminate("a")
	app.awaitTargets(ofPods, "b:8080")
	w.podAwaitTraffic(addressOf(web), 80, "b:8080")

	lift()
	w.awaitReady(web)
	w.awaitTraffic(web, 80, "node-1", "node-2")
	w.remove(web)
	w.requireNothingLeft()
}
