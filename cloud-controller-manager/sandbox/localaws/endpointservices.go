package localaws

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const anyPrincipal = "*"

var (
	endpointServiceKind = ec2Kind{"vpce-svc-", "VPC endpoint service", "InvalidVpcEndpointServiceId.NotFound", "InvalidVpcEndpointServiceId.Malformed", 1000, false}
	// principalARN has no path.
	principalARN = regexp.MustCompile(`^arn:aws:iam::(\d{12}):(root|(user|role)/[\w+=,.@-]+)$`)
)

// endpointService offers Network Load Balancers to other VPCs through PrivateLink.
type endpointService struct {
	resource
	loadBalancers      []*loadBalancer
	acceptanceRequired bool
	families           []string
	principals         []string
	// request is the one that made it, with its client token.
	request ec2.CreateVpcEndpointServiceConfigurationInput
	deleted bool

	dnsName string
	// proof is the TXT record that shows the name's domain to be the owner's.
	proof struct {
		label, value string
		verified     bool
	}
}

func (e *endpointService) name() string { return "com.amazonaws.vpce." + Region + "." + e.id }

func (s *session) findEndpointService(id *string) (*endpointService, error) {
	return findEC2(s, &s.endpointServices, endpointServiceKind, aws.ToString(id))
}

func (a *account) endpointServiceOf(lb *loadBalancer) *endpointService {
	return lists.First(a.endpointServices.rows, func(e *endpointService) bool { return slices.Contains(e.loadBalancers, lb) })
}

// freeLoadBalancers finds those that a service is to gain. Unconfirmed [endpoint-service-second]: the code for one that
// has a service. Unconfirmed [no check: it is ready too soon to tell]: that one which is provisioning is refused.
func (s *session) freeLoadBalancers(arns []string) ([]*loadBalancer, error) {
	return resolve(arns, func(arn string) (*loadBalancer, error) {
		switch lb := s.loadBalancers.byID[arn]; {
		case lb == nil || !lb.isNetwork():
			return nil, refuse("InvalidParameter", "'%s' is not a Network Load Balancer", arn)
		case !lb.active:
			return nil, refuse("InvalidParameter", "The load balancer '%s' is not active", arn)
		case s.endpointServiceOf(lb) != nil:
			return nil, refuse("InvalidParameter", "The load balancer '%s' is already associated with another service", arn)
		default:
			return lb, nil
		}
	})
}

func checkServiceFamilies(families []string, loadBalancers []*loadBalancer) error {
	switch {
	case len(families) == 0 || len(lists.Without(lists.Without(families, "ipv4"), "ipv6")) > 0:
		return invalidParameter("The supported IP address types must be ipv4, ipv6 or both")
	case slices.Contains(families, "ipv6") && slices.ContainsFunc(loadBalancers, func(lb *loadBalancer) bool { return !lb.families.dualstack }):
		return refuse("InvalidParameter", "IPv6 needs load balancers of the type dualstack")
	}
	return nil
}

func (s *session) createEndpointService(in *ec2.CreateVpcEndpointServiceConfigurationInput) (*ec2.CreateVpcEndpointServiceConfigurationOutput, error) {
	e := s.serviceTokens[aws.ToString(in.ClientToken)]
	if e != nil && !reflect.DeepEqual(e.request, *in) {
		return nil, refuse("IdempotentParameterMismatch", "The client token was used with other parameters")
	}
	if e == nil {
		e = &endpointService{acceptanceRequired: valueOr(in.AcceptanceRequired, true), families: in.SupportedIpAddressTypes, request: *in}
		if len(e.families) == 0 {
			e.families = one("ipv4")
		}
		if len(in.NetworkLoadBalancerArns) == 0 {
			return nil, refuse("MissingParameter", "The request must contain a load balancer")
		}
		var tagErr, err error
		e.tags, tagErr = specifiedTags(in.TagSpecifications, ec2types.ResourceTypeVpcEndpointService)
		e.loadBalancers, err = s.freeLoadBalancers(in.NetworkLoadBalancerArns)
		if err = cmp.Or(tagErr, err, checkServiceFamilies(e.families, e.loadBalancers)); err != nil {
			return nil, err
		}
		e.id = s.ids.ec2("vpce-svc")
		s.setDNSName(e, aws.ToString(in.PrivateDnsName))
		s.endpointServices.add(e)
		if s.hideAtFirst(e); in.ClientToken != nil {
			s.serviceTokens[*in.ClientToken] = e
		}
	}
	return &ec2.CreateVpcEndpointServiceConfigurationOutput{ClientToken: in.ClientToken, ServiceConfiguration: new(e.describe())}, nil
}

