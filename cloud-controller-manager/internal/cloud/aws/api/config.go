// Package aws is Fairlead on AWS: Network Load Balancers, security groups and
// EC2 instances, through aws-sdk-go-v2.
package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gopkg.in/gcfg.v1"
	"gopkg.in/warnings.v0"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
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
		ElbSecurityGroup                          string
		RoleARN, SourceARN                        string
		DisableSecurityGroupIngress               *bool
		NodeIPFamilies                            []string

		ClusterServiceLoadBalancerHealthProbeMode       string
		ClusterServiceSharedLoadBalancerHealthProbePort int
		ClusterServiceSharedLoadBalancerHealthProbePath string
		SupportedTopologyInstanceTypePattern            string

		// These are accepted so that existing files load. They change nothing.
		NLBSecurityGroupMode, RouteTableID string
		DisableStrictZoneCheck             bool
	}
	ServiceOverride map[string]*endpointOverride
}

type endpointOverride struct {
	Service, Region, URL, SigningRegion, SigningName, SigningMethod string
}

// Config is the file, checked. Connect fills in what it leaves out.
type Config struct {
	resource.Cluster
	spec.Settings
	file               configFile
	roleARN, sourceARN string
	overrides          []endpointOverride
	access             calls.Access

	NodeFamilies  []v1.IPFamily
	TopologyTypes *regexp.Regexp
}

// maxConfigMiB is thousands of times what a real file takes.
const maxConfigMiB = 1

// ReadConfig adds the cloud config to the settings that the flags give.
func ReadConfig(path string, settings spec.Settings) (Config, error) {
	file, err := readFile(path)
	if err != nil {
		return Config{Settings: settings}, err
	}
	inheritErr := file.inherit(settings.Inherited)
	cfg, err := file.check()
	if err != nil && path != "" {
		err = fmt.Errorf("--cloud-config %s: %w", path, err)
	}
	settings.SharedProbe = cfg.SharedProbe
	cfg.Settings, cfg.file = settings, file
	return cfg, cmp.Or(inheritErr, err)
}

func readFile(path string) (configFile, error) {
	if path == "" {
		return configFile{}, nil
	}
	in, err := os.Open(path)
	if err != nil {
		return configFile{}, fmt.Errorf("--cloud-config: %w", err)
	}
	defer in.Close()
	file, err := decodeConfig(in)
	if err != nil {
		return configFile{}, fmt.Errorf("--cloud-config %s: %w", path, err)
	}
	return file, nil
}

func decodeConfig(in io.Reader) (configFile, error) {
	content, err := textfile.Read(in, maxConfigMiB)
	if err != nil {
		return configFile{}, err
	}
	// Text copied from a web page has no-break spaces.
	content = bytes.ReplaceAll(content, []byte("\u00a0"), []byte(" "))
	var file configFile
	err = gcfg.ReadStringInto(&file, string(content))
	if fatal := gcfg.FatalOnly(err); fatal != nil {
		return configFile{}, fatal
	}
	for _, unknown := range slices.Compact(warningTexts(err)) {
		klog.InfoS("Ignoring part of the cloud config", "problem", unknown)
	}
	return file, nil
}

func warningTexts(err error) []string {
	var texts []string
	for _, warning := range warnings.WarningsOnly(err) {
		texts = append(texts, warning.Error())
	}
	return texts
}

func (f *configFile) check() (Config, error) {
	g := f.Global
	var problems []string
	bad := func(key, value, want string) {
		problems = append(problems, fmt.Sprintf("%s is %q: %s", key, value, want))
	}

	cfg := Config{
		Cluster: resource.Cluster{
			Region: strings.ToLower(g.Region), VPC: g.VPC, FallbackSubnet: g.SubnetID, ClassicGroup: g.ElbSecurityGroup,
			ClusterID: cmp.Or(g.KubernetesClusterID, g.KubernetesClusterTag), LeaveNodeGroups: ptr.Deref(g.DisableSecurityGroupIngress, false),
		},
		roleARN: g.RoleARN, sourceARN: g.SourceARN,
	}
	if g.Zone != "" {
		if cfg.Region = regionPattern.FindString(strings.ToLower(g.Zone)); cfg.Region == "" {
			bad("Zone", g.Zone, "want a zone such as us-east-1a")
		}
	} else if cfg.Region != regionPattern.FindString(cfg.Region) {
		bad("Region", g.Region, "want a region such as us-east-1")
	}
	if g.KubernetesClusterTag != "" && g.KubernetesClusterTag != cfg.ClusterID {
		bad("KubernetesClusterTag", g.KubernetesClusterTag, "it must equal KubernetesClusterID")
	}
	if !clusterIDPattern.MatchString(cfg.ClusterID) {
		bad("KubernetesClusterID", cfg.ClusterID, "want letters, digits and _.:/=+@-; only straight double quotes may surround a value")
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
		cfg.NodeFamilies = append(cfg.NodeFamilies, family)
	}
	if len(cfg.NodeFamilies) == 0 {
		cfg.NodeFamilies = []v1.IPFamily{v1.IPv4Protocol}
	}

	modes := annotations.OneOf("ServiceNodePort", "Shared")
	if mode, err := modes.Parse(cmp.Or(g.ClusterServiceLoadBalancerHealthProbeMode, "ServiceNodePort")); err != nil {
		bad("ClusterServiceLoadBalancerHealthProbeMode", g.ClusterServiceLoadBalancerHealthProbeMode, modes.Explain(err))
	} else if mode == "Shared" {
		cfg.SharedProbe = &spec.Probe{
			Port: cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePort, model.KubeProxyHealthPort),
			Path: cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePath, "/healthz"),
		}
		if port := fmt.Sprint(cfg.SharedProbe.Port); !validPort(port) {
			bad("ClusterServiceSharedLoadBalancerHealthProbePort", port, "want a port number")
		}
		if path := cfg.SharedProbe.Path; !strings.HasPrefix(path, "/") {
			bad("ClusterServiceSharedLoadBalancerHealthProbePath", path, "want a path that starts with /")
		}
	}

	var err error
	if cfg.TopologyTypes, err = regexp.Compile(cmp.Or(g.SupportedTopologyInstanceTypePattern, defaultTopologyTypes)); err != nil {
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
		return Config{}, errors.New(strings.Join(problems, "; "))
	}
	return cfg, nil
}

