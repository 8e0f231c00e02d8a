package loadbalancer

import (
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// planOffers tells of the certificates on the load balancer, before the plan's last write and after it.
func (o *Observation) planOffers(p *plan.Plan) {
	var before []godo.ForwardingRule
	if o.LB != nil {
		before = o.LB.State.ForwardingRules
	}
	after, written := before, plan.ID(0)
	requests := map[string]plan.ID{}
	for i, op := range p.Ops {
		if put, ok := op.Request.(PutLoadBalancer); ok {
			after, written = put.Settings.ForwardingRules, plan.ID(i+1)
		} else if op.Request != nil && op.Request.ID() != "" {
			requests[op.Request.ID()] = plan.ID(i + 1)
		}
	}
	offer := func(rule godo.ForwardingRule, from, until plan.ID) {
		if m := o.memberWith(rule); m != nil {
			defer p.For(m.Service)()
			p.Offer(plan.Offer{Certificate: rule.CertificateID, Port: int32(rule.EntryPort), From: from, Until: until})
		}
	}
	for _, rule := range before {
		if next := certificateOn(after, rule.EntryPort); rule.CertificateID != "" && next != rule.CertificateID {
			// If the upload of the next fails, this one stays.
			offer(rule, 0, p.Add(plan.Op{}, written, requests[next]))
		}
	}
	for _, rule := range after {
		switch rule.CertificateID {
		case "":
		case certificateOn(before, rule.EntryPort):
			offer(rule, 0, 0)
		default:
			offer(rule, written, 0)
		}
	}
}

func certificateOn(rules []godo.ForwardingRule, port int) string {
	if i := slices.IndexFunc(rules, func(rule godo.ForwardingRule) bool { return rule.EntryPort == port && rule.CertificateID != "" }); i >= 0 {
		return rules[i].CertificateID
	}
	return ""
}
