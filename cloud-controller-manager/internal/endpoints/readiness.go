package endpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// ofAService selects those of headless Services too, since their pods can be a weighted backend.
const ofAService = discoveryv1.LabelServiceName

// Readiness tells whether Services have ready endpoints, and on which nodes. Every cluster
// needs it, so unlike a Watcher it keeps no address and no pod, only a summary of each EndpointSlice.
type Readiness struct {
	summaries cache.Indexer
	// unread says why the summaries cannot be relied on.
	unread func() error
}

// summary is what is kept of an EndpointSlice.
type summary struct {
	metav1.ObjectMeta
	service string
	ports   []string
	ready   serving.Endpoints
}

func summarize(slice *discoveryv1.EndpointSlice) *summary {
	s := &summary{ObjectMeta: metav1.ObjectMeta{Namespace: slice.Namespace, Name: slice.Name, ResourceVersion: slice.ResourceVersion}, service: serviceOf(slice).Name}
	for _, port := range slice.Ports {
		if port.Port != nil {
			s.ports = append(s.ports, ptr.Deref(port.Name, ""))
		}
	}
	for _, endpoint := range slice.Endpoints {
		if slice.AddressType == discoveryv1.AddressTypeFQDN || !ptr.Deref(endpoint.Conditions.Ready, true) {
			continue
		}
		if s.ready.Ready++; endpoint.NodeName != nil {
			s.ready.Nodes = append(s.ready.Nodes, *endpoint.NodeName)
		}
	}
	s.ready.Nodes = slices.Clone(model.Unique(s.ready.Nodes))
	return s
}

func (s *summary) serviceName() cache.ObjectName { return cache.NewObjectName(s.Namespace, s.service) }

var summariesByService = cache.Indexers{byService: func(object any) ([]string, error) {
	return []string{object.(*summary).serviceName().String()}, nil
}}

// ReadReadiness lists a namespace's EndpointSlices once. If that fails, each answer says so.
func ReadReadiness(ctx context.Context, client kubernetes.Interface, namespace string) *Readiness {
	summaries := cache.NewIndexer(cache.MetaNamespaceKeyFunc, summariesByService)
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.DiscoveryV1().EndpointSlices(namespace).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{LabelSelector: ofAService}, func(object runtime.Object) error {
		return summaries.Add(summarize(object.(*discoveryv1.EndpointSlice)))
	})
	return &Readiness{summaries, func() error { return err }}
}

var errForbidden = errors.New("its role may not list and watch endpointslices.discovery.k8s.io. Traffic is not affected. Apply this release's ClusterRole")

// WatchReadiness follows all EndpointSlices until ctx ends. It calls changed with a Service whose
// endpoints have changed, and allChanged when the watch has begun to work or is refused.
func WatchReadiness(ctx context.Context, client kubernetes.Interface, changed func(cache.ObjectName), allChanged func()) *Readiness {
	informer := discoveryinformers.NewFilteredEndpointSliceInformer(client, metav1.NamespaceAll, 0, summariesByService,
		func(options *metav1.ListOptions) { options.LabelSelector = ofAService })
	// A failure is over once the informer has got past the version at which it happened.
	type failure struct {
		version string
		err     error
	}
	var failed atomic.Pointer[failure]
	unread := func() error {
		if last := failed.Load(); last != nil && last.version == informer.LastSyncResourceVersion() {
			return last.err
		} else if !informer.HasSynced() {
			return serving.ErrPending
		}
		return nil
	}
	tell := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if s, ok := object.(*summary); ok {
			changed(s.serviceName())
		}
	}

	// These fail only on an informer that has already started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
			return summarize(slice), nil
		}
		return object, nil
	})
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		why := errForbidden
		if !apierrors.IsForbidden(err) {
			if cache.DefaultWatchErrorHandler(ctx, r, err); informer.HasSynced() {
				return
			}
			why = fmt.Errorf("list the EndpointSlices: %w", err)
		}
		version := r.LastSyncResourceVersion()
		if last := failed.Swap(&failure{version, why}); last == nil || last.version != version {
			klog.ErrorS(err, "Cannot watch EndpointSlices, so the condition "+serving.Condition+" is Unknown; traffic is not affected")
			allChanged()
		}
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: tell, DeleteFunc: tell, UpdateFunc: func(before, after any) {
		tell(before) // A slice can pass from one Service to another.
		tell(after)
	}})
	go informer.RunWithContext(ctx)
	go func() {
		if cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
			allChanged()
		}
	}()
	return &Readiness{informer.GetIndexer(), unread}
}

// In returns what answers for the Services of a namespace, as serving.Evidence wants it.
func (r *Readiness) In(namespace string) func(service, portName string) (serving.Endpoints, error) {
	return func(service, portName string) (all serving.Endpoints, _ error) {
		if err := r.unread(); err != nil {
			return all, err
		}
		found, _ := r.summaries.ByIndex(byService, cache.NewObjectName(namespace, service).String()) // The index exists.
		for _, object := range found {
			if s := object.(*summary); slices.Contains(s.ports, portName) {
				all.Ready, all.Nodes = all.Ready+s.ready.Ready, append(all.Nodes, s.ready.Nodes...)
			}
		}
		return all, nil
	}
}
