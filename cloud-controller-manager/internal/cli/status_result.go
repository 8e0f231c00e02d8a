package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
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
	// Group is the NAMESPACE/GROUP that the Service is in, or asks for.
	Group       string           `json:"group,omitempty"`
	Replacement *replacementView `json:"replacement,omitempty"`
	// Addresses are those that the Service publishes.
	Addresses []string       `json:"addresses"`
	Targets   *targetsStatus `json:"targets,omitempty"`
	Firewall  firewallState  `json:"firewall"`
	// FirewallNotes tell what could not be checked of the firewalls, and which stop only some traffic.
	FirewallNotes []string `json:"firewallNotes,omitempty"`
	// Serving is left out if there is no load balancer to judge.
	Serving      *serving.Finding  `json:"serving,omitempty"`
	Certificates []certificateView `json:"certificates,omitempty"`
	// Addons are what stands in front of the load balancer, such as an endpoint service.
	Addons []model.Addon `json:"addons,omitempty"`
	// PendingChanges counts the writes to the cloud that plan would list.
	PendingChanges int        `json:"pendingChanges"`
	LastError      *lastError `json:"lastError,omitempty"`
}

type serviceState string

const (
	stateReady        serviceState = "ready"
	stateProvisioning serviceState = "provisioning"
	// stateReplacing serves, and has a second load balancer that is coming or going.
	stateReplacing serviceState = "replacing"
	// stateOutOfSync has changes pending, and no error.
	stateOutOfSync serviceState = "out-of-sync"
	// stateUnhealthy is set up, but some port cannot take traffic.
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
	// firewallBlocked is for any firewall, whoever manages it.
	firewallBlocked   firewallState = "blocked"
	firewallUnmanaged firewallState = "unmanaged"
	firewallUnknown   firewallState = "unknown"
)

// targetsStatus counts a target once for each port that has targets of its own.
type targetsStatus struct {
	Wanted     int `json:"wanted"`
	Registered int `json:"registered"`
	// Healthy is left out if the cloud does not tell.
	Healthy    *int         `json:"healthy,omitempty"`
	NotHealthy []targetView `json:"notHealthy,omitempty"`
	Draining   []targetView `json:"draining,omitempty"`
}

type lastError struct {
	model.Notice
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
			last[event.InvolvedObject.UID] = &lastError{model.Notice{Reason: model.Reason(event.Reason), Message: event.Message}, at}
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
	if id := model.ClaimedID(service); id != "" {
		s.LoadBalancer = &loadBalancerView{ID: id}
	}
	if claim := model.ClaimOn(service); claim.UID == service.UID {
		s.Group = claim.Group
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		s.Addresses = append(s.Addresses, ingress.IP+ingress.Hostname)
	}

	failing, reported := report.FailingCondition(service)
	switch {
	case failing != nil:
		s.LastError = &lastError{model.Notice{Reason: model.Reason(failing.Reason), Message: failing.Message}, failing.LastTransitionTime.Time}
	case !reported:
		// Another controller is in charge, and leaves only events.
		s.LastError = lastWarning
	}
	return s
}

// observe adds what the cloud shows.
func (s *serviceStatus) observe(run reconcile.DryRun, tellsHealth bool) {
	s.LoadBalancer, s.Group, s.Replacement = viewOf(run.LoadBalancer), cmp.Or(run.Group, s.Group), replacementOf(run.Replacement)
	if s.Addons = run.Addons; s.LastError == nil && len(run.Problems) > 0 {
		s.LastError = &lastError{Notice: run.Problems[0]}
	}
	for _, change := range slices.Concat(run.Changes, run.Shared) {
		if !change.InCluster && (change.Wait == nil || change.Wait.Reason != model.Draining) {
			s.PendingChanges++
		}
	}
	if run.LoadBalancer != nil && s.State != stateDeleting {
		s.Targets = &targetsStatus{Wanted: run.Targets.Wanted, Registered: run.Targets.Registered}
		if tellsHealth {
			s.Targets.Healthy = &run.Targets.Healthy
		}
		if run.Observed != nil {
			s.Targets.addHealth(run.Observed)
		}
	}
	switch {
	case run.Firewall == nil || run.LoadBalancer == nil:
	case len(run.Firewall.Errors) > 0:
		s.Firewall = firewallFailed
	case len(run.Firewall.Ops) > 0:
		s.Firewall = firewallOutOfSync
	case s.Serving != nil && s.Serving.Reason == model.FirewallBlocked:
		s.Firewall = firewallBlocked
	case run.Observed != nil && run.Observed.Firewall == serving.FirewallUnmanaged:
		s.Firewall = firewallUnmanaged
	default:
		s.Firewall = firewallSynced
	}
	s.State = s.stateFrom(run)
	s.OK = s.State == stateReady || s.State == stateDisowned || s.State == stateReplacing && !s.Replacement.Until.IsZero()
}

// notServing is false of what could not be checked, since a missing permission is no fault of the Service's.
func (s *serviceStatus) notServing() bool {
	return s.Serving != nil && s.Serving.Status == metav1.ConditionFalse
}

func (s *serviceStatus) stateFrom(run reconcile.DryRun) serviceState {
	switch {
	case s.State == stateDeleting:
		return stateDeleting
	case run.Disowned:
		return stateDisowned
	case run.LoadBalancer == nil && len(run.Problems) > 0 && run.Problems[0].Reason == model.LoadBalancerFailed && len(s.Addresses) > 0:
		// A failed read does not show that the load balancer is gone.
		return stateUnknown
	case run.LoadBalancer == nil:
		return stateUnserved
	case len(run.Problems) > 0, s.LastError != nil && s.PendingChanges > 0:
		return stateDegraded
	case run.LoadBalancer.State == model.StateProvisioning:
		return stateProvisioning
	case s.PendingChanges > 0, len(s.Addresses) == 0:
		return stateOutOfSync
	case s.notServing(), s.Targets.Registered == 0, s.Targets.Healthy != nil && *s.Targets.Healthy == 0:
		return stateUnhealthy
	case s.Replacement != nil:
		return stateReplacing
	default:
		return stateReady
	}
}
