package nlb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// listenerSettings are comparable. The TLS ones are empty for other protocols.
type listenerSettings struct {
	Protocol                  elbtypes.ProtocolEnum
	Certificate, Policy, ALPN string
}

func settingsOf(listener *Listener) listenerSettings {
	s := listenerSettings{Protocol: listener.Protocol}
	if s.Protocol == spec.TLS {
		s.Policy, s.ALPN = sdk.ToString(listener.SslPolicy), spec.NoALPN
		if len(listener.Listener.Certificates) > 0 {
			s.Certificate = sdk.ToString(listener.Listener.Certificates[0].CertificateArn)
		}
		if len(listener.AlpnPolicy) > 0 {
			s.ALPN = listener.AlpnPolicy[0]
		}
	}
	return s
}

func (s listenerSettings) String() string {
	if s.Protocol != spec.TLS {
		return string(s.Protocol)
	}
	return fmt.Sprintf("TLS (certificate %s, policy %s, ALPN %s)", s.Certificate, s.Policy, s.ALPN)
}

// wantedSettings keeps the TLS settings that the spec leaves open.
func (r *route) wantedSettings(actual listenerSettings) listenerSettings {
	wanted := listenerSettings{Protocol: r.port.Listener}
	if t := r.Spec.TLS; wanted.Protocol == spec.TLS {
		wanted.Certificate, wanted.Policy, wanted.ALPN = r.certificate.ID, cmp.Or(t.Policy, actual.Policy, spec.DefaultSSLPolicy), cmp.Or(t.ALPN, actual.ALPN, spec.NoALPN)
	}
	return wanted
}

// action is where a listener sends its connections.
type action struct {
	Forwards []Forward
	// Sticky keeps a client on one of several target groups.
	Sticky bool
}

// actionOf leaves out what means nothing for a single target group.
func actionOf(sticky bool, forwards ...Forward) action {
	if len(forwards) == 1 && forwards[0].Weight > 0 {
		return action{Forwards: []Forward{{forwards[0].ARN, 1}}}
	}
	return action{forwards, sticky}
}

func wantedAction(routes []*route) action {
	forwards := make([]Forward, len(routes))
	for i, r := range routes {
		forwards[i] = Forward{r.group.ARN(), r.weight}
	}
	return actionOf(routes[0].port.Sticky, forwards...)
}

func (l *Listener) action() action {
	return actionOf(slices.ContainsFunc(l.DefaultActions, func(a elbtypes.Action) bool {
		return a.ForwardConfig != nil && a.ForwardConfig.TargetGroupStickinessConfig != nil && sdk.ToBool(a.ForwardConfig.TargetGroupStickinessConfig.Enabled)
	}), l.Forwards()...)
}

// String is the same for the same forwards in any order.
func (a action) String() string {
	var names []string
	for _, to := range a.Forwards {
		name := strings.TrimSuffix(to.ARN, model.Placeholder(""))
		if _, path, isARN := strings.Cut(name, ":targetgroup/"); isARN {
			name, _, _ = strings.Cut(path, "/")
		}
		if len(a.Forwards) > 1 || to.Weight == 0 {
			name += fmt.Sprintf(" (weight %d)", to.Weight)
		}
		names = append(names, name)
	}
	if a.Sticky {
		return balancer.SortedList(names) + ", with stickiness"
	}
	return balancer.SortedList(names)
}

