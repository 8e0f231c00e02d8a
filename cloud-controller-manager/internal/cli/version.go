package cli

import (
	"github.com/spf13/cobra"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
)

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
