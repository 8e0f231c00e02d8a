package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWSReusesATargetGroupThatLostItsListener(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web")
	group := w.awsTargetGroup(web, 80)
	w.restart() // The process that made the group would know it anyway.
	w.change(web)
	for _, restart := range []bool{false, true} {
		require.NoError(t, w.Cloud.RemovePort(w.ctx, w.idOf(web), 80))
		calls := w.callsDuring(func() {
			if restart {
				w.restart()
			}
			w.change(web)
		})
		assert.Equal(t, []string{"CreateListener"}, calls.Writes().Ops(), "restart: %t", restart)
		assert.Equal(t, group, w.awsTargetGroup(web, 80))
	}
}
