package aws

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	// subnetsFreshFor is shorter than a retry's longest wait, so a retagged subnet is soon seen.
	subnetsFreshFor = 20 * time.Second
	// leastFreeAddresses is what AWS wants of a load balancer's subnet.
	leastFreeAddresses       = 8
	routeTablePage     int32 = 100
)

type subnet struct {
	id, zone   string
	ipv4, ipv6 netip.Prefix
	tags       tags
	free       int32
	public     bool
	// regular is false in Local Zones, Wavelength Zones and on Outposts.
	regular bool
}

func (a *account) listZones(ctx context.Context) (map[string]ec2types.AvailabilityZone, error) {
	out, err := call(ctx, a.client, a.ec2.DescribeAvailabilityZones, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	return byID(out.AvailabilityZones, func(zone ec2types.AvailabilityZone) string { return sdk.ToString(zone.ZoneName) }), nil
}

func (a *account) listSubnets(ctx context.Context) ([]subnet, error) {
	all, err := listAll(func(token *string) ([]ec2types.Subnet, *string, error) {
		out, err := call(ctx, a.client, a.ec2.DescribeSubnets, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{filter("vpc-id", a.vpc)}, NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		return out.Subnets, out.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	zones, err := a.zones.Get(ctx)
	if err != nil {
		return nil, err
	}
	isPublic, err := a.readRoutes(ctx)
	if err != nil {
		return nil, err
	}

	subnets := make([]subnet, len(all.Items))
	for i, item := range all.Items {
		s := subnet{id: *item.SubnetId, zone: sdk.ToString(item.AvailabilityZone), tags: ec2Tags(item.Tags), free: sdk.ToInt32(item.AvailableIpAddressCount)}
		s.ipv4, _ = netip.ParsePrefix(sdk.ToString(item.CidrBlock)) // An IPv6-only subnet has none.
		for _, block := range item.Ipv6CidrBlockAssociationSet {
			if block.Ipv6CidrBlockState == nil || block.Ipv6CidrBlockState.State == ec2types.SubnetCidrBlockStateCodeAssociated {
				s.ipv6, _ = netip.ParsePrefix(sdk.ToString(block.Ipv6CidrBlock))
			}
		}
		s.public = isPublic(s.id)
		s.regular = sdk.ToString(item.OutpostArn) == "" && cmp.Or(sdk.ToString(zones[s.zone].ZoneType), "availability-zone") == "availability-zone"
		subnets[i] = s
	}
	return subnets, nil
}

// readRoutes tells which subnets route to an internet gateway, by their own
// table or else the VPC's main one.
func (a *account) readRoutes(ctx context.Context) (isPublic func(subnetID string) bool, _ error) {
	tables, err := listAll(func(token *string) ([]ec2types.RouteTable, *string, error) {
		out, err := call(ctx, a.client, a.ec2.DescribeRouteTables,
			&ec2.DescribeRouteTablesInput{Filters: []ec2types.Filter{filter("vpc-id", a.vpc)}, MaxResults: new(routeTablePage), NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		return out.RouteTables, out.NextToken, nil
	})
	own, main := map[string]bool{}, false
	for _, table := range tables.Items {
		public := slices.ContainsFunc(table.Routes, func(route ec2types.Route) bool { return strings.HasPrefix(sdk.ToString(route.GatewayId), "igw") })
		for _, association := range table.Associations {
			if sdk.ToBool(association.Main) {
				main = public
			} else {
				own[sdk.ToString(association.SubnetId)] = public
			}
		}
	}
	return func(subnetID string) bool {
		public, associated := own[subnetID]
		return public || !associated && main
	}, err
}

// rangesOf returns a VPC's address ranges.
func (c *client) rangesOf(ctx context.Context, vpc string) ([]netip.Prefix, error) {
	out, err := call(ctx, c, c.ec2.DescribeVpcs, &ec2.DescribeVpcsInput{VpcIds: []string{vpc}})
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
