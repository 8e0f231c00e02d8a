package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Another controller's Service that names no load balancer could be using any that exists.
func TestDigitalOceanFirewallForgetsDeletedLoadBalancersBesideAnotherController(t *testing.T) {
	w := doWorld(t)
	w.start()
	w.controller.Kill()
	w.create("foreign", onPorts(9000))
	w.start(classOnly, "--drift-interval=1s")
	deleted := w.create("deleted", ofClass(fairleadClass))
	retained := w.create("retained", ofClass(fairleadClass), annotated("fairlead.dev/deletion-policy", "Retain"))
	w.awaitReady(deleted)
	id := w.idOf(w.awaitReady(retained))
	healthCheck := w.doFromItsLoadBalancer(retained, "tcp", 10256)

	w.remove(retained, deleted)
	w.doAwaitRules(healthCheck)

	w.controller.Kill()
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, id))
	require.Contains(t, w.plan(1, classOnly).Shared.String(), "close tcp/10256 from load balancer "+id)
	w.start()
	w.doAwaitRules()
}
