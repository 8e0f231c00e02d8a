// Package endpoints finds the pods that belong behind a Service port, and opens
// their readiness gates. It watches nothing until it is first asked.
package endpoints

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	byService = "service"
	// syncTimeout turns a missing permission into an error on the Service.
	syncTimeout = 15 * time.Second
	// interestLasts only bounds the memory: every drift check asks again.
	interestLasts = 30 * 24 * time.Hour
)

type (
	sliceInformer = cache.TypedSharedIndexInformer[*discoveryv1.EndpointSlice]
	podInformer   = cache.TypedSharedIndexInformer[*v1.Pod]
)

// Watcher follows EndpointSlices and, where they have our gate, pods.
type Watcher struct {
	lifetime context.Context
	client   kubernetes.Interface
	services corelisters.ServiceLister
	// slices starts the informer when it is first called.
	slices func() sliceInformer
	// specs holds each pod that has been looked at.
	specs expiring.Map[types.UID, podSpec]
	// variables holds those that were asked for, and none of a pod's others.
	variables expiring.Map[variableKey, string]
	// asked holds the Services whose changes anyone cares about.
	asked expiring.Map[cache.ObjectName, struct{}]
	gates gates
	// owners find the Services and bindings that have a Service's pods as targets.
	owners      []func(service cache.ObjectName) []types.UID
	ownerStates expiring.Map[types.UID, ownerState]
	// predecessor is nil if ours is the only gate.
	predecessor Predecessor
	// sweeper is nil before Sweep.
	sweeper atomic.Pointer[sweeper]

	mu        sync.Mutex
	pods      map[string]*podWatch
	listeners []func(service cache.ObjectName)
}

// NewWatcher returns a watcher whose watches last until ctx ends.
func NewWatcher(ctx context.Context, client kubernetes.Interface, services corelisters.ServiceLister) *Watcher {
	w := &Watcher{
		lifetime: ctx, client: client, services: services, pods: map[string]*podWatch{},
		specs:       expiring.New[types.UID, podSpec](specKeptFor),
		variables:   expiring.New[variableKey, string](specKeptFor),
		asked:       expiring.New[cache.ObjectName, struct{}](interestLasts),
		gates:       gates{reports: map[types.UID]map[model.Pod]bool{}},
		ownerStates: expiring.New[types.UID, ownerState](interestLasts),
	}
	w.slices = sync.OnceValue(func() sliceInformer {
		informer := discoveryinformers.NewTypedEndpointSliceInformer(client, metav1.NamespaceAll, 0, discoveryinformers.EndpointSliceIndexers{
			byService: func(slice *discoveryv1.EndpointSlice) ([]string, error) {
				return []string{serviceOf(slice).String()}, nil
			},
			byUnreadyPod: unreadyPods,
		})
		go wait.UntilWithContext(ctx, w.recheck, time.Second)
		go wait.Until(w.stopIdleWatches, time.Minute, ctx.Done())
		return run(ctx, informer, trimSlice, func(slice *discoveryv1.EndpointSlice) { w.changed(serviceOf(slice)) })
	})
	return w
}

// run starts an informer that calls changed for all but its first listing.
func run[T interface {
	cache.Object
	metav1.Object
}](ctx context.Context, informer cache.TypedSharedIndexInformer[T], trim func(T) T, changed func(T)) cache.TypedSharedIndexInformer[T] {
	// Both fail only on an informer that has already started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if typed, ok := object.(T); ok {
			return trim(typed), nil
		}
		return object, nil
	})
	_, _ = informer.AddTypedEventHandler(cache.TypedResourceEventHandlerDetailedFuncs[T]{
		AddFunc: func(object T, inInitialList bool) {
			if !inInitialList {
				changed(object)
			}
		},
		UpdateFunc: func(before, after T) {
			// A slice can pass from one Service to another, and a pod's name to another pod.
			if before.GetUID() != after.GetUID() || !maps.Equal(before.GetLabels(), after.GetLabels()) {
				changed(before)
			}
			changed(after)
		},
		DeleteFunc: func(last cache.DeletedObject[T]) {
			if last.OptionalObj != *new(T) {
				changed(last.OptionalObj)
			}
		},
	})
	go informer.RunWithContext(ctx)
	return informer
}

func synced(ctx context.Context, informer cache.SharedIndexInformer, what string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !informer.HasSynced() && !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return fmt.Errorf("cannot list and watch %s; check Fairlead's permissions", what)
	}
	return nil
}

func serviceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func trimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice.ManagedFields, slice.Annotations, slice.OwnerReferences = onlyTimes(slice.ManagedFields), nil, nil
	return slice
}

// OnChange calls listener with each Service whose endpoints may have changed.
func (w *Watcher) OnChange(listener func(service cache.ObjectName)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, listener)
}

func (w *Watcher) changed(service cache.ObjectName) {
	if _, ok := w.asked.Get(service); !ok {
		return
	}
	w.gates.mu.Lock()
	for _, owner := range w.ownersOf(service) {
		if w.stateOf(owner) == current {
			w.ownerStates.Set(owner, stale)
		}
	}
	w.gates.mu.Unlock()
	w.mu.Lock()
	listeners := w.listeners
	w.mu.Unlock()
	for _, listener := range listeners {
		listener(service)
	}
}

// Resolve returns the endpoints that should be targets: those that are ready, and
// those that wait only for our gate. A terminating pod is neither.
func (w *Watcher) Resolve(ctx context.Context, source model.PodSource) ([]model.Endpoint, error) {
	found, err := w.endpointsOf(ctx, source)
	if err != nil || source.ServerIDs == nil {
		return found, err
	}
	return w.identify(ctx, found, source.ServerIDs)
}

func (w *Watcher) endpointsOf(ctx context.Context, source model.PodSource) ([]model.Endpoint, error) {
	w.ask(cache.NamespacedNameAsObjectName(source.Service))
	informer := w.slices()
	if err := synced(ctx, informer, "EndpointSlices"); err != nil {
		return nil, err
	}
	found, _ := informer.GetTypedIndexer().ByTypedIndex(byService, source.Service.String()) // The index exists.

	if len(found) == 0 && source.Selector != "" {
		return nil, w.confirmNoPods(ctx, source)
	}
	var all, unready []model.Endpoint
	for _, slice := range found {
		// A named target port can differ between pods; they then have slices of their own.
		port := portOf(slice, source.PortName)
		if port == 0 && slices.ContainsFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return source.Dropped(ptr.Deref(p.Name, "")) }) {
			return nil, &calls.Error{Op: "read the EndpointSlices", Kind: calls.Busy, Message: "they have yet to follow the Service's ports"}
		}
		if port == 0 || string(slice.AddressType) != string(source.Family) {
			continue
		}
		for _, candidate := range slice.Endpoints {
			endpoint, ok := endpointOf(slice.Namespace, candidate, port)
			if !ok {
				continue
			}
			ready := ptr.Deref(candidate.Conditions.Ready, true)
			if !isServing(candidate) && endpoint.Pod.UID != "" {
				nearlyReady, err := w.lacksOnlyGate(ctx, endpoint.Pod)
				if err != nil {
					return nil, err
				}
				ready, endpoint.Gated = ready || nearlyReady, nearlyReady && !w.gateIsOpen(endpoint.Pod)
			}
			if ready {
				all = append(all, endpoint)
			} else if endpoint.Pod.UID != "" {
				unready = append(unready, endpoint)
			}
		}
	}
	if len(all) == 0 {
		return w.doubtful(ctx, unready)
	}
	slices.SortFunc(all, func(a, b model.Endpoint) int { return a.Address.Compare(b.Address) })
	return all, nil
}

// isServing tells whether the pod is ready. With publishNotReadyAddresses, Ready does not.
func isServing(endpoint discoveryv1.Endpoint) bool {
	return ptr.Deref(endpoint.Conditions.Serving, ptr.Deref(endpoint.Conditions.Ready, true))
}

func portOf(slice *discoveryv1.EndpointSlice, name string) int {
	for _, port := range slice.Ports {
		if port.Port != nil && ptr.Deref(port.Name, "") == name {
			return int(*port.Port)
		}
	}
	return 0
}

func endpointOf(namespace string, candidate discoveryv1.Endpoint, port int) (model.Endpoint, bool) {
	if len(candidate.Addresses) == 0 || ptr.Deref(candidate.Conditions.Terminating, false) {
		return model.Endpoint{}, false
	}
	address, err := netip.ParseAddr(candidate.Addresses[0])
	endpoint := model.Endpoint{Address: address, Port: port, NodeName: ptr.Deref(candidate.NodeName, "")}
	// A slice's author must not be able to open the gate of a pod in another namespace.
	if ref := candidate.TargetRef; ref != nil && ref.Kind == "Pod" {
		endpoint.Pod = model.Pod{NamespacedName: types.NamespacedName{Namespace: namespace, Name: ref.Name}, UID: ref.UID}
	}
	return endpoint, err == nil
}
