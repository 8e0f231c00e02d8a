package nlb

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// server lacks RSA 4096, which AWS accepts and then fails to serve.
var server = certificates.Server{
	Name: "a Network Load Balancer",
	Keys: []model.KeyType{model.RSA1024, model.RSA2048, model.RSA3072, model.ECDSAP256, model.ECDSAP384, model.ECDSAP521},
}

// listQuota is how many certificates a load balancer takes besides its listeners' defaults, unless the account has had that raised.
const listQuota = 25

// wantedCertificate is one of those that a member names: an ARN, or what a Secret holds now.
type wantedCertificate struct {
	certificates.Choice
	secret types.NamespacedName
}

// chooseCertificates plans the members' uploads, and finds the ports that have no certificate to serve.
func (p *planner) chooseCertificates() {
	p.wanted = map[*Member][]wantedCertificate{}
	listed := 0
	for _, m := range p.Members {
		ports := slices.DeleteFunc(slices.Clone(m.Spec.Ports), func(port spec.Port) bool { return port.Listener != spec.TLS })
		if len(ports) == 0 {
			continue
		}
		done := p.as(m)
		for _, arn := range m.Spec.TLS.Certificates {
			if !slices.ContainsFunc(p.wanted[m], func(w wantedCertificate) bool { return w.ID == arn }) {
				p.wanted[m] = append(p.wanted[m], wantedCertificate{Choice: certificates.Choice{ID: arn}})
			}
		}
		for _, secret := range m.Spec.TLS.Secrets {
			p.wanted[m] = append(p.wanted[m], wantedCertificate{certificates.Choose(p.plan, p.Input, server, secret), secret})
		}
		for _, port := range ports {
			p.closeUnlessCertified(port.Port.Port, p.wanted[m][0].ID)
		}
		listed += len(ports) * (len(p.wanted[m]) - 1)
		done()
	}
	for _, m := range p.Members {
		if listed == listQuota && len(m.Spec.TLS.Secrets) > 1 {
			done := p.as(m)
			p.caveat("the load balancer has %d certificates besides its defaults, which is AWS's usual quota, and a renewal needs room for one more. "+
				"Have the quota raised, or name one Secret fewer", listQuota)
			done()
		}
	}
}

// closeUnlessCertified keeps a port that is to end TLS from serving plain text for want of a certificate.
func (p *planner) closeUnlessCertified(number int32, certificate string) {
	switch l := p.listenerOn(number); {
	case l != nil && l.Protocol == spec.TLS:
	case certificate == "":
		p.closed = append(p.closed, number)
		if p.plan.Count(plan.TargetCount{ColdPools: 1}); l != nil && !p.owns(l) {
			p.deleteListener(l.ARN(), number) // One of our own goes as that of any unwanted port.
		}
	case l != nil && model.IsPlaceholder(certificate):
		p.plan.Add(plan.Op{Request: DeleteListener{Resource: plan.Resource(l.ARN()), Unless: certificate}})
	}
}

// PortOn takes a port that is closed for want of a certificate for one that no member asks for.
func (p *planner) PortOn(number int32) (*Member, spec.Port, bool) {
	m, port, wanted := p.Observation.PortOn(number)
	return m, port, wanted && !slices.Contains(p.closed, number)
}

// certificateFor returns the default that goes with a listener's other settings. Unless one ARN simply replaces
// another, a listener keeps its own there, so that those settings wait for no certificate.
func (p *planner) certificateFor(m *Member, port spec.Port) certificates.Choice {
	if port.Listener != spec.TLS {
		return certificates.Choice{}
	}
	wanted, l := p.wanted[m], p.listenerOn(port.Port.Port)
	if l != nil && l.Protocol == spec.TLS && (len(m.Spec.TLS.Secrets) > 0 || len(wanted) > 1 || len(l.Certificates.Value) > 0) {
		return certificates.Choice{ID: settingsOf(l).Certificate}
	}
	return wanted[0].Choice
}

// ReadsCertificates reports whether a plan could change those that a port offers besides its default.
func (r *Member) ReadsCertificates(ofLoadBalancer resource.Tags, port spec.Port) bool {
	return port.Listener == spec.TLS && (len(r.Spec.TLS.Secrets) > 0 || !r.keepsStrangers(ofLoadBalancer))
}

