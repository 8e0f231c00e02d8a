package loadbalancer

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Defaults are the cluster's choices for Services that make none. Empty ones are left to Fairlead.
type Defaults struct {
	Type  Type
	Check Check
}

// Check is what a load balancer asks of the nodes under externalTrafficPolicy: Cluster.
type Check string

const (
	checkKubeProxy Check = "kube-proxy"
	checkNodePort  Check = "node-port"

	CheckVariable = "DEFAULT_LB_HEALTH_CHECK"
	// CheckAdvice completes "set", where the nodes seem not to answer on kube-proxy's port.
	CheckAdvice = CheckVariable + "=node-port, or kube-proxy if they do answer there"
)

var CheckFormat = annotations.OneOf(checkKubeProxy, checkNodePort)

// spec is what a Service asks for. The placement fields are zero where it leaves
// the choice open, so that any existing load balancer satisfies them.
type spec struct {
	options  model.Options
	hostname string

	kind    Type
	network network
	stack   networkStack
	ip      netip.Addr
	subnet  string

	byTag    bool
	sizeSlug string
	sizeUnit int

	// Which rules apply depends on the type, which may be known only once the
	// load balancer has been found.
	passthroughRules []godo.ForwardingRule
	proxied          proxied

	health          godo.HealthCheck
	checkOverridden bool
	sticky          godo.StickySessions
	allow, deny     []string
	idleTimeout     int

	redirect, proxyProtocol, keepalive, noDNSRecords bool
}

func parseSpec(service *v1.Service, r *annotations.Reader, defaults Defaults) spec {
	s := spec{
		options:       model.Options{Name: KeyName.Get(r), Disowned: keyDisown.Get(r)},
		hostname:      keyHostname.Get(r),
		kind:          keyType.Get(r),
		stack:         keyStack.Get(r),
		ip:            keyIP.Get(r),
		subnet:        keySubnet.Get(r),
		byTag:         keyTargetBy.Get(r) == targetByTag,
		sizeSlug:      keySizeSlug.Get(r),
		sizeUnit:      keySizeUnit.Get(r),
		health:        parseHealthCheck(service, r, defaults.Check),
		sticky:        parseStickySessions(r),
		deny:          model.Unique(keyDeny.Get(r)),
		allow:         parseAllowList(service, r),
		idleTimeout:   keyIdleTimeout.Get(r),
		redirect:      keyRedirect.Get(r),
		proxyProtocol: keyProxy.Get(r),
		keepalive:     keyKeepalive.Get(r),
		noDNSRecords:  keyNoDNS.Get(r),
	}
	s.options.Keep, s.checkOverridden = r.Bad(keyDisown), r.Has(keyOverrideCheck)
	if value, set := keyNetwork.Lookup(r); set {
		s.network = value
	}
	if s.network == internal && s.stack == dualStack {
		r.Invalid(keyStack, "an INTERNAL load balancer has only IPv4")
	}
	if s.sizeSlug != "" && s.sizeUnit > 0 {
		r.Invalid(keySizeSlug, "cannot be set together with "+keySizeUnit.Name())
	}

	s.passthroughRules = passthroughRules(service, r)
	if cmp.Or(s.kind, defaults.Type) == Regional || r.States(certificates.KeySecrets) {
		s.proxied = parseProxied(service, r)
	} else {
		aside := annotations.NewReader(service.Annotations)
		s.proxied = parseProxied(service, aside)
		s.proxied.invalid, s.proxied.ignored = aside.Err(), aside.Ignored()
	}

	if keyAlgorithm.Get(r) != "round_robin" {
		r.NoEffect(keyAlgorithm, "DigitalOcean always uses round robin; remove it")
	}
	if !keyFirewallManaged.Get(r) {
		r.NoEffect(keyFirewallManaged, "it applies only to NodePort Services; remove it")
	}
	if service.Spec.LoadBalancerIP != "" {
		r.Unused("spec.loadBalancerIP", "it does not choose the load balancer's address; use "+keyIP.Name()+" or "+KeyID.Name())
	}
	if _, ok := service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]; ok {
		r.Unused(v1.AnnotationLoadBalancerSourceRangesKey, "it shuts no client out; on DigitalOcean, use spec.loadBalancerSourceRanges")
	}
	if s.proxied.endsTLS() {
		s.options.CloudCertificates = []string{s.proxied.certificateID, s.proxied.certificateName}
	}
	// A mistake that keeps the settings as they are must not stop the renewals.
	if s.proxied.endsTLS() || s.proxied.unmatched || r.Err() != nil {
		s.options.TLSSecrets = s.proxied.secrets
	}
	return s
}

// requiredType is empty if either will do. Other TLS annotations have always been ignored where packets pass through. A Secret never is.
func (s spec) requiredType() Type {
	if s.kind == "" && s.proxied.namesSecret() {
		return Regional
	}
	return s.kind
}

