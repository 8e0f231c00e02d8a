// Package manager assembles the cloud-controller-manager command.
package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	kubeversion "k8s.io/apimachinery/pkg/version"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	frameworkversion "k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ccm"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// Defaults that suit many Services; the standard flags override them.
const (
	serviceWorkers = 128
	nodeWorkers    = 16
	clientQPS      = 500
	clientBurst    = 1000
	// A standby asks for the Lease after up to 2.2 times this.
	electionRetry = 750 * time.Millisecond
)

// NewCommand returns the command. It runs until it is interrupted or terminated.
func NewCommand() (*cobra.Command, error) {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("set up the options: %w", err)
	}
	opts.ServiceController.ConcurrentServiceSyncs = serviceWorkers
	opts.NodeController.ConcurrentNodeSyncs = nodeWorkers
	opts.Generic.ClientConnection.QPS, opts.Generic.ClientConnection.Burst = clientQPS, clientBurst
	opts.Generic.LeaderElection.RetryPeriod.Duration = electionRetry
	// Existing roles do not all allow the look-up of the client CA. Tokens still work without it.
	opts.Authentication.TolerateInClusterLookupFailure = true

	var scope wiring.ScopeFlags
	var chosen wiring.CloudFlags
	var driftInterval, orphanInterval time.Duration
	var flagSets cliflag.NamedFlagSets
	own := flagSets.FlagSet("fairlead")
	scope.Register(own)
	chosen.AWS.Register(flagSets.FlagSet("AWS"))
	own.DurationVar(&driftInterval, "drift-interval", 0,
		"How often load balancers and firewalls are checked for changes made outside Kubernetes. The default is 1m on DigitalOcean and 5m on AWS.")
	own.DurationVar(&orphanInterval, "orphan-scan-interval", time.Hour,
		"How often orphans are counted for the metric fairlead_orphaned_resources. 0 turns that off.")

	controllers := maps.Clone(app.DefaultInitFuncConstructors)
	controllers[names.ServiceLBController] = app.ControllerInitFuncConstructor{
		InitContext: controllers[names.ServiceLBController].InitContext,
		Constructor: ccm.StockServiceController,
	}
	for _, name := range wiring.OwnControllers {
		controllers[name] = app.ControllerInitFuncConstructor{Constructor: startedByProvider}
	}
	app.ControllersDisabledByDefault.Insert(wiring.OffByDefault...)

	var cloud cloudprovider.Interface
	stopped := make(chan struct{})
	leader := newFence(&opts.Generic.LeaderElection)
	leases := make(chan coordinationclient.LeaseInterface, 1)
	initialize := func(completed *config.CompletedConfig) cloudprovider.Interface {
		leases <- fenceClients(completed, leader)
		return cloud
	}
	command := app.NewCloudControllerManagerCommand(opts, initialize, controllers, names.CCMControllerAliases(), flagSets, stopped)
	command.Use = "fairlead"
	command.Long = "Fairlead is a cloud-controller-manager that gives every LoadBalancer Service\na load balancer on DigitalOcean or AWS."

	// The cloud is checked before the framework starts, so that a mistake in its
	// set-up is the only line that the process prints.
	command.PreRunE = func(*cobra.Command, []string) error {
		printVersionIfAsked(command)
		klog.SetLogFilter(versionFilter{})
		tuneCollector(os.Getenv)
		// Only the controller traps signals: the subcommands end at once.
		ctx, untrap := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
		context.AfterFunc(ctx, func() { untrap(); close(stopped) })

		if driftInterval < 0 {
			return fmt.Errorf("--drift-interval is %s: want a positive duration", driftInterval)
		}
		if orphanInterval < 0 {
			return fmt.Errorf("--orphan-scan-interval is %s: want a duration of 0 or more", orphanInterval)
		}
		served, err := scope.Options(opts.Generic.Controllers)
		if err != nil {
			return err
		}
		if !command.Flags().Changed(wiring.LeaseFlag) {
			opts.Generic.LeaderElection.ResourceName = wiring.DefaultLease(opts.Generic.Controllers)
		}
		shared := opts.KubeCloudShared
		chosen.Provider, chosen.ConfigFile, chosen.ClusterName = shared.CloudProvider.Name, shared.CloudProvider.CloudConfigFile, shared.ClusterName
		account, err := chosen.Connect(ctx, calls.WhileLeading(leader))
		if err != nil {
			return err
		}
		if err := served.CheckCloud(account); err != nil {
			return err
		}
		shared.CloudProvider.Name = chosen.Name()
		arguments, err := wiring.ParseArguments(os.Args[1:])
		if err != nil {
			return err
		}
		cloud = ccm.New(chosen.Name(), account, ccm.Options{
			Options: served, DriftInterval: driftInterval, OrphanInterval: orphanInterval,
			LeaderMigration: opts.Generic.LeaderElection.LeaderElect && opts.Generic.LeaderMigration.Enabled,
			Installation:    wiring.InstallationName(opts.Generic.LeaderElection.ResourceNamespace, opts.Generic.LeaderElection.ResourceName),
			Flags:           arguments.FlagsFor(chosen.Name()),
		})
		return listen(ctx, account.Profile().Listeners)
	}
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if !opts.Generic.LeaderElection.LeaderElect {
			return run(command, args)
		}
		// On a signal the framework stops neither the controllers nor the election. Under leader migration, a standby does not even return.
		ended := make(chan error, 1)
		go func() { ended <- run(command, args) }()
		select {
		case err := <-ended:
			if err != nil {
				return err
			}
		case <-stopped:
		}
		select {
		case unfenced := <-leases:
			if err := leader.resign(unfenced); err != nil {
				klog.InfoS("Leaving the leader's Lease to expire", "why", err)
			}
		default: // The election has not begun.
		}
		return nil
	}
	return command, nil
}

