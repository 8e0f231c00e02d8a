package ccm

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/feature"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"
)

// StockServiceController starts the stock service controller as the framework
// does, but hides from it the Services that it would mishandle. cloud must be a *Provider.
func StockServiceController(init app.ControllerInitContext, completed *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, shared genericapp.ControllerContext) (controller.Interface, bool, error) {
		informers, settings := completed.SharedInformers.Core().V1(), completed.ComponentConfig
		provider := cloud.(*Provider)
		services := filteredInformer{informers.Services(), provider.options.Scope.ShownToStock}
		stock, err := servicecontroller.New(cloud, stockClient{completed.ClientBuilder.ClientOrDie(init.ClientName), provider.releases},
			services, mergedNodes{informers.Nodes()}, settings.KubeCloudShared.ClusterName, feature.DefaultFeatureGate)
		if err != nil {
			return nil, false, fmt.Errorf("set up the service controller: %w", err)
		}
		if nodes, err := syncedNodesOf(stock); err != nil {
			klog.ErrorS(err, "Some memory will stay in use for each deleted Service")
		} else {
			go wait.Until(func() { nodes.prune(services.Informer().GetStore()) }, pruneInterval, ctx.Done())
		}
		go stock.Run(ctx, int(settings.ServiceController.ConcurrentServiceSyncs), shared.ControllerManagerMetrics)
		return nil, true, nil
	}
}

// filteredInformer hides Services only from its lister's Get, through which the
// stock controller reads each Service that it acts on.
type filteredInformer struct {
	coreinformers.ServiceInformer
	shown func(*v1.Service) bool
}

func (i filteredInformer) Lister() corelisters.ServiceLister {
	return corelisters.NewServiceLister(filteredIndexer{i.Informer().GetIndexer(), i.shown})
}

type filteredIndexer struct {
	cache.Indexer
	shown func(*v1.Service) bool
}

func (i filteredIndexer) GetByKey(key string) (any, bool, error) {
	object, exists, err := i.Indexer.GetByKey(key)
	if !exists || !i.shown(object.(*v1.Service)) {
		return object, false, err
	}
	service := *object.(*v1.Service)
	if service.DeletionTimestamp != nil && len(service.Finalizers) == 1 {
		// It goes with the finalizer, after which the stock controller would try to clear its address.
		service.Status.LoadBalancer = v1.LoadBalancerStatus{}
	}
	return &service, true, err
}

// anyNode replaces the node's name in every event that the stock service controller gets.
// That controller queues node events by name, and for each one compares all nodes for all
// Services. With one name, its queue merges the events, so a start or a scale-up costs a
// few such comparisons instead of one for each node.
const anyNode = "any"

// mergedNodes changes only the events: its lister is the real one.
type mergedNodes struct{ coreinformers.NodeInformer }

func (n mergedNodes) Informer() cache.SharedIndexInformer {
	return mergedEvents{n.NodeInformer.Informer()}
}

type mergedEvents struct{ cache.SharedIndexInformer }

func (e mergedEvents) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return e.SharedIndexInformer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { handler.OnAdd(nameless(added), false) },
		UpdateFunc: func(before, after any) { handler.OnUpdate(nameless(before), nameless(after)) },
		DeleteFunc: func(deleted any) { handler.OnDelete(nameless(deleted)) },
	}, period)
}

// nameless returns a shallow copy of a node, or an empty node for a tombstone.
func nameless(object any) *v1.Node {
	var copied v1.Node
	if node, ok := object.(*v1.Node); ok {
		copied = *node
	}
	copied.Name = anyNode
	return &copied
}
