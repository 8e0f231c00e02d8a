package bench

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// serviceCounter counts as events come, so that polling it costs nothing.
type serviceCounter struct {
	mu     sync.Mutex
	counts serviceCounts
}

// serviceCounts are of Services of type LoadBalancer.
type serviceCounts struct {
	existing, published, serving int
	// changed is when one last came, went or got its address.
	changed time.Time
}

func (c *serviceCounter) follow(ctx context.Context, client kubernetes.Interface) error {
	informer := coreinformers.NewServiceInformer(client, namespace, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { c.replace(nil, object) },
		UpdateFunc: c.replace,
		DeleteFunc: func(object any) { c.replace(object, nil) },
	})
	go informer.RunWithContext(ctx)
	return err
}

func (c *serviceCounter) replace(before, after any) {
	was, is := countsOf(before), countsOf(after)
	if was == is {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts.existing += is.existing - was.existing
	c.counts.published += is.published - was.published
	c.counts.serving += is.serving - was.serving
	if is.existing != was.existing || is.published != was.published {
		c.counts.changed = time.Now()
	}
}

func (c *serviceCounter) read() serviceCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts
}

func countsOf(object any) serviceCounts {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	service, ok := object.(*v1.Service)
	if !ok || service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return serviceCounts{}
	}
	counts := serviceCounts{existing: 1, published: min(len(service.Status.LoadBalancer.Ingress), 1)}
	if meta.IsStatusConditionTrue(service.Status.Conditions, "LoadBalancerServing") {
		counts.serving = 1
	}
	return counts
}
