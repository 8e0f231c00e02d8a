package trace

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (w *walk) nodePort() finding { return w.sieve(HopNodePort, w.deliversTo) }

// deliversTo judges whether a node takes what the load balancer sends it for this port's.
func (w *walk) deliversTo(t *target) finding {
	switch holder := w.holderOf(t.Port, w.protocol); {
	case t.pool.OfPods:
		return passes("none is needed for a pod")
	case t.pool.PassesThrough && t.Port != int(w.port.Port):
		return stops(fixDrift, "the load balancer passes packets to port %d, but the Service's port is %d", t.Port, w.port.Port)
	case len(w.families) > 0 && !slices.ContainsFunc(w.families, w.serviceHas):
		return stops("Add that family to the Service with spec.ipFamilyPolicy: RequireDualStack, which needs a dual-stack cluster",
			"traffic reaches the nodes over %s, but kube-proxy takes only %s for this Service", w.families[0], w.Service.Spec.IPFamilies[0])
	case t.pool.PassesThrough && !slices.ContainsFunc(w.families, w.nodesKnowAddress):
		return stops(fixDrift, "packets arrive addressed to %s, and kube-proxy takes them only if the Service's status has that IP with ipMode VIP", list(w.addressesIn(w.families...)))
	case t.pool.PassesThrough:
		return passes("none is needed: packets arrive addressed to the load balancer, whose IP is in the Service's status")
	case t.Port == int(w.port.NodePort):
		return passes("%d, as in the Service", t.Port)
	case w.port.NodePort == 0:
		return stops("Set allocateLoadBalancerNodePorts: true, or give the port a nodePort", "the load balancer sends to port %d, but the Service's port has no node port", t.Port)
	case holder != nil && holder.UID != w.Service.UID:
		return stops(fixDrift, "the load balancer sends to port %d, which belongs to Service %s/%s; this Service's is %d", t.Port, holder.Namespace, holder.Name, w.port.NodePort)
	default:
		return stops(fixDrift, "the load balancer sends to port %d, but the Service's node port is %d", t.Port, w.port.NodePort)
	}
}

// holderOf returns the Service that has a node port, or nil.
func (w *walk) holderOf(number int, protocol model.Protocol) *v1.Service {
	holds := func(service *v1.Service) bool {
		return protocol == model.TCP && int(service.Spec.HealthCheckNodePort) == number || slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
			return int(port.NodePort) == number && model.ProtocolOf(port.Protocol) == protocol
		})
	}
	if holds(w.Service) {
		return w.Service
	}
	if i := slices.IndexFunc(w.Services, holds); i >= 0 {
		return w.Services[i]
	}
	return nil
}

func (w *walk) isLocal() bool {
	return w.Service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

// lacksLocalPod reports whether the node drops the traffic for want of one of these endpoints.
func (w *walk) lacksLocalPod(t *target, among []endpoint) bool {
	return w.isLocal() && t.node != nil && !w.listener.Delegated && !slices.ContainsFunc(among, func(e endpoint) bool { return e.node == t.node.Name })
}

func (w *walk) noLocalPod(among []endpoint) finding {
	var nodes []string
	for _, e := range among {
		if e.node != "" {
			nodes = append(nodes, e.node)
		}
	}
	if len(nodes) == 0 {
		nodes = []string{"no node"}
	}
	return stops("Run a pod on a node that is a target, or set externalTrafficPolicy: Cluster",
		"Local, so a node serves only its own pods, and the ready pods are not on the targets but on %s", list(nodes))
}

func (w *walk) trafficPolicy() finding {
	switch {
	case !w.isLocal():
		return passes("Cluster, so every node forwards to every pod")
	case w.Slices.Err != nil:
		return doubts("Local, and which nodes have a pod is unknown")
	case len(w.backends.usable) == 0:
		return skips("Local, and there is no ready pod to look for")
	}
	f := w.sieve(HopTrafficPolicy, func(t *target) finding {
		if t.node == nil && !t.pool.OfPods {
			return doubts("Local, and the target's node is unknown")
		} else if w.lacksLocalPod(t, w.backends.usable) {
			return w.noLocalPod(w.backends.usable)
		}
		return passes("Local, and has a pod")
	})
	if f.status == OK {
		f.message = "Local, with a ready pod on " + count(len(w.live), "target")
	}
	var dropping []string
	for _, t := range w.spare {
		// Nothing is known of a check that the cloud does not report, unless it is kube-proxy's own.
		if !t.shunned && (t.Health != model.Unchecked || t.checkPort() == model.KubeProxyHealthPort) {
			dropping = append(dropping, t.name)
		}
	}
	if len(dropping) > 0 {
		f = f.and(warns("Have the health check ask the Service's healthCheckNodePort over HTTP, which is the default",
			"the load balancer also uses nodes without one, where connections fail: %s", list(dropping)))
	}
	return f
}
