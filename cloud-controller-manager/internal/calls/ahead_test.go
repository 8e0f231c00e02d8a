package calls

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestReadAheadServesOnlyWorkThatWasDueBeforeIt(t *testing.T) {
	const lasts = time.Second
	for name, test := range map[string]struct {
		key      string
		priority Priority
		// due and asks count from the start of the read.
		due, asks time.Duration
		served    bool
	}{
		"during the read":                {key: "a", priority: Normal, due: -1, served: true},
		"long after it":                  {key: "a", priority: Normal, due: -1, asks: oldestRead - lasts, served: true},
		"too long after it":              {key: "a", priority: Normal, due: -1, asks: oldestRead + 1},
		"due after it began":             {key: "a", priority: Normal, due: 1, asks: 2},
		"a key that the read left out":   {key: "moved", priority: Normal, due: -1},
		"a key that was not expected":    {key: "b", priority: Normal, due: -1},
		"more urgent, during the read":   {key: "a", priority: Urgent, due: -1},
		"more urgent, once that is done": {key: "a", priority: Urgent, due: -1, asks: 2 * lasts, served: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var ahead Ahead[string, int]
				began := time.Now()
				ahead.Start(t.Context(), []string{"a", "moved"}, func(context.Context) map[string]int {
					time.Sleep(lasts)
					return map[string]int{"a": 1, "b": 2}
				})
				time.Sleep(test.asks)
				_, served := ahead.Get(WithReadsSince(WithPriority(t.Context(), test.priority), began.Add(test.due)), test.key)
				assert.Equal(t, test.served, served)

				time.Sleep(2 * oldestRead)
				synctest.Wait()
				assert.Empty(t, ahead.reads)
			})
		})
	}
}

func TestSpacing(t *testing.T) {
	for name, test := range map[string]struct {
		callers     int
		gap         time.Duration
		mostReads   int32
		longestWait time.Duration
	}{
		"callers far apart":           {callers: 10, gap: 2 * time.Second, mostReads: 10, longestWait: gatherTime},
		"a trickle":                   {callers: 100, gap: 150 * time.Millisecond, mostReads: 11, longestWait: longestPause + longestGather},
		"a flood is not kept waiting": {callers: 2000, gap: 5 * time.Millisecond, mostReads: 25, longestWait: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var spacing Spacing
				var reads atomic.Int32
				shared := NewShared(func(context.Context) (int32, error) {
					spacing.Began()
					return reads.Add(1), nil
				})
				var wg sync.WaitGroup
				for i := range test.callers {
					wg.Go(func() {
						asked := time.Now()
						spacing.Wait(t.Context())
						_, err := shared.Do(t.Context())
						assert.NoError(t, err)
						// The last have no followers to make up their number.
						if i < test.callers-enoughCallers || test.callers < enoughCallers {
							assert.LessOrEqual(t, time.Since(asked), test.longestWait)
						}
					})
					time.Sleep(test.gap)
				}
				wg.Wait()
				assert.LessOrEqual(t, reads.Load(), test.mostReads)
			})
		})
	}
}