// keepsStrangers reports whether certificates that the Service does not name stay. CPA knows only one, so its users have added further ones by hand.
func (r *Member) keepsStrangers(ofLoadBalancer resource.Tags) bool {
	return ofLoadBalancer.Maker() == resource.CPA && len(r.Spec.TLS.Certificates)+len(r.Spec.TLS.Secrets) <= 1
}

// rotation takes a listener from the certificates that it has to the wanted ones, so that each name is served after every
// write. A certificate goes only after its successor has come. That of a stranger, which stands for none of the wanted, is all of them.
type rotation struct {
	*planner
	member   *Member
	listener *Listener
	wanted   []wantedCertificate
	// current is the default and listed are the others, before the rotation.
	current string
	listed  []string
	// after is what gives the listener TLS, and unread the failure to read the list.
	after, unread plan.ID
	// placed holds the operation that puts a certificate on the list, and withdrawn those that come off.
	placed    map[string]plan.ID
	withdrawn []string
}

// planCertificates comes after all else that is written to the listener.
func (p *planner) planCertificates(r *route, l *Listener, after plan.ID) {
	t := rotation{planner: p, member: r.Member, listener: l, wanted: p.wanted[r.Member], current: r.certificate.ID, listed: l.Certificates.Value, after: after, placed: map[string]plan.ID{}}
	t.unread = p.plan.Fail(plan.LoadBalancer, l.Certificates.Err)
	next := t.nextDefault()

	// Each Secret gives up its old place before the next takes a new one, so one free place in the quota is enough.
	for _, w := range t.wanted[1:] {
		if w.ID != "" {
			t.withdrawVersionsOf(w, t.list(w.Choice))
		}
	}
	var defaulted plan.ID
	if next.ID != t.current {
		defaulted = p.setDefault(l, next, t.standIns()...)
	}
	if first := t.wanted[0]; first.ID != "" {
		t.withdrawVersionsOf(first, defaulted)
	}

	for _, arn := range t.listed {
		switch i := t.standsFor(arn); {
		case slices.Contains(t.withdrawn, arn), arn == next.ID, i >= 0 && (t.wanted[i].ID == arn || t.wanted[i].ID == ""):
		case i >= 0:
			t.withdraw(arn, t.placed[t.wanted[i].ID], defaulted)
		case t.needsStrangers():
			// The list comes before the default, so a stranger would hide the first Secret's renewals.
			if first := t.wanted[0]; first.ID != "" && len(t.wanted) > 1 {
				t.list(first.Choice)
			}
		case !r.keepsStrangers(p.Tags) || t.isUpload(arn):
			t.withdraw(arn, append(t.allPlaced(), defaulted)...)
		}
	}
}

// standsFor returns the index of the wanted certificate of which this one is a version, or -1.
func (t *rotation) standsFor(arn string) int {
	return slices.IndexFunc(t.wanted, func(w wantedCertificate) bool { return t.isVersion(arn, w) })
}

func (t *rotation) isVersion(arn string, w wantedCertificate) bool {
	return arn == w.ID || certificates.CameFrom(t.Input, arn, w.secret)
}

func (t *rotation) isUpload(arn string) bool {
	return slices.ContainsFunc(t.Certificates.Uploads.Value, func(u model.Upload) bool { return u.ID == arn })
}

// needsStrangers reports whether an unusable Secret has no version on the listener. Any stranger may be serving its names.
func (t *rotation) needsStrangers() bool {
	return slices.ContainsFunc(t.wanted, func(w wantedCertificate) bool {
		return w.ID == "" && !t.isVersion(t.current, w) && !slices.ContainsFunc(t.listed, func(arn string) bool { return t.isVersion(arn, w) })
	})
}

// nextDefault is the first certificate. While there is none, the present default stays, and is renewed.
func (t *rotation) nextDefault() certificates.Choice {
	for _, i := range []int{0, t.standsFor(t.current)} {
		if i >= 0 && t.wanted[i].ID != "" {
			return t.wanted[i].Choice
		}
	}
	return certificates.Choice{ID: t.current}
}

