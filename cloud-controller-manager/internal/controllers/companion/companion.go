// Package companion does what the stock service controller leaves undone:
// retries and polling, the node changes that it misses, drift repair, and
// Services that have a class.
package companion

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

const (
	// workers mostly wait, for the cloud or its rate limit. With many, a slow load
	// balancer delays no other, and a burst of reads shares its calls.
	workers = 128

	// deletionPatience is how long the stock controller's Delete waits for the
	// cloud. It can be told "not yet" only by an error, which becomes a Warning.
	deletionPatience = 30 * time.Second
)

// Controller runs the passes that the stock controller does not ask for.
type Controller struct {
	reconciler    *converge.Reconciler
	driftInterval time.Duration

	queue     workqueue.TypedDelayingInterface[key]
	retries   workqueue.TypedRateLimiter[types.UID]
	polls     *poller
	firewalls workqueue.TypedRateLimitingInterface[firewallJob]
	nodes     *settler
	deletions *settler
	// nodeListeners are told when a burst of node changes has ended.
	nodeListeners []func()

	mu      sync.Mutex
	pending map[types.UID]work
	// cutShort holds the last state of Services that went before their load balancers.
	cutShort map[types.UID]*v1.Service
}

// key tells a Service from a successor of the same name.
type key struct {
	types.NamespacedName
	uid types.UID
}

// New returns a controller that does nothing until Run.
func New(reconciler *converge.Reconciler, driftInterval time.Duration) *Controller {
	c := &Controller{
		reconciler:    reconciler,
		driftInterval: driftInterval,
		queue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[key]{Name: "fairlead_services"}),
		retries: workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](converge.FirstRetry, converge.SlowestRetry),
		polls:   newPoller(),
		firewalls: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[firewallJob](converge.FirstRetry, converge.SlowestRetry),
			workqueue.TypedRateLimitingQueueConfig[firewallJob]{Name: "fairlead_firewalls"}),
		pending:  map[types.UID]work{},
		cutShort: map[types.UID]*v1.Service{},
	}
	c.nodes = newSettler(nodeBurst, c.nodesSettled)
	c.deletions = newSettler(deletionBurst, func() {})
	return c
}

// Start watches the informers, which must have synced, and works until ctx ends.
func (c *Controller) Start(ctx context.Context, services coreinformers.ServiceInformer, nodes coreinformers.NodeInformer) error {
	if err := c.watch(services, nodes); err != nil {
		return err
	}
	legacyregistry.CustomMustRegister(c.reconciler.Census())
	context.AfterFunc(ctx, func() {
		c.queue.ShutDown()
		c.firewalls.ShutDown()
	})
	for range workers {
		go func() {
			for c.next(ctx) {
			}
		}()
	}
	c.firewalls.Add(firewallJob{})
	go func() {
		for c.nextFirewallJob(ctx) {
		}
	}()
	go func() {
		_ = wait.PollUntilContextCancel(ctx, c.driftInterval, false, func(ctx context.Context) (bool, error) {
			c.sweep(ctx)
			return false, nil
		}) // It ends only with ctx.
	}()
	return nil
}

// Sync runs a pass now, and sees to whatever must follow it.
func (c *Controller) Sync(ctx context.Context, service *v1.Service, trigger converge.Trigger) converge.Result {
	if !c.reconciler.Wants(service) {
		c.deletions.wait(ctx)
	}
	result := c.timedPass(ctx, service, trigger)
	for giveUp := time.Now().Add(deletionPatience); trigger == converge.Deleted && result.Next == converge.Poll && time.Now().Before(giveUp); {
		select {
		case <-time.After(time.Until(c.polls.next(service.UID))):
			result = c.timedPass(ctx, service, trigger)
		case <-ctx.Done():
			return result
		}
	}
	switch result.Next {
	case converge.Unchanged:
	case converge.Done:
		c.settle(service.UID)
	case converge.Poll:
		c.retries.Forget(service.UID)
		c.followUp(service, c.polls.next(service.UID))
	case converge.Retry:
		klog.V(1).InfoS("Pass failed; will retry", "service", klog.KObj(service), "err", result.Err)
		c.followUp(service, time.Now().Add(c.retries.When(service.UID)))
	}
	return result
}

// SyncNodes is Sync for the stock controller, which tells of a burst of node changes
// as it begins. The workers must not wait so: under churn the next burst has always begun.
func (c *Controller) SyncNodes(ctx context.Context, service *v1.Service) converge.Result {
	c.nodes.wait(ctx)
	return c.Sync(ctx, service, converge.NodesChanged)
}

func (c *Controller) timedPass(ctx context.Context, service *v1.Service, trigger converge.Trigger) converge.Result {
	began := time.Now()
	result := c.reconciler.Sync(ctx, service, trigger)
	converge.ObservePass("services", began, result.Next)
	return result
}

func (c *Controller) next(ctx context.Context) bool {
	key, shutDown := c.queue.Get()
	if shutDown {
		return false
	}
	defer c.queue.Done(key)

	service, gone := c.lookup(key)
	if service == nil {
		c.forget(key.uid)
		return true
	}
	trigger, due := c.take(service)
	if gone {
		trigger, due = converge.FollowUp, true
	}
	if due && c.Sync(ctx, service, trigger).Next == converge.Done && gone {
		c.mu.Lock()
		delete(c.cutShort, key.uid)
		c.mu.Unlock()
		c.forget(key.uid)
	}
	return true
}

// lookup returns the Service, or its last state if it is gone and still needs a pass.
func (c *Controller) lookup(key key) (_ *v1.Service, gone bool) {
	if service, err := c.reconciler.Services.Services(key.Namespace).Get(key.Name); err == nil && service.UID == key.uid {
		return service, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cutShort[key.uid], true
}

func (c *Controller) forget(uid types.UID) {
	c.settle(uid)
	c.reconciler.Forget(uid)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, uid)
}

// served lists the Services that should have a load balancer.
func (c *Controller) served() []*v1.Service {
	all, _ := c.reconciler.Services.List(labels.Everything()) // Listing a cache cannot fail.
	return slices.DeleteFunc(all, func(service *v1.Service) bool { return !c.reconciler.Wants(service) })
}

func keyOf(service *v1.Service) key {
	return key{types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, service.UID}
}
