package localaws

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws/query"
)

// service is one API. Requests name it by their Version parameter.
type service struct {
	dialect query.Dialect
	// json is set if it speaks that, and no dialect of the query protocol.
	json bool
	// opPrefix starts the names of its calls in the tap.
	opPrefix string
	// iamPrefix is empty for a service that the allow-list does not govern.
	iamPrefix string
	// tagAction is what a create with tags needs as well.
	tagAction string
	buckets   func(Buckets, string, url.Values) map[bucketName]Bucket

	malformedCode string
	deniedCode    string
	// conflictCode, if set, comes with the status 409.
	conflictCode string
	throttled    apiError

	actions map[string]handler
}

// handler returns a pointer to the SDK's output struct, which must share
// nothing that the account may later change: it is encoded without the lock.
type handler func(*session, *service, url.Values) (any, error)

func handle[In, Out any](perform func(*session, *In) (*Out, error)) handler {
	return func(s *session, svc *service, form url.Values) (any, error) {
		input, err := query.Decode[In](svc.dialect, form)
		if err != nil {
			return nil, refuse(svc.malformedCode, "%v", err)
		}
		return perform(s, input)
	}
}

func isWrite(action string) bool {
	return !strings.HasPrefix(action, "Describe") && !strings.HasPrefix(action, "Get") && !strings.HasPrefix(action, "List") && !strings.HasPrefix(action, "AssumeRole")
}

var services = map[string]*service{"2015-12-01": elbService, "2012-06-01": classicService, "2016-11-15": ec2Service, "2011-06-15": stsService, acmVersion: acmService}

// Unconfirmed [no check: it would throttle the whole account]: the documentation says ThrottlingException, but users see this.
var standardThrottling = apiError{Status: http.StatusBadRequest, Code: "Throttling", Message: "Rate exceeded"}

var elbService = &service{
	dialect:       query.Standard,
	iamPrefix:     "elasticloadbalancing:",
	tagAction:     "AddTags",
	buckets:       Buckets.forELB,
	malformedCode: "ValidationError",
	deniedCode:    "AccessDenied",
	throttled:     standardThrottling,
	actions: map[string]handler{
		"CreateLoadBalancer":             handle((*session).createLoadBalancer),
		"DeleteLoadBalancer":             handle((*session).deleteLoadBalancer),
		"DescribeLoadBalancers":          handle((*session).describeLoadBalancers),
		"DescribeLoadBalancerAttributes": handle((*session).describeLoadBalancerAttributes),
		"ModifyLoadBalancerAttributes":   handle((*session).modifyLoadBalancerAttributes),
		"SetSubnets":                     handle((*session).setSubnets),
		"SetSecurityGroups":              handle((*session).setSecurityGroups),
		"SetIpAddressType":               handle((*session).setIPAddressType),
		"CreateTargetGroup":              handle((*session).createTargetGroup),
		"ModifyTargetGroup":              handle((*session).modifyTargetGroup),
		"DeleteTargetGroup":              handle((*session).deleteTargetGroup),
		"DescribeTargetGroups":           handle((*session).describeTargetGroups),
		"DescribeTargetGroupAttributes":  handle((*session).describeTargetGroupAttributes),
		"ModifyTargetGroupAttributes":    handle((*session).modifyTargetGroupAttributes),
		"DescribeRules":                  handle((*session).describeRules),
		"DescribeCapacityReservation":    handle((*session).describeReservation),
		"ModifyCapacityReservation":      handle((*session).modifyReservation),
		"CreateListener":                 handle((*session).createListener),
		"ModifyListener":                 handle((*session).modifyListener),
		"DeleteListener":                 handle((*session).deleteListener),
		"DescribeListeners":              handle((*session).describeListeners),
		"DescribeListenerAttributes":     handle((*session).describeListenerAttributes),
		"ModifyListenerAttributes":       handle((*session).modifyListenerAttributes),
		"DescribeListenerCertificates":   handle((*session).describeListenerCertificates),
		"AddListenerCertificates":        handle((*session).addListenerCertificates),
		"RemoveListenerCertificates":     handle((*session).removeListenerCertificates),
		"RegisterTargets":                handle((*session).registerTargets),
		"DeregisterTargets":              handle((*session).deregisterTargets),
		"DescribeTargetHealth":           handle((*session).describeTargetHealth),
		"DescribeAccountLimits":          handle((*session).describeAccountLimits),
		"DescribeTags":                   handle((*session).describeTags),
		"AddTags":                        handle((*session).addTags),
		"RemoveTags":                     handle((*session).removeTags),
	},
}

