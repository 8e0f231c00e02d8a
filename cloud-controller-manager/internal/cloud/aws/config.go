// Package aws is Fairlead on AWS: Network Load Balancers, security groups and
// EC2 instances, through aws-sdk-go-v2.
package aws

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"gopkg.in/gcfg.v1"
	"gopkg.in/warnings.v0"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/textfile"
)

var (
	// regionPattern also finds the region at the start of a zone's name.
	regionPattern = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+`)
	// clusterIDPattern has what AWS takes both in a tag's key and in a rule's description.
	clusterIDPattern = regexp.MustCompile(`^[\w .:/=+@-]*$`)
)

// configFile is cloud-provider-aws's --cloud-config format.
type configFile struct {
	Global struct {
		Zone, Region, VPC, SubnetID               string
		KubernetesClusterID, KubernetesClusterTag string
		RoleARN, SourceARN                        string
		DisableSecurityGroupIngress               bool
		NodeIPFamilies                            []string

		ClusterServiceLoadBalancerHealthProbeMode       string
		ClusterServiceSharedLoadBalancerHealthProbePort int
		ClusterServiceSharedLoadBalancerHealthProbePath string
		SupportedTopologyInstanceTypePattern            string

		// These are accepted so that existing files load. They change nothing.
		NLBSecurityGroupMode, ElbSecurityGroup, RouteTableID string
		DisableStrictZoneCheck                               bool
	}
	ServiceOverride map[string]*endpointOverride
}

type endpointOverride struct {
	Service, Region, URL, SigningRegion, SigningName, SigningMethod string
}

// config is the file, checked. Connect fills in what it leaves out.
type config struct {
	region, vpc, fallbackSubnet string
	clusterID                   string
	// clusterName is --cluster-name, which the previous controllers put in names and tags.
	clusterName        string
	roleARN, sourceARN string
	overrides          []endpointOverride
	access             calls.Access

	leaveNodeGroups bool
	nodeFamilies    []v1.IPFamily
	// sharedProbe is nil unless all Services check kube-proxy.
	sharedProbe   *probe
	topologyTypes *regexp.Regexp
}

type probe struct {
	port int
	path string
}

// maxConfigMiB is thousands of times what a real file takes.
const maxConfigMiB = 1

func readConfig(path string) (config, error) {
	if path == "" {
		return new(configFile).check()
	}
	file, err := os.Open(path)
	if err != nil {
		return config{}, fmt.Errorf("--cloud-config: %w", err)
	}
	defer file.Close()
	cfg, err := parseConfig(file)
	if err != nil {
		return config{}, fmt.Errorf("--cloud-config %s: %w", path, err)
	}
	return cfg, nil
}

func parseConfig(in io.Reader) (config, error) {
	content, err := textfile.Read(in, maxConfigMiB)
	if err != nil {
		return config{}, err
	}
	// Text copied from a web page has no-break spaces.
	content = bytes.ReplaceAll(content, []byte("\u00a0"), []byte(" "))
	var file configFile
	err = gcfg.ReadStringInto(&file, string(content))
	if fatal := gcfg.FatalOnly(err); fatal != nil {
		return config{}, fatal
	}
	for _, unknown := range slices.Compact(warningTexts(err)) {
		klog.InfoS("Ignoring part of the cloud config", "problem", unknown)
	}
	return file.check()
}

func warningTexts(err error) []string {
	var texts []string
	for _, warning := range warnings.WarningsOnly(err) {
		texts = append(texts, warning.Error())
	}
	return texts
}

func (f *configFile) check() (config, error) {
	g := f.Global
	var problems []string
	bad := func(key, value, want string) {
		problems = append(problems, fmt.Sprintf("%s is %q: %s", key, value, want))
	}

	cfg := config{
		region: strings.ToLower(g.Region), vpc: g.VPC, fallbackSubnet: g.SubnetID,
		clusterID: cmp.Or(g.KubernetesClusterID, g.KubernetesClusterTag),
		roleARN:   g.RoleARN, sourceARN: g.SourceARN, leaveNodeGroups: g.DisableSecurityGroupIngress,
	}
	if g.Zone != "" {
		if cfg.region = regionPattern.FindString(strings.ToLower(g.Zone)); cfg.region == "" {
			bad("Zone", g.Zone, "want a zone such as us-east-1a")
		}
	} else if cfg.region != regionPattern.FindString(cfg.region) {
		bad("Region", g.Region, "want a region such as us-east-1")
	}
	if g.KubernetesClusterTag != "" && g.KubernetesClusterTag != cfg.clusterID {
		bad("KubernetesClusterTag", g.KubernetesClusterTag, "it must equal KubernetesClusterID")
	}
	if !clusterIDPattern.MatchString(cfg.clusterID) {
		bad("KubernetesClusterID", cfg.clusterID, "want letters, digits and _.:/=+@-; only straight double quotes may surround a value")
	}
	for _, key := range [][2]string{{"RoleARN", g.RoleARN}, {"SourceARN", g.SourceARN}} {
		if key[1] != "" && !arn.IsARN(key[1]) {
			bad(key[0], key[1], "want an ARN")
		}
	}

	families := annotations.OneOf(v1.IPv4Protocol, v1.IPv6Protocol)
	for _, text := range g.NodeIPFamilies {
		family, err := families.Parse(text)
		if err != nil {
			bad("NodeIPFamilies", text, families.Explain(err)+", one to a line")
		}
		cfg.nodeFamilies = append(cfg.nodeFamilies, family)
	}
	if len(cfg.nodeFamilies) == 0 {
		cfg.nodeFamilies = []v1.IPFamily{v1.IPv4Protocol}
	}

	modes := annotations.OneOf("ServiceNodePort", "Shared")
	if mode, err := modes.Parse(cmp.Or(g.ClusterServiceLoadBalancerHealthProbeMode, "ServiceNodePort")); err != nil {
		bad("ClusterServiceLoadBalancerHealthProbeMode", g.ClusterServiceLoadBalancerHealthProbeMode, modes.Explain(err))
	} else if mode == "Shared" {
		cfg.sharedProbe = &probe{
			port: cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePort, converge.KubeProxyHealthPort),
			path: cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePath, "/healthz"),
		}
		if port := fmt.Sprint(cfg.sharedProbe.port); !validPort(port) {
			bad("ClusterServiceSharedLoadBalancerHealthProbePort", port, "want a port number")
		}
		if path := cfg.sharedProbe.path; !strings.HasPrefix(path, "/") {
			bad("ClusterServiceSharedLoadBalancerHealthProbePath", path, "want a path that starts with /")
		}
	}

	var err error
	if cfg.topologyTypes, err = regexp.Compile(cmp.Or(g.SupportedTopologyInstanceTypePattern, topologyTypes)); err != nil {
		bad("SupportedTopologyInstanceTypePattern", g.SupportedTopologyInstanceTypePattern, "want a regular expression")
	}

	for _, name := range slices.Sorted(maps.Keys(f.ServiceOverride)) {
		override := *f.ServiceOverride[name]
		if parsed, err := url.Parse(override.URL); err != nil || parsed.Host == "" || override.Service == "" || override.Region == "" {
			problems = append(problems, fmt.Sprintf("ServiceOverride %q needs Service, Region and an absolute URL", name))
		}
		cfg.overrides = append(cfg.overrides, override)
	}
	if len(problems) > 0 {
		return config{}, errors.New(strings.Join(problems, "; "))
	}
	return cfg, nil
}

func validPort(text string) bool {
	_, err := annotations.Port.Parse(text)
	return err == nil
}

// override returns the endpoint settings for a service, by its SDK ID.
func (c *config) override(serviceID string) (endpointOverride, bool) {
	for _, override := range c.overrides {
		if strings.EqualFold(override.Service, serviceID) && override.Region == c.region {
			override.SigningRegion = cmp.Or(override.SigningRegion, c.region)
			return override, true
		}
	}
	return endpointOverride{}, false
}
