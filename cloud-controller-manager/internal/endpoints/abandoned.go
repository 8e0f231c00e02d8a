package endpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// ReleaseAbandoned opens the gates of those of a Service's pods that have no owner
// left to do so. Unlike Release, it needs no earlier report from this process.
func (w *Watcher) ReleaseAbandoned(ctx context.Context, name cache.ObjectName) error {
	if len(w.ownersOf(name)) > 0 {
		return nil
	}
	if service, err := w.services.Services(name.Namespace).Get(name.Name); err == nil && len(service.Spec.Selector) > 0 {
		// The EndpointSlices lack the pods that have no address yet, and may be deleted first.
		return w.openWhere(ctx, selectedBy(service), func(pod model.Pod, services []*v1.Service) bool {
			if slices.ContainsFunc(services, func(s *v1.Service) bool { return len(w.ownersOf(cache.MetaObjectToName(s))) > 0 }) {
				return false
			}
			sweeper := w.sweeper.Load()
			if sweeper != nil && (sweeper.isReported(pod) || slices.ContainsFunc(services, func(s *v1.Service) bool {
				return sweeper.asksForPods(s) || s.UID != service.UID && sweeper.mayStillHavePods(s)
			})) {
				sweeper.queue.Add(selectedBy(service))
				return false
			}
			return true
		})
	}
	list, err := w.client.DiscoveryV1().EndpointSlices(name.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name.Name})
	if apierrors.IsForbidden(err) {
		return nil // Such a role has served no gate, and must still be able to delete.
	} else if err != nil {
		return fmt.Errorf("list the EndpointSlices of Service %s: %w", name, err)
	}
	var errs []error
	for _, slice := range list.Items {
		for _, candidate := range slice.Endpoints {
			if endpoint, ok := endpointOf(slice.Namespace, candidate, 0); ok && endpoint.Pod.UID != "" && !isServing(candidate) {
				errs = append(errs, w.openIfAbandoned(ctx, endpoint.Pod))
			}
		}
	}
	return errors.Join(errs...)
}

func (w *Watcher) openIfAbandoned(ctx context.Context, pod model.Pod) error {
	// A pod whose containers are still starting counts too, since nothing would come back to it.
	if gated, err := w.watchIfGated(ctx, pod); !gated || w.gateIsOpen(pod) {
		return err
	}
	if err := synced(ctx, w.slices(), "EndpointSlices"); err != nil {
		return err
	}
	if len(w.ownersOf(w.servicesAwaiting(pod.UID)...)) > 0 {
		return nil
	}
	return w.open(ctx, pod, w.cached(pod))
}

// selection is a set of pods. It holds only strings, so that it can be a queue's key.
type selection struct {
	namespace, labels, fields string
	// namedPorts, unless empty, lists ports of which a pod must have one.
	namedPorts string
}

// selectedBy returns the pods that are endpoints of some port of the Service, once they have an address.
func selectedBy(service *v1.Service) selection {
	pods := selection{namespace: service.Namespace, labels: labels.Set(service.Spec.Selector).String()}
	for _, port := range service.Spec.Ports {
		if port.TargetPort.Type == intstr.Int {
			pods.namedPorts = ""
			break
		}
		pods.namedPorts += portKey(port.TargetPort.StrVal, port.Protocol)
	}
	return pods
}

func portKey(name string, protocol v1.Protocol) string { return fmt.Sprintf("(%s/%s)", name, protocol) }

func (s selection) hasPortOf(pod *v1.Pod) bool {
	return s.namedPorts == "" || slices.ContainsFunc(portsOf(pod), func(port v1.ContainerPort) bool {
		return strings.Contains(s.namedPorts, portKey(port.Name, port.Protocol))
	})
}

// openWhere lists pods, and opens the gates of those that are abandoned, given the Services that lead to them. It caches no pod.
func (w *Watcher) openWhere(ctx context.Context, pods selection, abandoned func(model.Pod, []*v1.Service) bool) error {
	var errs []error
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return w.client.CoreV1().Pods(pods.namespace).List(ctx, options)
	})
	list.PageBufferSize = 0 // Whole pods are large.
	err := list.EachListItem(ctx, metav1.ListOptions{LabelSelector: pods.labels, FieldSelector: pods.fields}, func(object runtime.Object) error {
		pod := object.(*v1.Pod)
		if ours, _ := w.gatesToOpen(pod); len(ours) == 0 || hasEnded(pod) || !pods.hasPortOf(pod) {
			return nil
		}
		ref := refTo(pod)
		services, err := w.servicesLeadingTo(ctx, pod)
		if err == nil && abandoned(ref, services) {
			err = w.open(ctx, ref, pod)
		}
		errs = append(errs, err)
		return nil
	})
	// A role that may not list pods has served no gate, and must still be able to delete.
	if err != nil && !apierrors.IsForbidden(err) {
		errs = append(errs, fmt.Errorf("list the pods whose readiness gates may be shut: %w", err))
	}
	return errors.Join(errs...)
}

func refTo(pod *v1.Pod) model.Pod {
	return model.Pod{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, UID: pod.UID}
}

func hasEnded(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// servicesLeadingTo goes by selectors where there are any, since EndpointSlices follow them late.
func (w *Watcher) servicesLeadingTo(ctx context.Context, pod *v1.Pod) (found []*v1.Service, _ error) {
	all, _ := w.services.Services(pod.Namespace).List(labels.Everything()) // Listing a cache cannot fail.
	for _, service := range all {
		if name := cache.MetaObjectToName(service); selects(service, pod) {
			found = append(found, service)
		} else if len(service.Spec.Selector) == 0 && len(w.allOwnersOf(name)) > 0 {
			if err := synced(ctx, w.slices(), "EndpointSlices"); err != nil {
				return nil, err
			}
			if slices.Contains(w.servicesAwaiting(pod.UID), name) {
				found = append(found, service)
			}
		}
	}
	return found, nil
}

func selects(service *v1.Service, pod *v1.Pod) bool {
	return len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) &&
		selectedBy(service).hasPortOf(pod)
}
