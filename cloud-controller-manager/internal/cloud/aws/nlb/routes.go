package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// route is one port's way to one target group.
type route struct {
	*Member
	listens int32
	// port is the member's own, or a backend Service's.
	port  spec.Port
	group *TargetGroup
	// backend is NAME:PORT or the ARN of a lent group. It is empty for the member itself.
	backend string
	weight  int32
	// managed is set if the listener and the group follow the spec. Otherwise only the targets do.
	managed bool
	// old is set if another route replaces this one, and draining once that has happened.
	old, draining bool
	// lost is set if the backend Service, or its port, is gone or could not be read, or if the member has left.
	lost bool
	// first is an earlier route to the same group, which plans that.
	first *route
	// certificate is the default that a managed route's listener is written with.
	certificate certificates.Choice

	// created makes the group, if it is new, and configured gives it its attributes.
	created, configured plan.ID
	pool                targets.Planned
	// rules are those that the targets need, and rulesErr why some may be missing.
	rules    model.RulesByGroup
	rulesErr error
}

func (r *route) number() int32 { return r.listens }

// service is the one whose node ports or pods are the targets.
func (r *route) service() *v1.Service { return cmp.Or(r.port.Of, r.Service) }

// plansGroup reports whether the group's settings and targets are for this route to plan.
func (r *route) plansGroup() bool { return r.first == nil && !r.group.Foreign }

// ready lists what a listener must wait for before it starts to use the group: its attributes and its targets.
func (r *route) ready() []plan.ID {
	return []plan.ID{r.created, cmp.Or(r.first, r).configured, r.pool.Filled}
}

func (r *route) part(state model.PartState, seconds int) model.Part {
	return r.group.part(cmp.Or(r.first, r).listens, state, seconds)
}

// isOwnPath reports whether the Service's own nodes or pods can answer in the group. Its
// nodes do not on a released node port, nor on that of a previous owner.
func (r *route) isOwnPath() bool {
	return !r.lost && (r.group.OfPods() || r.group.hasNodePortOf(r.port))
}

// planRoutes chooses the routes, and plans their target groups and targets.
func (p *planner) planRoutes() (routes []*route) {
	p.failed(p.ForwardingErr)
	p.failed(p.SearchErr)
	switch {
	case p.exists() && !p.ListenersRead:
		routes = p.recordedRoutes()
	case p.Frozen:
		for _, l := range p.Listeners {
			routes = append(routes, p.routesBehind(l, routes)...)
		}
		// Our nodes would not answer on the previous owner's node ports.
		routes = slices.DeleteFunc(routes, func(r *route) bool { return p.pools.TakingOver && !r.isOwnPath() })
		p.emptyDeadBackends()
	default:
		p.chooseCertificates()
		routes = p.wantedRoutes()
	}

	for _, r := range routes {
		if r.managed && r.plansGroup() {
			done := p.as(r.Member)
			r.created = p.planTargetGroup(r)
			p.checkPath(r)
			done()
		} else if p.TargetsOnly && !p.Frozen && !r.old {
			done := p.as(r.Member)
			p.checkTargetPorts(r)
			done()
		}
	}
	for _, r := range routes {
		p.planTargets(r, !slices.ContainsFunc(routes, func(other *route) bool { return other.group.ARN() == r.group.ARN() && p.getsConnections(other) }))
	}
	p.pools.AddGates()
	return routes
}

// planTargets fills a route's group. idle is set if no listener is to send it connections.
func (p *planner) planTargets(r *route, idle bool) {
	defer p.as(r.Member)()
	pool := r.Pool(r.group)
	if pool.Idle = idle; r.group.OfPods() {
		pool.Pods = p.Pods[r.PodSource(r.port, r.group)]
	}
	switch {
	case r.first != nil:
		r.created, r.pool = r.first.created, r.first.pool
	case r.group.Foreign:
		r.pool = targets.Planned{Filled: p.plan.Fail(plan.Targets, pool.Registered.Err), Empty: len(pool.Registered.Value) == 0}
		if !idle && !pool.Has(model.Healthy) {
			p.plan.Count(plan.TargetCount{ColdPools: 1})
		}
	case !r.draining && (r.group.OfPods() || !r.Spec.Targets.Unknown):
		if r.pool = p.pools.Add(p.limited(pool), r.created, 0); r.pool.Held != 0 {
			p.retiring = append(p.retiring, r.pool.Held)
		}
	}
}

