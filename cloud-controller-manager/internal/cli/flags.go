package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// commonFlags are the flags of every command that looks at a cluster: those of
// the controller that decide what it does, and the output format.
type commonFlags struct {
	cloud       wiring.CloudFlags
	scope       wiring.ScopeFlags
	controllers []string
	installed   installed

	kubeconfig, kubeContext string
	output                  outputFormat
}

// register comes after a command's own flags, so that help shows those first.
func (f *commonFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	f.output.register(command)
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "The kubeconfig file. The default is $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount.")
	flags.StringVar(&f.kubeContext, "context", "", "The kubeconfig context to use.")
	flags.StringVar(&f.installed.choice, "installation", "",
		"The installed controller that supplies the flags below, unless you give them. Name one if the cluster has several, or give none to take nothing from the cluster.")
	flags.StringVar(&f.cloud.ConfigFile, "cloud-config", "", "A cloud config file, on AWS. Each key in it wins over the installed controller's.")
	wiring.RegisterPortable(flags, &f.cloud, &f.scope, &f.controllers)
	command.PreRunE = func(command *cobra.Command, _ []string) error { return f.inherit(command) }
}

// options says what the controller would serve under these flags.
func (f *commonFlags) options() (wiring.Options, error) {
	if err := wiring.CheckControllers(f.controllers); err != nil {
		return wiring.Options{}, err
	}
	options, err := f.scope.Options(f.controllers)
	options.DefaultClusterID = f.installed.ClusterID
	return options, err
}

// printResult writes a command's result: as JSON, or else through forPeople.
func printResult[R any](command *cobra.Command, format outputFormat, result R, forPeople func(*terminal.Printer, R)) error {
	if format == jsonOutput {
		return terminal.WriteJSON(command.OutOrStdout(), result)
	}
	out := terminal.NewPrinter(command.OutOrStdout())
	out.Reword = asInvoked
	forPeople(out, result)
	return out.Flush()
}

// outputFormat is the value of --output.
type outputFormat string

const (
	textOutput outputFormat = "text"
	jsonOutput outputFormat = "json"
)

func (o *outputFormat) register(command *cobra.Command) {
	*o = textOutput
	command.Flags().VarP(o, "output", "o", "The output format: text or json.")
}

func (o *outputFormat) String() string { return string(*o) }
func (o *outputFormat) Type() string   { return "format" }

func (o *outputFormat) Set(text string) error {
	if *o = outputFormat(text); *o != textOutput && *o != jsonOutput {
		return errors.New("want text or json")
	}
	return nil
}