// startedByProvider stands in for a controller of our own, which the provider
// starts. Registering it makes its name valid in --controllers.
func startedByProvider(app.ControllerInitContext, *config.CompletedConfig, cloudprovider.Interface) app.InitFunc {
	return func(context.Context, genericapp.ControllerContext) (controller.Interface, bool, error) {
		return nil, true, nil
	}
}

// listen serves the listeners until ctx ends. Those with one address share it.
func listen(ctx context.Context, listeners []cloud.Listener) error {
	muxes := map[string]*http.ServeMux{}
	for _, l := range listeners {
		if muxes[l.Address] == nil {
			socket, err := new(net.ListenConfig).Listen(ctx, "tcp", l.Address)
			if err != nil {
				return fmt.Errorf("%s: %w", l.Setting, err)
			}
			muxes[l.Address] = http.NewServeMux()
			server := &http.Server{Handler: muxes[l.Address], ReadHeaderTimeout: 10 * time.Second}
			context.AfterFunc(ctx, func() { server.Close() })
			go func() {
				if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
					klog.ErrorS(err, "Listener stopped", "setting", l.Setting)
				}
			}()
		}
		muxes[l.Address].Handle(l.Path, l.Handler)
	}
	return nil
}

// printVersionIfAsked answers --version before the framework can, which would
// call the program Kubernetes.
func printVersionIfAsked(command *cobra.Command) {
	switch command.Flags().Lookup("version").Value.String() {
	case string(verflag.VersionTrue):
		fmt.Println(version.Get())
	case string(verflag.VersionRaw):
		fmt.Printf("%#v\n", version.Get())
	default:
		return
	}
	os.Exit(0)
}

// versionFilter puts Fairlead's version in the framework's first log line. The framework's
// own variable cannot hold it: that is a Kubernetes version, by which it hides metrics.
type versionFilter struct{}

func (versionFilter) FilterF(format string, args []any) (string, []any) {
	if len(args) == 1 {
		if logged, ok := args[0].(kubeversion.Info); ok && logged == frameworkversion.Get() {
			return format, []any{version.Get()}
		}
	}
	return format, args
}

func (versionFilter) Filter(args []any) []any { return args }

func (versionFilter) FilterS(message string, keysAndValues []any) (string, []any) {
	return message, keysAndValues
}
