package workers

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"
)

func TestRunKeepsToItsLimitAndNeverOverlapsAnItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, finish := workqueue.NewTyped[string](), make(chan struct{})
		defer queue.ShutDown()
		var started atomic.Int32
		go Run(queue, 2, func(string) {
			started.Add(1)
			<-finish
		})
		startedAfter := func(items ...string) int {
			for _, item := range items {
				queue.Add(item)
			}
			synctest.Wait()
			return int(started.Load())
		}
		assert.Equal(t, 1, startedAfter("a"))
		assert.Equal(t, 1, startedAfter("a"), "it is still at work")
		assert.Equal(t, 2, startedAfter("b", "c"))
		close(finish)
		assert.Equal(t, 4, startedAfter("c"), "a twice, b and c")
	})
}
