package nlb

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

var errNotRead = errors.New("the target group was not read")

// noteForwardings tells where the members' listeners lead, and what the plan does to that.
func (p *planner) noteForwardings(routes []*route) {
	if p.plan.ListenersRead = p.ListenersRead || !p.exists(); !p.plan.ListenersRead {
		for _, r := range routes {
			p.plan.Forward(plan.Forwarding{Port: r.number(), Paths: r.paths(r.group.Protocol)})
		}
		return
	}
	ports := map[string]int32{}
	for _, l := range p.Listeners {
		ports[l.ARN()] = l.Number()
		p.plan.Forward(plan.Forwarding{Port: l.Number(), Paths: p.pathsOf(l.Number(), l.Protocol, l.Forwards(), routes)})
	}
	for i, op := range p.plan.Ops {
		switch r := op.Request.(type) {
		case PutListener:
			p.plan.Forward(plan.Forwarding{Port: r.Port, Op: plan.ID(i + 1), Paths: p.pathsOf(r.Port, r.Settings.Protocol, r.Action.Forwards, routes)})
		case DeleteListener:
			p.plan.Forward(plan.Forwarding{Port: ports[r.ID()], Op: plan.ID(i + 1), Unless: r.Unless})
		}
	}
}

func (p *planner) pathsOf(number int32, protocol elbtypes.ProtocolEnum, forwards []Forward, routes []*route) (paths []plan.Path) {
	if _, _, wanted := p.PortOn(number); !wanted {
		return nil
	}
	for _, to := range forwards {
		i := slices.IndexFunc(routes, func(r *route) bool { return r.number() == number && r.group.ARN() == to.ARN })
		switch {
		case to.Weight == 0:
		case i >= 0:
			paths = append(paths, routes[i].paths(protocol)...)
		case p.Groups[to.ARN] != nil:
			paths = append(paths, p.routeOn(number, p.Groups[to.ARN]).paths(protocol)...)
		default:
			unread := &TargetGroup{TargetGroup: elbtypes.TargetGroup{TargetGroupArn: &to.ARN, TargetGroupName: &to.ARN}, Foreign: true}
			unread.Targets.Registered.Err = errNotRead
			paths = append(paths, p.routeOn(number, unread).paths(protocol)...)
		}
	}
	return paths
}

// paths has one for each transport of the listener.
func (r *route) paths(protocol elbtypes.ProtocolEnum) (paths []plan.Path) {
	path := plan.Path{Member: types.NamespacedName{Namespace: r.Service.Namespace, Name: r.Service.Name}, Found: r.group.Targets.Found()}
	path.Port, path.Pool, path.Registry = r.number(), r.servingPool(), r.group.Label()
	if path.Pool.Kind == serving.Nodes {
		path.NodePort = sdk.ToInt32(r.group.Port)
	}
	if name, _, _ := strings.Cut(r.backend, ":"); name != "" && !r.group.Foreign {
		path.Backend = &serving.Backend{Service: name, PortName: r.port.Port.Name, Local: r.service().Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal}
	}
	for _, path.Protocol = range transports(protocol) {
		paths = append(paths, path)
	}
	return paths
}

func (r *route) servingPool() serving.Pool {
	g, check := r.group, r.group.check()
	if r.managed && !g.Foreign {
		check = r.port.Check
	}
	pool := serving.Pool{ID: g.ARN(), Name: g.Label(), Checked: true, WarmUp: time.Duration(check.Interval*check.Healthy) * time.Second, Drain: defaultDrainSeconds * time.Second}
	pool.CheckedPort, _ = strconv.Atoi(check.Port) // The traffic port is no number.
	if seconds, err := strconv.Atoi(cmp.Or(r.port.GroupAttributes[spec.AttributeDrain], g.Attributes.Value[spec.AttributeDrain])); err == nil {
		pool.Drain = time.Duration(seconds) * time.Second
	}
	if g.Foreign {
		pool.Kind = serving.Foreign
	} else if g.OfPods() {
		pool.Kind = serving.Pods
	}
	return pool
}
