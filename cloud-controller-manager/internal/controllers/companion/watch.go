package companion

import (
	"errors"

	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

func (c *Controller) watch(services coreinformers.ServiceInformer, nodes coreinformers.NodeInformer) error {
	_, serviceErr := services.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { c.serviceAdded(added.(*v1.Service)) },
		UpdateFunc: func(before, after any) { c.serviceUpdated(before.(*v1.Service), after.(*v1.Service)) },
		DeleteFunc: func(deleted any) {
			if tombstone, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
				deleted = tombstone.Obj
			}
			if service, ok := deleted.(*v1.Service); ok {
				c.serviceDeleted(service)
			}
		},
	})
	_, nodeErr := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(_ any, inInitialList bool) {
			// Passes start only after this handler is in place, so they see these nodes.
			if !inInitialList {
				c.nodes.touch()
			}
		},
		UpdateFunc: func(before, after any) {
			if machines.Differ(before.(*v1.Node), after.(*v1.Node)) {
				c.nodes.touch()
			}
		},
		DeleteFunc: func(any) { c.nodes.touch() },
	})
	c.reconciler.Endpoints.OnChange(func(name cache.ObjectName) {
		if service, err := services.Lister().Services(name.Namespace).Get(name.Name); err == nil && c.reconciler.Wants(service) {
			c.enqueue(service, converge.EndpointsChanged)
		}
	})
	return errors.Join(serviceErr, nodeErr)
}

// serviceAdded leaves a new Service without a class to the stock controller, which
// would otherwise add its finalizer a second time.
func (c *Controller) serviceAdded(service *v1.Service) {
	c.reconciler.Notice(service)
	if service.Spec.LoadBalancerClass != nil || !c.reconciler.Wants(service) {
		c.serviceChanged(service)
	}
}

func (c *Controller) serviceUpdated(before, after *v1.Service) {
	if before.UID != after.UID {
		c.serviceDeleted(before)
	}
	if !converge.Differ(before, after) {
		return
	}
	c.reconciler.Notice(after)
	if c.reconciler.Wants(before) && !c.reconciler.Wants(after) {
		c.deletions.touch()
	}
	if before.Spec.Type == v1.ServiceTypeNodePort {
		c.firewalls.Add(firewallJob{})
	}
	c.serviceChanged(after)
}

func (c *Controller) serviceChanged(service *v1.Service) {
	if service.Spec.Type == v1.ServiceTypeNodePort {
		c.firewalls.Add(firewallJob{})
	}
	// The stock controller misses some edits, but never the end of a Service that
	// has its finalizer; a pass from here would race it to take that off.
	stockWillDelete := c.reconciler.Classless && service.Spec.LoadBalancerClass == nil && servicehelpers.HasLBFinalizer(service)
	if c.reconciler.Wants(service) || c.reconciler.Holds(service) && !stockWillDelete {
		c.enqueue(service, converge.Edited)
	}
}

func (c *Controller) serviceDeleted(service *v1.Service) {
	if c.reconciler.CutShort(service) {
		c.mu.Lock()
		c.cutShort[service.UID] = service
		c.mu.Unlock()
	}
	c.queue.Add(keyOf(service))
	if service.Spec.Type == v1.ServiceTypeNodePort || service.Spec.Type == v1.ServiceTypeLoadBalancer {
		c.firewalls.Add(firewallJob{})
	}
}

// OnNodesSettled adds a listener for node changes. It must be called before Start.
func (c *Controller) OnNodesSettled(listener func()) {
	c.nodeListeners = append(c.nodeListeners, listener)
}

func (c *Controller) nodesSettled() {
	for _, listener := range c.nodeListeners {
		listener()
	}
	c.reconciler.NodesChanged()
	for _, service := range c.served() {
		c.enqueue(service, converge.NodesChanged)
	}
}
