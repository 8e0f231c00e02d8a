package api

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
)

const sampleConfig = `[Global]
Zone = us-west-2-lax-1a
VPC = vpc-0123
KubernetesClusterID = blue
DisableSecurityGroupIngress = true
NodeIPFamilies = ipv6
NodeIPFamilies = ipv4
ClusterServiceLoadBalancerHealthProbeMode = Shared

[ServiceOverride "1"]
Service = EC2
Region = us-west-2
URL = https://ec2.example.com
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleConfig)
	require.NoError(t, err)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sampleConfig) }

	for name, text := range map[string]string{
		"plain":               sampleConfig,
		"CRLF":                replace("\n", "\r\n"),
		"CR":                  replace("\n", "\r"),
		"byte-order mark":     "\ufeff" + sampleConfig,
		"UTF-16":              utf16,
		"indented":            replace("\n", " \t\n    "),
		"no-break spaces":     replace(" ", "\u00a0"),
		"letter case":         replace("[Global]", "[global]", "VPC =", "vpc=", "true", "True", "ipv6", "IPv6", "Shared", "shared"),
		"quotes and comments": replace("blue", `"blue" # ours`, "[Global]", "; by the installer\n[Global]"),
		"the older ID key":    replace("KubernetesClusterID", "KubernetesClusterTag"),
		"other keys":          replace("[Global]", "[Global]\nNLBSecurityGroupMode = Managed\nFutureKey = 1"),
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := parseConfig(strings.NewReader(text))
			require.NoError(t, err)
			override, _ := cfg.override("EC2")
			assert.Equal(t, endpointOverride{Service: "EC2", Region: "us-west-2", URL: "https://ec2.example.com", SigningRegion: "us-west-2"}, override)
			cfg.overrides, cfg.TopologyTypes = nil, nil
			assert.Equal(t, Config{
				Cluster:      resource.Cluster{Region: "us-west-2", VPC: "vpc-0123", ClusterID: "blue", LeaveNodeGroups: true},
				NodeFamilies: []v1.IPFamily{v1.IPv6Protocol, v1.IPv4Protocol}, Settings: spec.Settings{SharedProbe: &spec.Probe{Port: 10256, Path: "/healthz"}},
			}, cfg)
		})
	}
}

func TestBadConfigNamesItsCause(t *testing.T) {
	const shared = "ClusterServiceLoadBalancerHealthProbeMode = Shared\n"
	for line, want := range map[string]string{
		"Region = us-east-1a":          `Region is "us-east-1a"`,
		"Zone = a":                     `Zone is "a"`,
		"RoleARN = admin":              `RoleARN is "admin"`,
		"NodeIPFamilies = ipv4, ipv6":  "one to a line",
		"KubernetesClusterID = 'blue'": `KubernetesClusterID is "'blue'"`,
		"KubernetesClusterID = “blue”": "KubernetesClusterID is",
		"Region: us-east-1":            "2:7",

		"DisableSecurityGroupIngress = maybe":                               "DisableSecurityGroupIngress",
		"KubernetesClusterID = blue\nKubernetesClusterTag = green":          "must equal",
		"ClusterServiceLoadBalancerHealthProbeMode = Both":                  "ServiceNodePort or Shared",
		shared + "ClusterServiceSharedLoadBalancerHealthProbePort = 100000": "want a port number",
		shared + "ClusterServiceSharedLoadBalancerHealthProbePath = livez":  "starts with /",
		"SupportedTopologyInstanceTypePattern = (":                          "regular expression",
		"[ServiceOverride \"1\"]\nService = EC2\nURL = ec2.example.com":     `ServiceOverride "1" needs`,
	} {
		_, err := parseConfig(strings.NewReader("[Global]\n" + line + "\n"))
		require.ErrorContains(t, err, want, line)
	}
	_, err := parseConfig(strings.NewReader(sampleConfig + strings.Repeat("; padding\n", 200_000)))
	require.ErrorContains(t, err, "limit of 1 MiB")
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(sampleConfig))
	f.Add([]byte("\xff\xfe[\x00"))
	f.Add([]byte("[ServiceOverride]\n[Global]\nNodeIPFamilies\nVPC = \"a\\"))
	f.Fuzz(func(t *testing.T, content []byte) {
		cfg, err := parseConfig(bytes.NewReader(content))
		if err != nil {
			assert.NotContains(t, err.Error(), "\n")
			return
		}
		assert.NotEmpty(t, cfg.NodeFamilies)
		assert.Equal(t, regionPattern.FindString(cfg.Region), cfg.Region)
	})
}

func parseConfig(in io.Reader) (Config, error) {
	file, err := decodeConfig(in)
	if err != nil {
		return Config{}, err
	}
	return file.check()
}
