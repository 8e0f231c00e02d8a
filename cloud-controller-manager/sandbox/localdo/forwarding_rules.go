package localdo

import (
	"cmp"
	"slices"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// The load balancer keeps these entry ports for itself.
const firstReservedPort, lastReservedPort = 50053, 50055

const maxForwardingRules = 40

// listener is the socket that a rule occupies.
type listener struct {
	udp  bool
	port int
}

func listenerOf(rule godo.ForwardingRule) listener {
	return listener{udp: rule.EntryProtocol == "udp" || rule.EntryProtocol == "http3", port: rule.EntryPort}
}

// Unconfirmed [many-rules]: one port may carry a TCP and a UDP rule.
func (c *Cloud) checkForwardingRules(s godo.LoadBalancerRequest) *apiError {
	if len(s.ForwardingRules) > maxForwardingRules {
		return invalid("a load balancer can have at most %d forwarding rules", maxForwardingRules)
	}
	taken := map[listener]bool{}
	for _, rule := range s.ForwardingRules {
		if err := cmp.Or(checkRulePorts(rule), checkRuleProtocols(rule, s.Type), c.checkRuleTLS(rule)); err != nil {
			return err
		}
		if taken[listenerOf(rule)] {
			return invalid("entry_port %d is in more than one forwarding rule", rule.EntryPort)
		}
		taken[listenerOf(rule)] = true
	}
	if len(lists.Where(s.ForwardingRules, func(rule godo.ForwardingRule) bool { return rule.EntryProtocol == "http3" })) > 1 {
		return invalid("only one forwarding rule can be http3")
	}
	return cmp.Or(checkNotEmpty("forwarding_rules", s.ForwardingRules), checkRedirect(s))
}

// Unconfirmed [redirect]: a redirect needs a rule that speaks TLS on port 443.
func checkRedirect(s godo.LoadBalancerRequest) *apiError {
	secure := func(rule godo.ForwardingRule) bool {
		return rule.EntryPort == 443 && (rule.CertificateID != "" || rule.TlsPassthrough)
	}
	if s.RedirectHttpToHttps && s.Type != godo.LoadBalancerTypeRegionalNetwork && !slices.ContainsFunc(s.ForwardingRules, secure) {
		return invalid("redirect_http_to_https needs an https or http2 rule on port 443")
	}
	return nil
}

func checkRulePorts(rule godo.ForwardingRule) *apiError {
	if rule.EntryPort >= firstReservedPort && rule.EntryPort <= lastReservedPort {
		return invalid("entry_port %d is reserved", rule.EntryPort)
	}
	return cmp.Or(
		checkBetween("entry_port", rule.EntryPort, 1, maxPort),
		checkBetween("target_port", rule.TargetPort, 1, maxPort),
	)
}

// Unconfirmed [protocol-pairs]: tcp pairs only with tcp, as udp does with udp, and a network load
// balancer, which rewrites no packets, refuses to map one port to another.
func checkRuleProtocols(rule godo.ForwardingRule, loadBalancerType string) *apiError {
	isRaw := rule.EntryProtocol == "tcp" || rule.EntryProtocol == "udp"
	if loadBalancerType == godo.LoadBalancerTypeRegionalNetwork && (!isRaw || rule.EntryPort != rule.TargetPort) {
		return invalid("a network load balancer forwards only tcp and udp, each to the port it arrived on")
	}
	if isRaw {
		return checkOneOf("target_protocol", rule.TargetProtocol, rule.EntryProtocol)
	}
	return cmp.Or(
		checkOneOf("entry_protocol", rule.EntryProtocol, "tcp", "udp", "http", "https", "http2", "http3"),
		checkOneOf("target_protocol", rule.TargetProtocol, "http", "https", "http2"),
	)
}

func (c *Cloud) checkRuleTLS(rule godo.ForwardingRule) *apiError {
	terminates := rule.CertificateID != ""
	switch rule.EntryProtocol {
	case "https", "http2":
		if terminates == rule.TlsPassthrough {
			return invalid("an %s rule needs either certificate_id or tls_passthrough", rule.EntryProtocol)
		}
		if rule.TlsPassthrough && rule.TargetProtocol == "http" {
			return invalid("tls_passthrough cannot lead to an http target")
		}
	case "http3":
		if !terminates || rule.TlsPassthrough {
			return invalid("an http3 rule needs certificate_id and cannot use tls_passthrough")
		}
	default:
		if terminates || rule.TlsPassthrough {
			return invalid("%s rules take neither certificate_id nor tls_passthrough", rule.EntryProtocol)
		}
	}
	if terminates && c.certificate(rule.CertificateID) == nil {
		return invalid("certificate %s does not exist", rule.CertificateID)
	}
	return nil
}