// planListener changes an existing listener in place, so its port is never closed. routes are the port's,
// the member's own first. It returns the operation after which the listener leads to their groups alone.
func (p *planner) planListener(routes []*route, unused []*TargetGroup) (moved plan.ID) {
	r := routes[0]
	defer p.as(r.Member)()
	l, wanted := cmp.Or(p.listenerOn(r.number()), plannedListener(r.number())), wantedAction(routes)
	ready := []plan.ID{r.certificate.Uploaded}
	var late []*route
	for _, each := range routes {
		attached := l.LeadsTo(each.group.ARN())
		switch {
		case !each.plansGroup():
		case attached && len(l.Forwards()) > 1 && !l.action().Sticky && each.port.GroupAttributes[spec.AttributeSticky] == "true":
			late = append(late, each) // AWS wants the listener's stickiness first.
		default:
			each.configured = p.planGroupSettings(each)
		}
		if !attached {
			ready = append(ready, each.ready()...)
		}
		switch {
		case each.first != nil:
		case attached && (each.weight == 0 || l.serves(each.group.ARN())):
			p.plan.Parts.Put(each.part(model.PartServing, 0))
		case each.group.exists() && model.IsPlaceholder(l.ARN()):
			p.plan.Parts.Put(each.part(model.PartPlanned, 0))
		}
	}

	var settled plan.ID
	leaves := func(to Forward) bool { return routeTo(routes, to.ARN) == nil }
	enters := func(each *route) bool { return each.weight > 0 && !l.serves(each.group.ARN()) }
	switch {
	case !slices.ContainsFunc(routes, func(each *route) bool { return each.weight > 0 }):
		moved = p.holdListener(r, l)
		settled = moved
	case !model.IsPlaceholder(l.ARN()) && (slices.ContainsFunc(l.serving(), leaves) || slices.ContainsFunc(routes, enters) || losesItsHealth(routes, l)):
		moved, settled = p.planSwitch(routes, l, unused, ready)
		p.retiring = append(p.retiring, moved)
	case l.action().String() != wanted.String() || settingsOf(l) != r.wantedSettings(settingsOf(l)):
		moved = p.plan.Add(p.moveOp(routes, l), ready...)
		settled = moved
	}
	for _, each := range late {
		p.planGroupSettings(each, moved)
	}

	if l.Protocol == r.port.Listener {
		settled = 0
	}
	if r.ReadsCertificates(p.Tags, r.port) {
		p.planCertificates(r, l, settled)
	}
	if op, differs := attributeChange(fmt.Sprint("port ", l.Number()), l.ARN(), l.Attributes, r.port.ListenerAttributes); differs {
		p.plan.Add(op, settled)
	}
	return moved
}

func plannedListener(port int32) *Listener {
	return &Listener{Listener: elbtypes.Listener{Port: &port, ListenerArn: new(model.Placeholder(fmt.Sprint("listener ", port)))}}
}

// holdListener is for a port whose every backend with a weight is missing. Weight 0 must hold even then, so
// the listener stays as it is. A missing Service's group is emptied: its node port and addresses can pass to others.
func (p *planner) holdListener(r *route, l *Listener) plan.ID {
	for _, to := range l.serving() {
		if group := p.own(to.ARN); group != nil && !p.routeOn(l.Number(), group).isOwnPath() {
			p.empty(group)
		}
	}
	if l.Protocol == r.port.Listener && settingsOf(l) != r.wantedSettings(settingsOf(l)) {
		p.plan.Add(p.listenerOp(r, l, l.action()))
	}
	return p.plan.Fail(plan.LoadBalancer, model.Lasting(model.Explained(fmt.Errorf("port %d takes no connection, since all its other weights are 0", l.Number()),
		correctAction)))
}

// moveOp gives a listener all that its port's routes ask for.
func (p *planner) moveOp(routes []*route, l *Listener) plan.Op {
	op := p.listenerOp(routes[0], l, wantedAction(routes))
	for _, r := range routes {
		op.Puts = append(op.Puts, r.part(model.PartServing, 0))
	}
	return op
}

// listenerOp creates or changes a listener.
func (p *planner) listenerOp(r *route, l *Listener, to action) plan.Op {
	wanted, label := r.wantedSettings(settingsOf(l)), "target group "+to.String()
	if len(to.Forwards) > 1 {
		label = "target groups " + to.String()
	}
	op := plan.Op{Request: PutListener{plan.Resource(l.ARN()), p.ARN, l.Number(), wanted, to, r.CreationTags()}}
	if model.IsPlaceholder(l.ARN()) {
		op.Action, op.Summary = plan.Add, fmt.Sprintf("listen on port %d as %s for %s", l.Number(), wanted, label)
		return op
	}
	op.Summary, op.Title = fmt.Sprintf("forward port %d as %s to %s", l.Number(), wanted, label), fmt.Sprint("change the listener on port ", l.Number())
	op.Settings = balancer.Moved(
		plan.Setting{Name: "protocol", From: settingsOf(l).String(), To: wanted.String()},
		plan.Setting{Name: "target group", From: l.action().String(), To: to.String()},
	)
	return op
}

func (p *planner) deleteListener(arn string, port int32, after ...plan.ID) plan.ID {
	return p.plan.Add(plan.Op{Action: plan.Remove, Summary: fmt.Sprint("stop listening on port ", port), Request: DeleteListener{Resource: plan.Resource(arn)}}, after...)
}
