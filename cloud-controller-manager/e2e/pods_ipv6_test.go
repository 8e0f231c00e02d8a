package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func TestPodTargetsOverIPv6(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets, awsSet("ip-address-type", "dualstack"), func(s *v1.Service) {
		s.Spec.IPFamilies = []v1.IPFamily{v1.IPv6Protocol}
	})
	app.run("four", podSpec{})
	app.run("six", podSpec{ipv6: true})
	app.awaitTargets(w.awsTargetGroup(web, 80), "six:8080")
	w.podAwaitTraffic(addressOf(web), 80, "six:8080")
	assert.Empty(t, w.warnings(web))
	w.remove(web)
	w.requireNoTrace()
}
