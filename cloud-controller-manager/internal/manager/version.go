package manager

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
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
