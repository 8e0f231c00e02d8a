// Fairlead is a cloud-controller-manager that gives every LoadBalancer Service a
// load balancer.
package main

import (
	"fmt"
	"os"

	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client and work-queue metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build-info metric

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cli"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manager"
)

func main() {
	controller, err := manager.NewCommand()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fairlead:", err)
		os.Exit(1)
	}
	os.Exit(cli.Run(controller))
}
