package api

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

type ec2Action[In, Out any] = func(context.Context, *In, ...func(*ec2.Options)) (*Out, error)

// EC2 has the actions that Fairlead uses. The SDK's client must be in no field and in no
// interface: the linker would then keep all of its actions, which are a third of the binary.
type EC2 struct {
	AuthorizeSecurityGroupEgress    ec2Action[ec2.AuthorizeSecurityGroupEgressInput, ec2.AuthorizeSecurityGroupEgressOutput]
	AuthorizeSecurityGroupIngress   ec2Action[ec2.AuthorizeSecurityGroupIngressInput, ec2.AuthorizeSecurityGroupIngressOutput]
	CreateSecurityGroup             ec2Action[ec2.CreateSecurityGroupInput, ec2.CreateSecurityGroupOutput]
	CreateTags                      ec2Action[ec2.CreateTagsInput, ec2.CreateTagsOutput]
	DeleteSecurityGroup             ec2Action[ec2.DeleteSecurityGroupInput, ec2.DeleteSecurityGroupOutput]
	DeleteTags                      ec2Action[ec2.DeleteTagsInput, ec2.DeleteTagsOutput]
	DescribeAccountAttributes       ec2Action[ec2.DescribeAccountAttributesInput, ec2.DescribeAccountAttributesOutput]
	DescribeAddresses               ec2Action[ec2.DescribeAddressesInput, ec2.DescribeAddressesOutput]
	DescribeAvailabilityZones       ec2Action[ec2.DescribeAvailabilityZonesInput, ec2.DescribeAvailabilityZonesOutput]
	DescribeInstanceTopology        ec2Action[ec2.DescribeInstanceTopologyInput, ec2.DescribeInstanceTopologyOutput]
	DescribeInternetGateways        ec2Action[ec2.DescribeInternetGatewaysInput, ec2.DescribeInternetGatewaysOutput]
	DescribeVpcPeeringConnections   ec2Action[ec2.DescribeVpcPeeringConnectionsInput, ec2.DescribeVpcPeeringConnectionsOutput]
	DescribeVpcs                    ec2Action[ec2.DescribeVpcsInput, ec2.DescribeVpcsOutput]
	GetSecurityGroupsForVpc         ec2Action[ec2.GetSecurityGroupsForVpcInput, ec2.GetSecurityGroupsForVpcOutput]
	ModifyNetworkInterfaceAttribute ec2Action[ec2.ModifyNetworkInterfaceAttributeInput, ec2.ModifyNetworkInterfaceAttributeOutput]
	RevokeSecurityGroupEgress       ec2Action[ec2.RevokeSecurityGroupEgressInput, ec2.RevokeSecurityGroupEgressOutput]
	RevokeSecurityGroupIngress      ec2Action[ec2.RevokeSecurityGroupIngressInput, ec2.RevokeSecurityGroupIngressOutput]

	CreateVpcEndpointServiceConfiguration         ec2Action[ec2.CreateVpcEndpointServiceConfigurationInput, ec2.CreateVpcEndpointServiceConfigurationOutput]
	DeleteVpcEndpointServiceConfigurations        ec2Action[ec2.DeleteVpcEndpointServiceConfigurationsInput, ec2.DeleteVpcEndpointServiceConfigurationsOutput]
	ModifyVpcEndpointServiceConfiguration         ec2Action[ec2.ModifyVpcEndpointServiceConfigurationInput, ec2.ModifyVpcEndpointServiceConfigurationOutput]
	ModifyVpcEndpointServicePermissions           ec2Action[ec2.ModifyVpcEndpointServicePermissionsInput, ec2.ModifyVpcEndpointServicePermissionsOutput]
	StartVpcEndpointServicePrivateDnsVerification ec2Action[ec2.StartVpcEndpointServicePrivateDnsVerificationInput, ec2.StartVpcEndpointServicePrivateDnsVerificationOutput] //nolint:revive // It is the SDK's name.

	// The SDK's paginators need these as methods.
	describeInstances         ec2Action[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	describeNetworkInterfaces ec2Action[ec2.DescribeNetworkInterfacesInput, ec2.DescribeNetworkInterfacesOutput]
	describeRouteTables       ec2Action[ec2.DescribeRouteTablesInput, ec2.DescribeRouteTablesOutput]
	describeSecurityGroups    ec2Action[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput]
	describeSubnets           ec2Action[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput]

	describeVpcEndpointConnections           ec2Action[ec2.DescribeVpcEndpointConnectionsInput, ec2.DescribeVpcEndpointConnectionsOutput]
	describeVpcEndpointServiceConfigurations ec2Action[ec2.DescribeVpcEndpointServiceConfigurationsInput, ec2.DescribeVpcEndpointServiceConfigurationsOutput]
	describeVpcEndpointServicePermissions    ec2Action[ec2.DescribeVpcEndpointServicePermissionsInput, ec2.DescribeVpcEndpointServicePermissionsOutput]
}

func newEC2(c *ec2.Client) *EC2 {
	return &EC2{
		AuthorizeSecurityGroupEgress:    c.AuthorizeSecurityGroupEgress,
		AuthorizeSecurityGroupIngress:   c.AuthorizeSecurityGroupIngress,
		CreateSecurityGroup:             c.CreateSecurityGroup,
		CreateTags:                      c.CreateTags,
		DeleteSecurityGroup:             c.DeleteSecurityGroup,
		DeleteTags:                      c.DeleteTags,
		DescribeAccountAttributes:       c.DescribeAccountAttributes,
		DescribeAddresses:               c.DescribeAddresses,
		DescribeAvailabilityZones:       c.DescribeAvailabilityZones,
		DescribeInstanceTopology:        c.DescribeInstanceTopology,
		DescribeInternetGateways:        c.DescribeInternetGateways,
		DescribeVpcPeeringConnections:   c.DescribeVpcPeeringConnections,
		DescribeVpcs:                    c.DescribeVpcs,
		GetSecurityGroupsForVpc:         c.GetSecurityGroupsForVpc,
		ModifyNetworkInterfaceAttribute: c.ModifyNetworkInterfaceAttribute,
		RevokeSecurityGroupEgress:       c.RevokeSecurityGroupEgress,
		RevokeSecurityGroupIngress:      c.RevokeSecurityGroupIngress,

		CreateVpcEndpointServiceConfiguration:         c.CreateVpcEndpointServiceConfiguration,
		DeleteVpcEndpointServiceConfigurations:        c.DeleteVpcEndpointServiceConfigurations,
		ModifyVpcEndpointServiceConfiguration:         c.ModifyVpcEndpointServiceConfiguration,
		ModifyVpcEndpointServicePermissions:           c.ModifyVpcEndpointServicePermissions,
		StartVpcEndpointServicePrivateDnsVerification: c.StartVpcEndpointServicePrivateDnsVerification,

		describeInstances:         c.DescribeInstances,
		describeNetworkInterfaces: c.DescribeNetworkInterfaces,
		describeRouteTables:       c.DescribeRouteTables,
		describeSecurityGroups:    c.DescribeSecurityGroups,
		describeSubnets:           c.DescribeSubnets,

		describeVpcEndpointConnections:           c.DescribeVpcEndpointConnections,
		describeVpcEndpointServiceConfigurations: c.DescribeVpcEndpointServiceConfigurations,
		describeVpcEndpointServicePermissions:    c.DescribeVpcEndpointServicePermissions,
	}
}

func (c *EC2) DescribeInstances(ctx context.Context, in *ec2.DescribeInstancesInput, options ...func(*ec2.Options)) (*ec2.DescribeInstancesOutput, error) {
	return c.describeInstances(ctx, in, options...)
}

func (c *EC2) DescribeNetworkInterfaces(ctx context.Context, in *ec2.DescribeNetworkInterfacesInput, options ...func(*ec2.Options)) (*ec2.DescribeNetworkInterfacesOutput, error) {
	return c.describeNetworkInterfaces(ctx, in, options...)
}

func (c *EC2) DescribeRouteTables(ctx context.Context, in *ec2.DescribeRouteTablesInput, options ...func(*ec2.Options)) (*ec2.DescribeRouteTablesOutput, error) {
	return c.describeRouteTables(ctx, in, options...)
}

func (c *EC2) DescribeSecurityGroups(ctx context.Context, in *ec2.DescribeSecurityGroupsInput, options ...func(*ec2.Options)) (*ec2.DescribeSecurityGroupsOutput, error) {
	return c.describeSecurityGroups(ctx, in, options...)
}

func (c *EC2) DescribeSubnets(ctx context.Context, in *ec2.DescribeSubnetsInput, options ...func(*ec2.Options)) (*ec2.DescribeSubnetsOutput, error) {
	return c.describeSubnets(ctx, in, options...)
}

func (c *EC2) DescribeVpcEndpointConnections(ctx context.Context, in *ec2.DescribeVpcEndpointConnectionsInput, options ...func(*ec2.Options)) (*ec2.DescribeVpcEndpointConnectionsOutput, error) {
	return c.describeVpcEndpointConnections(ctx, in, options...)
}

func (c *EC2) DescribeVpcEndpointServiceConfigurations(ctx context.Context, in *ec2.DescribeVpcEndpointServiceConfigurationsInput, options ...func(*ec2.Options)) (*ec2.DescribeVpcEndpointServiceConfigurationsOutput, error) {
	return c.describeVpcEndpointServiceConfigurations(ctx, in, options...)
}

func (c *EC2) DescribeVpcEndpointServicePermissions(ctx context.Context, in *ec2.DescribeVpcEndpointServicePermissionsInput, options ...func(*ec2.Options)) (*ec2.DescribeVpcEndpointServicePermissionsOutput, error) {
	return c.describeVpcEndpointServicePermissions(ctx, in, options...)
}
