package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// A port with an action shares its connections among the Service itself and its backends.
// Another Service gets a target group of the member's. One that is named by its ARN is lent: it is only forwarded to.

// share is a backend as it was found.
type share struct {
	port   spec.Port
	lent   *TargetGroup
	weight int32
	// err is why it gets no connections.
	err error
}

func (r *Member) neighbour(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: r.Service.Namespace, Name: name}
}

// backendOf returns NAME:PORT for a backend's port, and nothing for one of the member's own.
func backendOf(port spec.Port) string {
	if port.Of == nil {
		return ""
	}
	return fmt.Sprint(port.Of.Name, ":", port.Port.Port)
}

func (r *Member) backends() (all []spec.Backend) {
	for _, port := range r.Spec.Ports {
		all = slices.Concat(all, port.Backends, cmp.Or(port.Alone, &spec.Port{}).Backends)
	}
	return all
}

// LentARNs lists the target groups that the members' actions name.
func (o *Observation) LentARNs() (arns []string) {
	for _, m := range o.Members {
		for _, backend := range m.backends() {
			if backend.ARN != "" {
				arns = append(arns, backend.ARN)
			}
		}
	}
	return arns
}

// BackendServices lists those that the actions name, and those that still have a target group.
func (o *Observation) BackendServices() (names []types.NamespacedName) {
	add := func(m *Member, name string) {
		if name != "" && !slices.Contains(names, m.neighbour(name)) {
			names = append(names, m.neighbour(name))
		}
	}
	for _, m := range o.Members {
		for _, backend := range m.backends() {
			add(m, backend.Service)
		}
	}
	for _, group := range o.OwnGroups() {
		for _, number := range o.PortsOf(group) {
			if m, _ := o.portBehind(number, group); m != nil {
				name, _, _ := strings.Cut(group.Tags.Backend(number), ":")
				add(m, name)
			}
		}
	}
	return names
}

const correctAction = "Correct the port's actions annotation, or create what it names"

func (o *Observation) sharesOf(m *Member, port spec.Port) []share {
	shares := make([]share, len(port.Backends))
	for i, backend := range port.Backends {
		s, service := share{port: port, lent: o.Groups[backend.ARN], weight: *backend.Weight}, o.Backends[m.neighbour(backend.Service)]
		leftOut := func(reason model.Reason, what string, why any) error {
			return model.Lasting(model.Explained(model.Refuse(reason, "port %d sends nothing to %s, which %v", port.Port.Port, what, why),
				correctAction))
		}
		switch {
		case backend.ARN != "" && m.Service.Namespace != o.Owner.Service.Namespace:
			// The right to use what was made elsewhere is checked for the owner's namespace.
			s.err = leftOut(model.InvalidConfiguration, "target group "+backend.ARN, "only a member in the group's own namespace may name")
		case backend.ARN != "" && s.lent == nil:
			s.err = leftOut(model.TargetGroupNotFound, "target group "+backend.ARN, "does not exist")
		case o.Forbidden[backend.ARN] != nil:
			s.err = model.Explained(o.Forbidden[backend.ARN], "Until then the port sends nothing to that target group")
		case backend.ARN != "" && !s.lent.Lent:
			s.err = leftOut(model.InvalidConfiguration, s.lent.Label(), "is the Service's own; use serviceName and servicePort")
		case backend.ARN != "":
		case service == nil:
			s.err = leftOut(model.ServiceNotFound, "Service "+backend.Service, "does not exist")
		default:
			if s.port, s.err = m.Spec.BackendPort(port, service, backend.Port, m.reader.Again()); s.err != nil {
				s.err = leftOut(model.ServiceNotFound, "Service "+backend.Service, s.err)
			}
		}
		shares[i] = s
	}
	return shares
}

// portBehind is PortOn for a port that leads to a group. It returns nil if both are those of a member that has left.
func (o *Observation) portBehind(number int32, group *TargetGroup) (*Member, spec.Port) {
	m, port, wanted := o.PortOn(number)
	if !wanted {
		m = o.memberOf(group)
	}
	return m, port
}

