// Package manifests gives the commands the definitions that users are told to install.
package manifests

import _ "embed"

// The CustomResourceDefinitions.
var (
	//go:embed crds/fairlead.dev_targetgroupbindings.yaml
	TargetGroupBindings string
	//go:embed crds/fairlead.dev_firewallrules.yaml
	FirewallRules string
)
