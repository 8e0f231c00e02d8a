package resources

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/workers"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

const (
	// passesAtOnce is high, since passes mostly wait, and a burst of objects shares its cloud calls.
	passesAtOnce = 64
	// probeInterval is how soon a definition that has just been installed is noticed.
	probeInterval = 3 * time.Second
	pollInterval  = 2 * time.Second
)

// Reconciler is the part of a controller that is particular to its kind.
type Reconciler[T Object] interface {
	// Ensure runs for a live object, once that bears the finalizer.
	Ensure(ctx context.Context, object T) plan.Next
	// Remove runs for a terminating one. The finalizer comes off when it returns plan.Rest.
	Remove(ctx context.Context, object T) plan.Next
	Forget(uid types.UID)
}

// Selective is a Reconciler that leaves some objects to another program.
type Selective[T Object] interface {
	Owns(object T) bool
	// StandAside runs for each of the others. The finalizer comes off one that is obsolete, once it terminates.
	StandAside(ctx context.Context, object T) (obsolete bool, _ error)
}

// Controller watches one kind, and runs one pass at a time for each object.
type Controller[T Object] struct {
	kind     Kind[T]
	client   rest.Interface
	informer cache.TypedSharedIndexInformer[T]
	queue    workqueue.TypedDelayingInterface[cache.ObjectName]
	retries  workqueue.TypedRateLimiter[cache.ObjectName]
	// reconciler is unset if the objects are only watched.
	reconciler atomic.Pointer[Reconciler[T]]
	// forbidden is what the first probe found, and absent what the last did.
	forbidden, absent atomic.Bool
}

// New returns a controller that does nothing until Watch.
func New[T Object](kind Kind[T], client rest.Interface) *Controller[T] {
	source := cache.NewFilteredListWatchFromClient(client, kind.Plural, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		// "0" accepts a stale list, which could lack objects that an earlier process has served.
		if options.ResourceVersion == "0" {
			options.ResourceVersion = ""
		}
	})
	informer := cache.NewSharedIndexInformer(source, kind.New(), 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	// Both fail only on an informer that has already started.
	_ = informer.SetTransform(kind.complete)
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		// The definition has been removed. The informer carries on if it comes back.
		if !apierrors.IsNotFound(err) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	})
	return &Controller[T]{
		kind: kind, client: client, informer: cache.NewTypedSharedIndexInformer[T](informer),
		retries: workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](reconcile.FirstRetry, reconcile.SlowestRefusedRetry),
		queue:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[cache.ObjectName]{Name: "fairlead_" + kind.label()}),
	}
}

// Serve runs passes until ctx ends.
func (c *Controller[T]) Serve(ctx context.Context, reconciler Reconciler[T]) {
	c.reconciler.Store(&reconciler)
	context.AfterFunc(ctx, c.queue.ShutDown)
	go workers.Run(c.queue, passesAtOnce, func(key cache.ObjectName) { c.sync(ctx, key, reconciler) })
}

// Enqueue asks for a pass.
func (c *Controller[T]) Enqueue(object T) { c.queue.Add(cache.MetaObjectToName(object)) }

// List returns the cached objects of a namespace, or of all.
func (c *Controller[T]) List(namespace string) []T {
	var objects []T
	// The namespace index exists, so this cannot fail.
	_ = cache.ListAllByNamespace(c.informer.GetIndexer(), namespace, labels.Everything(), func(object any) { objects = append(objects, object.(T)) })
	return objects
}

// Get returns a cached object.
func (c *Controller[T]) Get(namespace, name string) (object T, exists bool) {
	cached, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // Reading a cache cannot fail.
	object, exists = cached.(T)
	return object, exists
}

// Assume puts an object in the cache as if it were applied. It is for a dry run.
func (c *Controller[T]) Assume(object T) {
	_, _ = c.kind.complete(object)           // It never fails.
	_ = c.informer.GetStore().Update(object) // It fails only for what is not an API object.
}

// sync runs a pass, and sees to whatever must follow it.
func (c *Controller[T]) sync(ctx context.Context, key cache.ObjectName, reconciler Reconciler[T]) {
	began := time.Now()
	next, err := c.pass(ctx, key, reconciler)
	// An object that has gone meanwhile needs nothing more.
	if client.IgnoreNotFound(err) != nil {
		klog.InfoS("Pass failed; will retry", "resource", c.kind.label(), "object", key, "err", err)
		next = plan.Retry
	}
	report.ObservePass(c.kind.label(), began, next)
	switch next {
	case plan.Retry, plan.Refused:
		c.queue.AddAfter(key, reconcile.RetryAfter(next, c.retries.When(key)))
	case plan.Poll:
		c.retries.Forget(key)
		c.queue.AddAfter(key, pollInterval)
	default:
		c.retries.Forget(key)
	}
}

