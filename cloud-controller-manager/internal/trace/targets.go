package trace

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// registered finds the targets that are in service, and are the cluster's.
func (w *walk) registered() finding {
	if err := w.unreadTargets(); len(w.targets) == 0 && err != nil {
		return unread("the targets", err)
	}
	switch {
	case len(w.listener.Pools) == 0:
		return skips("the listener leads to none")
	case len(w.targets) == 0 && w.waitsForPods():
		return skips("none is registered, since the Service has no pod to register")
	case len(w.targets) == 0 && !w.toPods() && len(w.Nodes.Eligible()) == 0:
		return stops("Add a node that has neither the label node.kubernetes.io/exclude-from-external-load-balancers nor an autoscaler's taint",
			"none is registered, and the cluster has no node that may be one")
	case len(w.targets) == 0:
		return stops(fixDrift, "none is registered")
	}

	f, past := sieve(w.targets, w.inService)
	switch {
	case f.status == Broken && w.waitsForPods():
		return skips("none is in service, since the Service has no pod to register")
	case f.status != Broken:
		w.live = past
	}
	names := make([]string, len(w.targets))
	for i, t := range w.targets {
		names[i] = t.name
	}
	if f.status == OK {
		f.message = fmt.Sprintf("%d registered: %s", len(names), list(names))
	} else if len(w.live) == 0 {
		f.message = fmt.Sprintf("no registered target (%s) can take traffic: %s", list(names), f.message)
	}
	for _, pool := range w.listener.Pools {
		if pool.Targets.Err != nil {
			f = f.and(unread("the targets of "+pool.Name, pool.Targets.Err))
		} else if len(pool.Targets.Value) == 0 {
			f = f.and(warns(fixDrift, "%s has none, so its share of the connections fails", pool.Name))
		}
	}
	if f.status == Broken && w.unreadTargets() != nil {
		f.status = Warning
	}
	return f
}

// waitsForPods reports whether the endpoints are to blame for a lack of targets.
func (w *walk) waitsForPods() bool {
	return w.toPods() && !w.listener.Delegated && w.Slices.Err == nil && len(w.backends.usable) == 0 && !w.backends.anyAwaitsItsTarget()
}

func (w *walk) inService(t *target) finding {
	const fixIPv6 = "Turn IPv6 on for the machine"
	switch {
	case t.Idle != "":
		return stops("Wait if the target is new. Otherwise start its machine, or see with `fairlead plan` what Fairlead would register", "%s", t.Idle)
	case t.IPv4Only && slices.Equal(w.families, families{v1.IPv6Protocol}):
		return stops(fixIPv6, "no public IPv6 address to answer clients from")
	case w.listener.Delegated:
	case t.pool.OfPods && !w.backends.knows(t.ID) && (w.Slices.Err != nil || w.Pods.Err != nil):
		return doubts("not known to be a pod of the Service")
	case t.pool.OfPods && !w.backends.knows(t.ID):
		return stops(fixDrift, "not a pod of the Service")
	case t.pool.OfPods:
	case t.node == nil && (len(w.Nodes.Problems) > 0 || len(w.Nodes.Awaited) > 0):
		return doubts("not known to be a node of this cluster")
	case t.node == nil:
		return stops(fixDrift, "not a node of this cluster")
	case model.Unready(t.node):
		return warns("See why with `kubectl describe node`", "the node is not ready")
	case t.IPv4Only && slices.Contains(w.families, v1.IPv6Protocol):
		return warns(fixIPv6, "no public IPv6 address, so it answers only IPv4 clients")
	}
	return passes("in service")
}

// loopsBack finds the targets that are the client. Such a target sees its own address as the source, and so answers itself.
func (w *walk) loopsBack() finding {
	if !w.From.IsValid() || !w.lb.Internal {
		return finding{} // A public load balancer sees the client's public address.
	}
	var names []string
	client := w.backends.podAt[w.From.String()]
	for _, t := range w.live {
		switch same := t.Address == w.From || client != nil && t.node != nil && client.Spec.NodeName == t.node.Name; {
		case !same || t.pool.PassesThrough:
		case t.pool.Preserved.Err != nil:
			return unread("whether clients' addresses are preserved", t.pool.Preserved.Err)
		case t.pool.Preserved.Value.covers(only(w.From)):
			names = append(names, t.name)
		}
	}
	if len(names) == 0 {
		return finding{}
	}
	f := stops("Connect to the Service's cluster IP, or turn off client IP preservation",
		"the client is on %s, and its connections to that target fail because its address is preserved", list(names))
	if len(names) < len(w.live) || w.unreadTargets() != nil {
		f.status = Warning
	}
	return f
}

// setSpareAside keeps the nodes that are meant to get no traffic from counting as a way through, or as a fault.
func (w *walk) setSpareAside() {
	lacks := func(t *target) bool { return w.lacksLocalPod(t, w.backends.usable) }
	if serving := slices.DeleteFunc(slices.Clone(w.live), lacks); len(serving) > 0 {
		w.spare, w.live = slices.DeleteFunc(w.live, func(t *target) bool { return !lacks(t) }), serving
	}
}
