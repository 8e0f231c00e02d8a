package certificates

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// Served is a certificate that a load balancer presents for a Service.
type Served struct {
	Service types.NamespacedName
	ID      string
	// Secret is the name of the one that it came from, if that is known.
	Secret string
}

// Serves replaces what is known of a load balancer's certificates.
func (k *Keeper) Serves(loadBalancer string, served []Served) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if slices.Equal(k.served[loadBalancer], served) {
		return
	}
	if k.served[loadBalancer] = served; len(served) == 0 {
		delete(k.served, loadBalancer)
	}
	k.Nudge()
}

func (k *Keeper) forgetUnmanaged(cluster Cluster) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.served, func(loadBalancer string, _ []Served) bool { return !cluster.Manages(loadBalancer) })
}

func (k *Keeper) servedIDs() sets.Set[string] {
	k.mu.Lock()
	defer k.mu.Unlock()
	ids := sets.New[string]()
	for _, all := range k.served {
		for _, served := range all {
			ids.Insert(served.ID)
		}
	}
	return ids
}

// expiryRefresh bounds how late the metric shows a renewal that keeps its certificate's ID.
const expiryRefresh = time.Hour

// expiryLookups asks the cloud when the served certificates end.
type expiryLookups struct {
	*Keeper
	next time.Time
	// pause is set after a failure. It holds lookups back until next, whatever is new.
	pause time.Duration
	// relist is the last wait after a success. It starts short if a listing lacks a certificate, and holds nothing back.
	relist time.Duration
}

func (l *expiryLookups) run(ctx context.Context) {
	ids := sets.List(l.servedIDs())
	l.mu.Lock()
	unknown := slices.ContainsFunc(ids, func(id string) bool { _, known := l.expiries[id]; return !known })
	l.mu.Unlock()
	if l.next.IsZero() {
		l.next = time.Now().Add(expiryRefresh)
	}
	if time.Now().Before(l.next) && (!unknown || l.pause > 0) {
		return
	}

	var found map[string]time.Time
	var err error
	if len(ids) > 0 {
		found, err = l.Cloud.Expiries(ctx, ids)
	}
	defer l.ExpiriesChanged()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiriesErr = err; err != nil {
		if l.pause = min(max(2*l.pause, gather), expiryRefresh); calls.Is(err, calls.Denied) {
			l.pause = expiryRefresh // A role from before the metric must not set off the alert on denied calls.
		}
		l.next = time.Now().Add(l.pause)
		klog.ErrorS(err, "Could not read when the certificates expire, so their metric lacks some")
		return
	}
	before, relist := l.expiries, expiryRefresh
	l.expiries = map[string]time.Time{}
	for _, id := range ids {
		end, listed := found[id]
		was, asked := before[id]
		switch {
		case listed:
		case !was.IsZero():
			end = was // A new upload may not be listed yet.
		case asked:
			relist = min(relist, max(2*l.relist, gather))
		default:
			relist = gather
		}
		l.expiries[id] = end
	}
	l.pause, l.relist, l.next = 0, relist, time.Now().Add(relist)
}

// Expiry answers from the last lookup, as serving.Evidence wants it.
func (k *Keeper) Expiry(id string) (time.Time, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if end, known := k.expiries[id]; known {
		return end, nil
	}
	return time.Time{}, cmp.Or(k.expiriesErr, serving.ErrPending)
}

var expiryDesc = metrics.NewDesc("fairlead_certificate_expiry_timestamp_seconds",
	"When each certificate that a load balancer serves expires. The label secret is empty for one that the cloud manages.",
	[]string{"service_namespace", "service_name", "certificate", "secret"}, nil, metrics.ALPHA, "")

// Metrics returns a collector that has a series for each served certificate whose expiry is known.
func (k *Keeper) Metrics() metrics.StableCollector { return &expiryCollector{keeper: k} }

type expiryCollector struct {
	metrics.BaseStableCollector
	keeper *Keeper
}

func (*expiryCollector) DescribeWithStability(out chan<- *metrics.Desc) { out <- expiryDesc }

func (c *expiryCollector) CollectWithStability(out chan<- metrics.Metric) {
	series := map[Served]time.Time{} // A Service has two load balancers during a move.
	c.keeper.mu.Lock()
	for _, all := range c.keeper.served {
		for _, served := range all {
			series[served] = c.keeper.expiries[served.ID]
		}
	}
	c.keeper.mu.Unlock()
	for s, expiry := range series {
		if !expiry.IsZero() {
			out <- metrics.NewLazyConstMetric(expiryDesc, metrics.GaugeValue, float64(expiry.Unix()), s.Service.Namespace, s.Service.Name, s.ID, s.Secret)
		}
	}
}
