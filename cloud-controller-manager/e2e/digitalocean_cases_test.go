package e2e

import (
	"strings"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

// doCase is a manifest and the load balancer that it stands for, under Fairlead
// and under digitalocean-cloud-controller-manager alike.
type doCase struct {
	name        string
	annotations doValues
	edits       []edit
	// want lays the case's effect over doPlainSettings.
	want func(*godo.LoadBalancerRequest, *v1.Service)
	// warns is the reason of the one kind of Warning that it gets.
	warns string
}

// doValues are annotations by their short names.
type doValues map[string]string

func (values doValues) edit(service *v1.Service) {
	for name, value := range values {
		doSet(name, value)(service)
	}
}

func (c doCase) service() *v1.Service {
	return newService(c.name, append([]edit{c.annotations.edit}, c.edits...)...)
}

// doCases also gives the account the certificate and the address that they name.
func (w *world) doCases() []doCase {
	type (
		lb    = godo.LoadBalancerRequest
		rules = []godo.ForwardingRule
	)
	const ownAddress, subnet = "127.30.0.7", "00000000-0000-4000-8000-0000000000b7"
	certificate := w.doAPI().AddCertificate("Shop", "custom")
	w.doAPI().AddBYOIP(ownAddress)
	web := []edit{onPorts(80, 443)}
	mixed := []edit{withPort(53, v1.ProtocolUDP), withPort(53, v1.ProtocolTCP)}
	plain := func(*lb, *v1.Service) {}
	https := func(r *lb, s *v1.Service) { r.ForwardingRules[1] = doRule(s, "https", 443, "http", certificate) }
	check := func(protocol string, port int, path string) func(*lb, *v1.Service) {
		return func(r *lb, s *v1.Service) {
			c := r.HealthCheck
			c.Protocol, c.Port, c.Path, c.ProxyProtocol = protocol, nodePortOf(s, port), path, nil
		}
	}

	return []doCase{
		{name: "defaults", edits: mixed, want: plain},
		{name: "network-type", annotations: doValues{"type": "REGIONAL_NETWORK"}, want: plain},
		{name: "regional-type", annotations: doValues{"type": "REGIONAL"}, edits: mixed, want: plain},
		{name: "local", edits: []edit{withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)},
			want: func(r *lb, s *v1.Service) { r.HealthCheck.Port = int(s.Spec.HealthCheckNodePort) }},
		{name: "name", annotations: doValues{"name": "Shop.example-1"}, want: func(r *lb, _ *v1.Service) { r.Name = "Shop.example-1" }},
		{name: "internal", annotations: doValues{"type": "REGIONAL", "network": "INTERNAL"},
			want: func(r *lb, _ *v1.Service) { r.Network, r.NetworkStack = "INTERNAL", "IPV4" }},
		{name: "internal-network-type", annotations: doValues{"network": "INTERNAL"}, want: func(r *lb, _ *v1.Service) { r.Network = "INTERNAL" }},
		{name: "ipv4", annotations: doValues{"type": "REGIONAL", "network-stack": "IPV4"}, want: func(r *lb, _ *v1.Service) { r.NetworkStack = "IPV4" }},
		{name: "ip", annotations: doValues{"ip": ownAddress}, want: func(r *lb, _ *v1.Service) { r.IP = ownAddress }},
		{name: "subnet", annotations: doValues{"subnet-uuid": subnet}, want: func(r *lb, _ *v1.Service) { r.VPCSubnetUUID = subnet }},
		{name: "size-unit", annotations: doValues{"size-unit": "4"}, want: func(r *lb, _ *v1.Service) { r.SizeUnit = 4 }},
		{name: "size-slug", annotations: doValues{"size-slug": "lb-large", "size-unit": "0"}, want: func(r *lb, _ *v1.Service) { r.SizeUnit = 6 }},
		{name: "hostname", annotations: doValues{"hostname": "Shop.example.com"}, want: plain},

		{name: "protocol", annotations: doValues{"type": "REGIONAL", "protocol": "http"}, edits: []edit{withPort(53, v1.ProtocolUDP)},
			want: func(r *lb, s *v1.Service) { r.ForwardingRules[0] = doRule(s, "http", 80, "http", "") }},
		{name: "http-ports", annotations: doValues{"type": "REGIONAL", "http-ports": "80,8080"}, edits: []edit{onPorts(80, 8080, 22)},
			want: func(r *lb, s *v1.Service) {
				r.ForwardingRules = rules{doRule(s, "http", 80, "http", ""), doRule(s, "http", 8080, "http", ""), doRule(s, "tcp", 22, "tcp", "")}
			}},
		{name: "certificate-id", annotations: doValues{"type": "REGIONAL", "certificate-id": certificate}, edits: web, want: https},
		{name: "certificate-name", annotations: doValues{"type": "REGIONAL", "certificate-name": "Shop"}, edits: web, want: https},
		{name: "id-over-name", annotations: doValues{"type": "REGIONAL", "certificate-id": certificate, "certificate-name": "gone"}, edits: web, want: https},
		{name: "tls-ports", annotations: doValues{"type": "REGIONAL", "certificate-id": certificate, "tls-ports": "8443"}, edits: []edit{onPorts(443, 8443)},
			want: func(r *lb, s *v1.Service) { r.ForwardingRules[1] = doRule(s, "https", 8443, "http", certificate) }},
		{name: "http2-ports", annotations: doValues{"type": "REGIONAL", "certificate-id": certificate, "http2-ports": "443"}, edits: web,
			want: func(r *lb, s *v1.Service) { r.ForwardingRules[1] = doRule(s, "http2", 443, "http", certificate) }},
		{name: "http3-port", annotations: doValues{"type": "REGIONAL", "certificate-id": certificate, "http3-port": "443"}, edits: web,
			want: func(r *lb, s *v1.Service) {
				https(r, s)
				r.ForwardingRules = append(r.ForwardingRules, doRule(s, "http3", 443, "http", certificate))
			}},
		{name: "passthrough", annotations: doValues{"type": "REGIONAL", "tls-passthrough": "true"}, edits: web,
			want: func(r *lb, s *v1.Service) {
				r.ForwardingRules[1] = doRule(s, "https", 443, "https", "")
				r.ForwardingRules[1].TlsPassthrough = true
			}},
		{name: "tls-on-network-type", annotations: doValues{"certificate-id": certificate, "tls-ports": "443"}, edits: web, want: plain, warns: "AnnotationIgnored"},
		{name: "malformed-passthrough", annotations: doValues{"type": "REGIONAL", "tls-passthrough": "yes"}, edits: web, want: plain, warns: "AnnotationIgnored"},

		{name: "check-override", annotations: doValues{"override-health-check": "false"}, edits: web, want: check("tcp", 80, "")},
		{name: "check-path", annotations: doValues{"override-health-check": "", "healthcheck-path": "/Ready", "healthcheck-port": "443"},
			edits: web, want: check("http", 443, "/Ready")},
		{name: "check-protocol", annotations: doValues{"override-health-check": "true", "healthcheck-protocol": "https"}, want: check("https", 80, "/")},
		{name: "check-not-overridden", annotations: doValues{"healthcheck-path": "/ready"}, want: plain, warns: "AnnotationIgnored"},
		{name: "check-timing", annotations: doValues{
			"healthcheck-check-interval-seconds": "11", "healthcheck-response-timeout-seconds": "9",
			"healthcheck-unhealthy-threshold": "7", "healthcheck-healthy-threshold": "2",
		}, want: func(r *lb, _ *v1.Service) {
			c := r.HealthCheck
			c.CheckIntervalSeconds, c.ResponseTimeoutSeconds, c.UnhealthyThreshold, c.HealthyThreshold = 11, 9, 7, 2
		}},

		{name: "sticky", annotations: doValues{"type": "REGIONAL", "sticky-sessions-type": "cookies", "sticky-sessions-cookie-name": "Cart", "sticky-sessions-cookie-ttl": "300"},
			want: func(r *lb, _ *v1.Service) {
				r.StickySessions = &godo.StickySessions{Type: "cookies", CookieName: "Cart", CookieTtlSeconds: 300}
			}},
		{name: "redirect", annotations: doValues{"type": "REGIONAL", "redirect-http-to-https": "true"}, want: func(r *lb, _ *v1.Service) { r.RedirectHttpToHttps = true }},
		{name: "proxy", annotations: doValues{"type": "REGIONAL", "enable-proxy-protocol": "true"}, want: func(r *lb, _ *v1.Service) { r.EnableProxyProtocol = true }},
		{name: "proxy-on-network-type", annotations: doValues{"enable-proxy-protocol": "true"},
			want: func(r *lb, _ *v1.Service) { r.EnableProxyProtocol = true }, warns: "Caveat"},
		{name: "keepalive", annotations: doValues{"type": "REGIONAL", "enable-backend-keepalive": "1"}, want: func(r *lb, _ *v1.Service) { r.EnableBackendKeepalive = true }},
		{name: "no-dns", annotations: doValues{"type": "REGIONAL", "disable-lets-encrypt-dns-records": "true"},
			want: func(r *lb, _ *v1.Service) { r.DisableLetsEncryptDNSRecords = new(true) }},
		{name: "idle", annotations: doValues{"type": "REGIONAL", "http-idle-timeout-seconds": "120"},
			want: func(r *lb, _ *v1.Service) { r.HTTPIdleTimeoutSeconds = new(uint64(120)) }},
		{name: "allow", annotations: doValues{"allow-rules": "cidr:198.51.100.0/24,ip:203.0.113.9"},
			want: func(r *lb, _ *v1.Service) { r.Firewall.Allow = []string{"cidr:198.51.100.0/24", "ip:203.0.113.9"} }},
		{name: "deny", annotations: doValues{"deny-rules": "cidr:2001:db8:bad::/48,ip:203.0.113.9"},
			want: func(r *lb, _ *v1.Service) { r.Firewall.Deny = []string{"cidr:2001:db8:bad::/48", "ip:203.0.113.9"} }},
		{name: "ranges-over-allow", annotations: doValues{"allow-rules": "ip:203.0.113.9"}, edits: []edit{withSourceRanges(someonesRange)},
			want: func(r *lb, _ *v1.Service) { r.Firewall.Allow = []string{"cidr:" + someonesRange} }, warns: "AnnotationIgnored"},
		{name: "algorithm", annotations: doValues{"algorithm": "least_connections"}, want: plain, warns: "AnnotationIgnored"},
	}
}

