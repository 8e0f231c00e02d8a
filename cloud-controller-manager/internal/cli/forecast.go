package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

// forecast runs the planner, and shows how far it has come.
func (s *session) forecast(command *cobra.Command, subjects []converge.Subject) (each []converge.Forecast, shared converge.Forecast) {
	progress := terminal.StartProgress(command.ErrOrStderr(), "Reading load balancers", len(subjects))
	defer progress.Stop()
	return s.Forecast(command.Context(), subjects, progress.Advance)
}

// whyNotServed is empty for a Service that is Fairlead's under the given flags.
func whyNotServed(scope converge.Scope, service *v1.Service) string {
	switch class := service.Spec.LoadBalancerClass; {
	case scope.Serves(service):
		return ""
	case service.Spec.Type != v1.ServiceTypeLoadBalancer:
		return "its type is " + string(service.Spec.Type)
	case class == nil:
		return "it has no class, and --controllers leaves such Services to another controller"
	case len(scope.Classes) == 0:
		return "it has a class, and --controllers leaves such Services to another controller"
	default:
		return fmt.Sprintf("its class, %s, is not in --load-balancer-class", *class)
	}
}

// loadBalancerView is a load balancer that exists.
type loadBalancerView struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// State is active, provisioning or failed.
	State string `json:"state,omitempty"`
}

var stateNames = map[converge.State]string{converge.Active: "active", converge.Provisioning: "provisioning", converge.Failed: "failed"}

func viewOf(facts *converge.Facts) *loadBalancerView {
	if facts == nil {
		return nil
	}
	return &loadBalancerView{ID: facts.ID, Name: facts.Name, State: stateNames[facts.State]}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
