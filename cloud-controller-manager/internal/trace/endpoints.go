package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// targetGates start the readiness gates that open once a pod is a healthy target: Fairlead's, and the AWS Load Balancer Controller's.
var targetGates = []string{"fairlead.dev/target-healthy", "target-health.elbv2.k8s.aws/"}

// endpoint is one address behind the port.
type endpoint struct {
	name, address, node string
	port                int
	// pod is nil if it is none, or unknown.
	pod *v1.Pod
}

// backends is what the cluster has behind one port.
type backends struct {
	// usable are those that kube-proxy forwards to: the ready ones, or else those that serve while they terminate.
	all, ready, usable []endpoint
	selected           []*v1.Pod
	podAt              map[string]*v1.Pod
}

func backendsOf(in Input, port v1.ServicePort, among families) backends {
	b, named := backends{podAt: map[string]*v1.Pod{}}, map[string]*v1.Pod{}
	selector := labels.SelectorFromSet(in.Service.Spec.Selector)
	for i := range in.Pods.Value {
		pod := &in.Pods.Value[i]
		if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
			continue
		}
		matches := !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
		if named[pod.Name] = pod; matches {
			b.selected = append(b.selected, pod)
		}
		for _, ip := range append([]v1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
			// Pods on the host's network share an address.
			if address := canonical(ip.IP); address != "" && (matches || b.podAt[address] == nil) {
				b.podAt[address] = pod
			}
		}
	}

	var terminating []endpoint
	for _, slice := range in.Slices.Value {
		if among.leavesOut(slice) {
			continue
		}
		number := 0
		for _, offered := range slice.Ports {
			if ptr.Deref(offered.Name, "") == port.Name && ptr.Deref(offered.Protocol, v1.ProtocolTCP) == port.Protocol {
				number = int(ptr.Deref(offered.Port, 0))
			}
		}
		for _, listed := range slice.Endpoints {
			if number == 0 || len(listed.Addresses) == 0 {
				continue
			}
			e := endpoint{name: listed.Addresses[0], address: canonical(listed.Addresses[0]), node: ptr.Deref(listed.NodeName, ""), port: number}
			if ref := listed.TargetRef; ref != nil && ref.Kind == "Pod" {
				e.name, e.pod = ref.Name, named[ref.Name]
			}
			if b.all = append(b.all, e); ptr.Deref(listed.Conditions.Ready, true) {
				b.ready = append(b.ready, e)
			} else if ptr.Deref(listed.Conditions.Serving, true) && ptr.Deref(listed.Conditions.Terminating, false) {
				terminating = append(terminating, e)
			}
		}
	}
	if b.usable = b.ready; len(b.ready) == 0 {
		b.usable = terminating
	}
	return b
}

func canonical(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	return text
}

// knows reports whether something in the namespace has the address.
func (b backends) knows(address string) bool {
	return b.podAt[address] != nil || slices.ContainsFunc(b.all, func(e endpoint) bool { return e.address == address })
}

// anyAwaitsItsTarget reports whether a pod is unready only because it is not yet a healthy target.
func (b backends) anyAwaitsItsTarget() bool {
	isOther := func(gate string) bool {
		return !slices.ContainsFunc(targetGates, func(prefix string) bool { return strings.HasPrefix(gate, prefix) })
	}
	return slices.ContainsFunc(b.all, func(e endpoint) bool {
		return e.pod != nil && e.pod.DeletionTimestamp == nil && holds(e.pod, v1.ContainersReady) && !slices.ContainsFunc(shutGates(e.pod), isOther)
	})
}

func holds(pod *v1.Pod, kind v1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind && c.Status == v1.ConditionTrue })
}

func shutGates(pod *v1.Pod) (shut []string) {
	for _, gate := range pod.Spec.ReadinessGates {
		if !holds(pod, gate.ConditionType) {
			shut = append(shut, string(gate.ConditionType))
		}
	}
	return shut
}

func (w *walk) endpoints() finding {
	if w.Slices.Err != nil {
		return unread("the EndpointSlices", w.Slices.Err)
	}
	if w.toPods() && len(w.live) > 0 {
		return w.endpointsAsTargets()
	}
	// The health check node port counts no pod that is terminating.
	if len(w.backends.usable) == 0 || len(w.live) > 0 && len(w.backends.ready) == 0 && !slices.ContainsFunc(w.live, func(t *target) bool { return !t.shunned }) {
		return w.whyNoEndpoint()
	}
	if len(w.backends.ready) == 0 {
		return warns("Start new pods before the old ones end", "only terminating pods still serve")
	}
	f := w.offeredByAny()
	if !slices.ContainsFunc(w.live, func(t *target) bool { return t.failsAt == HopEndpoints }) {
		f = f.unproven()
	}
	return f.and(w.unready()).and(w.unservedFamily())
}

// endpointsAsTargets is for pods that the load balancer reaches directly, whether or not they are ready.
func (w *walk) endpointsAsTargets() finding {
	f := w.sieve(HopEndpoints, func(t *target) finding {
		if t.Health == model.Healthy && t.checkPort() == t.Port && w.protocol == model.TCP {
			return passes("answering on port %d", t.Port)
		}
		if t.failsAt == HopEndpoints {
			return t.failure
		}
		return w.offers(w.backends.podAt[t.ID], t.Port).unproven()
	})
	if f.status == OK {
		f.message = count(len(w.live), "pod") + ", " + f.message
	}
	if len(w.backends.ready) == 0 {
		why := w.whyNoEndpoint()
		return f.and(warns(why.fix, "%s", why.message))
	}
	return f.and(w.unready())
}

