// Package wiring turns flags and credentials into a Reconciler. The controller
// and the commands share it, so that both see a cluster the same way.
package wiring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/names"
	genericapp "k8s.io/controller-manager/app"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// The values of --cloud-provider.
const (
	DigitalOcean = "digitalocean"
	AWS          = "aws"
)

// CloudFlags are the flags that choose and set up a cloud.
type CloudFlags struct {
	Provider, ConfigFile, ClusterName string
	AWS                               aws.Settings
	// inherited are the variables that a command has taken from the installed controller.
	inherited model.Settings
}

// Name is the chosen cloud, or empty.
func (f CloudFlags) Name() string {
	if f.Provider == "" && (os.Getenv("DO_ACCESS_TOKEN") != "" || os.Getenv("DO_ACCESS_TOKEN_FILE") != "") {
		// Deployments of DigitalOcean's own controller do not pass the flag.
		return DigitalOcean
	}
	return f.Provider
}

// Connect checks the set-up of the chosen cloud.
func (f CloudFlags) Connect(ctx context.Context, access calls.Access) (cloud.Account, error) {
	switch f.Name() {
	case DigitalOcean:
		return digitalocean.Connect(ctx, f.getenv, access)
	case AWS:
		return aws.Connect(ctx, f.ConfigFile, f.ClusterName, f.AWS, access)
	default:
		return nil, f.unknown()
	}
}

// Offline returns the chosen cloud without credentials or a call, fit only to check specs.
func (f CloudFlags) Offline() (cloud.Offline, error) {
	switch f.Name() {
	case DigitalOcean:
		return digitalocean.Offline(os.Getenv), nil
	case AWS:
		return aws.Offline(f.ConfigFile, f.AWS)
	default:
		return nil, f.unknown()
	}
}

func (f CloudFlags) unknown() error {
	if f.Provider == "" {
		return errors.New("--cloud-provider is not set: want digitalocean or aws")
	}
	return fmt.Errorf("unknown --cloud-provider %q: want digitalocean or aws", f.Provider)
}

// The names under which --controllers switches Fairlead's own controllers.
const (
	ClassController        = "service-class-controller"
	bindingController      = "target-group-binding-controller"
	firewallRuleController = "firewall-rule-controller"
	externalController     = "external-service-controller"
	lbcBindingController   = "elbv2-binding-controller"
)

// OwnControllers are those that Fairlead adds to the standard ones.
var OwnControllers = []string{ClassController, bindingController, firewallRuleController, externalController, lbcBindingController}

// OffByDefault run only if they are named, since they do the AWS Load Balancer Controller's work.
var OffByDefault = []string{externalController, lbcBindingController}

// Options say what a process serves, on any cloud.
type Options struct {
	Scope   reconcile.Scope
	AdoptIn labels.Selector
	// Bindings and FirewallRules say whether those resources are served.
	Bindings, FirewallRules bool
	// ExternalServices says whether the Services without a class are served that the cloud's
	// own controller leaves to an external one. Scope.Classless covers them too.
	ExternalServices bool
	// LBCBindings says whether the AWS Load Balancer Controller's TargetGroupBindings are served.
	LBCBindings bool
	// DefaultClusterID, if set, saves reading the UID that stands in for a configured cluster ID.
	DefaultClusterID string
	// Nodes says whether either of the stock node controllers runs.
	Nodes bool
}

// CheckCloud refuses controllers that the account's cloud does not have.
func (o Options) CheckCloud(account cloud.Account) error {
	if _, ok := account.(binding.Cloud); !ok && (o.ExternalServices || o.LBCBindings) {
		return fmt.Errorf("--controllers: %s need --cloud-provider=%s", strings.Join(OffByDefault, " and "), AWS)
	}
	return nil
}

// ScopeFlags are Fairlead's own flags behind Options.
type ScopeFlags struct {
	classes []string
	adoptIn string
}

// Register adds the flags.
func (f *ScopeFlags) Register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.classes, "load-balancer-class", []string{reconcile.DefaultClass},
		"A spec.loadBalancerClass to serve. Repeat it for several. Services without a class are served by service-lb-controller.")
	flags.StringVar(&f.adoptIn, "adoption-namespace-selector", "",
		"A label selector. Only Services in matching namespaces may adopt an existing load balancer or take one over from another cluster, and only TargetGroupBindings there are served. By default, all may.")
}

// Options reads the flags together with --controllers.
func (f *ScopeFlags) Options(controllers []string) (Options, error) {
	adoptIn, err := labels.Parse(f.adoptIn)
	if err != nil {
		return Options{}, fmt.Errorf("--adoption-namespace-selector is %q: %w", f.adoptIn, err)
	}
	enabled := enabledBy(controllers)
	return Options{
		Scope: scopeOf(controllers, f.classes), AdoptIn: adoptIn,
		Bindings: enabled(bindingController), FirewallRules: enabled(firewallRuleController),
		ExternalServices: enabled(externalController), LBCBindings: enabled(lbcBindingController),
		Nodes: enabled(names.CloudNodeController) || enabled(names.CloudNodeLifecycleController),
	}, nil
}

// CheckControllers refuses a misspelt name in --controllers, as the framework does for the controller.
func CheckControllers(controllers []string) error {
	for _, entry := range controllers {
		name := canonical(strings.TrimPrefix(entry, "-"))
		if _, standard := app.DefaultInitFuncConstructors[name]; entry != "*" && !standard && !slices.Contains(OwnControllers, name) {
			return fmt.Errorf("--controllers: there is no controller named %q", name)
		}
	}
	return nil
}

func canonical(name string) string { return cmp.Or(names.CCMControllerAliases()[name], name) }

// enabledBy reads --controllers.
func enabledBy(controllers []string) func(name string) bool {
	entries := make([]string, len(controllers))
	for i, entry := range controllers {
		name := strings.TrimPrefix(entry, "-")
		entries[i] = strings.TrimSuffix(entry, name) + canonical(name)
	}
	return func(name string) bool {
		return genericapp.IsControllerEnabled(name, app.ControllersDisabledByDefault.Clone().Insert(OffByDefault...), entries)
	}
}

func scopeOf(controllers, classes []string) reconcile.Scope {
	enabled := enabledBy(controllers)
	scope := reconcile.Scope{Classless: enabled(names.ServiceLBController)}
	if enabled(ClassController) {
		scope.Classes = classes
	}
	if enabled(externalController) {
		scope.External = aws.IsExternal
	}
	return scope
}