func validPort(text string) bool {
	_, err := annotations.Port.Parse(text)
	return err == nil
}

// override returns the endpoint settings for a service, by its SDK ID.
func (c *Config) override(serviceID string) (endpointOverride, bool) {
	for _, override := range c.overrides {
		if strings.EqualFold(override.Service, serviceID) && override.Region == c.Region {
			override.SigningRegion = cmp.Or(override.SigningRegion, c.Region)
			return override, true
		}
	}
	return endpointOverride{}, false
}

// defaultTopologyTypes are the instance families for which AWS reports a network topology.
const defaultTopologyTypes = `^(hpc|trn|p|inf)[0-9]+[a-z]*(-?[a-z0-9]+)?(\.[0-9a-z]*)$`

// requestTimeout is for credential refreshes, but binds every request. So it must
// not be shorter than a call's own deadline.
const requestTimeout = 20 * time.Second

// loadSDK gives every HTTP request a timeout. The SDK refreshes credentials without
// the caller's deadline, and all callers wait for that one request.
func (c *Config) loadSDK(ctx context.Context, timeout time.Duration, options ...func(*sdkconfig.LoadOptions) error) (sdk.Config, error) {
	// The SDK can add AWS_CA_BUNDLE only to a client of this type.
	client := awshttp.NewBuildableClient().WithTimeout(timeout)
	return sdkconfig.LoadDefaultConfig(ctx, append(options,
		sdkconfig.WithRegion(c.Region), sdkconfig.WithLogger(logging.Nop{}), sdkconfig.WithHTTPClient(client),
		// Container credentials would get a client of their own.
		sdkconfig.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
	)...)
}

func (c *Config) overrideSTS(o *sts.Options) {
	if override, ok := c.override(sts.ServiceID); ok {
		o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion
	}
}

func (c *Config) NewSTS(base sdk.Config) *sts.Client {
	return sts.NewFromConfig(base, c.overrideSTS, func(o *sts.Options) {
		if source, err := arn.Parse(c.sourceARN); err == nil {
			o.APIOptions = append(slices.Clip(o.APIOptions),
				smithyhttp.SetHeaderValue("x-amz-source-arn", c.sourceARN), smithyhttp.SetHeaderValue("x-amz-source-account", source.AccountID))
		}
	})
}

// assume returns a configuration whose credentials are those of a role.
func (c *Config) assume(base sdk.Config, role, externalID string) sdk.Config {
	base.Credentials = sdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(c.NewSTS(base), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = "fairlead"
		if externalID != "" {
			o.ExternalID = &externalID
		}
	}))
	return base
}

// credentialEndpoints points the SDK's own STS clients, for web identity and for a
// profile's role_arn, at the configured endpoint. They would ignore AWS_ENDPOINT_URL.
func (c *Config) credentialEndpoints(base sdk.Config) []func(*sdkconfig.LoadOptions) error {
	configured := sts.NewFromConfig(base, c.overrideSTS)
	return []func(*sdkconfig.LoadOptions) error{
		sdkconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.Client = configured }),
		sdkconfig.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			// This one must keep its credentials, which are the source profile's.
			if own, ok := o.Client.(*sts.Client); ok {
				o.Client = sts.New(own.Options(), func(o *sts.Options) {
					o.BaseEndpoint, o.Region = configured.Options().BaseEndpoint, configured.Options().Region
				})
			}
		}),
	}
}

// withoutSecrets replaces the SDK's complaint about a credential_process, which
// quotes all that the process printed.
func withoutSecrets(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed, or printed more or less than valid credentials: run it by hand to see why")
	}
	return err
}
