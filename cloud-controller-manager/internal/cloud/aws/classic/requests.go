package classic

import (
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// The writes that a plan can ask for. Their Resource is the load balancer. Any ID
// in them may be a placeholder for what an earlier operation creates.
type (
	CreateLoadBalancer struct {
		plan.Resource
		State v1types.LoadBalancerDescription
		Tags  resource.Tags
	}
	DeleteLoadBalancer struct{ plan.Resource }
	SetSecurityGroups  struct {
		plan.Resource
		Groups []string
	}
	AttachSubnets struct {
		plan.Resource
		Subnets []string
	}
	DetachSubnets struct {
		plan.Resource
		Subnets []string
	}
	SetHealthCheck struct {
		plan.Resource
		Check spec.ClassicCheck
	}
	SetAttributes struct {
		plan.Resource
		Attributes v1types.LoadBalancerAttributes
	}

	CreateListener struct {
		plan.Resource
		Listener Listener
	}
	DeleteListener struct {
		plan.Resource
		Port int32
		// Unless, if set, is the placeholder of a certificate whose upload calls the deletion off.
		Unless string
	}
	// ReplaceListener deletes one and creates the other, for want of a call that changes a listener.
	// If AWS refuses the new one, it restores the old.
	ReplaceListener struct {
		plan.Resource
		Old, New Listener
	}
	SetCertificate struct {
		plan.Resource
		Port        int32
		Certificate string
	}

	CreatePolicy struct {
		plan.Resource
		Policy Policy
	}
	SetListenerPolicies struct {
		plan.Resource
		Port     int32
		Policies []string
	}
	SetBackendPolicies struct {
		plan.Resource
		InstancePort int32
		Policies     []string
	}
)
