package loadbalancer

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

const byBackend = "backend"

// watchBackends starts a pass for each Service that forwards to another which has changed.
func (c *Controller) watchBackends(services coreinformers.TypedServiceInformer) error {
	cloud, ok := c.reconciler.Cloud.(reconcile.Forwarder)
	if !ok {
		return nil
	}
	informer := services.TypedInformer()
	err := informer.AddTypedIndexers(coreinformers.ServiceIndexers{byBackend: func(service *v1.Service) (keys []string, _ error) {
		for _, name := range cloud.Backends(service) {
			keys = append(keys, cache.NewObjectName(service.Namespace, name).String())
		}
		return keys, nil
	}})
	if err != nil {
		return err
	}
	forwarders := func(backend cache.ObjectName) []*v1.Service {
		found, _ := informer.GetTypedIndexer().ByTypedIndex(byBackend, backend.String()) // The index exists.
		return slices.DeleteFunc(found, func(service *v1.Service) bool { return service.Name == backend.Name || !c.reconciler.Wants(service) })
	}

	c.forwarders = forwarders
	c.reconciler.Endpoints.AddOwners(func(backend cache.ObjectName) (owners []types.UID) {
		for _, service := range forwarders(backend) {
			owners = append(owners, c.reconciler.TargetsPodsOf(cache.MetaObjectToName(service))...)
		}
		return owners
	})
	c.reconciler.Endpoints.OnChange(func(backend cache.ObjectName) {
		for _, service := range forwarders(backend) {
			c.enqueue(service, reconcile.EndpointsChanged)
		}
	})
	changed := func(backend cache.ObjectName) {
		for _, service := range forwarders(backend) {
			c.inputChanged(service)
		}
	}
	_, err = informer.AddTypedEventHandler(coreinformers.ServiceDetailedHandlerFuncs{
		AddFunc: func(service *v1.Service, inInitialList bool) {
			if !inInitialList {
				changed(cache.MetaObjectToName(service))
			}
		},
		UpdateFunc: func(before, after *v1.Service) {
			if reconcile.Differ(before, after) {
				changed(cache.MetaObjectToName(after))
			}
		},
		DeleteFunc: func(last coreinformers.DeletedService) { changed(last.GetObjectName()) },
	})
	return err
}
