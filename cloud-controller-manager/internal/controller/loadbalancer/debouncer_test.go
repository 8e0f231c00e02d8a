package loadbalancer

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	quietTime    = time.Second
	longestBurst = 10 * time.Second
)

var testBurst = burst{lull: quietTime, longest: longestBurst}

func TestDebouncer(t *testing.T) {
	const step = quietTime / 2
	for name, test := range map[string]struct {
		touches int
		gap     time.Duration
		want    []time.Duration
	}{
		"one change":      {touches: 1, want: []time.Duration{quietTime}},
		"a burst":         {touches: 5, gap: step, want: []time.Duration{4*step + quietTime}},
		"separate bursts": {touches: 2, gap: 3 * quietTime, want: []time.Duration{quietTime, 4 * quietTime}},
		"constant churn":  {touches: 16, gap: 700 * time.Millisecond, want: []time.Duration{longestBurst, 10500*time.Millisecond + quietTime}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, calls := time.Now(), make(chan time.Duration, test.touches)
				s := newDebouncer(testBurst, func() { calls <- time.Since(start) })
				for range test.touches {
					s.touch()
					time.Sleep(test.gap)
				}
				time.Sleep(2 * longestBurst)
				close(calls)

				var got []time.Duration
				for at := range calls {
					got = append(got, at)
				}
				assert.Equal(t, test.want, got)
			})
		})
	}
}

func TestDebouncerWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, called := time.Now(), false
		s := newDebouncer(testBurst, func() { called = true })
		s.wait(t.Context())
		assert.Zero(t, time.Since(start), "there is no burst to wait for")

		s.touch()
		impatient, cancel := context.WithTimeout(t.Context(), quietTime/2)
		defer cancel()
		s.wait(impatient)
		assert.Equal(t, quietTime/2, time.Since(start))

		s.wait(t.Context())
		assert.True(t, called, "those who wait see what the call did")
	})
}

func TestDeletionsThatTrickleInComeToShareABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bursts atomic.Int32
		s := newDebouncer(deletionBurst, func() { bursts.Add(1) })
		for range 15 {
			s.touch()
			time.Sleep(3 * deletionBurst.lull)
		}
		time.Sleep(deletionBurst.longest)
		assert.EqualValues(t, 3, bursts.Load())

		start := time.Now()
		s.touch()
		s.wait(t.Context())
		assert.Equal(t, deletionBurst.lull, time.Since(start), "after a calm")
	})
}