var ec2Service = &service{
	dialect:       query.EC2,
	iamPrefix:     "ec2:",
	tagAction:     "CreateTags",
	buckets:       Buckets.forEC2,
	malformedCode: "InvalidParameterValue",
	deniedCode:    "UnauthorizedOperation",
	throttled:     apiError{Status: http.StatusServiceUnavailable, Code: "RequestLimitExceeded", Message: "Request limit exceeded."},
	actions: map[string]handler{
		"DescribeInstances":                             handle((*session).describeInstances),
		"DescribeInstanceTopology":                      handle((*session).describeInstanceTopology),
		"DescribeSubnets":                               handle((*session).describeSubnets),
		"DescribeRouteTables":                           handle((*session).describeRouteTables),
		"DescribeVpcs":                                  handle((*session).describeVPCs),
		"DescribeAvailabilityZones":                     handle((*session).describeAvailabilityZones),
		"DescribeNetworkInterfaces":                     handle((*session).describeNetworkInterfaces),
		"ModifyNetworkInterfaceAttribute":               handle((*session).modifyNetworkInterfaceAttribute),
		"DescribeSecurityGroups":                        handle((*session).describeSecurityGroups),
		"CreateSecurityGroup":                           handle((*session).createSecurityGroup),
		"DeleteSecurityGroup":                           handle((*session).deleteSecurityGroup),
		"AuthorizeSecurityGroupIngress":                 handle((*session).authorizeSecurityGroupIngress),
		"AuthorizeSecurityGroupEgress":                  handle((*session).authorizeSecurityGroupEgress),
		"RevokeSecurityGroupIngress":                    handle((*session).revokeSecurityGroupIngress),
		"RevokeSecurityGroupEgress":                     handle((*session).revokeSecurityGroupEgress),
		"CreateTags":                                    handle((*session).createTags),
		"DeleteTags":                                    handle((*session).deleteTags),
		"CreateVpcEndpointServiceConfiguration":         handle((*session).createEndpointService),
		"ModifyVpcEndpointServiceConfiguration":         handle((*session).modifyEndpointService),
		"DeleteVpcEndpointServiceConfigurations":        handle((*session).deleteEndpointServices),
		"DescribeVpcEndpointServiceConfigurations":      handle((*session).describeEndpointServices),
		"DescribeVpcEndpointServicePermissions":         handle((*session).describeEndpointPermissions),
		"ModifyVpcEndpointServicePermissions":           handle((*session).modifyEndpointPermissions),
		"StartVpcEndpointServicePrivateDnsVerification": handle((*session).verifyDNSName),
		"DescribeVpcEndpointConnections":                handle((*session).describeEndpointConnections),
		"AcceptVpcEndpointConnections":                  handle((*session).acceptEndpointConnections),
		"RejectVpcEndpointConnections":                  handle((*session).rejectEndpointConnections),

		"DescribeAccountAttributes":     onlyDryRun,
		"DescribeAddresses":             onlyDryRun,
		"DescribeInternetGateways":      onlyDryRun,
		"DescribeVpcPeeringConnections": onlyDryRun,
		"GetSecurityGroupsForVpc":       onlyDryRun,
	},
}

var stsService = &service{
	dialect:       query.Standard,
	malformedCode: "ValidationError",
	deniedCode:    "AccessDenied",
	throttled:     standardThrottling,
	actions: map[string]handler{
		"AssumeRole":        handle((*session).assumeRole),
		webIdentityAction:   handle((*session).assumeRoleWithWebIdentity),
		"GetCallerIdentity": handle((*session).getCallerIdentity),
	},
}
