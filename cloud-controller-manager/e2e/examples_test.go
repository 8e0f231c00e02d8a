package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWebExample(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.awaitReady(w.applyExample("web.yaml"))
		w.awaitTraffic(web, 80, "node-1", "node-2")
		assert.Empty(t, w.warnings(web))
	})
}
