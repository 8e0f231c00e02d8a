package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// route is one Service port's way to its targets.
type route struct {
	port  portSpec
	group *targetGroup
	// successor is set while a group of the other target type serves the port.
	successor bool
}

func (r *route) toPods() bool { return r.group.TargetType == ipTarget }

// planRoutes plans target groups and listeners. A listener moves to a new group
// only once that has targets, and an old group goes only once it is unused.
func (p *planner) planRoutes(ctx context.Context) []*route {
	wanted := p.spec.ports
	if p.Frozen {
		wanted = nil
	}
	f, err := p.readForwarding(ctx, wanted)
	if p.failed(err) {
		// The targets need not wait for that.
		p.routesUnread = true
		routes, _ := p.memory.routes.Get(p.service.UID)
		return slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return r.group.arn() == "" })
	}
	if p.Frozen {
		return p.frozenRoutes(f)
	}

	var routes []*route
	inUse := map[string]bool{}
	for _, port := range p.ports() {
		listener := f.listenerOn(port.port.Port)
		if listener != nil && port.handsOff {
			routes = append(routes, p.routesBehind(f, *listener, port, inUse)...)
			continue
		}
		r := &route{port: port, group: p.chooseGroup(f, port, listener, inUse)}
		r.successor = p.keepOtherType(f, r, listener)
		inUse[r.group.arn()] = true
		p.planTargetGroup(ctx, r)
		p.planListener(ctx, r, listener)
		routes = append(routes, r)
	}
	p.planRetirement(f, routes, inUse)
	p.leaving = slices.DeleteFunc(p.frozenRoutes(f), func(r *route) bool { return inUse[r.group.arn()] })
	for _, r := range p.leaving {
		r.port.handsOff = true
	}
	if !calls.Surveying(ctx) {
		p.memory.routes.Set(p.service.UID, routes)
	}
	return routes
}

// keepOtherType reports whether the port's targets change between nodes and pods.
// The old ones go on working, so they serve, and are kept current, until the new can.
func (p *planner) keepOtherType(f forwarding, r *route, listener *elbtypes.Listener) (switching bool) {
	if listener == nil {
		return false
	}
	for _, old := range p.routesBehind(f, *listener, r.port, map[string]bool{}) {
		if old.group.TargetType == r.group.TargetType {
			continue
		}
		switching = true
		// Our nodes would not answer on a previous owner's node port.
		if old.toPods() || old.group.leadsTo(p.service, r.port) {
			p.planPool(old)
		}
	}
	return switching
}

// frozenRoutes are the routes in place, whichever ports the Service has now.
func (p *planner) frozenRoutes(f forwarding) []*route {
	var routes []*route
	inUse := map[string]bool{}
	for _, listener := range f.listeners {
		port := portSpec{port: v1.ServicePort{Port: sdk.ToInt32(listener.Port)}}
		if i := slices.IndexFunc(p.spec.ports, func(s portSpec) bool { return s.port.Port == port.port.Port }); i >= 0 {
			port = p.spec.ports[i]
		}
		routes = append(routes, p.routesBehind(f, listener, port, inUse)...)
	}
	return routes
}

// routesBehind is for a listener that stays as it is. It marks all its groups as in use.
func (p *planner) routesBehind(f forwarding, listener elbtypes.Listener, port portSpec, inUse map[string]bool) []*route {
	var routes []*route
	behind := groupsBehind(listener)
	for _, arn := range behind {
		if group := f.groups[arn]; group != nil && !inUse[arn] && (len(behind) == 1 || group.leadsTo(p.service, port)) {
			routes = append(routes, &route{port: port, group: group})
		}
		inUse[arn] = true
	}
	return routes
}

// ports leaves a listener of LBC's to one protocol, unless the Service asks for both.
func (p *planner) ports() []portSpec {
	ports := slices.Clone(p.spec.ports)
	for i, port := range ports {
		if port.alone != nil && !p.spec.mergeChosen && p.tags.mark().by == lbc {
			ports[i] = *port.alone
			p.caveat("port %d is served only for %s; set %s to serve both TCP and UDP", port.port.Port, port.port.Protocol, keyMergePorts.Name())
		}
	}
	return ports
}

// chooseGroup prefers the group that the listener has, then any that fits.
func (p *planner) chooseGroup(f forwarding, port portSpec, listener *elbtypes.Listener, inUse map[string]bool) *targetGroup {
	wanted := p.newTargetGroup(port)
	if listener != nil {
		for _, arn := range groupsBehind(*listener) {
			if group := f.groups[arn]; group != nil && !inUse[arn] && group.canBe(wanted) {
				return group
			}
		}
	}
	for _, arn := range slices.Sorted(maps.Keys(f.groups)) {
		// A group of pods is tied to its Service port, which only its name tells.
		if group := f.groups[arn]; !inUse[arn] && group.canBe(wanted) && (group.TargetType == instanceTarget || group.name() == wanted.name()) {
			return group
		}
	}
	return wanted
}

func (p *planner) planRetirement(f forwarding, routes []*route, inUse map[string]bool) {
	chains := map[string]string{}
	var removals []converge.Change
	for _, listener := range f.listeners {
		port := sdk.ToInt32(listener.Port)
		chain := fmt.Sprint("listener ", port)
		i := slices.IndexFunc(routes, func(r *route) bool { return r.port.port.Port == port })
		switch {
		case i >= 0:
			chain = routes[i].group.label()
		case f.owns(listener) && !slices.ContainsFunc(p.spec.ports, func(s portSpec) bool { return s.port.Port == port }):
			removals = append(removals, p.deleteListener(listener, chain))
		default:
			for _, arn := range groupsBehind(listener) {
				inUse[arn] = true
			}
		}
		for _, arn := range groupsBehind(listener) {
			chains[arn] = chain
		}
	}
	p.finish(removals...)

	// A pass that was cut short may have deleted the group already.
	p.plan.DropsPods = p.Claim.DropsPods
	for _, arn := range slices.Sorted(maps.Keys(f.groups)) {
		if group := f.groups[arn]; !inUse[arn] {
			p.plan.LooseEnds = true
			p.plan.DropsPods = p.plan.DropsPods || group.TargetType == ipTarget
			p.change(p.markForRemoval(group)...)
			p.finish(p.deleteTargetGroup(group, chains[arn]))
		}
	}
}
