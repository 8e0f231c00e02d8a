package loadbalancer

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

func TestMain(m *testing.M) {
	// The command line can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// values are annotations by their short names.
type values map[string]string

// parse reads a Service on TCP 80 and 443 and UDP 53, with REGIONAL as the default.
func (v values) parse(edits ...func(*v1.ServiceSpec)) (spec, *annotations.Reader) {
	service := &v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{
		{Protocol: v1.ProtocolTCP, Port: 80, NodePort: 30080},
		{Protocol: v1.ProtocolTCP, Port: 443, NodePort: 30443},
		{Protocol: v1.ProtocolUDP, Port: 53, NodePort: 30053},
	}}}
	service.Annotations = map[string]string{}
	for name, value := range v {
		if !strings.Contains(name, "/") {
			name = Annotations.Prefixes[0] + name
		}
		service.Annotations[name] = value
	}
	for _, edit := range edits {
		edit(&service.Spec)
	}
	reader := annotations.NewReader(service.Annotations)
	return parseSpec(service, reader, Defaults{Type: Regional}), reader
}

func TestProxiedRules(t *testing.T) {
	for want, v := range map[string]values{
		"tcp:443>tcp:30443, tcp:80>tcp:30080":                                             {},
		"http:443>http:30443, http:80>http:30080":                                         {"protocol": "http", "http-ports": "53"},
		"http:80>http:30080, https:443>http:30443 with certificate c":                     {"certificate-id": "c", "http-ports": "80,443"},
		"https:80>http:30080 with certificate c, tcp:443>tcp:30443":                       {"certificate-name": "n", "tls-ports": "80,80"},
		"http2:443>http2:30443 with passthrough, tcp:80>tcp:30080":                        {"tls-passthrough": "true", "http2-ports": "443"},
		"http3:80>http:30080 with certificate c, https:443>http:30443 with certificate c": {"certificate-id": "c", "protocol": "http3", "http3-port": "80"},
	} {
		s, reader := v.parse()
		require.NoError(t, reader.Err())
		assert.Equal(t, want+", udp:53>udp:30053", describeRules(s.proxied.withCertificate("c")))
	}
}

func TestRefusedCombinations(t *testing.T) {
	for want, v := range map[string]values{
		"already listed for http":          {"http-ports": "80", "http2-ports": "80", "certificate-id": "c"},
		"https needs either":               {"tls-ports": "443"},
		"and not both":                     {"certificate-id": "c", "tls-passthrough": "true"},
		"http3 needs a certificate":        {"http3-port": "443", "tls-passthrough": "true"},
		"has only IPv4":                    {"network": "INTERNAL", "network-stack": "DUALSTACK"},
		"cannot be set together":           {"size-slug": "lb-small", "size-unit": "2"},
		"needs both":                       {"sticky-sessions-type": "cookies", "sticky-sessions-cookie-name": "a"},
		"one of the Service's TCP ports":   {"override-health-check": "", "healthcheck-port": "53"},
		"want a path that starts with /":   {"override-health-check": "", "healthcheck-path": "ready"},
		`",": want a comma-separated list`: {"allow-rules": ","},
		"not ending in a dash":             {"name": "shop-"},
		"want a UUID":                      {"certificate-id": "../account"},
	} {
		_, reader := v.parse()
		require.ErrorContains(t, reader.Err(), want)
	}

	_, reader := values{}.parse(func(s *v1.ServiceSpec) { s.Ports[0].Protocol, s.Ports[1].NodePort = v1.ProtocolSCTP, 0 })
	require.ErrorContains(t, reader.Err(), "not SCTP")
	require.ErrorContains(t, reader.Err(), "port 443 has no node port")
	_, reader = values{"type": "REGIONAL_NETWORK"}.parse(func(s *v1.ServiceSpec) { s.Ports[1].NodePort = 0 })
	assert.NoError(t, reader.Err(), "packets that pass through need no node port")
}

