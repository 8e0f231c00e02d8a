package cli

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// statusResult is printed as JSON: add fields, but never rename one.
type statusResult struct {
	Services []serviceStatus `json:"services"`
}

type serviceStatus struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// OK is set if the Service is served as it asks, with nothing left to do.
	OK           bool              `json:"ok"`
	State        serviceState      `json:"state"`
	LoadBalancer *loadBalancerView `json:"loadBalancer,omitempty"`
	// Addresses are those that the Service publishes.
	Addresses []string       `json:"addresses"`
	Targets   *targetsStatus `json:"targets,omitempty"`
	Firewall  firewallState  `json:"firewall"`
	// PendingChanges counts the writes to the cloud that plan would list.
	PendingChanges int        `json:"pendingChanges"`
	LastError      *lastError `json:"lastError,omitempty"`
}

type serviceState string

const (
	stateReady        serviceState = "ready"
	stateProvisioning serviceState = "provisioning"
	// stateOutOfSync has changes pending, and no error.
	stateOutOfSync serviceState = "out-of-sync"
	// stateUnhealthy is set up, but no target can take traffic.
	stateUnhealthy serviceState = "unhealthy"
	// stateDegraded has a load balancer and an error; stateUnserved has no load balancer.
	stateDegraded serviceState = "degraded"
	stateUnserved serviceState = "unserved"
	stateDeleting serviceState = "deleting"
	stateDisowned serviceState = "disowned"
	stateUnknown  serviceState = "unknown"
)

type firewallState string

const (
	firewallSynced    firewallState = "synced"
	firewallOutOfSync firewallState = "out-of-sync"
	firewallFailed    firewallState = "failed"
	firewallUnknown   firewallState = "unknown"
)

// targetsStatus counts a target once for each port that has targets of its own.
type targetsStatus struct {
	Wanted     int `json:"wanted"`
	Registered int `json:"registered"`
	// Healthy is left out if the cloud does not tell.
	Healthy *int `json:"healthy,omitempty"`
}

type lastError struct {
	converge.Notice
	// Time is left out for what only this command has found.
	Time time.Time `json:"time,omitzero"`
}

// lastWarnings returns each Service's latest Warning. They only add to the
// conditions, and the controller's own role may not list them.
func lastWarnings(ctx context.Context, cluster cluster, namespace string) map[types.UID]*lastError {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	events, err := cluster.client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Service,type=Warning"})
	if err != nil {
		klog.InfoS("Going on without events", "err", err)
		return nil
	}
	last := map[types.UID]*lastError{}
	for _, event := range events.Items {
		at := slices.MaxFunc([]time.Time{event.LastTimestamp.Time, event.CreationTimestamp.Time}, time.Time.Compare)
		if known := last[event.InvolvedObject.UID]; known == nil || !at.Before(known.Time) {
			last[event.InvolvedObject.UID] = &lastError{converge.Notice{Reason: converge.Reason(event.Reason), Message: event.Message}, at}
		}
	}
	return last
}

// statusOf is what the cluster knows of a Service.
func statusOf(service *v1.Service, lastWarning *lastError) serviceStatus {
	s := serviceStatus{Namespace: service.Namespace, Name: service.Name, State: stateUnknown, Firewall: firewallUnknown, Addresses: []string{}}
	if service.DeletionTimestamp != nil || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		s.State = stateDeleting
	}
	if id := converge.ClaimedID(service); id != "" {
		s.LoadBalancer = &loadBalancerView{ID: id}
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		s.Addresses = append(s.Addresses, ingress.IP+ingress.Hostname)
	}

	failing, reported := converge.FailingCondition(service)
	switch {
	case failing != nil:
		s.LastError = &lastError{converge.Notice{Reason: converge.Reason(failing.Reason), Message: failing.Message}, failing.LastTransitionTime.Time}
	case !reported:
		// Another controller is in charge, and leaves only events.
		s.LastError = lastWarning
	}
	return s
}

// observe adds what the cloud shows.
func (s *serviceStatus) observe(f converge.Forecast, tellsHealth bool) {
	s.LoadBalancer = viewOf(f.LoadBalancer)
	if s.LastError == nil && len(f.Problems) > 0 {
		s.LastError = &lastError{Notice: f.Problems[0]}
	}
	for _, change := range f.Changes {
		if !change.InCluster {
			s.PendingChanges++
		}
	}
	if f.LoadBalancer != nil && s.State != stateDeleting {
		s.Targets = &targetsStatus{Wanted: f.Targets.Wanted, Registered: f.Targets.Registered}
		if tellsHealth {
			s.Targets.Healthy = &f.Targets.Healthy
		}
	}
	switch {
	case f.Firewall == nil || f.LoadBalancer == nil:
	case len(f.Firewall.Errors) > 0:
		s.Firewall = firewallFailed
	case len(f.Firewall.Changes) > 0:
		s.Firewall = firewallOutOfSync
	default:
		s.Firewall = firewallSynced
	}
	s.State = s.stateFrom(f)
	s.OK = s.State == stateReady || s.State == stateDisowned
}

func (s *serviceStatus) stateFrom(f converge.Forecast) serviceState {
	switch {
	case s.State == stateDeleting:
		return stateDeleting
	case f.Disowned:
		return stateDisowned
	case f.LoadBalancer == nil && len(f.Problems) > 0 && f.Problems[0].Reason == converge.LoadBalancerFailed && len(s.Addresses) > 0:
		// A failed read does not show that the load balancer is gone.
		return stateUnknown
	case f.LoadBalancer == nil:
		return stateUnserved
	case len(f.Problems) > 0, s.LastError != nil && s.PendingChanges > 0:
		return stateDegraded
	case f.LoadBalancer.State == converge.Provisioning:
		return stateProvisioning
	case s.PendingChanges > 0, len(s.Addresses) == 0:
		return stateOutOfSync
	case s.Targets.Registered == 0, s.Targets.Healthy != nil && *s.Targets.Healthy == 0:
		return stateUnhealthy
	default:
		return stateReady
	}
}
