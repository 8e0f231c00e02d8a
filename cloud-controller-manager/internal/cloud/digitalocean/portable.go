package digitalocean

import (
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// PortableVariables are those that a command may take from the installed controller. None may
// name an endpoint, a file, a proxy or a credential: the cluster could then redirect the user's token.
var PortableVariables = []string{
	"DO_CLUSTER_ID", regionVariable, "DO_CLUSTER_VPC_ID", "DEFAULT_LB_TYPE", loadbalancer.CheckVariable,
	"PUBLIC_ACCESS_FIREWALL_NAME", "PUBLIC_ACCESS_FIREWALL_TAGS",
}

const regionVariable = "REGION"

// PortableIn returns the portable variables that are set.
func PortableIn(getenv func(string) string) (settings model.Settings) {
	for _, name := range PortableVariables {
		if value := strings.TrimSpace(getenv(name)); value != "" {
			settings = append(settings, model.Setting{Kind: model.Variable, Name: name, Value: value})
		}
	}
	return settings
}

// portable includes a region that came from the metadata service, which a command cannot reach.
func (c config) portable() model.Settings {
	return PortableIn(func(name string) string {
		if name == regionVariable {
			return c.region
		}
		return c.getenv(name)
	})
}
