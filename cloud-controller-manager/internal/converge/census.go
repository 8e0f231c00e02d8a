package converge

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-base/metrics"
)

var (
	servicesByState = metrics.NewDesc("fairlead_services",
		"Services that this process serves, by state.", []string{"state"}, nil, metrics.ALPHA, "")
	degradedServices = metrics.NewDesc("fairlead_degraded_services",
		"Degraded Services, by their first failing condition and its reason.", []string{"condition", "reason"}, nil, metrics.ALPHA, "")
)

type serviceState string

const (
	stateReady        serviceState = "ready"
	stateProvisioning serviceState = "provisioning"
	stateDegraded     serviceState = "degraded"
	stateDisowned     serviceState = "disowned"
)

// Census returns a collector that counts Services by their conditions at each
// scrape, so that no series outlives its Service.
func (r *Reconciler) Census() metrics.StableCollector { return &census{reconciler: r} }

type census struct {
	metrics.BaseStableCollector
	reconciler *Reconciler
}

func (*census) DescribeWithStability(out chan<- *metrics.Desc) {
	out <- servicesByState
	out <- degradedServices
}

func (c *census) CollectWithStability(out chan<- metrics.Metric) {
	type cause struct{ condition, reason string }
	states := map[serviceState]float64{stateReady: 0, stateProvisioning: 0, stateDegraded: 0, stateDisowned: 0}
	causes := map[cause]float64{}
	services, _ := c.reconciler.Services.List(labels.Everything()) // Listing a cache cannot fail.
	for _, service := range services {
		if !c.reconciler.Wants(service) && !c.reconciler.Holds(service) {
			continue
		}
		state, failing := stateByConditions(service)
		if states[state]++; failing != nil {
			causes[cause{failing.Type, failing.Reason}]++
		}
	}
	for state, count := range states {
		out <- metrics.NewLazyConstMetric(servicesByState, metrics.GaugeValue, count, string(state))
	}
	for cause, count := range causes {
		out <- metrics.NewLazyConstMetric(degradedServices, metrics.GaugeValue, count, cause.condition, cause.reason)
	}
}

func stateByConditions(service *v1.Service) (_ serviceState, failing *metav1.Condition) {
	state := stateReady
	for _, names := range partNames {
		switch condition := meta.FindStatusCondition(service.Status.Conditions, names.condition); {
		case condition == nil, condition.Reason == string(reasonProvisioning):
			state = stateProvisioning
		case condition.Reason == string(reasonDisowned):
			return stateDisowned, nil
		case condition.Status == metav1.ConditionFalse:
			return stateDegraded, condition
		}
	}
	return state, nil
}
