package loadbalancer

import (
	"cmp"
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

const httpPort = 80

// noCertificate is on the rules of a Secret that cannot be served, until a Fallback has been applied.
var noCertificate = model.Placeholder("none")

// Fallback is what the rules do without the certificate that they should have. One write sets them all, so it
// never depends on an upload: a Secret that cannot be served or uploaded holds up only its own ports.
type Fallback struct {
	// certificates holds the present one of each entry port.
	certificates map[int]string
	// passthrough holds the ports whose TLS now goes through to the backends, and fromSecrets those that are to end it with an upload.
	passthrough, fromSecrets []int
	// servesHTTP is set if port 80 is open now, and does not redirect.
	servesHTTP bool
}

func (o *Observation) fallbackOn(lb *godo.LoadBalancer) Fallback {
	f := Fallback{certificates: map[int]string{}}
	for _, rule := range lb.ForwardingRules {
		// A member never inherits the certificate of the port's previous holder.
		if m := o.memberWith(rule); m != nil && (!o.standsIn() || m.listensOn(rule.EntryPort)) {
			if f.certificates[rule.EntryPort] = cmp.Or(rule.CertificateID, f.certificates[rule.EntryPort]); rule.TlsPassthrough {
				f.passthrough = append(f.passthrough, rule.EntryPort)
			}
		}
		f.servesHTTP = f.servesHTTP || isPlainHTTP(rule) && !lb.RedirectHttpToHttps
	}
	for _, m := range o.Members {
		for _, rule := range m.spec.proxied.rules {
			if rule.endsTLS && m.spec.proxied.namesSecret() {
				f.fromSecrets = append(f.fromSecrets, rule.EntryPort)
			}
		}
	}
	return f
}

// Untried returns the uploads that the settings put on a port for the first time.
func (f Fallback) Untried(settings *godo.LoadBalancerRequest) (ids []string) {
	for _, rule := range settings.ForwardingRules {
		if id := rule.CertificateID; id != "" && id != f.certificates[rule.EntryPort] && slices.Contains(f.fromSecrets, rule.EntryPort) {
			ids = append(ids, id)
		}
	}
	return model.Unique(ids)
}

func isPlainHTTP(rule godo.ForwardingRule) bool {
	return rule.EntryPort == httpPort && protocol(rule.EntryProtocol) != protocolUDP && !speaksTLS(rule)
}

// Apply returns the settings that can be sent. resolve gives the ID behind a placeholder, or "" for a certificate that cannot be had.
func (f Fallback) Apply(wanted *godo.LoadBalancerRequest, resolve func(string) string) *godo.LoadBalancerRequest {
	settings := *wanted
	settings.ForwardingRules = nil
	var closed []godo.ForwardingRule
	for _, rule := range wanted.ForwardingRules {
		if rule.CertificateID != "" {
			switch rule.CertificateID = cmp.Or(resolve(rule.CertificateID), resolve(f.certificates[rule.EntryPort])); {
			case rule.CertificateID != "":
			case slices.Contains(f.passthrough, rule.EntryPort) && protocol(rule.EntryProtocol) != protocolHTTP3:
				rule.TargetProtocol, rule.TlsPassthrough = rule.EntryProtocol, true
			default:
				closed = append(closed, rule)
				continue
			}
		}
		settings.ForwardingRules = append(settings.ForwardingRules, rule)
	}
	if settings.RedirectHttpToHttps && slices.ContainsFunc(closed, func(rule godo.ForwardingRule) bool { return rule.EntryPort == httpsPort }) {
		// The API refuses a redirect to a port that has no rule. Port 80 must not start to serve in its place.
		if settings.RedirectHttpToHttps = false; !f.servesHTTP {
			settings.ForwardingRules = slices.DeleteFunc(settings.ForwardingRules, isPlainHTTP)
		}
	}
	if len(settings.ForwardingRules) == 0 && len(closed) > 0 {
		// The API wants a rule. This one leads nowhere: the node port is the Service's own, and takes only TCP.
		udp := string(protocolUDP)
		settings.ForwardingRules = []godo.ForwardingRule{{EntryProtocol: udp, EntryPort: closed[0].EntryPort, TargetProtocol: udp, TargetPort: closed[0].TargetPort}}
	}
	return &settings
}

// servable applies the fallback for the Secrets that are known to be unusable, and counts on the uploads.
func (o *Observation) servable(p *plan.Plan, lb *godo.LoadBalancer, wanted *godo.LoadBalancerRequest) *godo.LoadBalancerRequest {
	fallback := o.fallbackOn(lb)
	settings := fallback.Apply(wanted, func(id string) string {
		if id == noCertificate {
			return ""
		}
		return id
	})
	const waits = " has no effect until port 443 has a certificate"
	switch {
	case settings.RedirectHttpToHttps == wanted.RedirectHttpToHttps:
	case fallback.servesHTTP:
		p.Warn(model.Caveat, "%s, so port 80 goes on serving plain HTTP", keyRedirect.Name()+waits)
	default:
		p.Warn(model.Caveat, "%s, so port 80 stays closed. If the issuer needs port 80, have it write a temporary certificate first, or remove the annotation until then",
			keyRedirect.Name()+waits)
	}
	return settings
}
