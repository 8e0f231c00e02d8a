package loadbalancer

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

func (c *Controller) watch(services coreinformers.TypedServiceInformer, nodes coreinformers.TypedNodeInformer) error {
	if err := c.watchBackends(services); err != nil {
		return err
	}
	_, serviceErr := services.TypedInformer().AddTypedEventHandler(coreinformers.ServiceHandlerFuncs{
		AddFunc:    c.serviceAdded,
		UpdateFunc: c.serviceUpdated,
		DeleteFunc: func(last coreinformers.DeletedService) {
			if last.OptionalObj != nil {
				c.serviceDeleted(last.OptionalObj)
			}
		},
	})
	_, nodeErr := nodes.TypedInformer().AddTypedEventHandler(coreinformers.NodeDetailedHandlerFuncs{
		AddFunc: func(node *v1.Node, inInitialList bool) {
			// Passes start only after this handler is in place, so they see these nodes.
			if !inInitialList {
				c.nodeChanged(machines.Joins(nil, node))
			}
		},
		UpdateFunc: func(before, after *v1.Node) {
			if machines.Differ(before, after) {
				c.nodeChanged(machines.Joins(before, after))
			}
		},
		DeleteFunc: func(coreinformers.DeletedNode) { c.nodeChanged(false) },
	})
	c.reconciler.Endpoints.OnChange(func(name cache.ObjectName) {
		if service, err := services.Lister().Services(name.Namespace).Get(name.Name); err == nil && c.reconciler.KeepsTargets(service) {
			c.enqueue(service, reconcile.EndpointsChanged)
		}
	})
	return errors.Join(serviceErr, nodeErr)
}

// serviceAdded leaves a new Service without a class to the stock controller, which
// would otherwise add its finalizer a second time.
func (c *Controller) serviceAdded(service *v1.Service) {
	c.reconciler.Notice(service)
	if reconcile.NamesGroup(service) && len(service.Status.LoadBalancer.Ingress) == 0 {
		c.members.touch()
	}
	if c.CheckLater(service) {
		return
	}
	if !c.reconciler.Classless || service.Spec.LoadBalancerClass != nil || !c.reconciler.Wants(service) {
		c.serviceChanged(service)
	}
}

func (c *Controller) serviceUpdated(before, after *v1.Service) {
	if before.UID != after.UID {
		c.serviceDeleted(before)
	}
	if len(before.Status.LoadBalancer.Ingress) == 0 && model.ClaimOn(after).Origin == model.Adopted {
		c.addressAdopted(after)
	}
	if !reconcile.Differ(before, after) {
		return
	}
	c.notice(after)
	c.reconciler.Certificates.Nudge()
	if reconcile.NamesGroup(after) && c.reconciler.Restated(before, after) {
		c.members.touch()
	}
	if before.Spec.Type == v1.ServiceTypeNodePort {
		c.firewalls.Add(firewallJob{})
	}
	c.serviceChanged(after)
}

// notice counts a Service that no longer wants its load balancer into the burst of deletions.
func (c *Controller) notice(service *v1.Service) {
	if c.reconciler.Notice(service) && !c.reconciler.Wants(service) {
		c.mu.Lock()
		c.leaving[service.UID] = service
		c.mu.Unlock()
		c.deletions.touch()
	}
}

func (c *Controller) deletionsSettled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reconciler.Expect(c.lifetime, slices.Collect(maps.Values(c.leaving)))
	c.leaving = map[types.UID]*v1.Service{}
}

// awaitDeletions returns at once if the Service's own burst has ended, although the next may have begun.
func (c *Controller) awaitDeletions(ctx context.Context, uid types.UID) {
	c.mu.Lock()
	_, waits := c.leaving[uid]
	c.mu.Unlock()
	if waits {
		c.deletions.wait(ctx)
	}
}

// addressAdopted tells the Service that had the address before. kube-proxy would go on sending it the traffic.
func (c *Controller) addressAdopted(adopter *v1.Service) {
	addresses := model.Published(adopter)
	for _, other := range c.served() {
		if other.UID != adopter.UID && model.Publishes(other, addresses...) {
			c.enqueue(other, reconcile.DriftFound)
		}
	}
}

func (c *Controller) serviceChanged(service *v1.Service) {
	if service.Spec.Type == v1.ServiceTypeNodePort {
		c.firewalls.Add(firewallJob{})
	}
	// The stock controller misses some edits, but never the end of a Service that
	// has its finalizer; a pass from here would race it to take that off.
	stockWillDelete := c.reconciler.Classless && service.Spec.LoadBalancerClass == nil && servicehelpers.HasLBFinalizer(service)
	if c.reconciler.Wants(service) || c.reconciler.Contested(service) || c.reconciler.Holds(service) && !stockWillDelete {
		c.enqueue(service, reconcile.Edited)
	}
}

func (c *Controller) serviceDeleted(service *v1.Service) {
	c.reconciler.Endpoints.ForgetService(cache.MetaObjectToName(service), c.reconciler.Services)
	if last := c.reconciler.Vanished(service); last != nil {
		c.update(service.UID, func(w *work) { w.deleted = last })
	}
	c.queue.Add(keyOf(service))
	c.reconciler.Certificates.Nudge()
	if service.Spec.Type == v1.ServiceTypeNodePort || service.Spec.Type == v1.ServiceTypeLoadBalancer {
		c.firewalls.AddAfter(firewallJob{}, tidyAfter)
	}
}

// OnNodesSettled adds a listener for node changes. It must be called before Start.
func (c *Controller) OnNodesSettled(listener func()) {
	c.nodeListeners = append(c.nodeListeners, listener)
}

// nodeChanged serves a node that joins at once, if the nodes have been calm. One that
// leaves waits for the end of the burst, which may bring its successor or the node itself.
func (c *Controller) nodeChanged(joins bool) {
	if first := c.nodes.touch(); first && joins {
		c.followNodes(true)
	}
}

func (c *Controller) nodesSettled() {
	for _, listener := range c.nodeListeners {
		listener()
	}
	c.followNodes(false)
}

func (c *Controller) followNodes(news bool) {
	changedAt := c.nodes.lastChange()
	services := slices.DeleteFunc(c.all(), func(service *v1.Service) bool { return !c.reconciler.KeepsTargets(service) })
	// Clouds list the oldest first, so those still queued at the next change share a few pages.
	slices.SortFunc(services, func(a, b *v1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	c.reconciler.ExpectForNodes(c.lifetime, services, news)
	// The read has begun, so the passes that this makes outdated find it.
	c.reconciler.NodesChanged(changedAt)
	for _, service := range services {
		c.enqueue(service, reconcile.NodesChanged)
	}
}
