// Package orphans finds what Fairlead made for Services that are gone without
// their cleanup, and removes it when told to.
package orphans

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// Cloud is one cluster's view of an account. It only reads: removal goes through
// the plans that a Service's own deletion uses.
type Cloud interface {
	// Resources lists what Fairlead may have made for the cluster's Services. If
	// only is set, it may leave out what was made for other Services.
	Resources(ctx context.Context, only Owner) ([]Resource, error)
	// ServesOthers reports whether a load balancer shows signs of use outside the
	// cluster. recorded says that the cluster's records, too, know it as ours.
	ServesOthers(ctx context.Context, id string, recorded bool, nodes model.Nodes) (bool, error)
	// DriverFor returns the driver of a Service that is gone.
	DriverFor(owner Owner) reconcile.Driver
}

// AddonCloud is a Cloud whose load balancers can have add-ons.
type AddonCloud interface {
	// Addons lists those that Fairlead has made for the cluster.
	Addons(ctx context.Context) ([]Resource, error)
}

// Kind is a kind of resource. Its values are in metrics and in JSON.
type Kind string

// The kinds, in the order of their removal.
const (
	EndpointService Kind = "endpoint_service"
	LoadBalancer    Kind = "load_balancer"
	TargetGroup     Kind = "target_group"
	SecurityGroup   Kind = "security_group"
	Certificate     Kind = "certificate"
)

var kinds = []Kind{EndpointService, LoadBalancer, TargetGroup, SecurityGroup, Certificate}

// Resource is one thing in the cloud.
type Resource struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
	Name string `json:"name"`
	// Addresses are those of a load balancer.
	Addresses []string `json:"addresses,omitempty"`

	// Owner is zero if the cloud has no tag that names the Service. The records then decide.
	Owner Owner `json:"-"`
	// CreatedAt is zero if the cloud does not say.
	CreatedAt time.Time `json:"-"`
	// Retained is set if the cloud itself records that it is to outlive its Service.
	Retained bool `json:"-"`
	// HasConsumers is set if others are connected through it.
	HasConsumers bool `json:"-"`
	// UsedBy holds the IDs of the load balancers that depend on it.
	UsedBy []string `json:"-"`
}

// Owner is the Service, or the stand-in, for which something was made.
type Owner struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

func (o Owner) String() string { return o.Namespace + "/" + o.Name }

// Describe names it for users: a Service as String does, and a group as such.
func (o Owner) Describe() string {
	return strings.TrimPrefix(model.DescribeOwner(o.Namespace, o.Name), "Service ")
}

// group is NAMESPACE/GROUP, or empty if the owner is not a group.
func (o Owner) group() string {
	if group, ok := strings.CutPrefix(o.Describe(), "group "); ok {
		return group
	}
	return ""
}

// Service is as much of the Service as its removal needs.
func (o Owner) Service() *v1.Service {
	return &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
	}
}
