package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
)

const pluginCommand = "kubectl fairlead"

// isPlugin reports whether the binary runs under the name by which kubectl finds it.
func isPlugin() bool { return strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") }

// newPluginRoot stands in for the controller, which must never start on the laptop of someone who only wanted help.
func newPluginRoot() *cobra.Command {
	var printVersion bool
	root := &cobra.Command{
		Use:         "fairlead",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: pluginCommand},
		// Its scripts would complete the command "kubectl".
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		// They are the commands' flags, such as --context.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(command *cobra.Command, _ []string) error {
			if printVersion {
				_, err := fmt.Fprintln(command.OutOrStdout(), version.Get())
				return err
			}
			return command.Help()
		},
	}
	root.Flags().BoolVar(&printVersion, "version", false, "Print the version of this binary.")
	return root
}

var hint = regexp.MustCompile(`(?m)(^|[\s'"(\x60])(?:kubectl )?fairlead (plan|status|trace|orphans|doctor|--help)\b`)

// asInvoked spells the commands that a text advises in the way that the user has called this one.
func asInvoked(text string) string {
	if !isPlugin() {
		return text
	}
	return hint.ReplaceAllString(text, "${1}"+pluginCommand+" ${2}")
}
