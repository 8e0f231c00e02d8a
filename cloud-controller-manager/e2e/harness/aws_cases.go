package harness

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

// AWSCase is a manifest, and how its load balancer differs from the default one.
type AWSCase struct {
	Name string
	// set holds pairs of short names and values.
	set   []string
	edits []Edit
	Want  func(*AWSSettings, *v1.Service)
	// Addresses must be among the load balancer's.
	Addresses []string
	// Ignored are the keys that get a Warning. No other Warning may come.
	Ignored []string
}

func (c AWSCase) Service() *v1.Service {
	return NewService(c.Name, append(c.edits, AWSSet(c.set...))...)
}

func (w *World) AWSCases() []AWSCase {
	type list = []string
	type settings = AWSSettings
	type service = v1.Service
	api, cloud := w.AWSAPI(), w.AWSCloud()
	first, second := api.AddCertificate(), api.AddCertificate()
	eips := list{api.AddElasticIP(), api.AddElasticIP()}
	prefixList := api.AddPrefixList(SomeonesRange)
	own := w.AWSAddGroup("own", localaws.Tags{"Name": "edge"})
	w.AWSAllow(own, AWSTCP(80, SomeonesRange, "office"))
	existing := w.ForeignLoadBalancer("terraform")
	shared := AWSFreeNodePort()

	internal := func(s *settings, _ *service) { s.Internal, s.Subnets = true, cloud.PrivateSubnets }
	lbcDefaults := func(s *settings) { s.Admits, s.Ports[80].Check.Interval = s.Admits[1:], 10 }
	dualStack := func(s *settings, _ *service) {
		s.DualStack = true
		for _, rule := range s.Admits[1:] {
			s.Admits = append(s.Admits, strings.Replace(rule, "0.0.0.0/0", "::/0", 1))
		}
		s.Admits = append(s.Admits, "icmpv6/2-0 from ::/0")
	}
	twoPorts := []Edit{OnPorts(80, 443)}
	local := []Edit{WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal)}
	localCheck := func(svc *service) AWSCheck {
		return AWSCheck{"HTTP", fmt.Sprint(svc.Spec.HealthCheckNodePort), "/healthz", "200-399", 10, 6, 2, 2}
	}

	return []AWSCase{
		{Name: "no-type"},
		{Name: "nlb", set: list{"type", "nlb"}},
		{Name: "external", set: list{"type", "external", "nlb-target-type", "instance"}, Want: func(s *settings, _ *service) { lbcDefaults(s); internal(s, nil) }},
		{Name: "external-public", set: list{"type", "External", "scheme", " Internet-Facing "}, Want: func(s *settings, _ *service) { lbcDefaults(s) }},
		{Name: "scheme", set: list{"scheme", "internal"}, Want: internal},
		{Name: "internal", set: list{"internal", "true"}, Want: internal},
		{Name: "internal-of-old", set: list{"internal", "0.0.0.0/0"}, Want: internal},
		{Name: "not-internal", set: list{"type", "external", "internal", "false"}, Want: func(s *settings, _ *service) { lbcDefaults(s) }},
		{Name: "name", set: list{"name", "Shop-1"}, Want: func(s *settings, _ *service) { s.Name = "Shop-1" }},
		{Name: "adopter", set: list{AWSIDKey, existing.ID}, Want: func(s *settings, _ *service) { s.Name, s.Groups, s.Admits = "terraform", nil, nil }},
		{Name: "tags", set: list{"additional-resource-tags", "team = shop, flag,"}, Want: func(s *settings, _ *service) {
			s.Tags = map[string]string{"team": "shop", "flag": ""}
			s.Ports[80].Tags = s.Tags
		}},

		{Name: "subnets", set: list{"internal", "true", "subnets", cloud.PrivateSubnets[0] + ", public-us-east-1b"}, Want: func(s *settings, _ *service) {
			s.Internal, s.Subnets = true, list{cloud.PrivateSubnets[0], cloud.PublicSubnets[1]}
		}},
		{Name: "elastic", set: list{"eip-allocations", strings.Join(eips, ",")}, Addresses: eips},
		{Name: "private", set: list{"scheme", "internal", "private-ipv4-addresses", "10.0.48.200,10.0.16.200"}, Want: internal, Addresses: list{"10.0.16.200", "10.0.48.200"}},
		{Name: "dual-stack", set: list{"ip-address-type", "dualstack", "ipv6-addresses", "2001:db8:0:100::a0,2001:db8:0:101::a0"},
			Want: dualStack, Addresses: list{"2001:db8:0:100::a0", "2001:db8:0:101::a0"}},
		{Name: "source-nat",
			set:  list{"ip-address-type", "dualstack", "enable-prefix-for-ipv6-source-nat", "on", "source-nat-ipv6-prefixes", "2001:db8:0:100:ff::/80,2001:db8:0:101:ff::/80"},
			Want: func(s *settings, _ *service) { dualStack(s, nil); s.SourceNAT = true }, Addresses: list{"2001:db8:0:100:ff::/80", "2001:db8:0:101:ff::/80"}},

		{Name: "ranges", set: list{"service.beta.kubernetes.io/load-balancer-source-ranges", " " + SomeonesRange}, Want: func(s *settings, _ *service) {
			s.Admits = list{"icmp/3-4 from " + SomeonesRange, "tcp/80 from " + SomeonesRange}
		}},
		{Name: "prefix-list", set: list{"security-group-prefix-lists", prefixList}, Want: func(s *settings, _ *service) { s.Admits = list{"tcp/80 from " + prefixList} }},
		{Name: "own-group", set: list{"security-groups", own}, Want: func(s *settings, _ *service) {
			s.Groups, s.Admits = list{"backend", "own"}, list{"tcp/80 from " + SomeonesRange}
		}},
		{Name: "own-group-alone", set: list{"security-groups", "edge", "manage-backend-security-group-rules", "false"}, Want: func(s *settings, _ *service) {
			s.Groups, s.Admits = list{"own"}, list{"tcp/80 from " + SomeonesRange}
		}},
		{Name: "no-group", set: list{"disable-nlb-sg", "true"}, Want: func(s *settings, _ *service) { s.Groups, s.Admits = nil, nil }},
		{Name: "private-link", set: list{"inbound-sg-rules-on-private-link-traffic", "off"}, Want: func(s *settings, _ *service) { s.PrivateLinkOff = true }},
		{Name: "no-path-mtu", set: list{"enable-icmp-for-path-mtu-discovery", "off"}, Want: func(s *settings, _ *service) { s.Admits = s.Admits[1:] }},

		{Name: "udp", edits: []Edit{OnPorts(), WithPort(53, v1.ProtocolUDP)}},
		{Name: "tcp-and-udp", set: list{"enable-tcp-udp-listener", "true"},
			edits: []Edit{OnPorts(), WithPort(53, v1.ProtocolUDP), WithPort(53, v1.ProtocolTCP), func(s *service) {
				s.Spec.Ports[0].NodePort, s.Spec.Ports[1].NodePort = shared, shared
			}},
			Want: func(s *settings, _ *service) { s.Ports[53].Protocol, s.Ports[53].Backend = "TCP_UDP", "TCP_UDP" }},
		{Name: "tls", set: list{"ssl-cert", first}, edits: []Edit{WithPort(53, v1.ProtocolUDP)}, Want: func(s *settings, _ *service) { s.Ports[80].EndTLS(first) }},
		{Name: "tls-in-full", edits: twoPorts,
			set: list{"ssl-cert", first + ", " + second, "ssl-ports", "tcp-443", "backend-protocol", "SSL",
				"ssl-negotiation-policy", "ELBSecurityPolicy-TLS13-1-2-2021-06", "alpn-policy", "http2preferred"},
			Want: func(s *settings, _ *service) {
				p := s.Ports[443]
				p.EndTLS(first, second)
				p.Backend, p.Policy, p.ALPN = "TLS", "ELBSecurityPolicy-TLS13-1-2-2021-06", "HTTP2Preferred"
			}},
		{Name: "idle", edits: twoPorts, set: list{"listener-attributes.TCP-443", "tcp.idle_timeout.seconds=600"}, Want: func(s *settings, _ *service) { s.Ports[443].IdleSeconds = "600" }},

		{Name: "attributes", set: list{"attributes", "deletion_protection.enabled=True,load_balancing.cross_zone.enabled=false", "cross-zone-load-balancing-enabled", "true"},
			Want: func(s *settings, _ *service) { s.Protected, s.CrossZone = true, true }},
		{Name: "access-log", set: list{"access-log-enabled", "true", "access-log-s3-bucket-name", "logs", "access-log-s3-bucket-prefix", "shop"},
			Want: func(s *settings, _ *service) { s.AccessLog = "logs/shop" }},
		{Name: "group-attributes", edits: twoPorts,
			set: list{"target-group-attributes", "preserve_client_ip.enabled=false,deregistration_delay.timeout_seconds=60", "target-group-attributes.443", "deregistration_delay.timeout_seconds=5"},
			Want: func(s *settings, _ *service) {
				s.Ports[80].HidesClients, s.Ports[443].HidesClients, s.Ports[80].DrainSeconds, s.Ports[443].DrainSeconds = true, true, "60", "5"
			}},
		{Name: "proxy", set: list{"proxy-protocol", "*"}, Want: func(s *settings, _ *service) { s.Ports[80].Proxy = true }},
		{Name: "proxy-on-one", edits: twoPorts, set: list{"proxy-protocol-per-target-group", "443"}, Want: func(s *settings, _ *service) { s.Ports[443].Proxy = true }},
		{Name: "node-labels", set: list{"target-node-labels", v1.LabelTopologyZone + "=us-east-1b," + v1.LabelTopologyRegion},
			Want: func(s *settings, _ *service) { s.Ports[80].Nodes = list{"node-2"} }},

		{Name: "check", set: list{"healthcheck-protocol", "http", "healthcheck-port", "10256", "healthcheck-path", "/healthz", "healthcheck-success-codes", "200, 204",
			"healthcheck-interval", "20", "healthcheck-timeout", "4", "healthcheck-healthy-threshold", "5", "healthcheck-unhealthy-threshold", "7"},
			Want: func(s *settings, _ *service) {
				s.Ports[80].Check = AWSCheck{"HTTP", "10256", "/healthz", "200,204", 20, 4, 5, 7}
			}},
		{Name: "check-named-port", set: list{"healthcheck-port", "tcp-80", "healthcheck-interval", "5"}, Want: func(s *settings, svc *service) {
			s.Ports[80].Check = AWSCheck{"TCP", fmt.Sprint(NodePortOf[int32](svc, 80)), "", "", 5, 5, 3, 3}
		}},
		{Name: "local", edits: local, Want: func(s *settings, svc *service) { s.Ports[80].Check = localCheck(svc) }},

		{Name: "capacity", set: list{"minimum-load-balancer-capacity", "CapacityUnits=3000"}},
		{Name: "endpoint-service", set: list{EndpointServiceKey, "true", PrincipalsKey, Partner, AcceptanceKey, "false"}},
		{Name: "no-endpoint-service", set: list{PrivateDNSKey, "api.example.com"}, Ignored: list{PrivateDNSKey}},
		{Name: "no-such-listener", set: list{"quic-enabled-ports", "80", "service.beta.kubernetes.io/actions.TLS-80", `{"type":"forward"}`},
			Ignored: list{"quic-enabled-ports", "actions.TLS-80"}},
		{Name: "classic-only", set: list{"type", "nlb", "access-log-emit-interval", "5", "connection-draining-enabled", "true", "connection-draining-timeout", "60",
			"connection-idle-timeout", "60", "extra-security-groups", own, "backend-protocol", "http"},
			Ignored: list{"access-log-emit-interval", "connection-draining-enabled", "connection-draining-timeout", "connection-idle-timeout", "extra-security-groups", "backend-protocol"}},
	}
}
