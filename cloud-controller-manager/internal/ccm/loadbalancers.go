package ccm

import (
	"cmp"
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// errHandedOver is what Ensure and Update return after a failure. The pass has
// recorded a Warning, and our own controller retries it. Any other error would add
// a second Warning and a second, slower retry; nil would announce success.
var errHandedOver = cloudprovider.ImplementedElsewhere

// loadBalancers ignores the nodes that the stock controller passes, and reads
// little but the identity from its Services: either may be older than the last pass.
type loadBalancers struct{ *Provider }

func (l loadBalancers) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return model.DefaultName(service)
}

func (l loadBalancers) GetLoadBalancer(ctx context.Context, _ string, service *v1.Service) (*v1.LoadBalancerStatus, bool, error) {
	if err := l.awaitReady(ctx); err != nil {
		return nil, false, err
	}
	if !l.reconciler.Wants(service) {
		// "Absent" would skip Delete, and only Delete can tell that nothing is left.
		return service.Status.LoadBalancer.DeepCopy(), l.reconciler.Holds(service), nil
	}
	return l.reconciler.Status(ctx, service)
}

func (l loadBalancers) EnsureLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) (*v1.LoadBalancerStatus, error) {
	if err := l.awaitReady(ctx); err != nil {
		return nil, err
	}
	if l.controller.CheckLater(service) {
		return nil, errHandedOver
	}
	result := l.controller.Sync(ctx, service, reconcile.Edited)
	if result.Err != nil || result.Unserved || len(result.Status.Ingress) == 0 {
		return nil, errHandedOver
	}
	return result.Status.DeepCopy(), nil
}

func (l loadBalancers) UpdateLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) error {
	if err := l.awaitReady(ctx); err != nil {
		return err
	}
	if l.controller.CheckLater(service) {
		return errHandedOver // Our own watch of the nodes tells a change from the stock controller's start.
	}
	if result := l.controller.SyncNodes(ctx, service); result.Err != nil || result.Unserved {
		return errHandedOver
	}
	return nil
}

func (l loadBalancers) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *v1.Service) error {
	if err := l.awaitReady(ctx); err != nil {
		return err
	}
	if result := l.controller.Sync(ctx, service, reconcile.Deleted); result.Err != nil || result.Next != plan.Rest {
		return cmp.Or(result.Err, errors.New("the cloud is still at work"))
	}
	return nil
}
