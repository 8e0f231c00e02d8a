package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

const (
	// checkSeconds bounds the wait for targets that AWS does not report on.
	checkSeconds = 300
	highestPort  = 65535
	// maxForwards is the most target groups that AWS is known to take on one listener.
	maxForwards = 5
)

// switchover is the start of a target group's use by a listener that serves. AWS checks a
// group's targets only once a listener uses it, and that takes minutes. So the new group is
// first attached at weight 0 or, where that does not do, put behind a listener on a closed port.
type switchover struct {
	*route
	listener *Listener
	// beside are the other routes that serve the port now. A group that could not be read is left out.
	beside []*route
	// from are those of them whose connections the route is to take.
	from []*route
	// crowded is set if the listener has no room for the old groups and the new.
	crowded bool
}

func (s switchover) anyFrom(match func(*route) bool) bool { return slices.ContainsFunc(s.from, match) }

// oldServes reports whether waiting keeps clients on a path that works.
func (s switchover) oldServes() bool {
	return s.anyFrom(func(r *route) bool {
		return r.group.Targets.Has(model.Healthy, model.Unavailable) || r.group.Targets.Registered.Err != nil
	})
}

// stickyMeanwhile reports whether the listener has stickiness while it has the old groups and the new.
func (r *route) stickyMeanwhile(l *Listener) bool {
	return r.port.Listener != spec.TLS && (r.port.Sticky || l.action().Sticky)
}

// canMix reports whether AWS lets one listener have the old groups and the new.
func (s switchover) canMix() bool {
	fits := func(attributes spec.Attributes) bool {
		return attributes[spec.AttributeSticky] != "true" || s.stickyMeanwhile(s.listener)
	}
	return !s.crowded && fits(s.port.GroupAttributes) && !slices.ContainsFunc(s.beside, func(r *route) bool {
		return r.group.Protocol != s.group.Protocol || r.group.Family() != s.group.Family() || !fits(r.group.Attributes.Value)
	})
}

// isDeadEnd reports whether nothing answers on a route, whatever the health check says: the Service has given up its node port, or is gone.
func (p *planner) isDeadEnd(r *route) bool {
	return !p.pools.TakingOver && !r.isOwnPath() && !r.group.Foreign
}

// losesItsHealth reports whether every healthy group that the listener serves is to get weight 0.
func losesItsHealth(routes []*route, l *Listener) bool {
	healthy := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool {
		return !l.serves(r.group.ARN()) || !r.group.Targets.Has(model.Healthy, model.Unavailable)
	})
	return len(healthy) > 0 && !slices.ContainsFunc(healthy, func(r *route) bool { return r.weight > 0 })
}

// planSwitch returns the move, and the operation that gives the listener its wanted settings. ready is what the groups that it lacks wait for.
func (p *planner) planSwitch(routes []*route, l *Listener, unused []*TargetGroup, ready []plan.ID) (moved, settled plan.ID) {
	move := p.moveOp(routes, l)
	var serving []*route
	var delays []plan.ID
	for _, to := range l.serving() {
		if r, group := routeTo(routes, to.ARN), p.Groups[to.ARN]; r != nil {
			serving = append(serving, r)
		} else if group != nil {
			delays = append(delays, p.plan.Fail(plan.LoadBalancer, group.Attributes.Err)) // They hold its deregistration delay.
			if serving = append(serving, p.routeOn(l.Number(), group)); slices.Contains(unused, group) && group.drainSeconds() > 0 {
				move.Puts = append(move.Puts, group.part(l.Number(), model.PartDraining, group.drainSeconds()))
			}
		}
	}

	var awaited []*route
	var probes []*Listener
	var attach []model.Part
	attachAfter := []plan.ID{routes[0].certificate.Uploaded}
	added := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return l.serves(r.group.ARN()) })
	for _, r := range routes {
		// A group that serves already is checked only before it is left to serve alone.
		if r.weight == 0 || l.serves(r.group.ARN()) && len(routes) > 1 && !losesItsHealth(routes, l) {
			continue
		}
		s := switchover{route: r, listener: l, crowded: len(l.serving())+len(added) > maxForwards}
		s.beside = slices.DeleteFunc(slices.Clone(serving), func(other *route) bool { return other == r })
		if s.from = slices.DeleteFunc(slices.Clone(s.beside), func(old *route) bool { return old.backend != r.backend || p.isDeadEnd(old) }); len(s.from) == 0 {
			s.from = s.beside
		}
		c := p.planCheck(s, slices.Concat(r.ready(), delays, []plan.ID{r.certificate.Uploaded}))
		if ready = append(ready, c.after...); c.wait != nil {
			move.Wait, awaited = cmp.Or(move.Wait, c.wait), append(awaited, r)
		}
		if c.attach {
			attach, attachAfter = append(attach, c.part), append(attachAfter, c.after...)
		}
		if c.probe != nil {
			probes = append(probes, c.probe)
		}
	}
	if op, needed := p.meanwhile(routes, l, serving, awaited, attach); needed {
		settled = p.plan.Add(op, attachAfter...)
	}

	moved = p.plan.Add(move, slices.Concat(ready, delays, []plan.ID{settled})...)
	for _, probe := range probes {
		p.deleteListener(probe.ARN(), probe.Number(), moved)
	}
	return moved, cmp.Or(settled, moved)
}

