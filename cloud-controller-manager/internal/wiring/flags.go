package wiring

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/names"
	genericapp "k8s.io/controller-manager/app"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// The names under which --controllers switches Fairlead's own controllers.
const (
	ClassController        = "service-class-controller"
	bindingController      = "target-group-binding-controller"
	firewallRuleController = "firewall-rule-controller"
)

// OwnControllers are those that Fairlead adds to the standard ones.
var OwnControllers = []string{ClassController, bindingController, firewallRuleController}

// Options say what a process serves, on any cloud.
type Options struct {
	Scope   converge.Scope
	AdoptIn labels.Selector
	// Bindings and FirewallRules say whether those resources are served.
	Bindings, FirewallRules bool
	// Nodes says whether either of the stock node controllers runs.
	Nodes bool
}

// ScopeFlags are Fairlead's own flags behind Options.
type ScopeFlags struct {
	classes []string
	adoptIn string
}

// Register adds the flags.
func (f *ScopeFlags) Register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.classes, "load-balancer-class", []string{converge.DefaultClass},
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
		return genericapp.IsControllerEnabled(name, app.ControllersDisabledByDefault, entries)
	}
}

func scopeOf(controllers, classes []string) converge.Scope {
	enabled := enabledBy(controllers)
	scope := converge.Scope{Classless: enabled(names.ServiceLBController)}
	if enabled(ClassController) {
		scope.Classes = classes
	}
	return scope
}