func TestSettingsWithoutEffectAreNamed(t *testing.T) {
	for want, v := range map[string]values{
		"port 443 in":            {"certificate-id": "c", "http-ports": "443"},
		"no such port":           {"http3-port": "8443"},
		"no port terminates TLS": {"certificate-id": "c", "tls-ports": "8443"},
		"is not cookies":         {"sticky-sessions-cookie-ttl": "5"},
		`"cookie" is not`:        {"sticky-sessions-type": "cookie"},
		"tcp check has no path":  {"override-health-check": "", "healthcheck-protocol": "tcp", "healthcheck-path": "/"},
		"only to NodePort":       {keyFirewallManaged.Name(): "false"},
		"use spec.loadBalancer":  {v1.AnnotationLoadBalancerSourceRangesKey: "10.0.0.0/8"},
	} {
		_, reader := v.parse()
		require.NoError(t, reader.Err())
		assert.Contains(t, strings.Join(reader.Ignored(), "\n"), want)
	}
}

func TestChooseCertificate(t *testing.T) {
	all := []godo.Certificate{
		{ID: "renewed", Name: "shop", Type: "lets_encrypt"}, {ID: "expiring", Name: "shop", Type: "lets_encrypt"},
		{ID: "other", Name: "blog", Type: "lets_encrypt"}, {ID: "bought", Name: "bought", Type: "custom"},
	}
	for name, c := range map[string]struct {
		id, name, inUse, want string
		warns                 bool
	}{
		"by name":                       {name: "blog", want: "other"},
		"ID before name":                {id: "bought", name: "blog", want: "bought"},
		"renewal beside the old one":    {id: "expiring", inUse: "renewed", want: "renewed"},
		"renewal of one that is gone":   {id: "gone", inUse: "renewed", want: "renewed", warns: true},
		"stale ID beside a name":        {id: "gone", name: "shop", inUse: "renewed", want: "renewed"},
		"switch by ID":                  {id: "other", inUse: "renewed", want: "other"},
		"switch by name, ID stale":      {id: "gone", name: "blog", inUse: "renewed", want: "other"},
		"a custom one is never renewed": {id: "gone", inUse: "bought"},
		"unknown name":                  {name: "gone", inUse: "renewed"},
	} {
		id, notices, err := chooseCertificate(proxied{certificateID: c.id, certificateName: c.name}, c.inUse, all)
		assert.Equal(t, c.want, id, name)
		assert.Equal(t, c.want == "", err != nil, name)
		assert.Equal(t, c.warns, len(notices) > 0, name)
	}
}

// readBack is a load balancer with the settings, spelt as the API might.
func readBack(r *godo.LoadBalancerRequest) *godo.LoadBalancer {
	check := *r.HealthCheck
	check.ProxyProtocol = nil
	lb := &godo.LoadBalancer{
		Name: r.Name, SizeSlug: "lb-small", SizeUnit: max(r.SizeUnit, slugUnits[r.SizeSlug], 1),
		ForwardingRules: slices.Clone(r.ForwardingRules), HealthCheck: &check, StickySessions: r.StickySessions,
		RedirectHttpToHttps: r.RedirectHttpToHttps, EnableProxyProtocol: r.EnableProxyProtocol, EnableBackendKeepalive: r.EnableBackendKeepalive,
		DisableLetsEncryptDNSRecords: r.DisableLetsEncryptDNSRecords, HTTPIdleTimeoutSeconds: r.HTTPIdleTimeoutSeconds,
	}
	slices.Reverse(lb.ForwardingRules)
	if len(r.Firewall.Allow)+len(r.Firewall.Deny) > 0 {
		lb.Firewall = r.Firewall
	}
	if lb.HTTPIdleTimeoutSeconds == nil {
		lb.HTTPIdleTimeoutSeconds = new(uint64(defaultIdleTimeout))
	}
	return lb
}

func (s spec) over(lb *godo.LoadBalancer) *godo.LoadBalancerRequest {
	return s.settings(lb, s.proxied.withCertificate("c"))
}

