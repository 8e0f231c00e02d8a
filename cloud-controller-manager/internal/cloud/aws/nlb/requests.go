package nlb

import (
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// The writes that a plan can ask for. Any ID in them may be a placeholder for what
// an earlier operation creates, and so is the Resource of a request that creates.
type (
	CreateLoadBalancer struct {
		plan.Resource
		// State holds the settings. Of its security groups, one that could not be made is left out.
		State    elbtypes.LoadBalancer
		Mappings []elbtypes.SubnetMapping
		Tags     resource.Tags
	}
	DeleteLoadBalancer struct {
		plan.Resource
		HadEndpointService bool
		// TargetGroups are those that are deleted next.
		TargetGroups []string
	}
	SetSubnets struct {
		plan.Resource
		Mappings    []elbtypes.SubnetMapping
		AddressType elbtypes.IpAddressType
		SourceNAT   elbtypes.EnablePrefixForIpv6SourceNatEnum
	}
	SetAddressType struct {
		plan.Resource
		AddressType elbtypes.IpAddressType
	}
	// ReserveCapacity ends the reservation if Units is zero.
	ReserveCapacity struct {
		plan.Resource
		Units int32
	}
	SetSecurityGroups struct {
		plan.Resource
		Groups      []string
		PrivateLink elbtypes.EnforceSecurityGroupInboundRulesOnPrivateLinkTrafficEnum
	}

	CreateTargetGroup struct {
		plan.Resource
		State elbtypes.TargetGroup
		Check spec.HealthCheck
		Tags  resource.Tags
	}
	SetHealthCheck struct {
		plan.Resource
		Check spec.HealthCheck
	}
	DeleteTargetGroup struct {
		plan.Resource
		WasAttached bool
	}

	PutListener struct {
		plan.Resource
		LoadBalancer string
		Port         int32
		Settings     listenerSettings
		Action       action
		Tags         resource.Tags
	}
	DeleteListener struct {
		plan.Resource
		// Unless, if set, is the placeholder of a certificate whose upload calls the deletion off.
		Unless string
	}
	SetDefaultCertificate struct {
		plan.Resource
		Certificate string
	}
	SetCertificate struct {
		plan.Resource
		Certificate string
		Offered     bool
		// MakesRoom lets the withdrawals that wait for this offer go ahead if the quota is full.
		MakesRoom bool
	}

	// ReleaseBackend deletes the shared group unless something still uses it.
	ReleaseBackend struct{ plan.Resource }

	// SetAttributes is for a load balancer, a listener or a target group.
	SetAttributes struct {
		plan.Resource
		Attributes spec.Attributes
	}
)
