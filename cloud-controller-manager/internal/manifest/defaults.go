package manifest

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// setDefaults sets those of the API server's defaults that bear on a load balancer.
func setDefaults(service *v1.Service) {
	spec := &service.Spec
	spec.Type = cmp.Or(spec.Type, v1.ServiceTypeClusterIP)
	if hasNodePorts(service) {
		spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
}

func isLoadBalancer(service *v1.Service) bool { return service.Spec.Type == v1.ServiceTypeLoadBalancer }

func hasNodePorts(service *v1.Service) bool {
	return isLoadBalancer(service) || service.Spec.Type == v1.ServiceTypeNodePort
}

func allocatesNodePorts(service *v1.Service) bool {
	allocate := service.Spec.AllocateLoadBalancerNodePorts
	return service.Spec.Type == v1.ServiceTypeNodePort || isLoadBalancer(service) && (allocate == nil || *allocate)
}

func needsHealthPort(service *v1.Service) bool {
	return isLoadBalancer(service) && service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

// carryOver keeps what the API server keeps through an update, and drops what
// the new type has no use for. A node port follows its port's name.
func carryOver(live, service *v1.Service) {
	spec := &service.Spec
	for i := range spec.Ports {
		port := &spec.Ports[i]
		old := slices.IndexFunc(live.Spec.Ports, func(old v1.ServicePort) bool { return old.Name == port.Name })
		switch {
		case !hasNodePorts(service):
			port.NodePort = 0
		case port.NodePort != 0, old < 0, !allocatesNodePorts(service):
		case !slices.ContainsFunc(spec.Ports, func(other v1.ServicePort) bool {
			return other.NodePort == live.Spec.Ports[old].NodePort && other.Port != port.Port
		}):
			port.NodePort = live.Spec.Ports[old].NodePort
		}
	}
	if spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, live.Spec.HealthCheckNodePort); !needsHealthPort(service) {
		spec.HealthCheckNodePort = 0
	}
	if !isLoadBalancer(service) {
		spec.LoadBalancerClass, service.Status.LoadBalancer = nil, v1.LoadBalancerStatus{}
	}
}
