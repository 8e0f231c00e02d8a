package loadbalancer

import (
	"cmp"
	"slices"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

var server = certificates.Server{
	Name: "a DigitalOcean load balancer",
	Keys: []model.KeyType{model.RSA2048, model.RSA3072, model.RSA4096, model.ECDSAP256, model.ECDSAP384},
}

const needsRegional = "only a REGIONAL load balancer terminates TLS"

// checkSecrets refuses what cannot go with a TLS Secret.
func (p proxied) checkSecrets(r *annotations.Reader) {
	switch other := p.certificateID != "" || p.certificateName != ""; {
	case len(p.secrets) > 1:
		r.Invalid(certificates.KeySecrets, "a DigitalOcean port serves only one certificate; name one Secret whose certificate has all the host names")
	case len(p.secrets) == 0:
	case other:
		r.Invalid(certificates.KeySecrets, "cannot be set together with "+keyCertificateID.Name()+" or "+keyCertificateName.Name())
	case keyPassthrough.Get(r):
		r.Invalid(certificates.KeySecrets, "cannot be set together with "+keyPassthrough.Name())
	case keyType.Get(r) == RegionalNetwork:
		r.Invalid(certificates.KeySecrets, needsRegional+", but "+keyType.Name()+" is "+string(RegionalNetwork))
	}
}

func (p proxied) namesSecret() bool { return len(p.secrets) > 0 }

// chooseUpload returns the certificate for the TLS ports of a member that names a Secret.
func (o *Observation) chooseUpload(p *plan.Plan, m *Member) certificates.Choice {
	if !m.spec.proxied.namesSecret() || !m.spec.proxied.endsTLS() {
		return certificates.Choice{}
	}
	defer p.For(m.Service)()
	return certificates.Choose(p, o.Input, server, m.spec.proxied.secrets[0])
}

// planUploads adds only the uploads. What keeps a Secret from being served is left for Plan to say.
func (o *Observation) planUploads(p *plan.Plan) {
	for _, m := range o.Members {
		if o.chooseUpload(&plan.Plan{}, m).Uploaded != 0 {
			o.chooseUpload(p, m)
		}
	}
}

// renewed returns the load balancer's own settings, with the latest certificates of the Secrets that it serves.
func (o *Observation) renewed(p *plan.Plan, lb *godo.LoadBalancer) *godo.LoadBalancerRequest {
	wanted := currentSettings(lb)
	wanted.ForwardingRules, wanted.Firewall = slices.Clone(wanted.ForwardingRules), cmp.Or(wanted.Firewall, &godo.LBFirewall{})
	for _, m := range o.Members {
		done, renewals := p.For(m.Service), map[string]string{}
		for i, rule := range wanted.ForwardingRules {
			if served := rule.CertificateID; served != "" && o.memberWith(rule) == m {
				if renewals[served] == "" {
					renewals[served] = cmp.Or(certificates.Renew(p, o.Input, server, served).ID, served)
				}
				wanted.ForwardingRules[i].CertificateID = renewals[served]
			}
		}
		done()
		// Replies may leave this out, and kube-proxy would not understand a PROXY header.
		if check := wanted.HealthCheck; check != nil && check.ProxyProtocol == nil && check.Port == model.NodeHealthPort(m.Service) {
			wanted.HealthCheck = new(*check)
			wanted.HealthCheck.ProxyProtocol = new(false)
		}
	}
	return wanted
}

// memberWith returns the member that a rule serves, or nil. A port can pass from one member to another, so the node port goes first.
func (o *Observation) memberWith(rule godo.ForwardingRule) *Member {
	for _, has := range []func(*Member) bool{
		func(m *Member) bool { return m.hasNodePort(rule.TargetPort) },
		func(m *Member) bool {
			its := slices.ContainsFunc(m.spec.proxied.secrets, func(secret types.NamespacedName) bool {
				return certificates.CameFrom(o.Input, rule.CertificateID, secret)
			})
			return !o.standsIn() || m.listensOn(rule.EntryPort) && (its || o.Record.Phase == model.TakingOver)
		},
	} {
		if i := slices.IndexFunc(o.Members, has); i >= 0 {
			return o.Members[i]
		}
	}
	return nil
}

func (r *Member) hasNodePort(number int) bool {
	return slices.ContainsFunc(r.Service.Spec.Ports, func(port v1.ServicePort) bool { return int(port.NodePort) == number })
}
