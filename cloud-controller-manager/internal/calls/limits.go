package calls

import (
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Window allows a number of calls in any stretch of time. It limits nothing
// until Allow is called, but counts from the start.
type Window struct {
	length  time.Duration
	allowed atomic.Int64
	sent    []time.Time
}

// NewWindow returns a sliding window of the given length.
func NewWindow(length time.Duration) *Window { return &Window{length: length} }

// Allow sets how many calls fit in the window.
func (w *Window) Allow(calls int) { w.allowed.Store(int64(calls)) }

// Delay implements Limit.
func (w *Window) Delay(now time.Time) time.Duration {
	for len(w.sent) > 0 && now.Sub(w.sent[0]) >= w.length {
		w.sent = w.sent[1:]
	}
	allowed := int(w.allowed.Load())
	if allowed == 0 || len(w.sent) < allowed {
		return 0
	}
	return w.sent[len(w.sent)-allowed].Add(w.length).Sub(now)
}

// Spend implements Limit.
func (w *Window) Spend(now time.Time) { w.sent = append(w.sent, now) }

// Bucket is a token bucket.
type Bucket struct{ limiter *rate.Limiter }

// NewBucket returns a full bucket.
func NewBucket(burst int, perSecond float64) Bucket {
	return Bucket{rate.NewLimiter(rate.Limit(perSecond), burst)}
}

// Delay implements Limit.
func (b Bucket) Delay(now time.Time) time.Duration {
	missing := 1 - b.limiter.TokensAt(now)
	return time.Duration(math.Ceil(missing / float64(b.limiter.Limit()) * float64(time.Second)))
}

// Spend implements Limit.
func (b Bucket) Spend(now time.Time) { b.limiter.ReserveN(now, 1) }

const (
	// strictFor is how long one refusal confirms an assumed limit.
	strictFor = 10 * time.Minute
	// Each callsPerProbe calls that the API takes past the limit earn one more call in
	// flight, up to mostProbes. That bounds the refusals when a raised limit is met.
	callsPerProbe = 20
	mostProbes    = 16
)

// AssumedBucket is a documented limit that an account may have had raised, which
// its API does not announce. Past the limit, calls at first go one at a time, so
// finding that it is real costs a single refusal; from then on the limit holds.
type AssumedBucket struct {
	bucket   Bucket
	inFlight int
	// beyond counts the calls that went past the limit in the present burst.
	beyond      int
	strictUntil time.Time
}

// NewAssumedBucket returns a full bucket.
func NewAssumedBucket(burst int, perSecond float64) *AssumedBucket {
	return &AssumedBucket{bucket: NewBucket(burst, perSecond)}
}

// Delay implements Limit.
func (b *AssumedBucket) Delay(now time.Time) time.Duration {
	if b.inFlight < min(1+b.beyond/callsPerProbe, mostProbes) && now.After(b.strictUntil) {
		return 0
	}
	return b.bucket.Delay(now)
}

// Spend implements Limit.
func (b *AssumedBucket) Spend(now time.Time) {
	limiter := b.bucket.limiter
	if limiter.TokensAt(now) >= float64(limiter.Burst()) {
		b.beyond = 0
	}
	if b.inFlight++; !limiter.AllowN(now, 1) {
		b.beyond++
	}
}

func (b *AssumedBucket) finished(now time.Time, throttled bool) {
	b.inFlight--
	if throttled {
		b.strictUntil, b.beyond = now.Add(strictFor), 0
	}
}
