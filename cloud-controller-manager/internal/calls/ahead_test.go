package calls

import (
	"context"
	"slices"
	"sync"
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
		callers int
		gap     time.Duration
		groups  int
		// lastWaits is how long the last caller does.
		lastWaits time.Duration
	}{
		"far apart": {10, 2 * time.Second, 10, burstLull},
		"a burst":   {100, 7 * time.Millisecond, 1, burstLull},
		"a trickle": {30, 230 * time.Millisecond, 4, slowestLull},
	} {
		synctest.Test(t, func(t *testing.T) {
			var spacing Spacing
			var wg sync.WaitGroup
			var asked time.Time
			released := make([]time.Time, test.callers)
			for i := range test.callers {
				asked = time.Now()
				wg.Go(func() {
					spacing.Wait(t.Context())
					released[i] = time.Now()
				})
				time.Sleep(test.gap)
			}
			wg.Wait()
			assert.Equal(t, test.lastWaits, released[test.callers-1].Sub(asked), name)
			assert.Len(t, slices.CompactFunc(released, time.Time.Equal), test.groups, name)
		})
	}
}
