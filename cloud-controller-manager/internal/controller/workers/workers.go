// Package workers works off a queue.
package workers

import "k8s.io/client-go/util/workqueue"

// Run works on up to limit items at once, and returns when the queue shuts down. Each item
// gets a goroutine of its own, since hundreds of idle ones would hold on to their stacks.
func Run[T comparable](queue workqueue.TypedInterface[T], limit int, work func(T)) {
	busy := make(chan struct{}, limit)
	for {
		// An item stays in the queue, where duplicates are merged, until there is room for it.
		busy <- struct{}{}
		item, shutDown := queue.Get()
		if shutDown {
			return
		}
		go func() {
			defer func() { <-busy }()
			defer queue.Done(item)
			work(item)
		}()
	}
}
