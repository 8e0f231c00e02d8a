package reconcile

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// externalFinalizer guards the Services that the cluster's own controller leaves to an external
// one. That controller puts the stock finalizer on them too, and takes it off without waiting for us.
const externalFinalizer = DefaultClass + "-external"

// sharesWithStock reports whether the Service's annotations decide between this
// process and a stock controller in another.
func (s Scope) sharesWithStock(service *v1.Service) bool {
	return s.External != nil && !s.Classless && service.DeletionTimestamp == nil &&
		service.Spec.Type == v1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil
}

// Contested reports whether an edit has handed a Service of ours to the cluster's own controller.
// Its load balancer is then neither changed nor deleted: the edit may be a slip, and that
// controller may have found the load balancer by its name.
func (s Scope) Contested(service *v1.Service) bool {
	return s.sharesWithStock(service) && !s.External(service) && slices.Contains(service.Finalizers, externalFinalizer)
}

func (s Scope) unguarded(service *v1.Service) bool {
	return s.sharesWithStock(service) && s.External(service) && !slices.Contains(service.Finalizers, externalFinalizer) && s.otherFinalizer(service) == ""
}

// Admit comes before Sync. It gives an external Service its finalizer, and refuses one that is contested.
func (r *Reconciler) Admit(ctx context.Context, known *v1.Service) (refusal Result, admitted bool) {
	if !r.Contested(known) && !r.unguarded(known) {
		return Result{}, true
	}
	cache, unlock, err := r.caches.lock(ctx, known.UID)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: plan.Retry}, false
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	service, err := r.live(ctx, known.Namespace, known.Name, known.UID)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: plan.Retry}, false
	}
	if service == nil || !r.Contested(service) && !r.unguarded(service) {
		return Result{}, true
	}

	p := r.newPass(ctx, service, Edited, cache)
	if r.Contested(service) {
		p.removing = false
		p.fail(model.Explained(model.Refuse(model.OwnershipConflict, "the Service's annotations now give it to the cluster's own controller, so Fairlead leaves its "+
			"load balancer as it is, targets included; undo that change, or delete the Service and create it again"),
			"Until then new nodes and pods get no traffic"))
		p.fail(r.Targets.Pods.ReportHealth(ctx, service.UID, nil))
	} else if p.fail(p.addFinalizer(ctx, externalFinalizer)); p.complete() {
		return Result{}, true
	}
	p.giveUp()
	p.report(ctx, nil)
	cache.inputs, cache.result, cache.settled = inputsOf(service), p.result(), false
	return cache.result, false
}
