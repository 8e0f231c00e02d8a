package trace

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// The default range of node ports. Outside it, a program on the node may well listen.
const firstNodePort, lastNodePort = 30000, 32767

const fixCheck = "Correct or remove the Service's health check annotations. If it has none, `fairlead plan` shows the drift"

func (t *target) checkPort() int { return cmp.Or(t.pool.Check.Port, t.Port) }

// examine works out which targets fail their health check, why, and whether that costs them their traffic.
// The cloud's word comes first. Where it gives none, a check fails only if something shows that it must.
func (w *walk) examine() {
	passing := map[*Pool]bool{}
	for _, t := range w.targets {
		if t.Idle == "" && t.Health != model.Healthy {
			t.failsAt, t.failure = w.whyCheckFails(t)
		}
		if t.Health == model.Unhealthy && t.failsAt == "" {
			t.failsAt, t.failure = HopHealthCheck, w.unexplained(t)
		}
		passing[t.pool] = passing[t.pool] || t.Idle == "" && t.failsAt == ""
	}
	for _, t := range w.live {
		t.shunned = t.failsAt != "" && (passing[t.pool] || !w.lb.FailsOpen || w.refusesConnections(t))
	}
}

// refusesConnections reports whether the check fails at the very thing that a client needs.
func (w *walk) refusesConnections(t *target) bool {
	return t.failsAt == HopHealthCheck && w.cannotConnect(t) && w.checkPassage(t).status == OK
}

// cannotConnect reports whether the cloud says that it gets no connection to the traffic port. An HTTP check can fail on a port that is open.
func (w *walk) cannotConnect(t *target) bool {
	return t.Health == model.Unhealthy && w.protocol == model.TCP && t.pool.Check.Protocol == "TCP" && t.checkPort() == t.Port
}

func (w *walk) whyCheckFails(t *target) (HopName, finding) {
	check, port, service := t.pool.Check, t.checkPort(), w.Service
	onNode := t.node != nil && !w.listener.Delegated
	switch {
	case !onNode:
	case port == t.Port && w.deliversTo(t).status == Broken:
		return HopNodePort, w.deliversTo(t)
	case port == model.KubeProxyHealthPort && check.isHTTP() && check.Path != "/healthz" && check.Path != "/livez":
		return HopHealthCheck, stops(fixCheck, "%s fails: kube-proxy answers only at /healthz and /livez", check)
	case port == t.Port && w.protocol == model.UDP && !t.pool.PassesThrough && w.holderOf(port, model.TCP) == nil:
		return HopHealthCheck, stops("Have the health check ask kube-proxy over HTTP: set the annotations for port 10256 and path /healthz, or externalTrafficPolicy: Local",
			"%s fails: the node port takes only UDP", check)
	case port >= firstNodePort && port <= lastNodePort && w.holderOf(port, model.TCP) == nil:
		return HopHealthCheck, stops(fixCheck, "%s fails: no Service has that node port for TCP", check)
	}
	if passage := w.checkPassage(t); passage.status == Broken {
		return HopFirewall, passage
	}
	if w.listener.Delegated || w.Slices.Err != nil {
		return "", finding{}
	}

	if other := w.checkedPort(port); onNode && other != nil && len(w.backends.usable) > 0 && len(backendsOf(w.Input, *other, w.families).usable) == 0 {
		return HopHealthCheck, stops("Give that port a ready endpoint, or have the health check ask another port",
			"%s fails: it is the node port of %d/TCP, which has no ready endpoint", check, other.Port)
	}

	// The health check node port counts only ready pods. A node port also leads to those that are terminating.
	needed, counted := w.backends.usable, w.protocol == model.TCP && port == t.Port && !t.pool.PassesThrough
	if port == int(service.Spec.HealthCheckNodePort) && check.isHTTP() {
		needed, counted = w.backends.ready, true
	}
	switch {
	case t.pool.OfPods && w.cannotConnect(t) && w.offers(w.backends.podAt[t.ID], port).status == Broken:
		return HopEndpoints, w.offers(w.backends.podAt[t.ID], port)
	case !onNode || !counted:
	case len(needed) == 0:
		return HopEndpoints, w.whyNoEndpoint()
	case w.lacksLocalPod(t, needed):
		return HopTrafficPolicy, w.noLocalPod(needed)
	case w.cannotConnect(t) && w.offeredByAny().status == Broken:
		return HopEndpoints, w.offeredByAny()
	}
	return "", finding{}
}

// checkedPort returns the Service's port that a check of a node port leads to, or nil. A UDP port's check always leads to another.
func (w *walk) checkedPort(nodePort int) *v1.ServicePort {
	for i, port := range w.Service.Spec.Ports {
		if int(port.NodePort) == nodePort && port.Protocol == v1.ProtocolTCP {
			return &w.Service.Spec.Ports[i]
		}
	}
	return nil
}

func (w *walk) unexplained(t *target) finding {
	fix := "Check that the pods answer this check, and that no network ACL or NetworkPolicy drops it. The Service's health check annotations change it"
	if why := w.whyNoHealthPort(t); why != "" {
		fix = "Make the nodes answer on that port, or check another: " + why
	}
	return stops(fix, "%s fails: %s", t.pool.Check, cmp.Or(t.Reason, "the cloud gives no reason"))
}

func (*walk) whyNoHealthPort(t *target) string {
	if t.node == nil || t.checkPort() != model.KubeProxyHealthPort {
		return ""
	}
	return model.WhyNoHealthPortOn(t.node)
}

func (w *walk) healthCheck() finding {
	failsOpen := slices.ContainsFunc(w.live, func(t *target) bool { return t.failsAt != "" && !t.shunned })
	f := w.sieve(HopHealthCheck, func(t *target) finding {
		switch check := t.pool.Check; {
		case t.failsAt == HopHealthCheck:
			return warns(t.failure.fix, "%s", t.failure.message)
		case t.failsAt != "":
			return warns("", "%s fails, because of the %s", check, t.failsAt)
		case t.Health == model.Healthy:
			return passes("%s passes", check)
		case w.whyNoHealthPort(t) != "":
			return warns("Make the nodes answer on that port, or check another", "%s may fail: %s", check, w.whyNoHealthPort(t))
		default:
			return doubts("%s; the cloud does not report the result", check)
		}
	})
	if failsOpen {
		f.message += "; with no healthy target, the load balancer tries them all"
	}
	return f
}
