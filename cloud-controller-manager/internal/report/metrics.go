package report

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

var (
	passSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "fairlead_reconcile_duration_seconds",
		Help:           "Time of one pass over an object, by resource and by what has to follow it.",
		Buckets:        []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180},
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

	nextLabels = [...]string{plan.Rest: "done", plan.Poll: "poll", plan.Retry: "retry", plan.Refused: "retry"}
)

func init() { legacyregistry.MustRegister(passSeconds, driftRepairs, ownershipConflicts) }

// ObservePass records a pass that has just ended. resource is a plural, such as "services".
func ObservePass(resource string, began time.Time, next plan.Next) {
	if next != plan.Unchanged {
		passSeconds.WithLabelValues(resource, nextLabels[next]).Observe(time.Since(began).Seconds())
	}
}

func countEvent(reason model.Reason) {
	switch reason {
	case model.DriftRepaired:
		driftRepairs.Inc()
	case model.OwnershipConflict:
		ownershipConflicts.Inc()
	}
}

var (
	servicesByState = metrics.NewDesc("fairlead_services",
		"Services that this process serves, by state.", []string{"state"}, nil, metrics.ALPHA, "")
	degradedServices = metrics.NewDesc("fairlead_degraded_services",
		"Degraded Services, by their first failing condition and its reason.", []string{"condition", "reason"}, nil, metrics.ALPHA, "")
	servingServices = metrics.NewDesc("fairlead_serving_services",
		"Services by the status and reason of their condition LoadBalancerServing.", []string{"status", "reason"}, nil, metrics.ALPHA, "")
)

type serviceState string

const (
	stateReady        serviceState = "ready"
	stateProvisioning serviceState = "provisioning"
	stateDegraded     serviceState = "degraded"
	stateDisowned     serviceState = "disowned"
)

// ServiceStates returns a collector that counts Services by their conditions at each
// scrape, so that no series outlives its Service. addon names the condition that only some have.
func ServiceStates(list func() []*v1.Service, addon string) metrics.StableCollector {
	return &stateCollector{list: list, addon: addon}
}

type stateCollector struct {
	metrics.BaseStableCollector
	list  func() []*v1.Service
	addon string
}

func (*stateCollector) DescribeWithStability(out chan<- *metrics.Desc) {
	out <- servicesByState
	out <- degradedServices
	out <- servingServices
}

func (c *stateCollector) CollectWithStability(out chan<- metrics.Metric) {
	type cause struct{ condition, reason string }
	states := map[serviceState]float64{stateReady: 0, stateProvisioning: 0, stateDegraded: 0, stateDisowned: 0}
	causes := map[cause]float64{}
	type answer struct{ status, reason string }
	answers := map[answer]float64{{string(metav1.ConditionTrue), string(model.Serving)}: 0}
	for _, service := range c.list() {
		if condition := meta.FindStatusCondition(service.Status.Conditions, serving.Condition); condition != nil {
			answers[answer{string(condition.Status), condition.Reason}]++
		}
		state, failing := stateByConditions(service, c.addon)
		if states[state]++; failing != nil {
			causes[cause{failing.Type, failing.Reason}]++
		}
	}
	for state, count := range states {
		out <- metrics.NewLazyConstMetric(servicesByState, metrics.GaugeValue, count, string(state))
	}
	for answer, count := range answers {
		out <- metrics.NewLazyConstMetric(servingServices, metrics.GaugeValue, count, answer.status, answer.reason)
	}
	for cause, count := range causes {
		out <- metrics.NewLazyConstMetric(degradedServices, metrics.GaugeValue, count, cause.condition, cause.reason)
	}
}

func stateByConditions(service *v1.Service, addon string) (_ serviceState, failing *metav1.Condition) {
	state := stateReady
	for _, names := range subjects[:plan.Addon] {
		switch condition := meta.FindStatusCondition(service.Status.Conditions, names.condition); {
		case condition == nil, condition.Reason == string(model.Provisioning):
			state = stateProvisioning
		case condition.Reason == string(model.Disowned):
			return stateDisowned, nil
		case condition.Status == metav1.ConditionFalse:
			return stateDegraded, condition
		}
	}
	if condition := meta.FindStatusCondition(service.Status.Conditions, addon); condition != nil && condition.Status == metav1.ConditionFalse && condition.Reason != string(model.Provisioning) {
		return stateDegraded, condition
	}
	return state, nil
}
