package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestIDSurvivesARenameAndARestart(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")
		before := w.loadBalancerOf(web)

		_, err := w.Cloud.Disguise(w.ctx, before.ID)
		require.NoError(t, err)
		w.restart()
		web = w.change(web, withPort(443, v1.ProtocolTCP))

		require.Len(t, w.loadBalancers(), 1)
		assert.Equal(t, before.ID, w.idOf(web))
		assert.Equal(t, before.Address, addressOf(web))
		w.remove(web)
		w.requireNothingLeft()
	})
}

func TestLostCreateReplyLeavesOneLoadBalancer(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.inject(tap.Fault{Match: w.words.Create, Times: 1, LoseReply: true})
		w.start()
		web := w.serve("web", annotated(w.words.NameAnnotation, "shop"))

		require.Len(t, w.loadBalancers(), 1)
		assert.Equal(t, "shop", w.loadBalancerOf(web).Name)
		w.remove(web)
		w.requireNothingLeft()
	})
}

func TestErasedAnnotationsAreRestored(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")
		id := w.idOf(web)
		_, err := w.Cloud.Disguise(w.ctx, id)
		require.NoError(t, err)

		w.controller.Kill()
		w.update(web, func(s *v1.Service) { s.Annotations = nil })
		w.start()
		w.await("the ID is back", func() error { return same(id, w.idOf(web)) })

		w.remove(web)
		w.requireNothingLeft()
	})
}
