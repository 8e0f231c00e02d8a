package kubeproxy

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// FollowEndpoints ends the pretence that every Service has a pod on every node. From now on the nodes go by the
// EndpointSlices, as kube-proxy does, and a pod takes connections only on the ports that it declares.
func (p *Proxy) FollowEndpoints() { p.follows.Store(true) }

// backend is an endpoint of one port.
type backend struct {
	discoveryv1.Endpoint
	portName string
	port     int32
}

func (b backend) isReady() bool { return ptr.Deref(b.Conditions.Ready, true) }

// backends reads the API server for each connection, so that no test has to wait for a cache.
func (p *Proxy) backends(ctx context.Context, service *corev1.Service, node string) (all []backend) {
	found, err := p.client.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
	if err != nil {
		return nil
	}
	for _, slice := range found.Items {
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal || ptr.Deref(endpoint.NodeName, "") == node {
					all = append(all, backend{endpoint, ptr.Deref(port.Name, ""), ptr.Deref(port.Port, 0)})
				}
			}
		}
	}
	return all
}

// passesCheck gives the answer on the health check node port.
func (p *Proxy) passesCheck(ctx context.Context, service *corev1.Service, node string) bool {
	if !p.follows.Load() {
		return p.hasEndpoint(service, node)
	}
	return slices.ContainsFunc(p.backends(ctx, service, node), backend.isReady)
}

// forwards reports whether a flow that has reached a node gets to a pod.
func (p *Proxy) forwards(ctx context.Context, service *corev1.Service, node string, flow network.Flow) bool {
	if !p.follows.Load() {
		return !p.hasNoEndpoint(service) && (service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal || p.hasEndpoint(service, node))
	}
	all := lists.Where(p.backends(ctx, service, node), func(b backend) bool {
		return familyOf(b.Addresses[0]) == familyOf(flow.To) && slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
			return port.Name == b.portName && port.Protocol == protocolOf(flow) && (int(port.Port) == flow.Port || int(port.NodePort) == flow.Port)
		})
	})
	usable := lists.Where(all, backend.isReady)
	if len(usable) == 0 {
		usable = lists.Where(all, func(b backend) bool {
			return ptr.Deref(b.Conditions.Serving, true) && ptr.Deref(b.Conditions.Terminating, false)
		})
	}
	return slices.ContainsFunc(usable, func(b backend) bool { return p.listens(ctx, service.Namespace, b, protocolOf(flow)) })
}

func (p *Proxy) listens(ctx context.Context, namespace string, b backend, protocol corev1.Protocol) bool {
	if b.TargetRef == nil {
		return true // Someone wrote it by hand.
	}
	pod, err := p.client.CoreV1().Pods(namespace).Get(ctx, b.TargetRef.Name, metav1.GetOptions{})
	return err == nil && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == b.port && port.Protocol == protocol })
	})
}
