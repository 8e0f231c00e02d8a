package manager

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	kubeversion "k8s.io/apimachinery/pkg/version"
	frameworkversion "k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
)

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
