package provider

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/util/feature"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
)

// StockServiceController starts the stock service controller as the framework
// does, but hides from it the Services that it would mishandle. cloud must be a *Provider.
func StockServiceController(init app.ControllerInitContext, completed *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, shared genericapp.ControllerContext) (controller.Interface, bool, error) {
		informers, settings := completed.SharedInformers.Core().V1(), completed.ComponentConfig
		services := screenedInformer{informers.Services(), cloud.(*Provider).options.Scope.ShownToStock}
		stock, err := servicecontroller.New(cloud, completed.ClientBuilder.ClientOrDie(init.ClientName),
			services, mergedNodes{informers.Nodes()}, settings.KubeCloudShared.ClusterName, feature.DefaultFeatureGate)
		if err != nil {
			return nil, false, fmt.Errorf("set up the service controller: %w", err)
		}
		go stock.Run(ctx, int(settings.ServiceController.ConcurrentServiceSyncs), shared.ControllerManagerMetrics)
		return nil, true, nil
	}
}

// screenedInformer screens only Get, through which the stock controller reads
// each Service that it acts on.
type screenedInformer struct {
	coreinformers.ServiceInformer
	shown func(*v1.Service) bool
}

func (i screenedInformer) Lister() corelisters.ServiceLister {
	return screenedLister{i.ServiceInformer.Lister(), i.shown}
}

type screenedLister struct {
	corelisters.ServiceLister
	shown func(*v1.Service) bool
}

func (l screenedLister) Services(namespace string) corelisters.ServiceNamespaceLister {
	return screenedNamespace{l.ServiceLister.Services(namespace), l.shown}
}

type screenedNamespace struct {
	corelisters.ServiceNamespaceLister
	shown func(*v1.Service) bool
}

func (n screenedNamespace) Get(name string) (*v1.Service, error) {
	service, err := n.ServiceNamespaceLister.Get(name)
	if err == nil && !n.shown(service) {
		return nil, apierrors.NewNotFound(v1.Resource("services"), name)
	}
	return service, err
}
