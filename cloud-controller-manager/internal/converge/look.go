package converge

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// Drifted reports whether a pass would change anything, in the cloud or in the
// Service's status. It writes nothing.
func (r *Reconciler) Drifted(ctx context.Context, service *v1.Service) bool {
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	p := r.newPass(ctx, service, DriftFound, &memory{})
	p.dry = true
	p.ensure(ctx)
	if slices.ContainsFunc(p.errs(), func(err error) bool { return calls.Is(err, calls.Throttled) || calls.Is(err, calls.Unavailable) }) {
		// A cloud that cannot be read shows no drift, and needs no extra calls.
		return false
	}
	_, statusDiffers := p.statusPatch()
	return len(p.conclude().Changes) > 0 || statusDiffers
}

// Status reads the address of the Service's load balancer, if it holds one.
func (r *Reconciler) Status(ctx context.Context, service *v1.Service) (_ *v1.LoadBalancerStatus, exists bool, _ error) {
	p := r.newPass(ctx, service, FollowUp, &memory{})
	p.dry = true
	lb, err := p.find(ctx)
	if lb != nil {
		_, err = p.decide(ctx, lb)
	}
	if lb == nil || err != nil {
		if ReasonOf(err, "") != "" {
			err = nil
		}
		return nil, false, err
	}
	return &v1.LoadBalancerStatus{Ingress: lb.Facts().Ingress}, true, nil
}