// getsConnections goes by the spec's weights, since the listeners may not have been read.
func (p *planner) getsConnections(r *route) bool {
	m, port, _ := p.PortOn(r.number())
	switch {
	case r.managed:
		return r.weight > 0
	case r.old:
		return false
	case r.backend == "":
		return port.Weight > 0
	default:
		return slices.ContainsFunc(p.sharesOf(m, port), func(s share) bool { return backendOf(s.port) == r.backend && s.weight > 0 })
	}
}

func routeTo(routes []*route, arn string) *route {
	if i := slices.IndexFunc(routes, func(r *route) bool { return r.group.ARN() == arn }); i >= 0 {
		return routes[i]
	}
	return nil
}

// recordedRoutes lets the targets follow without a read of the listeners.
func (p *planner) recordedRoutes() (routes []*route) {
	for _, group := range p.OwnGroups() {
		part := p.Record.Parts.Get(group.Name())
		r := p.routeOn(part.Port, group)
		r.old, r.draining = part.State == model.PartDraining, part.State == model.PartDraining
		if _, _, wanted := p.PortOn(part.Port); wanted && part.State != model.PartRemoving && r.isOwnPath() {
			routes = append(routes, r)
		}
	}
	return routes
}

// routesBehind is for a listener that stays as it is.
func (p *planner) routesBehind(l *Listener, taken []*route) (routes []*route) {
	for _, to := range l.serving() {
		if group := p.own(to.ARN); group != nil && routeTo(taken, to.ARN) == nil {
			if r := p.routeOn(l.Number(), group); len(l.serving()) == 1 && r.backend == "" && !r.lost || r.isOwnPath() {
				routes = append(routes, r)
			}
		}
	}
	return routes
}

// wantedRoutes are those of the members' ports, followed by the old ones that still work.
func (p *planner) wantedRoutes() (routes []*route) {
	for _, m := range p.Members {
		for _, port := range p.portsFor(m) {
			routes = p.withRoutesOf(m, port, routes)
		}
	}
	for _, group := range p.OwnGroups() {
		if number, serves := p.replacedOn(group); number != 0 && routeTo(routes, group.ARN()) == nil {
			if r := p.routeOn(number, group); r.isOwnPath() {
				r.old, r.draining = true, !serves
				routes = append(routes, r)
			}
		}
	}
	return routes
}

// withRoutesOf adds a port's routes, the member's own first. The others share the connections of a backend that is missing.
func (p *planner) withRoutesOf(m *Member, port spec.Port, routes []*route) []*route {
	defer p.as(m)()
	earlier := len(routes)
	for _, s := range append([]share{{port: port, weight: port.Weight}}, p.sharesOf(m, port)...) {
		if p.failed(s.err) {
			continue
		}
		r := &route{Member: m, listens: port.Port.Port, port: s.port, backend: backendOf(s.port), weight: s.weight, managed: true, certificate: p.certificateFor(m, port)}
		if r.group = s.lent; r.group != nil {
			r.backend = r.group.ARN()
		} else {
			r.group = p.chooseGroup(r, routes)
		}
		if repeated := routeTo(routes[earlier:], r.group.ARN()); repeated != nil {
			repeated.weight = min(repeated.weight+r.weight, spec.MaxWeight)
		} else {
			r.first = routeTo(routes, r.group.ARN())
			routes = append(routes, r)
		}
	}
	return routes
}

