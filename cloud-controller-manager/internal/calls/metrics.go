package calls

import (
	"sync/atomic"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	callsTotal = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "fairlead_cloud_calls_total",
		Help:           "Calls to the cloud's API, by operation and result.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"operation", "result"})
	waitSeconds = metrics.NewCounter(&metrics.CounterOpts{
		Name:           "fairlead_cloud_rate_limit_wait_seconds_total",
		Help:           "Time that calls have spent waiting for the cloud's rate limits, background checks aside.",
		StabilityLevel: metrics.ALPHA,
	})
	remainingCalls = metrics.NewDesc("fairlead_cloud_rate_limit_remaining_calls",
		"Calls that a rate limit would allow at once.", []string{"limit"}, nil, metrics.ALPHA, "")

	headroom headroomCollector
)

func init() {
	legacyregistry.MustRegister(callsTotal, waitSeconds)
	legacyregistry.CustomMustRegister(&headroom)
}

// Headroom gives the calls that remain, by the name of each rate limit.
type Headroom func() map[string]int

// ExportHeadroom has source asked at each scrape, since limits recover between calls.
func ExportHeadroom(source Headroom) { headroom.source.Store(&source) }

type headroomCollector struct {
	metrics.BaseStableCollector
	source atomic.Pointer[Headroom]
}

func (*headroomCollector) DescribeWithStability(out chan<- *metrics.Desc) { out <- remainingCalls }

func (c *headroomCollector) CollectWithStability(out chan<- metrics.Metric) {
	if source := c.source.Load(); source != nil {
		for limit, calls := range (*source)() {
			out <- metrics.NewLazyConstMetric(remainingCalls, metrics.GaugeValue, float64(calls), limit)
		}
	}
}

// Remaining counts the calls that the documented limit would allow at once.
func (b *AssumedBucket) Remaining() int { return max(0, int(b.bucket.limiter.Tokens())) }

// observeWait leaves out background checks, which are meant to wait.
func observeWait(priority Priority, since time.Time) {
	if priority != Background {
		waitSeconds.Add(time.Since(since).Seconds())
	}
}
