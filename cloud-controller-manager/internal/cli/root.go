// Package cli holds the subcommands of fairlead. Without one, fairlead is the controller.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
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
	attach(controller)
	err := basecli.RunNoErrOutput(controller)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "fairlead:", terminal.Escape(line))
	}
	if called, _, _ := controller.Find(os.Args[1:]); called == controller && !errors.Is(err, errUnknownCommand) {
		return 1
	}
	return int(exitFailure)
}

func attach(controller *cobra.Command) {
	cobra.EnableCommandSorting = false // --help lists them in this order.
	controller.AddCommand(newPlanCommand(), newStatusCommand(), newTraceCommand(), newOrphansCommand(), newDoctorCommand(), newVersionCommand())
	controller.SuggestionsMinimumDistance = 2
	controller.Args = refuseUnknownCommand
	controller.SilenceUsage = true
	controller.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	controller.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if command != controller && !klog.V(1).Enabled() {
			klog.SetLogger(klog.Logger{})
		}
	}
	setHelp(controller)
}

// refuseUnknownCommand lets empty arguments pass, which templates leave in pod specs.
func refuseUnknownCommand(controller *cobra.Command, args []string) error {
	i := slices.IndexFunc(args, func(arg string) bool { return arg != "" })
	if i < 0 {
		return nil
	}
	if near := controller.SuggestionsFor(args[i]); len(near) > 0 {
		return fmt.Errorf("%w %q; did you mean %q?", errUnknownCommand, args[i], near[0])
	}
	return fmt.Errorf("%w %q; see 'fairlead --help'", errUnknownCommand, args[i])
}

const helpWidth = 110

// setHelp lists the subcommands in the controller's help, and keeps the
// controller's many flags out of theirs.
func setHelp(controller *cobra.Command) {
	controllerHelp := controller.HelpFunc()
	controller.SetHelpFunc(func(command *cobra.Command, args []string) {
		out := command.OutOrStdout()
		if command == controller {
			controllerHelp(command, args)
		} else {
			printHelp(out, command)
		}
		// They come last, where the screen stops scrolling.
		printSubcommands(out, command)
	})
}

func printHelp(out io.Writer, command *cobra.Command) {
	fmt.Fprintf(out, "%s\n\nUsage:\n  %s\n", cmp.Or(command.Long, command.Short), command.UseLine())
	if command.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", command.Example)
	}
	fmt.Fprintf(out, "\nFlags:\n%s", command.LocalFlags().FlagUsagesWrapped(helpWidth))
}

func printSubcommands(out io.Writer, command *cobra.Command) {
	if !command.HasAvailableSubCommands() {
		return
	}
	fmt.Fprintln(out, "\nCommands:")
	for _, sub := range command.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(out, "  %-*s %s\n", sub.NamePadding(), sub.Name(), sub.Short)
		}
	}
	fmt.Fprintf(out, "\nRun '%s COMMAND --help' for a command's flags and examples.\n", command.CommandPath())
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
