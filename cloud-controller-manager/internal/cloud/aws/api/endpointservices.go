package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
)

// EndpointServices returns all that exist in the region. No filter finds one by its load balancer.
func (a *Account) EndpointServices(ctx context.Context) ([]resource.EndpointService, error) {
	return calls.SearchAll(ctx, a.allEndpointServices.Do,
		func(s resource.EndpointService) bool {
			return !isAmong(ec2types.ServiceState(s.State), ec2types.ServiceStateDeleted)
		},
		func(s resource.EndpointService) string { return s.ID })
}

func (c *Client) listEndpointServices(ctx context.Context) (calls.Listing[resource.EndpointService], error) {
	pages := ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(c.EC2, &ec2.DescribeVpcEndpointServiceConfigurationsInput{MaxResults: new(ec2Page)})
	return ListAll(ctx, pages, func(out *ec2.DescribeVpcEndpointServiceConfigurationsOutput) (services []resource.EndpointService) {
		for _, s := range out.ServiceConfigurations {
			proof := cmp.Or(s.PrivateDnsNameConfiguration, &ec2types.PrivateDnsNameConfiguration{})
			services = append(services, resource.EndpointService{
				ID: sdk.ToString(s.ServiceId), Name: sdk.ToString(s.ServiceName), State: resource.EndpointServiceState(s.ServiceState), Tags: resource.EC2Tags(s.Tags),
				LoadBalancers: slices.Concat(s.NetworkLoadBalancerArns, s.GatewayLoadBalancerArns), AcceptsAll: !sdk.ToBool(s.AcceptanceRequired),
				IPv6: slices.Contains(s.SupportedIpAddressTypes, ec2types.ServiceConnectivityTypeIpv6), DNSName: strings.ToLower(sdk.ToString(s.PrivateDnsName)),
				Proof: resource.DomainProof{Label: sdk.ToString(proof.Name), Value: sdk.ToString(proof.Value), Verified: isAmong(proof.State, ec2types.DnsNameStateVerified)},
			})
		}
		return services
	})
}

// isAmong ignores letter case, in which EC2's replies differ from the SDK's constants.
func isAmong[T ~string](state T, states ...T) bool {
	return slices.ContainsFunc(states, func(other T) bool { return strings.EqualFold(string(state), string(other)) })
}

// Principals returns those that may connect to an endpoint service.
func (c *Client) Principals(ctx context.Context, service string) ([]string, error) {
	pages := ec2.NewDescribeVpcEndpointServicePermissionsPaginator(c.EC2, &ec2.DescribeVpcEndpointServicePermissionsInput{ServiceId: &service, MaxResults: new(ec2Page)})
	all, err := ListAll(ctx, pages, func(out *ec2.DescribeVpcEndpointServicePermissionsOutput) (principals []string) {
		for _, allowed := range out.AllowedPrincipals {
			principals = append(principals, sdk.ToString(allowed.Principal))
		}
		return principals
	})
	return all.Items, err
}

// Connections returns those of the endpoint services that have not ended.
func (c *Client) Connections(ctx context.Context, services ...string) (open []resource.Connection, _ error) {
	for chunk := range slices.Chunk(services, ec2Batch) {
		input := &ec2.DescribeVpcEndpointConnectionsInput{Filters: []ec2types.Filter{Filter("service-id", chunk...)}, MaxResults: new(ec2Page)}
		all, err := ListAll(ctx, ec2.NewDescribeVpcEndpointConnectionsPaginator(c.EC2, input),
			func(out *ec2.DescribeVpcEndpointConnectionsOutput) []ec2types.VpcEndpointConnection {
				return out.VpcEndpointConnections
			})
		if err != nil {
			return nil, err
		}
		for _, e := range all.Items {
			if !isAmong(e.VpcEndpointState, ec2types.StateRejected, ec2types.StateDeleting, ec2types.StateDeleted, ec2types.StateFailed, ec2types.StateExpired) {
				open = append(open, resource.Connection{
					Service: sdk.ToString(e.ServiceId), Endpoint: sdk.ToString(e.VpcEndpointId), Account: sdk.ToString(e.VpcEndpointOwner),
					Unaccepted: isAmong(e.VpcEndpointState, ec2types.StatePendingAcceptance), IPv6: isAmong(e.IpAddressType, ec2types.IpAddressTypeIpv6, ec2types.IpAddressTypeDualstack),
				})
			}
		}
	}
	return open, nil
}
