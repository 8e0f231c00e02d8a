package classic

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

var server = certificates.Server{Name: "a Classic load balancer", Keys: []model.KeyType{model.RSA1024, model.RSA2048, model.RSA3072}}

// waitsForSecret reports whether a wanted listener takes its certificate from a Secret.
func (*Member) waitsForSecret(l spec.ClassicListener) bool { return l.Secure() && l.Certificate == "" }

// firstListeners are those that a new load balancer is made with, so that it waits for no Secret. AWS
// wants at least one. A spare one is unwanted, and so is gone before any instance is registered.
func (m *Member) firstListeners() []spec.ClassicListener {
	if listeners := slices.DeleteFunc(slices.Clone(m.Classic.Listeners), m.waitsForSecret); len(listeners) > 0 {
		return listeners
	}
	return []spec.ClassicListener{m.spareListener()}
}

// chooseCertificate plans the upload of the Secret, if a listener needs one.
func (p *planner) chooseCertificate() certificates.Choice {
	if !slices.ContainsFunc(p.Classic.Listeners, p.waitsForSecret) {
		return certificates.Choice{}
	}
	defer p.plan.For(p.Service)()
	return certificates.Choose(p.plan, p.Input, server, p.Spec.TLS.Secrets[0])
}

// planListenerFor is planListener with a Secret's certificate, which may be missing or yet to be uploaded.
func (p *planner) planListenerFor(choice certificates.Choice, a *access, settings spec.ClassicListener, policy, proxied plan.ID) (last plan.ID, replaced bool) {
	old, exists := p.listenerOn(settings.Port)
	switch settings.Certificate = choice.ID; {
	case old.Secure() && (choice.ID == "" || choice.Uploaded != 0):
		// Its other settings do not depend on the upload.
		settings.Certificate = old.Certificate
		last, replaced = p.planListener(a, settings, policy, proxied, 0)
		p.renew(old, choice)
		return last, replaced
	case choice.ID == "":
		if p.plan.Count(plan.TargetCount{ColdPools: 1}); exists {
			return p.deleteListener(settings.Port), true
		}
		return 0, false
	case exists && choice.Uploaded != 0:
		p.plan.Add(plan.Op{Request: DeleteListener{p.resource(), settings.Port, choice.ID}})
	}
	return p.planListener(a, settings, policy, proxied, choice.Uploaded)
}

// planRenewals is all that changes on the listeners while the settings are frozen.
func (p *planner) planRenewals() {
	defer p.plan.For(p.Service)()
	for _, l := range p.listeners() {
		if l.Secure() {
			p.renew(l, certificates.Renew(p.plan, p.Input, server, l.Certificate))
		}
	}
}

func (p *planner) renew(l Listener, choice certificates.Choice) {
	if cmp.Or(choice.ID, l.Certificate) != l.Certificate {
		p.plan.Add(plan.Op{
			Summary: fmt.Sprintf("serve certificate %s on port %d", choice.ID, l.Port), Title: fmt.Sprint("change the listener on port ", l.Port),
			Settings: []plan.Setting{{Name: "certificate", From: l.Certificate, To: choice.ID}}, Request: SetCertificate{p.resource(), l.Port, choice.ID},
		}, choice.Uploaded)
	}
}

// noteOffers tells which certificates the listeners have, and what the plan does to them.
func (p *planner) noteOffers() {
	byPort := map[int32]*balancer.Offers{}
	serve := func(port int32, certificate string, op plan.ID) {
		byPort[port] = cmp.Or(byPort[port], &balancer.Offers{})
		byPort[port].Default(certificate, op)
	}
	for _, l := range p.listeners() {
		serve(l.Port, l.Certificate, 0)
	}
	for i, op := range p.plan.Ops {
		id := plan.ID(i + 1)
		switch r := op.Request.(type) {
		case CreateListener:
			serve(r.Listener.Port, r.Listener.Certificate, id)
		case ReplaceListener:
			serve(r.New.Port, r.New.Certificate, id)
		case SetCertificate:
			serve(r.Port, r.Certificate, id)
		case DeleteListener:
			serve(r.Port, "", id)
		}
	}
	defer p.plan.For(p.Service)()
	for _, port := range slices.Sorted(maps.Keys(byPort)) {
		byPort[port].AddTo(p.plan, port)
	}
}
