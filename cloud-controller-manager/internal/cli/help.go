package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

const helpWidth = 110

// controllerTopic is the argument of help that shows the controller's flags.
const controllerTopic = "controller"

// setHelp puts the commands first, and keeps the controller's many flags out of their help.
func setHelp(root, controller *cobra.Command) {
	frameworkHelp := controller.HelpFunc()
	printController := func(out io.Writer) {
		controller.SetOut(out)
		frameworkHelp(controller, nil)
	}
	root.SetHelpFunc(func(command *cobra.Command, _ []string) {
		out := command.OutOrStdout()
		if command != root {
			printHelp(out, command)
			printSubcommands(out, command)
			return
		}
		fmt.Fprintf(out, "Fairlead gives every LoadBalancer Service a load balancer on DigitalOcean or AWS.\n\nUsage:\n  %s COMMAND [flags]\n", root.CommandPath())
		printSubcommands(out, root)
		fmt.Fprintln(out, "The commands take the cloud, the cluster ID and the flags from the installed controller.")
		if root != controller {
			return
		}
		fmt.Fprintf(out, "\nWithout a command, fairlead is the controller. 'fairlead help %s' lists its flags.\n", controllerTopic)
		// On a terminal they would push the commands off the screen. A pipe may be looking for one.
		if !terminal.Is(out) {
			fmt.Fprint(out, "They follow here too, because the output is not a terminal.\n\n")
			printController(out)
		}
	})
	root.InitDefaultHelpCmd()
	help := root.Commands()[slices.IndexFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == "help" })]
	helpOnCommand := help.Run
	help.Run = func(command *cobra.Command, args []string) {
		if slices.Equal(args, []string{controllerTopic}) {
			printController(command.OutOrStdout())
		} else {
			helpOnCommand(command, args)
		}
	}
}

func printHelp(out io.Writer, command *cobra.Command) {
	fmt.Fprintf(out, "%s\n\nUsage:\n  %s\n", asInvoked(cmp.Or(command.Long, command.Short)), command.UseLine())
	if command.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", asInvoked(command.Example))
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
