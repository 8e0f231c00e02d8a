package calls

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const roundTrip = 50 * time.Millisecond

func slowRead(count *atomic.Int32) *Shared[bool] {
	return NewShared(func(context.Context) (bool, error) {
		count.Add(1)
		time.Sleep(roundTrip)
		return true, nil
	})
}

// inCrowd returns how long ten pieces of work take.
func inCrowd(t *testing.T, work func(ctx context.Context, i int)) time.Duration {
	t.Helper()
	var crowd Crowd
	var wg sync.WaitGroup
	start := time.Now()
	for i := range 10 {
		wg.Go(func() {
			ctx, leave := crowd.Enter(t.Context())
			defer leave()
			work(ctx, i)
		})
	}
	wg.Wait()
	return time.Since(start)
}

func TestACrowdGathersOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		first, left, right, inner := slowRead(&reads), slowRead(&reads), slowRead(&reads), slowRead(&reads)
		outer := NewSerial(inner.Do)
		took := inCrowd(t, func(ctx context.Context, _ int) {
			_, _ = first.Do(ctx)
			Together(ctx, func() { _, _ = left.Do(ctx) }, func() { _, _ = right.Do(ctx) })
			_, _ = outer.Do(ctx)
		})
		assert.EqualValues(t, 4, reads.Load())
		assert.Equal(t, burstLull+3*roundTrip, took)
	})
}

func TestARoundThatAllHaveJoinedWaitsForNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		first, second := slowRead(&reads), slowRead(&reads)
		took := inCrowd(t, func(ctx context.Context, _ int) {
			_, _ = first.Do(ctx)
			Together(ctx, func() { _, _ = second.Do(ctx) }, func() { time.Sleep(roundTrip) })
		})
		assert.EqualValues(t, 2, reads.Load())
		assert.Equal(t, burstLull+2*roundTrip, took)
	})
}

func TestACrowdWaitsForStragglersButNotForTheStuck(t *testing.T) {
	for delay, want := range map[time.Duration]int32{burstLull / 2: 2, time.Minute: 3} {
		synctest.Test(t, func(t *testing.T) {
			var reads atomic.Int32
			first, second := slowRead(&reads), slowRead(&reads)
			inCrowd(t, func(ctx context.Context, i int) {
				if _, _ = first.Do(ctx); i == 0 {
					time.Sleep(delay)
				}
				_, _ = second.Do(ctx)
			})
			assert.Equal(t, want, reads.Load())
		})
	}
}

func TestACallerThatGivesUpMovesOnWithItsCrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		hanging := NewShared(func(context.Context) (bool, error) { time.Sleep(time.Second); return true, nil })
		next := slowRead(&reads)
		took := inCrowd(t, func(ctx context.Context, i int) {
			impatient, cancel := context.WithTimeout(ctx, time.Second/2)
			defer cancel()
			_, _ = hanging.Do(impatient)
			time.Sleep(time.Second + time.Duration(i)*time.Millisecond)
			_, _ = next.Do(ctx)
		})
		assert.EqualValues(t, 1, reads.Load())
		assert.Equal(t, 1509*time.Millisecond+roundTrip, took)
	})
}

func TestAnUrgentCallerWaitsOnlyForItsOwnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, others = 20, 210
		pacer := NewPacer(NewBucket(1, 1))
		var requests atomic.Int32
		batch := NewSizedBatch(size, func(ctx context.Context, keys []int) (int, error) {
			requests.Add(1)
			return len(keys), pacer.Wait(ctx)
		})
		var wg sync.WaitGroup
		for i := range others {
			wg.Go(func() {
				keys, _ := batch.Do(WithPriority(t.Context(), Background), i)
				assert.LessOrEqual(t, keys, size)
			})
		}
		synctest.Wait()
		start := time.Now()
		_, _ = batch.Do(WithPriority(t.Context(), Urgent), others)
		assert.Equal(t, time.Second, time.Since(start))
		wg.Wait()
		assert.EqualValues(t, others/size+1, requests.Load())
	})
}

func TestCallersWithManyKeysStillShareThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetched atomic.Int32
		batch := NewSizedBatch(3, func(_ context.Context, keys []int) (bool, error) { fetched.Add(int32(len(keys))); return true, nil })
		Together(t.Context(), slices.Repeat([]func(){func() { _, _ = batch.Do(t.Context(), 1, 2, 3, 4) }}, 10)...)
		assert.EqualValues(t, 4, fetched.Load())
	})
}

func TestThoseWhoAskDuringACachedReadShareIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		cached := NewCached(time.Minute, func(context.Context) (bool, error) { reads.Add(1); time.Sleep(time.Second); return true, nil })
		Together(t.Context(), func() { _, _ = cached.Get(t.Context()) }, func() { time.Sleep(time.Second / 2); _, _ = cached.Get(t.Context()) })
		assert.EqualValues(t, 1, reads.Load())
	})
}
