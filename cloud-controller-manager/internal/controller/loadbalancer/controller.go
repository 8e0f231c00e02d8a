// Package loadbalancer does what the stock service controller leaves undone:
// retries and polling, the node changes that it misses, drift repair, and
// Services that have a class or are external.
package loadbalancer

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
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/workers"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

const (
	// passesAtOnce is for each queue. Passes mostly wait, for the cloud or its rate limit. With
	// many, a slow load balancer delays no other, and a burst of reads shares its calls.
	passesAtOnce = 128

	// deletionTimeout is how long the stock controller's Delete waits for the
	// cloud. It can be told "not yet" only by an error, which becomes a Warning.
	deletionTimeout = 30 * time.Second

	// tidyAfter lets Services that go together share one look at the firewalls, which walks all Services.
	tidyAfter = 250 * time.Millisecond
)

// Controller runs the passes that the stock controller does not ask for.
type Controller struct {
	reconciler    *reconcile.Reconciler
	driftInterval time.Duration
	// lifetime is for the work that timers and watches start.
	lifetime context.Context

	queue workqueue.TypedDelayingInterface[key]
	// urgent has workers of its own, since Services that wait for the rate limit can occupy all of the other's.
	urgent workqueue.TypedInterface[key]
	// checks has the first passes over Services that seem to be in order, so that they occupy neither.
	checks    workqueue.TypedInterface[key]
	probes    *probes
	retries   workqueue.TypedRateLimiter[types.UID]
	polls     *poller
	firewalls workqueue.TypedRateLimitingInterface[firewallJob]
	nodes     *debouncer
	deletions *debouncer
	members   *debouncer
	verdicts  verdicts
	// forwarders lists the Services that forward to another.
	forwarders func(backend cache.ObjectName) []*v1.Service
	// nodeListeners are told when a burst of node changes has ended.
	nodeListeners []func()

	mu      sync.Mutex
	pending map[types.UID]work
	// leaving are the Services of the present burst of deletions.
	leaving map[types.UID]*v1.Service
	// beats holds the Services that are to be polled at each time.
	beats map[time.Time][]*v1.Service
}

// key tells a Service from a successor of the same name.
type key struct {
	types.NamespacedName
	uid types.UID
}

// New returns a controller that does nothing until Run.
func New(reconciler *reconcile.Reconciler, driftInterval time.Duration) *Controller {
	c := &Controller{
		reconciler:    reconciler,
		driftInterval: driftInterval,
		lifetime:      context.Background(),
		queue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[key]{Name: "fairlead_services"}),
		retries:    workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](reconcile.FirstRetry, reconcile.SlowestRefusedRetry),
		urgent:     workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Name: "fairlead_targets"}),
		checks:     workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Name: "fairlead_checks"}),
		probes:     newProbes(),
		verdicts:   newVerdicts(),
		forwarders: func(cache.ObjectName) []*v1.Service { return nil },
		polls:      newPoller(),
		firewalls: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[firewallJob](reconcile.FirstRetry, reconcile.SlowestRetry),
			workqueue.TypedRateLimitingQueueConfig[firewallJob]{Name: "fairlead_firewalls"}),
		pending: map[types.UID]work{},
		leaving: map[types.UID]*v1.Service{},
		beats:   map[time.Time][]*v1.Service{},
	}
	c.nodes = newDebouncer(nodeBurst, c.nodesSettled)
	c.deletions = newDebouncer(deletionBurst, c.deletionsSettled)
	c.members = newDebouncer(memberBurst, func() {})
	reconciler.RosterChanged = func(service *v1.Service) { c.enqueue(service, reconcile.GroupChanged) }
	return c
}

// Start watches the informers, which must have synced, and works until ctx ends.
func (c *Controller) Start(ctx context.Context, services coreinformers.TypedServiceInformer, nodes coreinformers.TypedNodeInformer) error {
	c.lifetime = ctx
	c.expectFirstPasses(ctx)
	if err := c.watch(services, nodes); err != nil {
		return err
	}
	c.followServing(ctx)
	go c.followPods(ctx)
	c.followSecrets(ctx)
	legacyregistry.CustomMustRegister(report.ServiceStates(c.served, c.reconciler.Cloud.Conventions().AddonCondition))
	for _, last := range c.reconciler.Unfinished() {
		if service, _ := c.lookup(keyOf(last)); service == nil {
			c.serviceDeleted(last)
		}
	}
	context.AfterFunc(ctx, c.shutDown)
	for _, queue := range []workqueue.TypedInterface[key]{c.queue, c.urgent, c.checks} {
		go workers.Run(queue, passesAtOnce, func(key key) { c.serve(ctx, key) })
	}
	go wait.UntilWithContext(ctx, c.reconciler.RemoveLateCreates, reconcile.LateCreateInterval)
	c.firewalls.Add(firewallJob{})
	go workers.Run(c.firewalls, 1, func(job firewallJob) { c.syncFirewalls(ctx, job) })
	go func() {
		_ = wait.PollUntilContextCancel(ctx, c.driftInterval, false, func(ctx context.Context) (bool, error) {
			c.checkDrift(ctx)
			return false, nil
		}) // It ends only with ctx.
	}()
	return nil
}

func (c *Controller) shutDown() {
	for _, queue := range []workqueue.TypedInterface[key]{c.queue, c.urgent, c.checks, c.verdicts.judge, c.verdicts.polls} {
		queue.ShutDown()
	}
	c.firewalls.ShutDown()
}

