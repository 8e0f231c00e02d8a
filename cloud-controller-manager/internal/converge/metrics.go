package converge

import (
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	passSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "fairlead_reconcile_duration_seconds",
		Help:           "Time of one pass over an object, by resource and by what has to follow it.",
		Buckets:        []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, PassTimeout.Seconds()},
		StabilityLevel: metrics.ALPHA,
	}, []string{"resource", "next"})
	driftRepairs = metrics.NewCounter(&metrics.CounterOpts{
		Name:           "fairlead_drift_repairs_total",
		Help:           "Repairs of changes made outside Kubernetes: one for each DriftRepaired event.",
		StabilityLevel: metrics.ALPHA,
	})
	ownershipConflicts = metrics.NewCounter(&metrics.CounterOpts{
		Name:           "fairlead_ownership_conflicts_total",
		Help:           "Passes that were refused what someone else holds: one for each OwnershipConflict event.",
		StabilityLevel: metrics.ALPHA,
	})

	nextLabels = [...]string{Done: "done", Poll: "poll", Retry: "retry"}
)

func init() { legacyregistry.MustRegister(passSeconds, driftRepairs, ownershipConflicts) }

// ObservePass records a pass that has just ended. resource is a plural, such as "services".
func ObservePass(resource string, began time.Time, next Next) {
	if next != Unchanged {
		passSeconds.WithLabelValues(resource, nextLabels[next]).Observe(time.Since(began).Seconds())
	}
}

func countEvent(reason Reason) {
	switch reason {
	case eventRepaired:
		driftRepairs.Inc()
	case OwnershipConflict:
		ownershipConflicts.Inc()
	}
}