// hasHTTPOptions reports whether it sets options that only a proxy can apply.
func (s spec) hasHTTPOptions() bool {
	return s.proxyProtocol || s.redirect || s.keepalive || s.sticky.Type == stickyCookies || s.idleTimeout != defaultIdleTimeout
}

// impliedType is the type that can do what the valid annotations ask.
func (s spec) impliedType() Type {
	readsTraffic := slices.ContainsFunc(s.proxied.rules, func(rule proxiedRule) bool {
		return protocol(rule.EntryProtocol) != protocolTCP && protocol(rule.EntryProtocol) != protocolUDP
	})
	if s.proxied.wantsTLS || s.proxied.invalid == nil && (readsTraffic || s.hasHTTPOptions()) {
		return Regional
	}
	return RegionalNetwork
}

func parseAllowList(service *v1.Service, r *annotations.Reader) []string {
	if len(service.Spec.LoadBalancerSourceRanges) == 0 {
		return model.Unique(keyAllow.Get(r))
	}
	r.NoEffect(keyAllow, "spec.loadBalancerSourceRanges replaces it and decides who is admitted; remove the annotation")
	var allow []string
	for _, prefix := range annotations.SourceRanges(service, r) {
		allow = append(allow, godo.CIDRSourceFirewall(prefix.String()))
	}
	return model.Unique(allow)
}

func parseStickySessions(r *annotations.Reader) godo.StickySessions {
	if keySticky.Get(r) != stickyCookies {
		for _, key := range []annotations.Named{keyCookieName, keyCookieTTL} {
			r.NoEffect(key, keySticky.Name()+" is not cookies, so sessions are not sticky; set that, or remove this annotation")
		}
		return godo.StickySessions{Type: stickyNone}
	}
	sticky := godo.StickySessions{Type: stickyCookies, CookieName: keyCookieName.Get(r), CookieTtlSeconds: keyCookieTTL.Get(r)}
	if sticky.CookieName == "" || sticky.CookieTtlSeconds == 0 && !r.Bad(keyCookieTTL) {
		r.Invalid(keySticky, "needs both "+keyCookieName.Name()+" and "+keyCookieTTL.Name())
	}
	return sticky
}

func parseHealthCheck(service *v1.Service, r *annotations.Reader, fallback Check) godo.HealthCheck {
	check := godo.HealthCheck{
		CheckIntervalSeconds:   keyCheckInterval.Get(r),
		ResponseTimeoutSeconds: keyCheckTimeout.Get(r),
		UnhealthyThreshold:     keyUnhealthy.Get(r),
		HealthyThreshold:       keyHealthy.Get(r),
	}
	if !r.Has(keyOverrideCheck) {
		for _, key := range []annotations.Named{keyCheckPort, keyCheckPath, keyCheckProtocol} {
			r.NoEffect(key, keyOverrideCheck.Name()+" is not set, so the default health check is used; set that, or remove this annotation")
		}
		check.Protocol, check.Port, check.Path = string(protocolHTTP), model.NodeHealthPort(service), "/healthz"
		i := slices.IndexFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return port.Protocol == v1.ProtocolTCP && port.NodePort != 0 })
		if fallback == checkNodePort && service.Spec.HealthCheckNodePort == 0 && i >= 0 {
			check.Protocol, check.Port, check.Path = string(protocolTCP), int(service.Spec.Ports[i].NodePort), ""
			return check
		}
		// kube-proxy would not understand a PROXY header.
		check.ProxyProtocol = new(false)
		return check
	}

	path, checkProtocol := keyCheckPath.Get(r), keyCheckProtocol.Get(r)
	switch {
	case checkProtocol == protocolTCP:
		r.NoEffect(keyCheckPath, "a tcp check has no path; remove it, or check with http")
		path = ""
	case checkProtocol == "" && path == "":
		checkProtocol = protocolTCP
	case path != "" && !strings.HasPrefix(path, "/"):
		r.Invalid(keyCheckPath, "want a path that starts with /")
	default:
		checkProtocol, path = cmp.Or(checkProtocol, protocolHTTP), cmp.Or(path, "/")
	}
	check.Protocol, check.Path = string(checkProtocol), path

	number, chosen := keyCheckPort.Lookup(r)
	i := slices.IndexFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
		return port.Protocol == v1.ProtocolTCP && (!chosen || int(port.Port) == number)
	})
	switch {
	case i < 0 && chosen:
		r.Invalid(keyCheckPort, "want one of the Service's TCP ports")
	case i < 0 || service.Spec.Ports[i].NodePort == 0:
		r.Invalid(keyOverrideCheck, "needs a TCP port that has a node port")
	default:
		check.Port = int(service.Spec.Ports[i].NodePort)
	}
	return check
}