// offeredByAny judges the ports of the endpoints that kube-proxy uses.
func (w *walk) offeredByAny() finding {
	answered := slices.ContainsFunc(w.targets, func(t *target) bool {
		return t.Health == model.Healthy && t.checkPort() == int(w.port.NodePort) && w.protocol == model.TCP
	})
	var candidates []*target
	var names []string
	behind := map[*target]endpoint{}
	for _, e := range w.backends.usable {
		t := &target{name: e.name}
		candidates, names, behind[t] = append(candidates, t), append(names, e.name), e
	}
	f, _ := sieve(candidates, func(t *target) finding {
		f := w.offers(behind[t].pod, behind[t].port)
		if answered && f.status != OK {
			return passes("on port %d", behind[t].port) // The cloud's health check gets through, which outweighs what the pods declare.
		}
		return f
	})
	if f.status != Broken {
		f.message = fmt.Sprintf("%d ready (%s), %s", len(model.Unique(names)), list(names), f.message)
	}
	return f
}

// offers judges a port by what the pod declares. It looks closed if every container declares others, and no probe uses it.
// That is unproven until the cloud fails to connect to it: a program may listen on a port that it does not declare.
func (w *walk) offers(pod *v1.Pod, number int) finding {
	if pod == nil && w.Pods.Err != nil {
		return unread("the pods", w.Pods.Err)
	} else if pod == nil {
		return doubts("on port %d, of which no pod tells", number)
	}
	var declared []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if w.protocol == model.TCP && probes(container, number) {
			return passes("on port %d", number)
		}
		for _, port := range container.Ports {
			protocol := model.ProtocolOf(cmp.Or(port.Protocol, v1.ProtocolTCP))
			if protocol == w.protocol && int(port.ContainerPort) == number {
				return passes("on port %d", number)
			}
			declared = append(declared, fmt.Sprintf("%s/%d", protocol, port.ContainerPort))
		}
	}
	if slices.ContainsFunc(pod.Spec.Containers, func(c v1.Container) bool { return len(c.Ports) == 0 }) {
		return doubts("on port %d, which no container declares", number)
	}
	return stops("Set the Service's targetPort to a port that the containers offer. If one does listen there, declare that port in the pod",
		"traffic goes to %s/%d, but the containers declare only %s", w.protocol, number, list(declared))
}

func probes(container v1.Container, number int) bool {
	return slices.ContainsFunc([]*v1.Probe{container.ReadinessProbe, container.LivenessProbe, container.StartupProbe}, func(p *v1.Probe) bool {
		port := intstr.FromInt32(int32(number))
		return p != nil && (p.HTTPGet != nil && p.HTTPGet.Port == port || p.TCPSocket != nil && p.TCPSocket.Port == port || p.GRPC != nil && p.GRPC.Port == port.IntVal)
	})
}

const fixUnready = "See why with `kubectl describe pod`"

// unready mentions the pods that take no traffic, while others do.
func (w *walk) unready() finding {
	var names []string
	for _, pod := range w.backends.selected {
		if pod.DeletionTimestamp == nil && !slices.ContainsFunc(w.backends.ready, func(e endpoint) bool { return e.pod == pod }) {
			names = append(names, pod.Name)
		}
	}
	if len(names) == 0 {
		return finding{}
	}
	return warns(fixUnready, "not ready for this port: %s", list(names))
}

func (w *walk) whyNoEndpoint() finding {
	selector, pods := labels.Set(w.Service.Spec.Selector).String(), w.backends.selected
	var names, gates []string
	for _, pod := range pods {
		if names = append(names, pod.Name); holds(pod, v1.ContainersReady) {
			gates = append(gates, shutGates(pod)...)
		}
	}
	switch name := w.port.TargetPort.StrVal; {
	case len(w.families) == 1 && len(w.backends.all) == 0 && len(backendsOf(w.Input, w.port, nil).usable) > 0:
		return stops(fixPodFamily, "traffic arrives over %s, but no endpoint has an %[1]s address", w.families[0])
	case selector == "":
		return stops("Give the Service a selector, or an EndpointSlice whose port has the same name as the Service's",
			"the Service has no selector, and no EndpointSlice has a ready endpoint for this port")
	case w.Pods.Err != nil:
		return stops("Check the Service's selector and targetPort, and that its pods are ready", "no endpoint is ready, and the pods could not be read: %v", w.Pods.Err)
	case len(pods) == 0:
		return stops(fmt.Sprintf("Start the pods, or correct the selector. `kubectl get pods -n %s --show-labels` shows their labels", w.Service.Namespace),
			"no pod in namespace %s matches the selector %s", w.Service.Namespace, selector)
	case name != "" && !slices.Contains(w.portNames(pods), name):
		return stops("Set the Service's targetPort to the name or number of a container's port",
			"targetPort is %q, but no container has a %s port of that name; their named ports are: %s", name, w.port.Protocol, cmp.Or(list(w.portNames(pods)), "none"))
	case len(gates) > 0:
		return stops("Check the controller that sets that condition, or take the gate out of the pods' template", "the pods wait for the readiness gate %s: %s", list(gates), list(names))
	case slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return holds(pod, v1.PodReady) && pod.DeletionTimestamp == nil }):
		return stops("If that lasts, check that kube-controller-manager runs", "a pod is ready, but no EndpointSlice lists it for this port")
	default:
		return stops(fixUnready, "no pod is ready: %s", list(names))
	}
}

// portNames returns the names of the pods' ports that have the protocol of the Service's.
func (w *walk) portNames(pods []*v1.Pod) (names []string) {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			for _, port := range container.Ports {
				if port.Name != "" && cmp.Or(port.Protocol, v1.ProtocolTCP) == w.port.Protocol {
					names = append(names, port.Name)
				}
			}
		}
	}
	return model.Unique(names)
}
