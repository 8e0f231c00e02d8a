package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// Guards returns security groups with their rules in both directions. The controller has no use
// for outbound rules, so this bypasses its cache. A snapshot lists the VPC's groups once.
func (a *Account) Guards(ctx context.Context, ids []string) (guards trace.Firewalls, _ error) {
	if len(ids) == 0 {
		return nil, nil
	}
	all, err := calls.Once(ctx, "security groups in both directions", func() (map[string]trace.Firewall, error) {
		input := &ec2.DescribeSecurityGroupsInput{Filters: []ec2types.Filter{Filter("vpc-id", a.VPC)}, MaxResults: new(ec2Page)}
		listed, err := ListAll(ctx, ec2.NewDescribeSecurityGroupsPaginator(a.EC2, input),
			func(out *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return out.SecurityGroups })
		found := map[string]trace.Firewall{}
		for _, item := range listed.Items {
			found[*item.GroupId] = trace.Firewall{
				Kind: "security group", Name: *item.GroupId,
				Allow: slices.Concat(a.rulesIn(item.IpPermissions, false), a.rulesIn(item.IpPermissionsEgress, true)),
			}
		}
		return found, err
	})
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		guard, found := all[id]
		if !found {
			return nil, fmt.Errorf("security group %s is not visible in %s", id, a.VPC)
		}
		guards = append(guards, guard)
	}
	return guards, nil
}

func (a *Account) rulesIn(permissions []ec2types.IpPermission, outbound bool) (rules []model.Rule) {
	for _, entry := range a.SecurityGroupOf(ec2types.SecurityGroup{GroupId: new(""), IpPermissions: permissions}).Entries {
		// A rule for port 0 alone must not pass for one without ports.
		if entry.Outbound = outbound; entry.Protocol == model.AllProtocols || entry.Ports != (model.Ports{}) {
			rules = append(rules, entry.Rule)
		}
	}
	return rules
}
