// Package cli holds the subcommands of fairlead. Without one, fairlead is the controller.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	basecli "k8s.io/component-base/cli"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
)

// exitStatus, as an error, ends a command that has said all that it has to say.
type exitStatus int

// The statuses are those of kubectl diff.
const (
	// exitFindings means that the command worked, and found changes or problems.
	exitFindings exitStatus = 1
	exitFailure  exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

var errUnknownCommand = errors.New("unknown command")

// Run adds the subcommands to the controller's command, runs the one that the
// process's arguments name, and returns the exit status.
func Run(controller *cobra.Command) int {
	root := controller
	if isPlugin() {
		root = newPluginRoot()
	}
	attach(root)
	setHelp(root, controller)
	err := basecli.RunNoErrOutput(root)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "fairlead:", terminal.Escape(asInvoked(line)))
	}
	if called, _, _ := root.Find(os.Args[1:]); called == controller && !errors.Is(err, errUnknownCommand) {
		return 1
	}
	return int(exitFailure)
}

func attach(root *cobra.Command) {
	cobra.EnableCommandSorting = false // --help lists them in this order.
	root.AddCommand(newPlanCommand(), newStatusCommand(), newTraceCommand(), newOrphansCommand(), newDoctorCommand(), newVersionCommand())
	root.SuggestionsMinimumDistance = 2
	root.Args = refuseUnknownCommand
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if command != root && !klog.V(1).Enabled() {
			klog.SetLogger(klog.Logger{})
		}
	}
}

// refuseUnknownCommand lets empty arguments pass, which templates leave in pod specs.
func refuseUnknownCommand(root *cobra.Command, args []string) error {
	i := slices.IndexFunc(args, func(arg string) bool { return arg != "" })
	if i < 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[i]); len(near) > 0 {
		return fmt.Errorf("%w %q; did you mean %q?", errUnknownCommand, args[i], near[0])
	}
	return fmt.Errorf("%w %q; see 'fairlead --help'", errUnknownCommand, args[i])
}

func newVersionCommand() *cobra.Command {
	var format outputFormat
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this binary",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return printResult(command, format, version.Get(), func(out *terminal.Printer, info version.Info) {
				out.Line(terminal.Plain.Text(info.String()))
			})
		},
	}
	format.register(command)
	return command
}
