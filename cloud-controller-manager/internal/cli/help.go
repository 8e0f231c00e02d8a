package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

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