// setDNSName needs a new proof for another name.
func (a *account) setDNSName(e *endpointService, name string) {
	if name != e.dnsName {
		e.dnsName, e.proof.label, e.proof.value, e.proof.verified = name, "_"+a.ids.hex(20), "vpce:"+a.ids.hex(20), false
	}
}

// modifyEndpointService changes all or nothing. Unconfirmed [no check: it takes a consumer]: a service without
// connections can lose its last load balancer, and a family that a connection uses cannot go.
func (s *session) modifyEndpointService(in *ec2.ModifyVpcEndpointServiceConfigurationInput) (*ec2.ModifyVpcEndpointServiceConfigurationOutput, error) {
	e, err := s.findEndpointService(in.ServiceId)
	if err != nil {
		return nil, err
	}
	added, err := s.freeLoadBalancers(in.AddNetworkLoadBalancerArns)
	loadBalancers := append(lists.Where(e.loadBalancers, func(lb *loadBalancer) bool { return !slices.Contains(in.RemoveNetworkLoadBalancerArns, lb.id) }), added...)
	families := lists.Where(lists.Distinct(slices.Concat(e.families, in.AddSupportedIpAddressTypes)), func(family string) bool {
		return !slices.Contains(in.RemoveSupportedIpAddressTypes, family)
	})
	if err = cmp.Or(err, checkServiceFamilies(families, loadBalancers)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.connectionsOf(e), func(c *endpoint) bool {
		return len(in.RemoveNetworkLoadBalancerArns) > 0 || !slices.Contains(families, c.family())
	}) {
		return nil, hasConnections(e)
	}
	e.loadBalancers, e.families, e.acceptanceRequired = loadBalancers, families, valueOr(in.AcceptanceRequired, e.acceptanceRequired)
	if s.setDNSName(e, valueOr(in.PrivateDnsName, e.dnsName)); aws.ToBool(in.RemovePrivateDnsName) {
		s.setDNSName(e, "")
	}
	return &ec2.ModifyVpcEndpointServiceConfigurationOutput{Return: new(true)}, nil
}

func hasConnections(e *endpointService) error {
	return refuse("ExistingVpcEndpointConnections", "The service '%s' has VPC endpoint connections", e.id)
}

// deleteEndpointServices answers 200 even for those that it cannot delete.
func (s *session) deleteEndpointServices(in *ec2.DeleteVpcEndpointServiceConfigurationsInput) (*ec2.DeleteVpcEndpointServiceConfigurationsOutput, error) {
	return &ec2.DeleteVpcEndpointServiceConfigurationsOutput{Unsuccessful: unsuccessful(in.ServiceIds, func(id string) error {
		e, err := s.findEndpointService(&id)
		if err != nil {
			return err
		}
		if len(s.connectionsOf(e)) > 0 {
			return hasConnections(e)
		}
		e.deleted = true
		s.endpointServices.remove(e)
		return nil
	})}, nil
}

var endpointServiceFilters = filterSet[*endpointService]{
	"service-id":   func(e *endpointService) []string { return one(e.id) },
	"service-name": func(e *endpointService) []string { return one(e.name()) },
}

func (s *session) describeEndpointServices(in *ec2.DescribeVpcEndpointServiceConfigurationsInput) (*ec2.DescribeVpcEndpointServiceConfigurationsOutput, error) {
	found, next, err := describeEC2(s, &s.endpointServices, endpointServiceKind, endpointServiceFilters, ec2Query{in.ServiceIds, in.Filters, in.MaxResults, in.NextToken})
	return &ec2.DescribeVpcEndpointServiceConfigurationsOutput{ServiceConfigurations: lists.Map(found, (*endpointService).describe), NextToken: next}, err
}