// replacedOn returns the wanted port that a group serves, or may have served until lately.
func (p *planner) replacedOn(group *TargetGroup) (number int32, serves bool) {
	for _, l := range p.Listeners {
		if _, _, wanted := p.PortOn(l.Number()); wanted && l.serves(group.ARN()) {
			return l.Number(), true
		}
	}
	part := p.Record.Parts.Get(group.Name())
	if _, _, wanted := p.PortOn(part.Port); wanted && part.State != model.PartPlanned && part.State != model.PartRemoving {
		return part.Port, false
	}
	return 0, false
}

// portsFor leaves a listener of LBC's to one protocol, unless it has both, as by a feature gate, or the Service asks for both.
func (p *planner) portsFor(m *Member) []spec.Port {
	defer p.as(m)()
	ports := slices.DeleteFunc(slices.Clone(m.Spec.Ports), func(port spec.Port) bool { return slices.Contains(p.closed, port.Port.Port) })
	for i, port := range ports {
		l := p.listenerOn(port.Port.Port)
		if merged := l != nil && len(transports(l.Protocol)) > 1; port.Alone != nil && !merged && !m.Spec.MergeChosen && p.Tags.Maker() == resource.LBC {
			ports[i] = *port.Alone
			p.caveat("port %d is served only for %s; set %s to serve both TCP and UDP", port.Port.Port, port.Port.Protocol, spec.KeyMergePorts.Name())
		}
	}
	return ports
}

// chooseGroup prefers the group that the listener has, then any that fits. Listeners share the group of one Service port.
func (p *planner) chooseGroup(r *route, taken []*route) *TargetGroup {
	wanted, l := r.NewTargetGroup(r.port), p.listenerOn(r.number())
	fits := slices.DeleteFunc(p.OwnGroups(), func(g *TargetGroup) bool {
		other := cmp.Or(routeTo(taken, g.ARN()), r)
		samePort := other.Member == r.Member && other.service().Name == r.service().Name && other.port.Port.Port == r.port.Port.Port
		return !g.canBe(wanted) || !samePort || !p.mayUse(r.Member, g) || g.OfPods() && g.Tags.Backend(r.number()) != r.backend
	})
	attached := func(g *TargetGroup) bool { return l != nil && l.LeadsTo(g.ARN()) }
	// A group of the member's own pods is tied to its Service port, which only its name or its record tells.
	tied := func(g *TargetGroup) bool {
		return !g.OfPods() || r.backend != "" || g.Name() == wanted.Name() || p.Record.Parts.Get(g.Name()).Port == r.number()
	}
	for _, prefers := range []func(*TargetGroup) bool{func(g *TargetGroup) bool { return attached(g) && tied(g) }, attached, tied} {
		if i := slices.IndexFunc(fits, prefers); i >= 0 {
			return fits[i]
		}
	}
	return wanted
}

