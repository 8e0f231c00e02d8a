package calls

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's clock, so their times are exact and take none.

func TestWindowUsesItsBurstAndThenSlides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window := NewWindow(time.Minute)
		pacer, start := NewPacer(window), time.Now()
		require.NoError(t, pacer.Wait(t.Context()))
		time.Sleep(10 * time.Second)

		window.Allow(3)
		var sent []time.Duration
		for range 4 {
			require.NoError(t, pacer.Wait(t.Context()))
			sent = append(sent, time.Since(start))
		}
		assert.Equal(t, []time.Duration{10 * time.Second, 10 * time.Second, time.Minute, 70 * time.Second}, sent)
	})
}

func TestUrgentCallsGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer := NewPacer(NewBucket(1, 1))
		require.NoError(t, pacer.Wait(t.Context()))

		order := make(chan Priority, 3)
		for _, priority := range []Priority{Background, Normal, Urgent} {
			go func() {
				assert.NoError(t, pacer.Wait(WithPriority(t.Context(), priority)))
				order <- priority
			}()
			synctest.Wait()
		}
		assert.Equal(t, []Priority{Urgent, Normal, Background}, []Priority{<-order, <-order, <-order})
	})
}

func TestHoldSparesHigherPrioritiesAndAbandonedWaitsBlockNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer, start := NewPacer(), time.Now()
		pacer.Hold(Background, start.Add(time.Minute))
		require.NoError(t, pacer.Wait(t.Context()))
		assert.Zero(t, time.Since(start))

		background := WithPriority(t.Context(), Background)
		impatient, cancel := context.WithTimeout(background, time.Second)
		defer cancel()
		go func() { assert.Error(t, pacer.Wait(impatient)) }()
		synctest.Wait()
		require.NoError(t, pacer.Wait(background))
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestAssumedLimit(t *testing.T) {
	const burst, total, latency = 10, 400, 50 * time.Millisecond
	for name, test := range map[string]struct {
		real         Bucket
		wantRefusals int
		wantAtMost   time.Duration
	}{
		"is real":                  {NewBucket(burst, 1), 1, (total - burst + 2) * time.Second},
		"has been raised":          {NewBucket(1000, 1000), 0, total * latency / 12},
		"has been raised a little": {NewBucket(100, 1), mostProbes, (total - 100 + 2) * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pacer, start := NewPacer(NewAssumedBucket(burst, 1)), time.Now()
				refusals := make(chan struct{}, total*throttledAttempts)
				var wg sync.WaitGroup
				for range total {
					wg.Go(func() {
						assert.NoError(t, Do(t.Context(), "test", func(context.Context) error {
							allowed := test.real.limiter.Allow()
							if time.Sleep(latency); allowed {
								return nil
							}
							refusals <- struct{}{}
							return &Error{Kind: Throttled}
						}, pacer))
					})
				}
				wg.Wait()
				assert.LessOrEqual(t, len(refusals), test.wantRefusals)
				assert.Equal(t, test.wantRefusals > 0, len(refusals) > 0, "only a refusal confirms a limit")
				assert.LessOrEqual(t, time.Since(start), test.wantAtMost)
			})
		})
	}
}

func TestGivingUpIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assumed, held, start := NewPacer(NewAssumedBucket(1, 0.01)), NewPacer(), time.Now()
		send := func(context.Context) error { return nil }
		held.Hold(Urgent, start.Add(time.Minute))
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.Error(t, Do(impatient, "test", send, assumed, held))

		require.NoError(t, Do(t.Context(), "test", send, assumed))
		assert.Equal(t, time.Second, time.Since(start), "the limit may still have been raised")
	})
}

func TestOnlyThrottledCallsAreRepeated(t *testing.T) {
	for kind, want := range map[Kind]int{Throttled: throttledAttempts, Unavailable: 1, Busy: 1, Rejected: 1} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			err := Do(t.Context(), "test", func(context.Context) error {
				attempts++
				return &Error{Kind: kind}
			}, NewPacer())
			assert.Equal(t, kind, KindOf(err))
			assert.Equal(t, want, attempts, kind)
		})
	}
}

func TestABurstLeavesRoomForUrgentCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window := NewWindow(time.Minute)
		window.Allow(100)
		pacer, start := NewPacer(window), time.Now()
		var burst sync.WaitGroup
		for range 150 {
			burst.Go(func() { assert.NoError(t, pacer.Wait(t.Context())) })
		}
		synctest.Wait()
		for range 10 {
			require.NoError(t, pacer.Wait(WithPriority(t.Context(), Urgent)))
		}
		assert.Zero(t, time.Since(start))
		burst.Wait()
	})
}

func TestAConfirmedBucketKeepsTokensForUrgentCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer := NewPacer(NewAssumedBucket(40, 10))
		pacer.finished(false, Throttled)
		var burst sync.WaitGroup
		for range 100 {
			burst.Go(func() { assert.NoError(t, pacer.Wait(WithPriority(t.Context(), Background))) })
		}
		time.Sleep(time.Second)
		start := time.Now()
		for range 4 {
			require.NoError(t, pacer.Wait(WithPriority(t.Context(), Urgent)))
		}
		assert.Zero(t, time.Since(start))
		burst.Wait()
	})
}
