package nlb

import (
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// noteOffers tells which certificates the members' listeners have, and what the plan does to them.
func (p *planner) noteOffers() {
	listeners := slices.Clone(p.Listeners)
	for m := range p.wanted {
		for _, port := range m.Spec.Ports {
			if port.Listener == spec.TLS && p.listenerOn(port.Port.Port) == nil {
				listeners = append(listeners, plannedListener(port.Port.Port))
			}
		}
	}
	slices.SortFunc(listeners, func(a, b *Listener) int { return int(a.Number() - b.Number()) })
	for _, l := range listeners {
		var done func()
		if m, _, wanted := p.PortOn(l.Number()); wanted {
			done = p.as(m)
		} else if p.owns(l) {
			done = p.asUserOf(p.ownBehind(l))
		} else {
			continue
		}
		p.offersOf(l).AddTo(p.plan, l.Number())
		done()
	}
}

func (p *planner) offersOf(l *Listener) *balancer.Offers {
	offers := &balancer.Offers{}
	offers.Default(settingsOf(l).Certificate, 0)
	for _, arn := range l.Certificates.Value {
		offers.List(arn, 0)
	}
	for i, op := range p.plan.Ops {
		if op.Request == nil || op.Request.ID() != l.ARN() {
			continue
		}
		id := plan.ID(i + 1)
		switch r := op.Request.(type) {
		case PutListener:
			offers.Default(r.Settings.Certificate, id)
		case SetDefaultCertificate:
			offers.Default(r.Certificate, id)
		case DeleteListener:
			offers.Default("", id)
		case SetCertificate:
			if r.Offered {
				offers.List(r.Certificate, id)
			} else {
				offers.Withdraw(r.Certificate, id)
			}
		}
	}
	return offers
}