// meanwhile changes a listener whose move must wait. It attaches groups at weight 0, takes off those that
// cannot answer, and applies a new certificate, which does not wait for the targets.
func (p *planner) meanwhile(routes []*route, l *Listener, serving, awaited []*route, attach []model.Part) (_ plan.Op, needed bool) {
	r := routes[0]
	forwards := slices.DeleteFunc(l.serving(), func(to Forward) bool { old := routeTo(serving, to.ARN); return old != nil && p.isDeadEnd(old) })
	if len(forwards) == 0 {
		forwards = l.serving()
	}
	needed = len(attach) > 0 || len(forwards) < len(l.serving()) || settingsOf(l) != r.wantedSettings(settingsOf(l))

	var names []string
	mixes := l.Protocol == r.port.Listener
	for _, each := range routes {
		arn := each.group.ARN()
		attaching := slices.ContainsFunc(attach, func(part model.Part) bool { return part.ID == arn })
		if attaching {
			names = append(names, each.group.Label())
		}
		if (attaching || l.LeadsTo(arn)) && !l.serves(arn) {
			forwards, mixes = append(forwards, Forward{arn, 0}), true
		}
	}
	op := p.listenerOp(r, l, actionOf(r.stickyMeanwhile(l), forwards...))
	if op.Puts = attach; len(names) > 0 {
		op.Action, op.Summary = plan.Add, fmt.Sprintf("attach %s to port %d at weight 0", strings.Join(names, " and "), l.Number())
		op.Title, op.Settings = "", slices.DeleteFunc(op.Settings, func(setting plan.Setting) bool { return setting.Name != "protocol" })
	}
	return op, needed && mixes && len(awaited) > 0
}

// check is how far a group is from getting connections.
type check struct {
	// wait is nil if it may get them once the operations in after have taken effect.
	wait  *plan.Wait
	after []plan.ID
	// attach asks for weight 0, and then for part to be recorded.
	attach bool
	part   model.Part
	// probe is a listener that this plan makes for it.
	probe *Listener
}

