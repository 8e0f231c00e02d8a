package loadbalancer

import (
	"cmp"
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

var (
	allowList  = model.Protection{Keys: []string{model.SourceRangesField, keyAllow.Name()}}
	denyList   = model.Protection{Keys: []string{keyDeny.Name()}}
	encryption = model.Protection{
		Keys:    []string{keyCertificateID.Name(), keyCertificateName.Name(), keyPassthrough.Name(), certificates.KeySecrets.Name()},
		Details: []string{keyTLSPorts.Name(), keyHTTP2Ports.Name(), keyHTTP3Port.Name(), keyHTTPPorts.Name(), keyRedirect.Name()},
	}
	// Protections are what an adoption keeps.
	Protections = []model.Protection{allowList, denyList, encryption}
)

// Protections implements reconcile.Driver's method.
func (l *LoadBalancer) Protections(members []*Member) (kept []model.Annotation, _ error) {
	access := cmp.Or(l.State.Firewall, &godo.LBFirewall{})
	if !allowList.StatedBy(l.Service) {
		kept = model.ListAnnotation(keyAllow.Name(), access.Allow...)
	}
	if !denyList.StatedBy(l.Service) {
		kept = append(kept, model.ListAnnotation(keyDeny.Name(), access.Deny...)...)
	}
	tls, err := l.encryption(slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return encryption.StatedBy(m.Service) }))
	return append(kept, tls...), err
}

// encryption describes how the members' ports speak TLS.
func (l *LoadBalancer) encryption(members []*Member) ([]model.Annotation, error) {
	ports := map[protocol][]int{}
	// endings has an empty ID for passthrough.
	var endings []string
	describable := true
	for _, rule := range l.State.ForwardingRules {
		if !slices.ContainsFunc(members, func(m *Member) bool { return m.listensOn(rule.EntryPort) }) {
			continue
		}
		entry := protocol(rule.EntryProtocol)
		if ports[entry] = append(ports[entry], rule.EntryPort); speaksTLS(rule) {
			endings = append(endings, rule.CertificateID)
			describable = describable && (rule.TlsPassthrough || protocol(rule.TargetProtocol) == protocolHTTP)
		}
	}
	if endings = model.Unique(endings); len(endings) == 0 {
		return nil, nil
	}
	if !describable || len(endings) > 1 || len(ports[protocolHTTP3]) > 1 {
		return nil, model.Refuse(model.AdoptionRefused, "load balancer %s handles TLS in a way that a Service cannot keep; say what it should do with %s or %s",
			l.State.ID, keyCertificateID.Name(), keyPassthrough.Name())
	}
	kept := model.ListAnnotation(keyCertificateID.Name(), endings[0])
	if endings[0] == "" {
		kept = model.ListAnnotation(keyPassthrough.Name(), true)
	}
	if l.State.RedirectHttpToHttps {
		kept = append(kept, model.ListAnnotation(keyRedirect.Name(), true)...)
	}
	return slices.Concat(kept,
		model.ListAnnotation(keyHTTPPorts.Name(), ports[protocolHTTP]...), model.ListAnnotation(keyTLSPorts.Name(), ports[protocolHTTPS]...),
		model.ListAnnotation(keyHTTP2Ports.Name(), ports[protocolHTTP2]...), model.ListAnnotation(keyHTTP3Port.Name(), ports[protocolHTTP3]...)), nil
}

func (r *Member) listensOn(port int) bool {
	_, ok := servicePort(r.Service, port)
	return ok
}

func speaksTLS(rule godo.ForwardingRule) bool { return rule.CertificateID != "" || rule.TlsPassthrough }

// endsTLSUnasked refuses rules that would make a TLS port plain by what looks like an oversight.
func (r *Member) endsTLSUnasked(lb *godo.LoadBalancer, wanted []godo.ForwardingRule) error {
	for _, rule := range lb.ForwardingRules {
		stays := slices.ContainsFunc(wanted, func(other godo.ForwardingRule) bool { return other.EntryPort == rule.EntryPort && speaksTLS(other) })
		if r.spec.proxied.unmatched && r.listensOn(rule.EntryPort) && speaksTLS(rule) && !stays {
			return model.Refuse(model.InvalidConfiguration, "port %d would stop speaking TLS, and %s or %s lists a port that the Service lacks; correct or remove that entry",
				rule.EntryPort, keyTLSPorts.Name(), keyHTTP2Ports.Name())
		}
	}
	return nil
}
