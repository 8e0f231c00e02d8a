package wiring

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// A setting is portable if a command may take it from the installed controller. Those say which cluster
// this is and what the controller serves. None names an endpoint, a file, a proxy or a credential.

// The flags that are read by name.
const (
	ProviderFlag = "cloud-provider"
	LeaseFlag    = "leader-elect-resource-name"

	leaseNamespaceFlag = "leader-elect-resource-namespace"
	configFlag         = "cloud-config"
)

// RegisterPortable adds the portable flags.
func RegisterPortable(flags *pflag.FlagSet, cloud *CloudFlags, scope *ScopeFlags, controllers *[]string) {
	flags.StringVar(&cloud.Provider, ProviderFlag, "", "digitalocean or aws. Without an installed controller, the default is digitalocean if DO_ACCESS_TOKEN or DO_ACCESS_TOKEN_FILE is set.")
	flags.StringVar(&cloud.ClusterName, "cluster-name", "kubernetes", "The controller's --cluster-name.")
	flags.StringSliceVar(controllers, "controllers", []string{"*"}, "The controller's --controllers, which decides whether Services with a class, without one or both are Fairlead's.")
	scope.Register(flags)
	cloud.AWS.Register(flags)
}

func portableFlags(controllers *[]string) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	RegisterPortable(flags, new(CloudFlags), new(ScopeFlags), controllers)
	return flags
}

// IsPortable reports whether a command may take the setting from the installed controller.
func IsPortable(setting model.Setting) bool {
	switch setting.Kind {
	case model.Flag:
		return portableFlags(new([]string)).Lookup(setting.Name) != nil
	case model.Variable:
		return slices.Contains(digitalocean.PortableVariables, setting.Name)
	case model.ConfigKey:
		return api.IsPortableKey(setting.Name)
	default:
		return false
	}
}

// DefaultLease names the Lease of the leader election under these --controllers.
func DefaultLease(controllers []string) string {
	if slices.ContainsFunc(controllers, func(name string) bool { return !slices.Contains(OwnControllers, name) }) {
		return "cloud-controller-manager"
	}
	// The usual Lease belongs to the cluster's own cloud-controller-manager.
	return "fairlead-" + ClassController
}

// Arguments are what the commands need to know of a controller's command line.
type Arguments struct {
	// Flags are the portable ones.
	Flags model.Settings
	// Installation is as InstallationName gives it.
	ConfigFile, Installation string
}

// InstallationName names an installation after the Lease of its leader election.
func InstallationName(namespace, lease string) string {
	if namespace == "" || namespace == metav1.NamespaceSystem {
		return lease
	}
	return namespace + "/" + lease
}

// IsRead reports whether ParseArguments has a use for the flag.
func IsRead(flag string) bool {
	return slices.Contains([]string{configFlag, LeaseFlag, leaseNamespaceFlag}, flag) || IsPortable(model.Setting{Kind: model.Flag, Name: flag})
}

// ClusterIDIn returns the cluster ID that the settings state, if any.
func ClusterIDIn(settings model.Settings) string {
	return cmp.Or(settings.Value(model.Variable, "DO_CLUSTER_ID"), settings.Value(model.ConfigKey, "KubernetesClusterID"))
}

// ParseArguments passes over the flags that it does not know.
func ParseArguments(args []string) (Arguments, error) {
	var parsed Arguments
	var controllers []string
	var lease, namespace string
	flags := portableFlags(&controllers)
	flags.StringVar(&parsed.ConfigFile, configFlag, "", "")
	flags.StringVar(&lease, LeaseFlag, "", "")
	flags.StringVar(&namespace, leaseNamespaceFlag, "", "")
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if setting := (model.Setting{Kind: model.Flag, Name: flag.Name, Value: value}); IsPortable(setting) {
			parsed.Flags = append(parsed.Flags, setting)
		}
		return flags.Set(flag.Name, value)
	})
	parsed.Installation = InstallationName(namespace, cmp.Or(lease, DefaultLease(controllers)))
	return parsed, err
}

// FlagsFor returns the flags with that --cloud-provider, which the command line may have left out.
func (a Arguments) FlagsFor(provider string) model.Settings {
	others := a.Flags.Where(func(flag model.Setting) bool { return flag.Name != ProviderFlag })
	return slices.Concat(model.Settings{{Kind: model.Flag, Name: ProviderFlag, Value: provider}}, others)
}

// PortableIn returns the portable settings of a controller that has these arguments, variables and cloud config.
func PortableIn(arguments Arguments, getenv func(string) string, config string) (model.Settings, error) {
	// Only on DigitalOcean does a controller start without the flag.
	provider := cmp.Or(arguments.Flags.Value(model.Flag, ProviderFlag), DigitalOcean)
	if provider != AWS {
		return append(arguments.FlagsFor(provider), digitalocean.PortableIn(getenv)...), nil
	}
	keys, err := api.PortableIn(config, getenv)
	return append(arguments.FlagsFor(provider), keys...), err
}

// Stated returns the portable variables and keys that this process was given.
func (f CloudFlags) Stated() model.Settings {
	keys, _ := api.PortableInFile(f.ConfigFile) // Connect reports a bad file, on the cloud that reads it.
	return append(digitalocean.PortableIn(os.Getenv), keys...)
}

// Inherit supplies variables and keys of the cloud config, for where this process was given none.
func (f *CloudFlags) Inherit(settings model.Settings) {
	f.inherited = settings.Where(IsPortable)
	f.AWS.Inherited = f.inherited
}

func (f CloudFlags) getenv(name string) string {
	if value := os.Getenv(name); strings.TrimSpace(value) != "" {
		return value
	}
	return f.inherited.Value(model.Variable, name)
}

// ClusterIDSetting says how the chosen cloud is given a cluster ID.
func (f CloudFlags) ClusterIDSetting(id string) string {
	if f.Name() == AWS {
		return "KubernetesClusterID = " + id + " in the cloud config"
	}
	return "DO_CLUSTER_ID=" + id
}
