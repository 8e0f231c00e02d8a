package kubeproxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

const byEntrance = "entrance"

func healthCheckKey(port int) string { return fmt.Sprintf("health check %d", port) }

func nodePortKey(protocol corev1.Protocol, port int) string {
	return fmt.Sprintf("node port %d/%s", port, protocol)
}

func ingressKey(ip string, protocol corev1.Protocol, port int) string {
	return fmt.Sprintf("ingress %s %d/%s", ip, port, protocol)
}

func protocolOf(flow network.Flow) corev1.Protocol {
	return corev1.Protocol(strings.ToUpper(flow.Protocol()))
}

// entrances indexes a Service by each way in which a flow can reach it.
func entrances(object any) ([]string, error) {
	service := object.(*corev1.Service)
	var keys []string
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		keys = append(keys, healthCheckKey(int(port)))
	}
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			keys = append(keys, nodePortKey(port.Protocol, int(port.NodePort)))
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			proxied := ingress.IPMode != nil && *ingress.IPMode == corev1.LoadBalancerIPModeProxy
			if !proxied && slices.Contains(service.Spec.IPFamilies, familyOf(ingress.IP)) {
				keys = append(keys, ingressKey(ingress.IP, port.Protocol, int(port.Port)))
			}
		}
	}
	return keys, nil
}

// familyOf is empty for what is not an address.
func familyOf(ip string) corev1.IPFamily {
	switch address, err := netip.ParseAddr(ip); {
	case err != nil:
		return ""
	case address.Is6():
		return corev1.IPv6Protocol
	default:
		return corev1.IPv4Protocol
	}
}
