package orphans

import (
	"context"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// firstCountAfter keeps the first count out of the burst of calls at start-up.
const firstCountAfter = 10 * time.Minute

var (
	orphanedResources = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "fairlead_orphaned_resources",
		Help:           "Cloud resources that Fairlead made for Services that are gone, at the last count.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"kind"})
	failedCounts = metrics.NewCounter(&metrics.CounterOpts{
		Name:           "fairlead_orphan_scan_failures_total",
		Help:           "Counts of orphans that failed, and left the last figures in place.",
		StabilityLevel: metrics.ALPHA,
	})
)

func init() { legacyregistry.MustRegister(orphanedResources, failedCounts) }

// Count exports the number of orphans once each interval, until ctx ends. It deletes nothing in the cloud.
func (f Finder) Count(ctx context.Context, interval time.Duration) {
	repeat(ctx, interval, func() {
		if err := f.countOnce(ctx); err != nil && ctx.Err() == nil {
			failedCounts.Inc()
			klog.ErrorS(err, "Could not count the orphans")
		}
	})
}

func repeat(ctx context.Context, interval time.Duration, do func()) {
	for pause := min(interval, firstCountAfter); ; pause = interval {
		select {
		case <-time.After(pause):
			do()
		case <-ctx.Done():
			return
		}
	}
}

func (f Finder) countOnce(ctx context.Context) error {
	ctx = calls.WithSnapshot(ctx)
	f.skipsAddons = true // A cluster without orphans needs neither that call nor its permission.
	found, err := f.Find(ctx)
	if _, hasAddons := f.Inventory.(AddonCloud); hasAddons && len(found) > 0 {
		f.skipsAddons = false
		found, err = f.Find(ctx)
	}
	if err == nil && f.Cluster.Certificates.HasUploads() { // Other clusters need neither the calls nor their permission.
		var uploads []Orphan
		uploads, err = f.Certificates(ctx)
		found = append(found, uploads...)
	}
	if err != nil {
		return err
	}
	counts := map[Kind]float64{}
	for _, orphan := range found {
		// An age that is unknown stays so, and would hide the orphan for ever.
		if orphan.Spared == "" || orphan.Spared == AgeUnknown {
			for _, resource := range orphan.Resources {
				counts[resource.Kind]++
			}
		}
	}
	for _, kind := range kinds {
		orphanedResources.WithLabelValues(string(kind)).Set(counts[kind])
	}
	return nil
}
