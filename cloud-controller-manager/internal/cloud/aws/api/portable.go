package api

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// portableKey is a key of the cloud config that a command may take from the installed controller.
type portableKey struct {
	name string
	// stated is empty unless the file decides the matter, by this key or by another.
	stated string
	set    func(string) error
}

// portableKeys must never have ServiceOverride, RoleARN or SourceARN: the cluster could then redirect the user's credentials.
func (f *configFile) portableKeys() []portableKey {
	g := &f.Global
	text := func(name string, field *string, others ...string) portableKey {
		return portableKey{name, cmp.Or(*field, cmp.Or(others...)), func(value string) error {
			*field = value
			return nil
		}}
	}
	ingress := portableKey{name: "DisableSecurityGroupIngress", set: func(value string) error {
		disabled, err := strconv.ParseBool(value)
		g.DisableSecurityGroupIngress = &disabled
		return err
	}}
	if g.DisableSecurityGroupIngress != nil {
		ingress.stated = strconv.FormatBool(*g.DisableSecurityGroupIngress)
	}
	port := portableKey{name: "ClusterServiceSharedLoadBalancerHealthProbePort", set: func(value string) (err error) {
		g.ClusterServiceSharedLoadBalancerHealthProbePort, err = strconv.Atoi(value)
		return err
	}}
	if g.ClusterServiceSharedLoadBalancerHealthProbePort != 0 {
		port.stated = strconv.Itoa(g.ClusterServiceSharedLoadBalancerHealthProbePort)
	}
	return []portableKey{
		text("KubernetesClusterID", &g.KubernetesClusterID, g.KubernetesClusterTag),
		text("Region", &g.Region, regionPattern.FindString(strings.ToLower(g.Zone))),
		text("VPC", &g.VPC), text("SubnetID", &g.SubnetID), text("ElbSecurityGroup", &g.ElbSecurityGroup), ingress,
		text("ClusterServiceLoadBalancerHealthProbeMode", &g.ClusterServiceLoadBalancerHealthProbeMode), port,
		text("ClusterServiceSharedLoadBalancerHealthProbePath", &g.ClusterServiceSharedLoadBalancerHealthProbePath),
	}
}

// IsPortableKey reports whether a command may take that key from the installed controller.
func IsPortableKey(name string) bool {
	for _, key := range new(configFile).portableKeys() {
		if key.name == name {
			return true
		}
	}
	return false
}

// inherit fills in the keys that the file leaves out. check then judges them as it does the file's own.
func (f *configFile) inherit(settings model.Settings) error {
	var problems []error
	for _, key := range f.portableKeys() {
		if value := settings.Value(model.ConfigKey, key.name); value != "" && key.stated == "" && key.set(value) != nil {
			problems = append(problems, fmt.Errorf("the installed controller's %s is %q, which is not valid", key.name, value))
		}
	}
	return errors.Join(problems...)
}

// portable counts the region in the SDK's variables as the file's, if that has none.
func (f *configFile) portable(getenv func(string) string) (settings model.Settings) {
	f = new(*f)
	if f.Global.Zone != "" {
		f.Global.Region = ""
	} else if f.Global.Region == "" {
		f.Global.Region = cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"))
	}
	for _, key := range f.portableKeys() {
		if key.stated != "" {
			settings = append(settings, model.Setting{Kind: model.ConfigKey, Name: key.name, Value: key.stated})
		}
	}
	return settings
}

// PortableIn returns the portable keys that a cloud config's text and the variables state.
func PortableIn(text string, getenv func(string) string) (model.Settings, error) {
	file, err := decodeConfig(strings.NewReader(text))
	return file.portable(getenv), err
}

// PortableInFile is PortableIn for this process. The path may be empty.
func PortableInFile(path string) (model.Settings, error) {
	file, err := readFile(path)
	return file.portable(os.Getenv), err
}

// Portable includes what Connect has found out from instance metadata, which a command cannot reach.
func (c *Config) Portable() model.Settings {
	file := c.file
	file.Global.Zone, file.Global.Region, file.Global.VPC, file.Global.KubernetesClusterID = "", c.Region, c.VPC, c.ClusterID
	return file.portable(func(string) string { return "" })
}