// standIns returns the operations after which the names of the present default are served without it.
func (t *rotation) standIns() []plan.ID {
	switch i := t.standsFor(t.current); {
	case i == 0:
		return nil
	case i > 0 && t.wanted[i].ID != "":
		return []plan.ID{t.placed[t.wanted[i].ID]}
	case i > 0:
		return []plan.ID{t.list(certificates.Choice{ID: t.current})}
	case t.needsStrangers():
		return append(t.allPlaced(), t.list(certificates.Choice{ID: t.current}), t.list(t.wanted[0].Choice))
	default:
		return t.allPlaced()
	}
}

func (t *rotation) allPlaced() (ids []plan.ID) {
	for _, w := range t.wanted[1:] {
		ids = append(ids, t.placed[w.ID])
	}
	return ids
}

// list returns the operation after which the certificate is on the list.
func (t *rotation) list(c certificates.Choice) plan.ID {
	if _, planned := t.placed[c.ID]; !planned && !slices.Contains(t.listed, c.ID) {
		t.placed[c.ID] = t.unread
		if t.unread == 0 {
			// A Service that names ARNs has itself chosen to give up the old ones.
			t.placed[c.ID] = t.offer(t.listener, c, len(t.member.Spec.TLS.Secrets) == 0, t.after)
		}
	}
	return t.placed[c.ID]
}

// withdrawVersionsOf leaves one that is also the default, which AWS may refuse to take off.
func (t *rotation) withdrawVersionsOf(w wantedCertificate, successor plan.ID) {
	for _, arn := range t.listed {
		if arn != w.ID && arn != t.current && t.isVersion(arn, w) {
			t.withdraw(arn, successor)
		}
	}
}

func (t *rotation) withdraw(arn string, after ...plan.ID) {
	t.withdrawn = append(t.withdrawn, arn)
	t.planner.withdraw(t.listener, arn, append(after, t.after)...)
}

// planRenewals is all that changes on the listeners while the settings are frozen.
func (p *planner) planRenewals() {
	for _, l := range p.Listeners {
		if l.Protocol != spec.TLS {
			continue
		}
		m, _, _ := p.PortOn(l.Number())
		done := p.as(m)
		p.failed(l.Certificates.Err)
		renewal := func(arn string) (_ certificates.Choice, differs bool) {
			choice := certificates.Renew(p.plan, p.Input, server, arn)
			return choice, cmp.Or(choice.ID, arn) != arn
		}
		var defaulted plan.ID
		current := settingsOf(l).Certificate
		if next, differs := renewal(current); differs {
			defaulted = p.setDefault(l, next)
		}
		for _, arn := range l.Certificates.Value {
			next, differs := renewal(arn)
			if !differs {
				continue
			}
			var after []plan.ID
			if !slices.Contains(l.Certificates.Value, next.ID) {
				after = append(after, p.offer(l, next, false))
			}
			if arn == current {
				after = append(after, defaulted)
			}
			p.withdraw(l, arn, after...)
		}
		done()
	}
}

func (p *planner) setDefault(l *Listener, c certificates.Choice, after ...plan.ID) plan.ID {
	return p.plan.Add(plan.Op{
		Summary: fmt.Sprintf("serve certificate %s on port %d", c.ID, l.Number()), Title: fmt.Sprint("change the listener on port ", l.Number()),
		Settings: []plan.Setting{{Name: "certificate", From: settingsOf(l).Certificate, To: c.ID}}, Request: SetDefaultCertificate{plan.Resource(l.ARN()), c.ID},
	}, append(after, c.Uploaded)...)
}

func (p *planner) offer(l *Listener, c certificates.Choice, makesRoom bool, after ...plan.ID) plan.ID {
	return p.plan.Add(plan.Op{Action: plan.Add, Summary: fmt.Sprintf("offer certificate %s on port %d", c.ID, l.Number()),
		Request: SetCertificate{Resource: plan.Resource(l.ARN()), Certificate: c.ID, Offered: true, MakesRoom: makesRoom}}, append(after, c.Uploaded)...)
}

func (p *planner) withdraw(l *Listener, arn string, after ...plan.ID) {
	p.plan.Add(plan.Op{Action: plan.Remove, Summary: fmt.Sprintf("withdraw certificate %s from port %d", arn, l.Number()),
		Request: SetCertificate{Resource: plan.Resource(l.ARN()), Certificate: arn}}, after...)
}
