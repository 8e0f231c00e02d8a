// Package cloud is the seam between Fairlead and a cloud. No SDK type crosses it.
package cloud

import (
	"net/http"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/firewallrule"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// Account is a cloud account whose configuration has been checked.
type Account interface {
	machines.Cloud
	firewall.Cloud
	firewallrule.Cloud
	doctor.Cloud
	trace.Cloud
	Profile() Profile
	// LoadBalancers returns the account as one cluster sees it.
	LoadBalancers(clusterID string) reconcile.Cloud
	// Certificates returns the certificates as that cluster sees them.
	Certificates(clusterID string) certificates.Cloud
	// Inventory returns what the account holds for that cluster.
	Inventory(clusterID string) orphans.Cloud
}

// Offline is a cloud without credentials, fit only to check specs.
type Offline interface {
	reconcile.Cloud
	firewallrule.Cloud
}

// Profile is an account's fixed settings.
type Profile struct {
	// ClusterID is empty if the cluster is to identify itself.
	ClusterID string
	// DriftInterval is the default that suits the cloud's rate limits.
	DriftInterval time.Duration
	// Portable are the variables and the cloud config's keys that a command needs, to see the account in the same way.
	Portable model.Settings
	// Listeners are extra endpoints that the cloud's existing deployments expect.
	Listeners []Listener
}

// Listener is a plain HTTP endpoint.
type Listener struct {
	// Setting names where Address came from.
	Setting string
	Address string
	Path    string
	Handler http.Handler
}