// routeOn returns the way from a port to a group that it has, or has had.
func (o *Observation) routeOn(number int32, group *TargetGroup) *route {
	m, port := o.portBehind(number, group)
	if m == nil {
		return &route{Member: o.Owner, listens: number, port: port, group: group, lost: true}
	}
	r := &route{Member: m, listens: number, port: port, group: group}
	if group.Lent {
		r.backend = group.ARN()
	}
	if group.Foreign || group.hasNodePortOf(port) {
		return r
	}
	for _, s := range o.sharesOf(m, port) {
		if s.port.Of != nil && group.hasNodePortOf(s.port) {
			r.port, r.backend = s.port, backendOf(s.port)
			return r
		}
	}
	if r.backend = group.Tags.Backend(number); r.backend != "" {
		name, ref, _ := strings.Cut(r.backend, ":")
		// Whatever else is wrong with it, the Service answers on a port that it has.
		r.port, _ = m.Spec.BackendPort(port, cmp.Or(o.Backends[m.neighbour(name)], &v1.Service{}), intstr.Parse(ref), m.reader.Again())
		r.lost = r.port.Of == nil
	}
	return r
}

// PodSources lists all whose pods a plan could register.
func (o *Observation) PodSources() (sources []model.PodSource) {
	add := func(m *Member, port spec.Port, group *TargetGroup) {
		if source := m.PodSource(port, group); group.OfPods() && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	for _, group := range o.OwnGroups() {
		for _, number := range o.PortsOf(group) {
			_, _, wanted := o.PortOn(number)
			if r := o.routeOn(number, group); !r.lost && (wanted || o.Frozen) {
				add(r.Member, r.port, group)
			}
		}
	}
	for _, m := range o.Members {
		for _, port := range m.Spec.Ports {
			if o.Frozen {
				break
			}
			group, shares := m.NewTargetGroup(port), o.sharesOf(m, port)
			if add(m, port, group); port.Alone != nil {
				alone := m.NewTargetGroup(*port.Alone)
				add(m, spec.Port{Port: port.Twin}, group)
				add(m, *port.Alone, alone)
				for _, s := range o.sharesOf(m, *port.Alone) {
					if s.err == nil {
						add(m, s.port, alone)
					}
				}
			}
			for _, s := range shares {
				if s.err == nil {
					add(m, s.port, group)
				}
			}
		}
	}
	return sources
}

// NewlyLent lists the target groups that the actions name and no listener has yet.
func (o *Observation) NewlyLent() []string {
	return slices.DeleteFunc(o.LentARNs(), func(arn string) bool {
		return o.Groups[arn] == nil || slices.ContainsFunc(o.Listeners, func(l *Listener) bool { return l.LeadsTo(arn) })
	})
}

// emptyDeadBackends is for listeners that stay as they are. The node port and the addresses of a Service that is gone can pass to others.
func (p *planner) emptyDeadBackends() {
	for _, group := range p.OwnGroups() {
		if slices.ContainsFunc(p.PortsOf(group), func(number int32) bool {
			r := p.routeOn(number, group)
			name, _, _ := strings.Cut(r.backend, ":")
			service, read := p.Backends[r.neighbour(name)]
			return r.lost && (read && service == nil || group.Tags[resource.TagMember] != "" && p.memberOf(group) == nil)
		}) {
			p.empty(group)
		}
	}
}

func (p *planner) empty(group *TargetGroup) {
	defer p.asUserOf(group)()
	pool := cmp.Or(p.memberOf(group), p.Member).Pool(group)
	pool.Nodes, pool.Idle = nil, true
	p.pools.Add(pool, 0, 0)
}

// IsLent reports whether a group is only forwarded to, whichever controller made it.
func (o *Observation) IsLent(group *TargetGroup) bool {
	part := o.Record.Parts.Get(group.Name())
	if o.isNamedForMember(group) || o.Owner.Holds(group.Tags) {
		return false
	}
	if part.Kind == partLentGroup || slices.Contains(o.LentARNs(), group.ARN()) {
		return true
	}
	// Without the annotation and a record, the owner's own group is still known by its place: it comes first.
	return part.Kind == "" && slices.ContainsFunc(o.Listeners, func(l *Listener) bool {
		if !l.LeadsTo(group.ARN()) {
			return false
		}
		first := cmp.Or(o.Groups[l.Forwards()[0].ARN], group).Tags.Mark()
		return first.Service != group.Tags.Mark().Service || !slices.Equal(first.Clusters, group.Tags.Mark().Clusters)
	})
}

// recordLentGroups keeps each in the record for as long as a listener has it, which outlasts its annotation.
func (p *planner) recordLentGroups() {
	for _, part := range p.plan.Parts.OfKind(partLentGroup) {
		if p.Groups[part.ID] == nil {
			p.plan.Parts.Drop(part.Name)
		}
	}
	for _, group := range p.Groups {
		if group.Lent && p.plan.Parts.Get(group.Name()).Kind != partLentGroup {
			p.plan.Parts.Put(group.part(0, model.PartPlanned, 0))
		}
	}
}