func (c *Controller[T]) pass(ctx context.Context, key cache.ObjectName, reconciler Reconciler[T]) (plan.Next, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcile.PassTimeout)
	defer cancel()
	if c.ListForbidden() {
		// The first list is still coming in.
		return plan.Poll, nil
	}
	cached, exists := c.Get(key.Namespace, key.Name)
	if !exists {
		return plan.Rest, nil
	}
	selective, selects := reconciler.(Selective[T])
	if selects && !selective.Owns(cached) {
		return plan.Rest, c.standAside(ctx, cached, selective)
	}
	object, exists, err := c.live(ctx, cached)
	switch {
	case !exists:
		return plan.Rest, err
	case selects && !selective.Owns(object):
		return plan.Rest, c.standAside(ctx, object, selective)
	case object.GetDeletionTimestamp() == nil:
		if err := c.editFinalizers(ctx, object, controllerutil.AddFinalizer); err != nil {
			return plan.Rest, err
		}
		return reconciler.Ensure(ctx, object), nil
	case !c.Held(object):
		return plan.Rest, nil
	}
	if next := reconciler.Remove(ctx, object); next != plan.Rest {
		return next, nil
	}
	return plan.Rest, c.removeFinalizer(ctx, object)
}

func (c *Controller[T]) standAside(ctx context.Context, object T, selective Selective[T]) error {
	obsolete, err := selective.StandAside(ctx, object)
	if err != nil || !obsolete || object.GetDeletionTimestamp() == nil || !c.Held(object) {
		return err
	}
	return c.removeFinalizer(ctx, object)
}

// Serving reports whether the objects get passes in this process.
func (c *Controller[T]) Serving() bool { return c.reconciler.Load() != nil }

// Watch returns once all existing objects are known, which may be none because
// the kind is not installed. It then goes on looking for it until lifetime ends.
func (c *Controller[T]) Watch(ctx, lifetime context.Context) error {
	_, err := c.informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: c.Enqueue, UpdateFunc: c.updated, DeleteFunc: func(last cache.DeletedObject[T]) { c.deleted(last.OptionalObj) },
	})
	if err != nil {
		return err
	}
	installed, err := c.isInstalled(ctx)
	if err != nil {
		return fmt.Errorf("list %s: %w", c.kind.label(), err)
	}
	if !installed {
		go func() {
			if wait.PollUntilContextCancel(lifetime, probeInterval, false, func(ctx context.Context) (bool, error) { return c.probe(ctx) == nil, nil }) == nil {
				klog.InfoS("Found a resource's definition", "resource", c.kind.label())
				c.informer.RunWithContext(lifetime)
			}
		}()
		return nil
	}
	go c.informer.RunWithContext(lifetime)
	if !cache.WaitFor(ctx, "", c.informer.HasSyncedChecker()) {
		return fmt.Errorf("watch %s: %w", c.kind.label(), ctx.Err())
	}
	return nil
}

// probe asks discovery first. That needs no permission, so a role without the
// resource is denied nothing in a cluster without it.
func (c *Controller[T]) probe(ctx context.Context) (err error) {
	defer func() {
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			c.absent.Store(apierrors.IsNotFound(err))
		}
	}()
	var served metav1.APIResourceList
	if err := c.client.Get().Do(ctx).Into(&served); err != nil {
		return err
	}
	if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == c.kind.Plural }) {
		return apierrors.NewNotFound(schema.GroupResource{Resource: c.kind.Plural}, "")
	}
	return c.client.Get().Resource(c.kind.Plural).Param("limit", "1").Do(ctx).Error()
}

// isInstalled takes a denial for "not installed": roles from before the resource existed must go on working.
func (c *Controller[T]) isInstalled(ctx context.Context) (installed bool, err error) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		if err = c.probe(ctx); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			klog.V(1).InfoS("Not serving a resource for now", "resource", c.kind.label(), "why", err)
			c.forbidden.Store(apierrors.IsForbidden(err))
			err = nil
			return true, nil
		}
		installed = err == nil
		return installed, nil
	}) // err says more than a timeout would.
	return installed, err
}

// ListForbidden reports whether objects may exist that the controller is not allowed to see.
func (c *Controller[T]) ListForbidden() bool { return c.forbidden.Load() && !c.informer.HasSynced() }

// Known reports whether the cache holds all objects, which are none if the kind is not installed.
func (c *Controller[T]) Known() bool { return c.absent.Load() || c.informer.HasSynced() }

func (c *Controller[T]) updated(before, after T) {
	if before.GetUID() != after.GetUID() {
		c.deleted(before)
	}
	// Our own writes of the status and the finalizer call for no further pass.
	if before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) || !maps.Equal(before.GetLabels(), after.GetLabels()) ||
		c.Held(before) && !c.Held(after) {
		c.Enqueue(after)
	}
}

func (c *Controller[T]) deleted(object T) {
	if reconciler := c.reconciler.Load(); reconciler != nil && object != *new(T) {
		(*reconciler).Forget(object.GetUID())
	}
}
