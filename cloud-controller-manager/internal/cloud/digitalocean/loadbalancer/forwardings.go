package loadbalancer

import (
	"slices"

	"github.com/digitalocean/godo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// noteForwardings tells where the forwarding rules lead, before the plan's writes and after each.
func (o *Observation) noteForwardings(p *plan.Plan, l *LoadBalancer) {
	p.ListenersRead = true
	var before []godo.ForwardingRule
	if o.LB != nil {
		before = l.State.ForwardingRules
		p.Forward(plan.Forwarding{Paths: o.pathsOf(l.State, before, o.Targets)})
	}
	for i, op := range p.Ops {
		if put, ok := op.Request.(PutLoadBalancer); ok {
			p.Forward(plan.Forwarding{Op: plan.ID(i + 1), Paths: o.pathsOf(applied(*l.State, put.Settings, nil), before, TargetsOf(put.Backends))})
		}
	}
}

// pathsOf goes by the rules before the plan to tell which ports stay closed if an upload fails.
func (o *Observation) pathsOf(lb *godo.LoadBalancer, before []godo.ForwardingRule, droplets targets.Observed) (paths []plan.Path) {
	found := droplets.Found()
	for _, rule := range lb.ForwardingRules {
		i := slices.IndexFunc(o.Members, func(m *Member) bool { return m.hasNodePort(rule.TargetPort) })
		if i < 0 {
			i = slices.IndexFunc(o.Members, func(m *Member) bool { return m.listensOn(rule.EntryPort) })
		}
		if i < 0 {
			continue
		}
		path := plan.Path{Member: types.NamespacedName{Namespace: o.Members[i].Service.Namespace, Name: o.Members[i].Service.Name}, Found: found}
		if path.Port, path.Protocol = int32(rule.EntryPort), transportOf(rule); typeOf(lb) != RegionalNetwork {
			path.NodePort = int32(rule.TargetPort)
		}
		if !slices.ContainsFunc(before, func(old godo.ForwardingRule) bool {
			return old.EntryPort == rule.EntryPort && (old.CertificateID != "" || old.TlsPassthrough)
		}) {
			path.Requires = rule.CertificateID
		}
		if lb.HealthCheck != nil && lb.HealthCheck.Port == model.KubeProxyHealthPort {
			path.Pool.Doubt = model.WhyNoHealthPort(o.Nodes.Eligible())
		}
		paths = append(paths, path)
	}
	return paths
}

func transportOf(rule godo.ForwardingRule) model.Protocol {
	if protocol(rule.TargetProtocol) == protocolUDP {
		return model.UDP
	}
	return model.TCP
}
