package cli

import (
	"fmt"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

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
