package loadbalancer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const (
	httpsPort = 443
	// DigitalOcean keeps these entry ports for itself.
	firstReservedPort, lastReservedPort = 50053, 50055
)

// proxiedKeys are the annotations that only a REGIONAL load balancer acts on.
var proxiedKeys = []annotations.Named{
	keyProtocol, keyHTTPPorts, keyTLSPorts, keyHTTP2Ports, keyHTTP3Port, keyPassthrough, keyCertificateID, keyCertificateName,
}

// proxied is the forwarding of a REGIONAL load balancer.
type proxied struct {
	rules                          []proxiedRule
	certificateID, certificateName string
	secrets                        []types.NamespacedName
	// wantsTLS is set even if the rules are invalid.
	wantsTLS bool
	// unmatched is set if a list of TLS ports names one that the Service lacks.
	unmatched bool
	// invalid and ignored count only if the type turns out to be REGIONAL.
	invalid error
	ignored []string
}

type proxiedRule struct {
	godo.ForwardingRule
	endsTLS bool
}

func (p proxied) endsTLS() bool {
	return slices.ContainsFunc(p.rules, func(rule proxiedRule) bool { return rule.endsTLS })
}

func (p proxied) withCertificate(id string) []godo.ForwardingRule {
	rules := make([]godo.ForwardingRule, len(p.rules))
	for i, rule := range p.rules {
		if rules[i] = rule.ForwardingRule; rule.endsTLS {
			rules[i].CertificateID = id
		}
	}
	return rules
}

// passthroughRules is the forwarding of a REGIONAL_NETWORK load balancer. It also
// checks the ports themselves, for both types.
func passthroughRules(service *v1.Service, r *annotations.Reader) []godo.ForwardingRule {
	var rules []godo.ForwardingRule
	for _, port := range service.Spec.Ports {
		if port.Protocol != v1.ProtocolTCP && port.Protocol != v1.ProtocolUDP {
			r.Refuse("port %d: DigitalOcean forwards TCP and UDP, not %s", port.Port, port.Protocol)
		}
		if port.Port >= firstReservedPort && port.Port <= lastReservedPort {
			r.Refuse("port %d: DigitalOcean reserves ports %d to %d", port.Port, firstReservedPort, lastReservedPort)
		}
		name := strings.ToLower(string(port.Protocol))
		rules = append(rules, godo.ForwardingRule{EntryProtocol: name, EntryPort: int(port.Port), TargetProtocol: name, TargetPort: int(port.Port)})
	}
	return rules
}

func parseProxied(service *v1.Service, r *annotations.Reader) proxied {
	p := proxied{certificateID: keyCertificateID.Get(r), certificateName: keyCertificateName.Get(r), secrets: certificates.SecretsIn(service, r)}
	p.checkSecrets(r)
	named, passthrough := p.certificateID != "" || p.certificateName != "" || p.namesSecret(), keyPassthrough.Get(r)
	hasCertificate := named || r.Bad(keyCertificateID) || r.Bad(certificates.KeySecrets)
	p.wantsTLS = named || passthrough
	p.unmatched = p.wantsTLS && slices.ContainsFunc(slices.Concat(keyTLSPorts.Get(r), keyHTTP2Ports.Get(r)), func(number int) bool {
		_, ok := servicePort(service, number)
		return !ok
	})
	protocols, fallback := portProtocols(service, r, hasCertificate || passthrough), keyProtocol.Get(r)

	add := func(port v1.ServicePort, entry protocol) {
		rule := proxiedRule{ForwardingRule: godo.ForwardingRule{
			EntryProtocol: string(entry), EntryPort: int(port.Port), TargetProtocol: string(entry), TargetPort: int(port.NodePort),
		}}
		switch secure := entry == protocolHTTPS || entry == protocolHTTP2 || entry == protocolHTTP3; {
		case !secure:
		case entry == protocolHTTP3 && (passthrough || !hasCertificate):
			r.Refuse("port %d: http3 needs a certificate, and cannot use %s", port.Port, keyPassthrough.Name())
		case hasCertificate == passthrough:
			r.Refuse("port %d: %s needs either a certificate or %s, and not both", port.Port, entry, keyPassthrough.Name())
		case passthrough:
			rule.TlsPassthrough = true
		default:
			rule.TargetProtocol, rule.endsTLS = string(protocolHTTP), true
		}
		p.rules = append(p.rules, rule)
	}
	for _, port := range service.Spec.Ports {
		if port.NodePort == 0 {
			r.Refuse("port %d has no node port, which a REGIONAL load balancer needs; set spec.allocateLoadBalancerNodePorts: true", port.Port)
		}
		if entry, listed := protocols[int(port.Port)]; port.Protocol == v1.ProtocolUDP {
			add(port, protocolUDP)
		} else if listed {
			add(port, entry)
		} else {
			add(port, fallback)
		}
	}
	if number, set := keyHTTP3Port.Lookup(r); set {
		if port, ok := servicePort(service, number); !ok {
			r.NoEffect(keyHTTP3Port, "the Service has no such port, so HTTP/3 is not served on it; name one of the Service's ports")
		} else if _, listed := protocols[number]; listed || fallback != protocolHTTP3 {
			add(port, protocolHTTP3)
		}
	}

	if !p.endsTLS() {
		for _, key := range []annotations.Named{keyCertificateID, keyCertificateName, certificates.KeySecrets} {
			r.NoEffect(key, "no port terminates TLS, so the load balancer encrypts nothing; list the ports in "+keyTLSPorts.Name())
		}
	}
	if passthrough && !slices.ContainsFunc(p.rules, func(rule proxiedRule) bool { return rule.TlsPassthrough }) {
		r.NoEffect(keyPassthrough, "no port speaks TLS; list the ports in "+keyTLSPorts.Name()+", or remove it")
	}
	if passthrough && !slices.ContainsFunc(p.rules, func(rule proxiedRule) bool { return rule.TargetProtocol == string(protocolHTTP) }) {
		const why = "with TLS passthrough, the load balancer cannot read the requests; remove it, or terminate TLS with a certificate"
		if r.NoEffect(keyIdleTimeout, why); keySticky.Get(r) == stickyCookies {
			r.NoEffect(keySticky, why)
		}
	}
	return p
}

