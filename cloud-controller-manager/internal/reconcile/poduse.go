package reconcile

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// PodUse goes by the given state of a Service, which may be an old one or another process's.
func (r *Reconciler) PodUse(service *v1.Service) endpoints.PodUse {
	if service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return endpoints.NoPods
	}
	claim := model.ClaimOn(service)
	claimed := claim.UID == service.UID
	pods := r.OptionsOf(service).PodTargets || claimed && claim.UnstatedPods
	switch {
	case pods && r.Serves(service):
		return endpoints.Pods
	case pods && claimed,
		// Another process may give it them by default.
		!claimed && len(service.Status.LoadBalancer.Ingress) == 0 && r.mayBeAnothers(service),
		// Only a pass finds a switch to nodes that the last process left unfinished.
		r.Wants(service) && !r.caches.succeeded(service.UID):
		return endpoints.MaybePods
	default:
		return endpoints.NoPods
	}
}

// mayBeAnothers reports whether another Fairlead may have begun to serve the Service.
func (s Scope) mayBeAnothers(service *v1.Service) bool {
	return s.otherFinalizer(service) != "" || !s.Serves(service) && service.Spec.LoadBalancerClass == nil &&
		slices.Contains(service.Finalizers, stockFinalizer)
}