// Sync runs a pass now, and sees to whatever must follow it.
func (c *Controller) Sync(ctx context.Context, service *v1.Service, trigger reconcile.Trigger) reconcile.Result {
	if !c.reconciler.Wants(service) {
		if trigger == reconcile.Deleted {
			c.notice(service) // The stock controller may have heard first.
		}
		c.awaitDeletions(ctx, service.UID)
	}
	if trigger == reconcile.Edited && reconcile.NamesGroup(service) {
		c.members.wait(ctx)
	}
	result := c.timedPass(ctx, service, trigger)
	for giveUp := time.Now().Add(deletionTimeout); trigger == reconcile.Deleted && result.Next == plan.Poll && time.Now().Before(giveUp); {
		select {
		case <-time.After(time.Until(c.polls.next(service.UID))):
			result = c.timedPass(ctx, service, trigger)
		case <-ctx.Done():
			return result
		}
	}
	if result.Next != plan.Unchanged {
		c.wakeAt(service, result.WakeAt)
		c.shareOutcome(service, result)
		c.rejudge(service)
	}
	switch result.Next {
	case plan.Unchanged:
	case plan.Rest:
		c.resetBackoff(service.UID)
		c.cancelPoll(service.UID, result)
	case plan.Poll:
		c.retries.Forget(service.UID)
		c.poll(service, result)
	case plan.Retry, plan.Refused:
		klog.V(1).InfoS("Pass failed; will retry", "service", klog.KObj(service), "err", result.Err)
		c.followUp(service, time.Now().Add(reconcile.RetryAfter(result.Next, c.retries.When(service.UID))))
	}
	return result
}

// SyncNodes is Sync for the stock controller. That reports the first of a burst of node
// changes, so this waits for the last. Our own workers must not wait: under constant
// churn, the next burst has always begun.
func (c *Controller) SyncNodes(ctx context.Context, service *v1.Service) reconcile.Result {
	c.nodes.wait(ctx)
	return c.Sync(ctx, service, reconcile.NodesChanged)
}

func (c *Controller) timedPass(ctx context.Context, service *v1.Service, trigger reconcile.Trigger) reconcile.Result {
	began := time.Now()
	result, admitted := c.reconciler.Admit(ctx, service)
	if admitted {
		result = c.reconciler.Sync(ctx, service, trigger)
	}
	report.ObservePass("services", began, result.Next)
	return result
}

// serve runs a pass over a queued Service, if one is due.
func (c *Controller) serve(ctx context.Context, key key) {
	service, gone := c.lookup(key)
	if service == nil {
		c.forget(key)
		return
	}
	trigger, due := c.take(service)
	if gone {
		trigger, due = reconcile.FollowUp, true
	}
	if due {
		c.noteChangedInputs(ctx, service)
	}
	if due && c.Sync(ctx, service, trigger).Next == plan.Rest && gone {
		c.update(key.uid, func(w *work) { w.deleted = nil })
		c.forget(key)
	}
}

// lookup returns the Service, or its last state if it is gone and still needs a pass.
func (c *Controller) lookup(key key) (_ *v1.Service, gone bool) {
	if service, err := c.reconciler.Services.Services(key.Namespace).Get(key.Name); err == nil && service.UID == key.uid {
		return service, false
	}
	return c.workOf(key.uid).deleted, true
}

func (c *Controller) forget(key key) {
	c.resetBackoff(key.uid)
	c.probes.forget(key)
	c.reconciler.Forget(key.uid)
	// The informer may have reported the deletion since the lookup.
	c.update(key.uid, func(w *work) { *w = work{deleted: w.deleted} })
}

func (c *Controller) all() []*v1.Service {
	all, _ := c.reconciler.Services.List(labels.Everything()) // Listing a cache cannot fail.
	return all
}

// served lists the Services that should have a load balancer.
func (c *Controller) served() []*v1.Service {
	return slices.DeleteFunc(c.all(), func(service *v1.Service) bool { return !c.reconciler.Wants(service) })
}

func keyOf(service *v1.Service) key {
	return key{types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, service.UID}
}

const driftWorkers = 8

// checkDrift makes a dry run of every Service over shared listings,
// and a real pass for those that differ.
func (c *Controller) checkDrift(ctx context.Context) {
	degraded, err := c.reconciler.SyncFirewalls(calls.WithPriority(ctx, calls.Background), true)
	if err != nil {
		klog.ErrorS(err, "Could not check the firewalls for drift")
		c.firewalls.AddRateLimited(firewallJob{})
	}
	for _, service := range degraded {
		if !c.isPending(service.UID) {
			c.enqueue(service, reconcile.DriftFound)
		}
	}

	snapshot, services := calls.WithSnapshot(ctx), c.served()
	workqueue.ParallelizeUntil(ctx, driftWorkers, len(services), func(i int) {
		service := services[i]
		if c.isPending(service.UID) {
			c.reconciler.NoteSkipped(service)
		} else if c.reconciler.Holds(service) && c.reconciler.Drifted(snapshot, service) {
			c.enqueue(service, reconcile.DriftFound)
		}
		c.rejudge(service)
	})
}

// firewallJob asks for the firewall rules that belong to no load balancer.
type firewallJob struct{}

func (c *Controller) syncFirewalls(ctx context.Context, job firewallJob) {
	// Load balancers whose rules failed are being retried by their own passes.
	if _, err := c.reconciler.SyncFirewalls(ctx, false); err != nil {
		klog.ErrorS(err, "Could not sync the firewalls; will retry")
		c.firewalls.AddRateLimited(job)
	} else {
		c.firewalls.Forget(job)
	}
}