// portProtocols reads the three port lists.
func portProtocols(service *v1.Service, r *annotations.Reader, secure bool) map[int]protocol {
	protocols := map[int]protocol{}
	for _, list := range []struct {
		key      annotations.Key[[]int]
		protocol protocol
	}{{keyHTTPPorts, protocolHTTP}, {keyTLSPorts, protocolHTTPS}, {keyHTTP2Ports, protocolHTTP2}} {
		for _, number := range model.Unique(list.key.Get(r)) {
			if other, taken := protocols[number]; taken {
				r.Invalid(list.key, fmt.Sprintf("port %d is already listed for %s", number, other))
			}
			if _, ok := servicePort(service, number); !ok {
				r.Unused(fmt.Sprintf("port %d in %s", number, list.key.Name()), "the Service has no such port; correct or remove that entry")
			}
			protocols[number] = list.protocol
		}
	}
	if _, listed := keyTLSPorts.Lookup(r); secure && !listed && protocols[httpsPort] != protocolHTTP2 {
		if protocols[httpsPort] == protocolHTTP {
			r.Unused(fmt.Sprintf("port %d in %s", httpsPort, keyHTTPPorts.Name()), "it speaks HTTPS unless "+keyTLSPorts.Name()+" is set; list the TLS ports there, or remove that entry")
		}
		protocols[httpsPort] = protocolHTTPS
	}
	return protocols
}

func servicePort(service *v1.Service, number int) (v1.ServicePort, bool) {
	for _, port := range service.Spec.Ports {
		if int(port.Port) == number {
			return port, true
		}
	}
	return v1.ServicePort{}, false
}

// chooseCertificate follows renewals. Let's Encrypt gives the certificate a new
// ID under the same name, and DigitalOcean puts that on the load balancer, while
// the manifest goes on naming the old one.
func chooseCertificate(wanted proxied, inUseID string, all []godo.Certificate) (id string, _ []model.Notice, _ error) {
	find := func(match func(godo.Certificate) bool) *godo.Certificate {
		if i := slices.IndexFunc(all, match); i >= 0 {
			return &all[i]
		}
		return nil
	}
	byID := find(func(c godo.Certificate) bool { return c.ID == wanted.certificateID })
	byName := find(func(c godo.Certificate) bool { return c.Name == wanted.certificateName && c.Name != "" })
	renewable := find(func(c godo.Certificate) bool { return c.ID == inUseID && c.Type == "lets_encrypt" })

	switch {
	case renewable != nil && byID != nil && byID.Name == renewable.Name,
		renewable != nil && byID == nil && renewable.Name == wanted.certificateName:
		return renewable.ID, nil, nil
	case byID != nil:
		return byID.ID, nil, nil
	case byName != nil:
		return byName.ID, nil, nil
	case wanted.certificateID == "":
		return "", nil, fmt.Errorf("%s: no certificate is named %q", keyCertificateName.Name(), wanted.certificateName)
	case renewable != nil && wanted.certificateName == "":
		// A mistyped ID looks just like a renewed one, hence the notice.
		return renewable.ID, []model.Notice{{Reason: model.Caveat, Message: fmt.Sprintf(
			"certificate %s does not exist; keeping Let's Encrypt certificate %q as its renewal. Use %s to follow renewals without this warning",
			wanted.certificateID, renewable.Name, keyCertificateName.Name())}}, nil
	default:
		return "", nil, fmt.Errorf("%s: certificate %s does not exist", keyCertificateID.Name(), wanted.certificateID)
	}
}