func (p *planner) planCheck(s switchover, ready []plan.ID) check {
	r, l := s.route, s.listener
	released := !p.pools.TakingOver && !s.anyFrom(func(old *route) bool { return !p.isDeadEnd(old) })
	serves := s.oldServes() && !released
	if serves || s.anyFrom(func(old *route) bool { return old.group.TargetType != r.group.TargetType }) {
		ready = append(ready, p.admitted(r))
	}

	probe, part := p.probeFor(r), r.part(model.PartChecking, checkSeconds)
	checking, health := probe != nil || l.LeadsTo(r.group.ARN()), r.group.Targets
	if part.Since = p.Now; checking && p.Record.Parts.Get(part.Name).State == model.PartChecking {
		part.Since = p.Record.Parts.Get(part.Name).Since
	}
	if checking {
		p.plan.Parts.Put(part)
	} else if r.group.exists() && r.first == nil && p.Record.Parts.Get(part.Name).State != model.PartDraining {
		p.plan.Parts.Put(r.part(model.PartPlanned, 0))
	}
	overdue := p.Now.After(part.Until())
	unchecked := checking && len(health.Registered.Value) > 0 && !health.Has(model.Initial, model.Healthy, model.Unhealthy, model.Unavailable)
	c := check{after: ready, part: part, wait: plan.WaitFor("a healthy target in %s; port %d stays on its present targets until then", r.group.Label(), l.Number())}

	// A QUIC group is also empty while the pods lack server IDs.
	samePods := func(old *route) bool {
		return old.backend == r.backend && old.isOwnPath() && !spec.IsQUIC(r.group.Protocol)
	}
	switch {
	case r.pool.Empty && r.group.Lent:
		p.plan.Fail(plan.Targets, model.Explained(fmt.Errorf("%s has no target, so port %d stays on its present targets", r.group.Label(), l.Number()),
			"Register a target there, or undo the edit"))
	case r.pool.Empty && (!r.group.OfPods() || serves && !s.anyFrom(samePods)):
		// There is nothing to check, and the old targets are not made useless by the same lack of pods.
		if r.group.OfPods() {
			p.plan.Fail(plan.Targets, model.Explained(fmt.Errorf("no pod is ready for Service %s, so port %d stays on its present targets", r.service().Name, l.Number()),
				"Find out why the pods are not ready, or undo the edit"))
		}
	case r.pool.Empty, health.Has(model.Healthy):
		c.wait = nil
	case !serves && (r.group.exists() || !s.anyFrom(func(old *route) bool { return len(old.group.Targets.Registered.Value) > 0 })):
		// No client gains by waiting, except for checks that are under way.
		if !released || !checking || !health.Has(model.Initial) || overdue {
			c.wait = nil
		}
	case overdue && health.Has(model.Unhealthy):
		p.plan.Fail(plan.Targets, model.Explained(fmt.Errorf("no target in %s passes its health check, so port %d stays on its present targets; correct the check or undo the edit", r.group.Label(), l.Number())))
	case overdue:
		p.caveat("port %d moves to %s although AWS has not reported on its targets for %d seconds. Connections fail if they do not answer; check their health in AWS", l.Number(), r.group.Label(), checkSeconds)
		c.wait = nil
	case probe == nil && r.plansGroup() && p.canProbe() && (unchecked || !checking && !s.canMix()):
		c.probe = plannedListener(p.closedPort())
		op := p.listenerOp(r, c.probe, actionOf(false, Forward{r.group.ARN(), 1}))
		op.Puts = []model.Part{part}
		c.after = append(c.after, p.plan.Add(op, ready...))
	case !checking && s.canMix():
		c.attach = true
	case !checking:
		p.caveat("port %d moves to %s before AWS has checked its targets, so new connections may fail for a few minutes. "+
			"AWS cannot check them beside the present ones, and only a security group of Fairlead's could keep a second port closed", l.Number(), r.group.Label())
		c.wait = nil
	}
	return c
}

// probeFor returns the listener that has AWS check the route's group, if there is one.
func (p *planner) probeFor(r *route) *Listener {
	for _, l := range p.Listeners {
		if _, _, wanted := p.PortOn(l.Number()); !wanted && l.LeadsTo(r.group.ARN()) && p.owns(l) {
			return l
		}
	}
	return nil
}

// canProbe reports whether a listener on a port that no member has would be closed to all clients.
func (p *planner) canProbe() bool {
	a := p.access
	return a != nil && a.frontend != "" && len(a.others) == 0 && !a.sourceAdmits && !a.replacing && p.privateLinkRules() == "on"
}

// closedPort returns a port that nothing uses, and that no other operation of this plan has taken.
func (p *planner) closedPort() int32 {
	for p.lastProbePort = cmp.Or(p.lastProbePort, highestPort+1) - 1; ; p.lastProbePort-- {
		if _, _, wanted := p.PortOn(p.lastProbePort); !wanted && p.listenerOn(p.lastProbePort) == nil {
			return p.lastProbePort
		}
	}
}