func (e *endpointService) describe() ec2types.ServiceConfiguration {
	out := ec2types.ServiceConfiguration{
		ServiceId: new(e.id), ServiceName: new(e.name()), ServiceState: ec2types.ServiceStateAvailable, AcceptanceRequired: new(e.acceptanceRequired),
		NetworkLoadBalancerArns: ids(e.loadBalancers), PrivateDnsName: optional(e.dnsName), Tags: e.tags.forEC2(),
		SupportedIpAddressTypes:     lists.Map(e.families, func(f string) ec2types.ServiceConnectivityType { return ec2types.ServiceConnectivityType(f) }),
		PrivateDnsNameConfiguration: &ec2types.PrivateDnsNameConfiguration{},
	}
	if e.deleted {
		out.ServiceState = ec2types.ServiceStateDeleted
	}
	if e.dnsName != "" {
		out.PrivateDnsNameConfiguration = &ec2types.PrivateDnsNameConfiguration{
			Name: new(e.proof.label), Type: new("TXT"), Value: new(e.proof.value), State: ec2types.DnsNameStatePendingVerification,
		}
	}
	if e.proof.verified {
		out.PrivateDnsNameConfiguration.State = ec2types.DnsNameStateVerified
	}
	return out
}

func (s *session) describeEndpointPermissions(in *ec2.DescribeVpcEndpointServicePermissionsInput) (*ec2.DescribeVpcEndpointServicePermissionsOutput, error) {
	e, err := s.findEndpointService(in.ServiceId)
	if err != nil {
		return nil, err
	}
	principals, next, err := ec2Page(e.principals, in.NextToken, int(valueOr(in.MaxResults, endpointServiceKind.largestPage)))
	return &ec2.DescribeVpcEndpointServicePermissionsOutput{NextToken: next, AllowedPrincipals: lists.Map(principals, func(principal string) ec2types.AllowedPrincipal {
		return ec2types.AllowedPrincipal{Principal: &principal, ServiceId: new(e.id)}
	})}, err
}

// modifyEndpointPermissions leaves the connections that exist.
func (s *session) modifyEndpointPermissions(in *ec2.ModifyVpcEndpointServicePermissionsInput) (*ec2.ModifyVpcEndpointServicePermissionsOutput, error) {
	e, err := s.findEndpointService(in.ServiceId)
	if err != nil {
		return nil, err
	}
	for _, principal := range in.AddAllowedPrincipals {
		if principal != anyPrincipal && !principalARN.MatchString(principal) {
			return nil, refuse("InvalidPrincipal", "Invalid Principal: '%s'", principal)
		}
	}
	e.principals = lists.Where(lists.Distinct(slices.Concat(e.principals, in.AddAllowedPrincipals)), func(principal string) bool {
		return !slices.Contains(in.RemoveAllowedPrincipals, principal)
	})
	return &ec2.ModifyVpcEndpointServicePermissionsOutput{ReturnValue: new(true)}, nil
}

// PublishTXT puts a record in the public DNS, where the verification of a private DNS name looks.
func (c *Cloud) PublishTXT(name, value string) {
	a := c.account.lock()
	defer a.unlock()
	a.txtRecords[strings.ToLower(name)] = value
}

// verifyDNSName is the only time that the record is looked for. Unconfirmed [no check: it takes a domain]: whether AWS also looks by itself.
func (s *session) verifyDNSName(in *ec2.StartVpcEndpointServicePrivateDnsVerificationInput) (*ec2.StartVpcEndpointServicePrivateDnsVerificationOutput, error) {
	e, err := s.findEndpointService(in.ServiceId)
	if err != nil {
		return nil, err
	}
	if e.dnsName == "" {
		return nil, refuse("InvalidParameter", "The service '%s' has no private DNS name", e.id)
	}
	e.proof.verified = s.txtRecords[e.proof.label+"."+strings.TrimPrefix(e.dnsName, "*.")] == e.proof.value
	return &ec2.StartVpcEndpointServicePrivateDnsVerificationOutput{ReturnValue: new(true)}, nil
}

// checkServiceAllows refuses a move that would take from an endpoint service what it needs. Unconfirmed [no check: it
// takes a consumer]: the codes, and that only a service with connections keeps a subnet.
func (a *account) checkServiceAllows(lb *loadBalancer, placements []placement, families addressFamilies) error {
	e := a.endpointServiceOf(lb)
	leaves := func(node *networkInterface) bool {
		return !slices.ContainsFunc(placements, func(p placement) bool { return p.subnet == node.subnet })
	}
	switch {
	case e == nil:
	case slices.Contains(e.families, "ipv6") && !families.dualstack:
		return misconfigured("The load balancer's endpoint service supports IPv6")
	case len(a.connectionsOf(e)) > 0 && slices.ContainsFunc(lb.nodes, leaves):
		return misconfigured("A subnet cannot be removed from a load balancer that has active VPC endpoint associations")
	}
	return nil
}
