package harness

import (
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

// DOCase is a manifest and the load balancer that it stands for, under Fairlead
// and under digitalocean-cloud-controller-manager alike.
type DOCase struct {
	Name        string
	Annotations DOValues
	edits       []Edit
	// Want lays the case's effect over DOPlainSettings.
	Want func(*godo.LoadBalancerRequest, *v1.Service)
	// Warns is the reason of the one kind of Warning that it gets.
	Warns string
}

// DOValues are annotations by their short names.
type DOValues map[string]string

func (values DOValues) Edit(service *v1.Service) {
	for name, value := range values {
		DOSet(name, value)(service)
	}
}

func (c DOCase) Service() *v1.Service {
	return NewService(c.Name, append([]Edit{c.Annotations.Edit}, c.edits...)...)
}

// DOCases also gives the account the certificate and the address that they name.
func (w *World) DOCases() []DOCase {
	type (
		lb    = godo.LoadBalancerRequest
		rules = []godo.ForwardingRule
	)
	const ownAddress, subnet = "127.30.0.7", "00000000-0000-4000-8000-0000000000b7"
	certificate := w.DOAPI().AddCertificate("Shop", "custom")
	w.DOAPI().AddBYOIP(ownAddress)
	web := []Edit{OnPorts(80, 443)}
	mixed := []Edit{WithPort(53, v1.ProtocolUDP), WithPort(53, v1.ProtocolTCP)}
	plain := func(*lb, *v1.Service) {}
	https := func(r *lb, s *v1.Service) { r.ForwardingRules[1] = DORule(s, "https", 443, "http", certificate) }
	check := func(protocol string, port int, path string) func(*lb, *v1.Service) {
		return func(r *lb, s *v1.Service) {
			c := r.HealthCheck
			c.Protocol, c.Port, c.Path, c.ProxyProtocol = protocol, NodePortOf(s, port), path, nil
		}
	}

	return []DOCase{
		{Name: "defaults", edits: mixed, Want: plain},
		{Name: "network-type", Annotations: DOValues{"type": "REGIONAL_NETWORK"}, Want: plain},
		{Name: "regional-type", Annotations: DOValues{"type": "REGIONAL"}, edits: mixed, Want: plain},
		{Name: "local", edits: []Edit{WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)},
			Want: func(r *lb, s *v1.Service) { r.HealthCheck.Port = int(s.Spec.HealthCheckNodePort) }},
		{Name: "name", Annotations: DOValues{"name": "Shop.example-1"}, Want: func(r *lb, _ *v1.Service) { r.Name = "Shop.example-1" }},
		{Name: "internal", Annotations: DOValues{"type": "REGIONAL", "network": "INTERNAL"},
			Want: func(r *lb, _ *v1.Service) { r.Network, r.NetworkStack = "INTERNAL", "IPV4" }},
		{Name: "internal-network-type", Annotations: DOValues{"network": "INTERNAL"}, Want: func(r *lb, _ *v1.Service) { r.Network = "INTERNAL" }},
		{Name: "ipv4", Annotations: DOValues{"type": "REGIONAL", "network-stack": "IPV4"}, Want: func(r *lb, _ *v1.Service) { r.NetworkStack = "IPV4" }},
		{Name: "ip", Annotations: DOValues{"ip": ownAddress}, Want: func(r *lb, _ *v1.Service) { r.IP = ownAddress }},
		{Name: "subnet", Annotations: DOValues{"subnet-uuid": subnet}, Want: func(r *lb, _ *v1.Service) { r.VPCSubnetUUID = subnet }},
		{Name: "size-unit", Annotations: DOValues{"size-unit": "4"}, Want: func(r *lb, _ *v1.Service) { r.SizeUnit = 4 }},
		{Name: "size-slug", Annotations: DOValues{"size-slug": "lb-large", "size-unit": "0"}, Want: func(r *lb, _ *v1.Service) { r.SizeUnit = 6 }},
		{Name: "hostname", Annotations: DOValues{"hostname": "Shop.example.com"}, Want: plain},

		{Name: "protocol", Annotations: DOValues{"type": "REGIONAL", "protocol": "http"}, edits: []Edit{WithPort(53, v1.ProtocolUDP)},
			Want: func(r *lb, s *v1.Service) { r.ForwardingRules[0] = DORule(s, "http", 80, "http", "") }},
		{Name: "http-ports", Annotations: DOValues{"type": "REGIONAL", "http-ports": "80,8080"}, edits: []Edit{OnPorts(80, 8080, 22)},
			Want: func(r *lb, s *v1.Service) {
				r.ForwardingRules = rules{DORule(s, "http", 80, "http", ""), DORule(s, "http", 8080, "http", ""), DORule(s, "tcp", 22, "tcp", "")}
			}},
		{Name: "certificate-id", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate}, edits: web, Want: https},
		{Name: "certificate-name", Annotations: DOValues{"type": "REGIONAL", "certificate-name": "Shop"}, edits: web, Want: https},
		{Name: "id-over-name", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate, "certificate-name": "gone"}, edits: web, Want: https},
		{Name: "tls-ports", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate, "tls-ports": "8443"}, edits: []Edit{OnPorts(443, 8443)},
			Want: func(r *lb, s *v1.Service) { r.ForwardingRules[1] = DORule(s, "https", 8443, "http", certificate) }},
		{Name: "http2-ports", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate, "http2-ports": "443"}, edits: web,
			Want: func(r *lb, s *v1.Service) { r.ForwardingRules[1] = DORule(s, "http2", 443, "http", certificate) }},
		{Name: "http3-port", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate, "http3-port": "443"}, edits: web,
			Want: func(r *lb, s *v1.Service) {
				https(r, s)
				r.ForwardingRules = append(r.ForwardingRules, DORule(s, "http3", 443, "http", certificate))
			}},
		{Name: "passthrough", Annotations: DOValues{"type": "REGIONAL", "tls-passthrough": "true"}, edits: web,
			Want: func(r *lb, s *v1.Service) {
				r.ForwardingRules[1] = DORule(s, "https", 443, "https", "")
				r.ForwardingRules[1].TlsPassthrough = true
			}},
		{Name: "tls-on-network-type", Annotations: DOValues{"type": "REGIONAL_NETWORK", "certificate-id": certificate, "tls-ports": "443"}, edits: web, Want: plain, Warns: "AnnotationIgnored"},
		{Name: "malformed-passthrough", Annotations: DOValues{"type": "REGIONAL", "tls-passthrough": "yes"}, edits: web, Want: plain, Warns: "AnnotationIgnored"},

		{Name: "check-override", Annotations: DOValues{"override-health-check": "false"}, edits: web, Want: check("tcp", 80, "")},
		{Name: "check-path", Annotations: DOValues{"override-health-check": "", "healthcheck-path": "/Ready", "healthcheck-port": "443"},
			edits: web, Want: check("http", 443, "/Ready")},
		{Name: "check-protocol", Annotations: DOValues{"override-health-check": "true", "healthcheck-protocol": "https"}, Want: check("https", 80, "/")},
		{Name: "check-not-overridden", Annotations: DOValues{"healthcheck-path": "/ready"}, Want: plain, Warns: "AnnotationIgnored"},
		{Name: "check-timing", Annotations: DOValues{
			"healthcheck-check-interval-seconds": "11", "healthcheck-response-timeout-seconds": "9",
			"healthcheck-unhealthy-threshold": "7", "healthcheck-healthy-threshold": "2",
		}, Want: func(r *lb, _ *v1.Service) {
			c := r.HealthCheck
			c.CheckIntervalSeconds, c.ResponseTimeoutSeconds, c.UnhealthyThreshold, c.HealthyThreshold = 11, 9, 7, 2
		}},

		{Name: "sticky", Annotations: DOValues{"type": "REGIONAL", "sticky-sessions-type": "cookies", "sticky-sessions-cookie-name": "Cart", "sticky-sessions-cookie-ttl": "300"},
			Want: func(r *lb, _ *v1.Service) {
				r.StickySessions = &godo.StickySessions{Type: "cookies", CookieName: "Cart", CookieTtlSeconds: 300}
			}},
		{Name: "redirect", Annotations: DOValues{"type": "REGIONAL", "certificate-id": certificate, "redirect-http-to-https": "true"}, edits: web,
			Want: func(r *lb, s *v1.Service) { https(r, s); r.RedirectHttpToHttps = true }},
		{Name: "proxy", Annotations: DOValues{"type": "REGIONAL", "enable-proxy-protocol": "true"}, Want: func(r *lb, _ *v1.Service) { r.EnableProxyProtocol = true }},
		{Name: "proxy-on-network-type", Annotations: DOValues{"type": "REGIONAL_NETWORK", "enable-proxy-protocol": "true"},
			Want: func(r *lb, _ *v1.Service) { r.EnableProxyProtocol = true }, Warns: "Caveat"},
		{Name: "keepalive", Annotations: DOValues{"type": "REGIONAL", "enable-backend-keepalive": "1"}, Want: func(r *lb, _ *v1.Service) { r.EnableBackendKeepalive = true }},
		{Name: "no-dns", Annotations: DOValues{"type": "REGIONAL", "disable-lets-encrypt-dns-records": "true"},
			Want: func(r *lb, _ *v1.Service) { r.DisableLetsEncryptDNSRecords = new(true) }},
		{Name: "idle", Annotations: DOValues{"type": "REGIONAL", "http-idle-timeout-seconds": "120"},
			Want: func(r *lb, _ *v1.Service) { r.HTTPIdleTimeoutSeconds = new(uint64(120)) }},
		{Name: "allow", Annotations: DOValues{"allow-rules": "cidr:198.51.100.0/24,ip:203.0.113.9"},
			Want: func(r *lb, _ *v1.Service) { r.Firewall.Allow = []string{"cidr:198.51.100.0/24", "ip:203.0.113.9"} }},
		{Name: "deny", Annotations: DOValues{"deny-rules": "cidr:2001:db8:bad::/48,ip:203.0.113.9"},
			Want: func(r *lb, _ *v1.Service) { r.Firewall.Deny = []string{"cidr:2001:db8:bad::/48", "ip:203.0.113.9"} }},
		{Name: "ranges-over-allow", Annotations: DOValues{"allow-rules": "ip:203.0.113.9"}, edits: []Edit{WithSourceRanges(SomeonesRange)},
			Want: func(r *lb, _ *v1.Service) { r.Firewall.Allow = []string{"cidr:" + SomeonesRange} }, Warns: "AnnotationIgnored"},
		{Name: "algorithm", Annotations: DOValues{"algorithm": "least_connections"}, Want: plain, Warns: "AnnotationIgnored"},
	}
}