// choices are good values, in any combination, whose letter case does not matter.
var choices = []struct {
	name   string
	values []string
}{
	{"protocol", []string{"tcp", "http"}},
	{"http-ports", []string{"80", "80,443"}},
	{"tls-passthrough", []string{"true", "false"}},
	{"size-slug", []string{"lb-small", "lb-large"}},
	{"override-health-check", []string{"true"}},
	{"healthcheck-protocol", []string{"tcp", "https"}},
	{"healthcheck-healthy-threshold", []string{"2", "10"}},
	{"enable-proxy-protocol", []string{"true", "0"}},
	{"http-idle-timeout-seconds", []string{"60", "600"}},
	{"allow-rules", []string{"ip:192.0.2.1", "cidr:2001:db8::/32,cidr:192.0.2.9/24"}},
	{"deny-rules", []string{"ip:2001:db8::a,ip:192.0.2.1"}},
}

func drawValues(t *rapid.T) values {
	v := values{}
	for _, choice := range choices {
		if rapid.Bool().Draw(t, "set") {
			v[choice.name] = rapid.SampledFrom(choice.values).Draw(t, choice.name)
		}
	}
	return v
}

func TestUntidyValuesParseLikeCleanOnes(t *testing.T) {
	space := rapid.StringMatching(`[ \t\r\n]{0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		clean, untidy := drawValues(t), values{}
		for _, choice := range choices {
			value, set := clean[choice.name]
			if !set {
				continue
			}
			if rapid.Bool().Draw(t, "upper") {
				value = strings.ToUpper(value)
			}
			if strings.HasSuffix(choice.name, "-ports") || strings.HasSuffix(choice.name, "-rules") {
				value = strings.ReplaceAll(value+",", ",", space.Draw(t, "before")+","+space.Draw(t, "after"))
			}
			untidy[choice.name] = space.Draw(t, "lead") + value + space.Draw(t, "trail")
		}
		want, _ := clean.parse()
		got, reader := untidy.parse()
		require.NoError(t, reader.Err())
		require.Equal(t, want, got)
	})
}

func TestOneUpdateSettlesAnyEdit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, _ := drawValues(t).parse()
		after, _ := drawValues(t).parse()
		lb := readBack(before.over(&godo.LoadBalancer{}))
		wanted := after.over(lb)
		updated := readBack(wanted)

		require.Empty(t, Differences(updated, after.over(updated)))
		if len(Differences(lb, wanted)) == 0 {
			require.Equal(t, lb, updated, "a difference went unnoticed")
		}
	})
}

func FuzzSpec(f *testing.F) {
	names := Annotations.Names()
	for i := range names {
		f.Add(uint8(i), "80, 443,", uint8(i+1), " True\n")
		f.Add(uint8(i), "cidr:10.0.0.1/8,IP: ::1", uint8(i+7), "\xff")
	}
	f.Fuzz(func(t *testing.T, firstKey uint8, first string, secondKey uint8, second string) {
		v := values{names[int(firstKey)%len(names)]: first, names[int(secondKey)%len(names)]: second}
		s, reader := v.parse()
		if err := reader.Err(); err != nil {
			assert.NotContains(t, err.Error(), "\n")
			return
		}
		if strings.TrimSpace(v[keyAllow.Name()]) != "" {
			assert.NotEmpty(t, s.allow, "a restriction was lost")
		}
		lb := readBack(s.over(&godo.LoadBalancer{}))
		assert.Empty(t, Differences(lb, s.over(lb)))
	})
}

func FuzzAccessRule(f *testing.F) {
	for _, seed := range []string{"ip:192.0.2.1", "CIDR : 2001:db8::1/32", "ip:fe80::1%eth0", "cidr:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := accessEntry.Parse(text)
		if err != nil {
			return
		}
		again, err := accessEntry.Parse(rule)
		require.NoError(t, err)
		assert.Equal(t, rule, again)
		_, ok := accessRange(rule)
		assert.True(t, ok, "the node firewall would lack it")
	})
}
