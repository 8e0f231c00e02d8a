package e2e

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

// awsCase is a manifest, and how its load balancer differs from the default one.
type awsCase struct {
	name string
	// set holds pairs of short names and values.
	set   []string
	edits []edit
	want  func(*awsSettings, *v1.Service)
	// addresses must be among the load balancer's.
	addresses []string
	// ignored are the keys that get a Warning. No other Warning may come.
	ignored []string
}

func (c awsCase) service() *v1.Service {
	return newService(c.name, append(c.edits, awsSet(c.set...))...)
}

func (w *world) awsCases() []awsCase {
	type list = []string
	type settings = awsSettings
	type service = v1.Service
	api, cloud := w.awsAPI(), w.awsCloud()
	first, second := api.AddCertificate(), api.AddCertificate()
	eips := list{api.AddElasticIP(), api.AddElasticIP()}
	prefixList := api.AddPrefixList(someonesRange)
	own := w.awsAddGroup("own", localaws.Tags{"Name": "edge"})
	w.awsAllow(own, awsTCP(80, someonesRange, "office"))
	existing := w.foreignLoadBalancer("terraform")
	shared := awsFreeNodePort()

	internal := func(s *settings, _ *service) { s.Internal, s.Subnets = true, cloud.PrivateSubnets }
	lbcDefaults := func(s *settings) { s.Admits, s.Ports[80].Check.Interval = s.Admits[1:], 10 }
	dualStack := func(s *settings, _ *service) {
		s.DualStack = true
		for _, rule := range s.Admits[1:] {
			s.Admits = append(s.Admits, strings.Replace(rule, "0.0.0.0/0", "::/0", 1))
		}
		s.Admits = append(s.Admits, "icmpv6/2-0 from ::/0")
	}
	twoPorts := []edit{onPorts(80, 443)}
	local := []edit{withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)}
	localCheck := func(svc *service) awsCheck {
		return awsCheck{"HTTP", fmt.Sprint(svc.Spec.HealthCheckNodePort), "/healthz", "200-399", 10, 6, 2, 2}
	}

	return []awsCase{
		{name: "no-type"},
		{name: "nlb", set: list{"type", "nlb"}},
		{name: "external", set: list{"type", "external", "nlb-target-type", "instance"}, want: func(s *settings, _ *service) { lbcDefaults(s); internal(s, nil) }},
		{name: "external-public", set: list{"type", "External", "scheme", " Internet-Facing "}, want: func(s *settings, _ *service) { lbcDefaults(s) }},
		{name: "scheme", set: list{"scheme", "internal"}, want: internal},
		{name: "internal", set: list{"internal", "true"}, want: internal},
		{name: "internal-of-old", set: list{"internal", "0.0.0.0/0"}, want: internal},
		{name: "not-internal", set: list{"type", "external", "internal", "false"}, want: func(s *settings, _ *service) { lbcDefaults(s) }},
		{name: "name", set: list{"name", "Shop-1"}, want: func(s *settings, _ *service) { s.Name = "Shop-1" }},
		{name: "adopter", set: list{awsIDKey, existing.ID}, want: func(s *settings, _ *service) { s.Name, s.Groups, s.Admits = "terraform", nil, nil }},
		{name: "tags", set: list{"additional-resource-tags", "team = shop, flag,"}, want: func(s *settings, _ *service) {
			s.Tags = map[string]string{"team": "shop", "flag": ""}
			s.Ports[80].Tags = s.Tags
		}},

		{name: "subnets", set: list{"internal", "true", "subnets", cloud.PrivateSubnets[0] + ", public-us-east-1b"}, want: func(s *settings, _ *service) {
			s.Internal, s.Subnets = true, list{cloud.PrivateSubnets[0], cloud.PublicSubnets[1]}
		}},
		{name: "elastic", set: list{"eip-allocations", strings.Join(eips, ",")}, addresses: eips},
		{name: "private", set: list{"scheme", "internal", "private-ipv4-addresses", "10.0.48.200,10.0.16.200"}, want: internal, addresses: list{"10.0.16.200", "10.0.48.200"}},
		{name: "dual-stack", set: list{"ip-address-type", "dualstack", "ipv6-addresses", "2001:db8:0:100::a0,2001:db8:0:101::a0"},
			want: dualStack, addresses: list{"2001:db8:0:100::a0", "2001:db8:0:101::a0"}},
		{name: "source-nat",
			set:  list{"ip-address-type", "dualstack", "enable-prefix-for-ipv6-source-nat", "on", "source-nat-ipv6-prefixes", "2001:db8:0:100:ff::/80,2001:db8:0:101:ff::/80"},
			want: func(s *settings, _ *service) { dualStack(s, nil); s.SourceNAT = true }, addresses: list{"2001:db8:0:100:ff::/80", "2001:db8:0:101:ff::/80"}},

		{name: "ranges", set: list{"service.beta.kubernetes.io/load-balancer-source-ranges", " " + someonesRange}, want: func(s *settings, _ *service) {
			s.Admits = list{"icmp/3-4 from " + someonesRange, "tcp/80 from " + someonesRange}
		}},
		{name: "prefix-list", set: list{"security-group-prefix-lists", prefixList}, want: func(s *settings, _ *service) { s.Admits = list{"tcp/80 from " + prefixList} }},
		{name: "own-group", set: list{"security-groups", own}, want: func(s *settings, _ *service) {
			s.Groups, s.Admits = list{"backend", "own"}, list{"tcp/80 from " + someonesRange}
		}},
		{name: "own-group-alone", set: list{"security-groups", "edge", "manage-backend-security-group-rules", "false"}, want: func(s *settings, _ *service) {
			s.Groups, s.Admits = list{"own"}, list{"tcp/80 from " + someonesRange}
		}},
		{name: "no-group", set: list{"disable-nlb-sg", "true"}, want: func(s *settings, _ *service) { s.Groups, s.Admits = nil, nil }},
		{name: "private-link", set: list{"inbound-sg-rules-on-private-link-traffic", "off"}, want: func(s *settings, _ *service) { s.PrivateLinkOff = true }},
		{name: "no-path-mtu", set: list{"enable-icmp-for-path-mtu-discovery", "off"}, want: func(s *settings, _ *service) { s.Admits = s.Admits[1:] }},

		{name: "udp", edits: []edit{onPorts(), withPort(53, v1.ProtocolUDP)}},
		{name: "tcp-and-udp", set: list{"enable-tcp-udp-listener", "true"},
			edits: []edit{onPorts(), withPort(53, v1.ProtocolUDP), withPort(53, v1.ProtocolTCP), func(s *service) {
				s.Spec.Ports[0].NodePort, s.Spec.Ports[1].NodePort = shared, shared
			}},
			want: func(s *settings, _ *service) { s.Ports[53].Protocol, s.Ports[53].Backend = "TCP_UDP", "TCP_UDP" }},
		{name: "tls", set: list{"ssl-cert", first}, edits: []edit{withPort(53, v1.ProtocolUDP)}, want: func(s *settings, _ *service) { s.Ports[80].endTLS(first) }},
		{name: "tls-in-full", edits: twoPorts,
			set: list{"ssl-cert", first + ", " + second, "ssl-ports", "tcp-443", "backend-protocol", "SSL",
				"ssl-negotiation-policy", "ELBSecurityPolicy-TLS13-1-2-2021-06", "alpn-policy", "http2preferred"},
			want: func(s *settings, _ *service) {
				p := s.Ports[443]
				p.endTLS(first, second)
				p.Backend, p.Policy, p.ALPN = "TLS", "ELBSecurityPolicy-TLS13-1-2-2021-06", "HTTP2Preferred"
			}},
		{name: "idle", edits: twoPorts, set: list{"listener-attributes.TCP-443", "tcp.idle_timeout.seconds=600"}, want: func(s *settings, _ *service) { s.Ports[443].IdleSeconds = "600" }},

		{name: "attributes", set: list{"attributes", "deletion_protection.enabled=True,load_balancing.cross_zone.enabled=false", "cross-zone-load-balancing-enabled", "true"},
			want: func(s *settings, _ *service) { s.Protected, s.CrossZone = true, true }},
		{name: "access-log", set: list{"access-log-enabled", "true", "access-log-s3-bucket-name", "logs", "access-log-s3-bucket-prefix", "shop"},
			want: func(s *settings, _ *service) { s.AccessLog = "logs/shop" }},
		{name: "group-attributes", edits: twoPorts,
			set: list{"target-group-attributes", "preserve_client_ip.enabled=false,deregistration_delay.timeout_seconds=60", "target-group-attributes.443", "deregistration_delay.timeout_seconds=5"},
			want: func(s *settings, _ *service) {
				s.Ports[80].HidesClients, s.Ports[443].HidesClients, s.Ports[80].DrainSeconds, s.Ports[443].DrainSeconds = true, true, "60", "5"
			}},
		{name: "proxy", set: list{"proxy-protocol", "*"}, want: func(s *settings, _ *service) { s.Ports[80].Proxy = true }},
		{name: "proxy-on-one", edits: twoPorts, set: list{"proxy-protocol-per-target-group", "443"}, want: func(s *settings, _ *service) { s.Ports[443].Proxy = true }},
		{name: "node-labels", set: list{"target-node-labels", v1.LabelTopologyZone + "=us-east-1b," + v1.LabelTopologyRegion},
			want: func(s *settings, _ *service) { s.Ports[80].Nodes = list{"node-2"} }},

		{name: "check", set: list{"healthcheck-protocol", "http", "healthcheck-port", "10256", "healthcheck-path", "/healthz", "healthcheck-success-codes", "200, 204",
			"healthcheck-interval", "20", "healthcheck-timeout", "4", "healthcheck-healthy-threshold", "5", "healthcheck-unhealthy-threshold", "7"},
			want: func(s *settings, _ *service) {
				s.Ports[80].Check = awsCheck{"HTTP", "10256", "/healthz", "200,204", 20, 4, 5, 7}
			}},
		{name: "check-named-port", set: list{"healthcheck-port", "tcp-80", "healthcheck-interval", "5"}, want: func(s *settings, svc *service) {
			s.Ports[80].Check = awsCheck{"TCP", fmt.Sprint(nodePortOf[int32](svc, 80)), "", "", 5, 5, 3, 3}
		}},
		{name: "local", edits: local, want: func(s *settings, svc *service) { s.Ports[80].Check = localCheck(svc) }},

		{name: "unsupported", set: list{"quic-enabled-ports", "80", "service.beta.kubernetes.io/actions.TCP-80", `{"type":"forward"}`, "minimum-load-balancer-capacity", "CapacityUnits=3000"},
			ignored: list{"quic-enabled-ports", "actions.TCP-80", "minimum-load-balancer-capacity"}},
		{name: "classic-only", set: list{"access-log-emit-interval", "5", "connection-draining-enabled", "true", "connection-draining-timeout", "60",
			"connection-idle-timeout", "60", "extra-security-groups", own, "backend-protocol", "http"},
			ignored: list{"access-log-emit-interval", "connection-draining-enabled", "connection-draining-timeout", "connection-idle-timeout", "extra-security-groups", "backend-protocol"}},
	}
}
