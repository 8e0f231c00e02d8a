package api

import (
	"cmp"
	"context"
	"net/netip"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
)

const (
	// subnetsFreshFor is shorter than a retry's longest wait, so a retagged subnet is soon seen.
	subnetsFreshFor       = 20 * time.Second
	routeTablePage  int32 = 100
)

func (a *Account) listZones(ctx context.Context) (map[string]ec2types.AvailabilityZone, error) {
	out, err := Call(ctx, a.EC2.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	return ByID(out.AvailabilityZones, func(zone ec2types.AvailabilityZone) string { return sdk.ToString(zone.ZoneName) }), nil
}

func (a *Account) listSubnets(ctx context.Context) ([]resource.Subnet, error) {
	var all calls.Listing[ec2types.Subnet]
	var zones map[string]ec2types.AvailabilityZone
	var routesOf func(string) resource.Routes
	var listErr, zonesErr, routesErr error
	calls.Together(ctx,
		func() {
			all, listErr = ListAll(ctx, ec2.NewDescribeSubnetsPaginator(a.EC2, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{Filter("vpc-id", a.VPC)}}),
				func(out *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return out.Subnets })
		},
		func() { zones, zonesErr = a.Zones.Get(ctx) },
		func() { routesOf, routesErr = a.readRoutes(ctx) })
	if err := cmp.Or(listErr, zonesErr, routesErr); err != nil {
		return nil, err
	}

	subnets := make([]resource.Subnet, len(all.Items))
	for i, item := range all.Items {
		s := resource.Subnet{ID: *item.SubnetId, Zone: sdk.ToString(item.AvailabilityZone), Tags: resource.EC2Tags(item.Tags), Free: sdk.ToInt32(item.AvailableIpAddressCount)}
		s.IPv4, _ = netip.ParsePrefix(sdk.ToString(item.CidrBlock)) // An IPv6-only subnet has none.
		for _, block := range item.Ipv6CidrBlockAssociationSet {
			if block.Ipv6CidrBlockState == nil || block.Ipv6CidrBlockState.State == ec2types.SubnetCidrBlockStateCodeAssociated {
				s.IPv6, _ = netip.ParsePrefix(sdk.ToString(block.Ipv6CidrBlock))
			}
		}
		s.Routes, s.Constrained = routesOf(s.ID), zones[s.Zone].State == ec2types.AvailabilityZoneStateConstrained
		s.Regular = sdk.ToString(item.OutpostArn) == "" && cmp.Or(sdk.ToString(zones[s.Zone].ZoneType), "availability-zone") == "availability-zone"
		subnets[i] = s
	}
	return subnets, nil
}

// readRoutes gives each subnet the routes of its own table, or else of the VPC's main one.
func (a *Account) readRoutes(ctx context.Context) (routesOf func(subnetID string) resource.Routes, _ error) {
	tables, err := ListAll(ctx, ec2.NewDescribeRouteTablesPaginator(a.EC2, &ec2.DescribeRouteTablesInput{Filters: []ec2types.Filter{Filter("vpc-id", a.VPC)}, MaxResults: new(routeTablePage)}),
		func(out *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return out.RouteTables })
	var main resource.Routes
	own := map[string]resource.Routes{}
	for _, table := range tables.Items {
		routes := resource.Routes{ToInstances: map[string][]netip.Prefix{}}
		for _, route := range table.Routes {
			routes.Public = routes.Public || strings.HasPrefix(sdk.ToString(route.GatewayId), "igw")
			if destination, err := netip.ParsePrefix(sdk.ToString(cmp.Or(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock))); err == nil && route.InstanceId != nil {
				routes.ToInstances[*route.InstanceId] = append(routes.ToInstances[*route.InstanceId], destination)
			}
		}
		for _, association := range table.Associations {
			if sdk.ToBool(association.Main) {
				main = routes
			} else {
				own[sdk.ToString(association.SubnetId)] = routes
			}
		}
	}
	return func(subnetID string) resource.Routes {
		if routes, associated := own[subnetID]; associated {
			return routes
		}
		return main
	}, err
}

// rangesOf returns a VPC's address ranges.
func (c *Client) rangesOf(ctx context.Context, vpc string) ([]netip.Prefix, error) {
	out, err := Call(ctx, c.EC2.DescribeVpcs, &ec2.DescribeVpcsInput{VpcIds: []string{vpc}})
	if err != nil {
		return nil, err
	}
	var ranges []netip.Prefix
	add := func(text *string, state *ec2types.VpcCidrBlockState) {
		if prefix, err := netip.ParsePrefix(sdk.ToString(text)); err == nil && (state == nil || state.State == ec2types.VpcCidrBlockStateCodeAssociated) {
			ranges = append(ranges, prefix)
		}
	}
	for _, found := range out.Vpcs {
		for _, block := range found.CidrBlockAssociationSet {
			add(block.CidrBlock, block.CidrBlockState)
		}
		for _, block := range found.Ipv6CidrBlockAssociationSet {
			add(block.Ipv6CidrBlock, block.Ipv6CidrBlockState)
		}
	}
	return ranges, nil
}