// DOPlainSettings is the load balancer of a Service that sets at most its type.
func (w *World) DOPlainSettings(service *v1.Service) *godo.LoadBalancerRequest {
	settings := &godo.LoadBalancerRequest{
		Name: "a" + strings.ReplaceAll(string(service.UID), "-", "")[:31],
		Type: "REGIONAL_NETWORK", Network: "EXTERNAL", NetworkStack: "IPV4", SizeUnit: 1, Algorithm: "round_robin", TLSCipherPolicy: "DEFAULT",
		Region: localdo.Region, VPCUUID: localdo.DefaultVPC, VPCSubnetUUID: localdo.DefaultSubnet, ProjectID: localdo.DefaultProject,
		DropletIDs: []int{w.DODroplet("node-1"), w.DODroplet("node-2")},
		HealthCheck: &godo.HealthCheck{
			Protocol: "http", Port: 10256, Path: "/healthz", ProxyProtocol: new(false),
			CheckIntervalSeconds: 3, ResponseTimeoutSeconds: 5, UnhealthyThreshold: 3, HealthyThreshold: 5,
		},
		StickySessions:               &godo.StickySessions{Type: "none"},
		Firewall:                     &godo.LBFirewall{},
		DisableLetsEncryptDNSRecords: new(false),
		HTTPIdleTimeoutSeconds:       new(uint64(60)),
	}
	regional := service.Annotations[DOKey("type")] == "REGIONAL"
	if regional {
		settings.Type, settings.NetworkStack = "REGIONAL", "DUALSTACK"
	}
	for _, port := range service.Spec.Ports {
		protocol := strings.ToLower(string(port.Protocol))
		rule := godo.ForwardingRule{EntryProtocol: protocol, EntryPort: int(port.Port), TargetProtocol: protocol, TargetPort: int(port.Port)}
		if regional {
			rule.TargetPort = int(port.NodePort)
		}
		settings.ForwardingRules = append(settings.ForwardingRules, rule)
	}
	return settings
}

func (w *World) DOWanted(c DOCase, service *v1.Service) *godo.LoadBalancerRequest {
	settings := w.DOPlainSettings(service)
	c.Want(settings, service)
	return settings
}