// planListeners leads each listener to its route's group, and retires what that leaves unused.
func (p *planner) planListeners(routes []*route) {
	if p.Frozen {
		p.planRenewals()
	}
	if p.Frozen || p.ForwardingErr != nil {
		return
	}
	unused := slices.DeleteFunc(p.OwnGroups(), func(g *TargetGroup) bool { r := routeTo(routes, g.ARN()); return r != nil && !r.old })
	if p.ListenersRead {
		p.recordGroups(routes)
		// A listener that stays as it is keeps its groups.
		unused = slices.DeleteFunc(unused, func(g *TargetGroup) bool {
			return slices.ContainsFunc(p.Listeners, func(l *Listener) bool {
				_, _, wanted := p.PortOn(l.Number())
				return l.LeadsTo(g.ARN()) && !wanted && !p.owns(l)
			})
		})
	}
	for _, group := range unused {
		done := p.asUserOf(group)
		p.markForRemoval(group)
		done()
	}

	// changed holds, by port, the operation after which a listener leads to no unused group.
	changed, probes := map[int32]plan.ID{}, map[*Listener]plan.ID{}
	// AWS allows no other UDP listener beside a QUIC one, so there a removed port goes first.
	exclusive := p.usesQUIC() || slices.ContainsFunc(p.Listeners, func(l *Listener) bool { return spec.IsQUIC(l.Protocol) })
	// freeing are the operations that remove what no member asks for. A probe, and a group whose port is still wanted, are not among that.
	var freeing []plan.ID
	removeListeners := func(early bool) {
		for _, l := range p.Listeners {
			if _, _, wanted := p.PortOn(l.Number()); !wanted && p.owns(l) && early == (exclusive && spec.HasDatagrams(l.Protocol)) {
				done := p.asUserOf(p.ownBehind(l))
				changed[l.Number()] = p.deleteListener(l.ARN(), l.Number(), probes[l])
				if p.retiring = append(p.retiring, changed[l.Number()]); probes[l] == 0 {
					freeing = append(freeing, changed[l.Number()])
				}
				done()
			}
		}
	}
	removeListeners(true)
	for _, r := range routes {
		if r.managed && r.backend == "" {
			ofPort := slices.DeleteFunc(slices.Clone(routes), func(other *route) bool { return !other.managed || other.number() != r.number() })
			changed[r.number()] = p.planListener(ofPort, unused)
		}
		if r.managed {
			probes[p.probeFor(r)] = changed[r.number()]
		}
	}
	removeListeners(false)
	for _, group := range unused {
		var detached []plan.ID
		portStays := false
		for _, number := range p.PortsOf(group) {
			_, _, wanted := p.PortOn(number)
			detached, portStays = append(detached, changed[number]), portStays || wanted
		}
		done := p.asUserOf(group)
		removed := p.planRemovalOf(group, p.planDrain(group), detached...)
		if p.retiring = append(p.retiring, removed); !portStays {
			freeing = append(freeing, removed)
		}
		done()
	}
	if p.ListenersRead || !p.exists() {
		p.plan.Aligned = p.plan.Add(plan.Op{}, freeing...)
	}
}

// recordGroups brings the record in line with the groups that were found.
func (p *planner) recordGroups(routes []*route) {
	for _, part := range p.Record.Parts.OfKind(PartTargetGroup) {
		exists := slices.ContainsFunc(p.OwnGroups(), func(g *TargetGroup) bool { return g.Name() == part.Name })
		if !exists && !slices.Contains(p.Unseen, part) && routeTo(routes, model.Placeholder(part.Name)) == nil && p.SearchErr == nil {
			p.plan.Parts.Drop(part.Name)
		}
	}
	p.recordLentGroups()
}

// planDrain records what becomes of an unused group, and returns its wait. One that
// another has replaced stays for its deregistration delay. That of a removed port, or of a load balancer that has vanished, goes at once.
func (p *planner) planDrain(group *TargetGroup) *plan.Wait {
	number, serves := p.replacedOn(group)
	part, since := p.Record.Parts.Get(group.Name()), p.Now
	switch {
	case number == 0 || !p.exists() || part.State != model.PartDraining && group.drainSeconds() == 0:
		p.plan.Parts.Put(group.part(0, model.PartRemoving, 0))
		return nil
	case serves:
		// The listener's move starts the clock.
		p.plan.Parts.Put(group.part(number, model.PartServing, 0))
		part.Seconds, since = group.drainSeconds(), since.Add(time.Second)
	case part.State == model.PartDraining:
		since = part.Since
	default:
		part = group.part(number, model.PartDraining, group.drainSeconds())
		part.Since = since
		p.plan.Parts.Put(part)
	}
	if part.Since = since; !p.Now.Before(part.Until()) {
		return nil
	}
	return &plan.Wait{Reason: model.Draining, Until: part.Until(), For: fmt.Sprintf("%s to drain, which takes %d seconds", group.Label(), part.Seconds)}
}
