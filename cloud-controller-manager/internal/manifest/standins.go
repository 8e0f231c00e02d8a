package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// StandIns are made-up values in the place of those that the API server will choose.
type StandIns struct {
	UID bool
	// NodePorts says what each made-up node port is for.
	NodePorts map[int32]string
}

// Stand-ins lie inside the default range, short of the ends that rules for all of it name.
const firstStandIn, lastStandIn = 30001, 32766

// NodePorts hands out node ports that no Service has.
type NodePorts struct{ taken map[int32]bool }

// FreeNodePorts returns those that the Services leave.
func FreeNodePorts(services []*v1.Service) *NodePorts {
	free := &NodePorts{taken: map[int32]bool{}}
	for _, service := range services {
		free.taken[service.Spec.HealthCheckNodePort] = true
		for _, port := range service.Spec.Ports {
			free.taken[port.NodePort] = true
		}
	}
	return free
}

// take avoids numbers that the Service mentions, so that a stand-in is known wherever it turns up.
func (n *NodePorts) take(service *v1.Service) int32 {
	text, _ := json.Marshal(service) // API objects always marshal.
	port := int32(lastStandIn)
	for port > firstStandIn && (n.taken[port] || bytes.Contains(text, fmt.Append(nil, port))) {
		port--
	}
	n.taken[port] = true
	return port
}

// allocate fills in what the API server would. Protocols that share a port share its node port.
func allocate(service *v1.Service, free *NodePorts) StandIns {
	standIns := StandIns{UID: service.UID == "", NodePorts: map[int32]string{}}
	if standIns.UID {
		service.UID, service.CreationTimestamp = uuid.NewUUID(), metav1.Now()
	}
	spec := &service.Spec
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort != 0 || !allocatesNodePorts(service) {
			continue
		}
		twin := slices.IndexFunc(spec.Ports, func(other v1.ServicePort) bool { return other.Port == port.Port && other.NodePort != 0 })
		if twin >= 0 && standIns.UID {
			port.NodePort = spec.Ports[twin].NodePort
			continue
		}
		port.NodePort = free.take(service)
		standIns.NodePorts[port.NodePort] = fmt.Sprint("node port of ", port.Port)
	}
	if needsHealthPort(service) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = free.take(service)
		standIns.NodePorts[spec.HealthCheckNodePort] = "health check node port"
	}
	return standIns
}