// doPlainSettings is the load balancer of a Service that sets at most its type.
func (w *world) doPlainSettings(service *v1.Service) *godo.LoadBalancerRequest {
	settings := &godo.LoadBalancerRequest{
		Name: "a" + strings.ReplaceAll(string(service.UID), "-", "")[:31],
		Type: "REGIONAL_NETWORK", Network: "EXTERNAL", NetworkStack: "IPV4", SizeUnit: 1, Algorithm: "round_robin", TLSCipherPolicy: "DEFAULT",
		Region: localdo.Region, VPCUUID: localdo.DefaultVPC, VPCSubnetUUID: localdo.DefaultSubnet, ProjectID: localdo.DefaultProject,
		DropletIDs: []int{w.doDroplet("node-1"), w.doDroplet("node-2")},
		HealthCheck: &godo.HealthCheck{
			Protocol: "http", Port: 10256, Path: "/healthz", ProxyProtocol: new(false),
			CheckIntervalSeconds: 3, ResponseTimeoutSeconds: 5, UnhealthyThreshold: 3, HealthyThreshold: 5,
		},
		StickySessions:               &godo.StickySessions{Type: "none"},
		Firewall:                     &godo.LBFirewall{},
		DisableLetsEncryptDNSRecords: new(false),
		HTTPIdleTimeoutSeconds:       new(uint64(60)),
	}
	regional := service.Annotations[doKey("type")] == "REGIONAL"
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

func (w *world) doWanted(c doCase, service *v1.Service) *godo.LoadBalancerRequest {
	settings := w.doPlainSettings(service)
	c.want(settings, service)
	return settings
}

// doAssertSettings compares every setting of the Service's load balancer.
func (w *world) doAssertSettings(want *godo.LoadBalancerRequest, service *v1.Service) {
	w.t.Helper()
	state := w.doState(service)
	got := state.AsRequest()
	if want.IP != "" {
		got.IP = state.IP
	}
	assert.ElementsMatch(w.t, want.DropletIDs, got.DropletIDs)
	got.DropletIDs, got.SizeSlug = want.DropletIDs, ""
	assert.Equal(w.t, godo.Stringify(want), godo.Stringify(got))
}
