package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const ec2Page int32 = 1000

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// filter matches the values literally.
func filter(name string, values ...string) ec2types.Filter {
	f := ec2types.Filter{Name: &name}
	for _, value := range values {
		f.Values = append(f.Values, wildcards.Replace(value))
	}
	return f
}

// findInstances leaves out terminated ones.
func (a *account) findInstances(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Instance, error) {
	all, err := listAll(func(token *string) (instances []ec2types.Instance, _ *string, _ error) {
		out, err := call(ctx, a.client, a.ec2.DescribeInstances, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(ec2Page), NextToken: token})
		if err != nil {
			return nil, nil, err
		}
		for _, reservation := range out.Reservations {
			instances = append(instances, reservation.Instances...)
		}
		return instances, out.NextToken, nil
	})
	instances := slices.DeleteFunc(all.Items, func(i ec2types.Instance) bool { return stateOf(i) == ec2types.InstanceStateNameTerminated })
	for _, instance := range instances {
		var groups []string
		if interfaces := interfacesOf(instance); len(interfaces) > 0 {
			groups = groupIDs(interfaces[0].Groups)
		}
		a.memory.interfaceGroups.Set(*instance.InstanceId, groups)
	}
	return instances, err
}

// describeInstances filters, since one unknown ID among InstanceIds fails the call.
func (a *account) describeInstances(ctx context.Context, ids []string) (map[string]ec2types.Instance, error) {
	instances, err := a.findInstances(ctx, filter("instance-id", ids...))
	return byID(instances, func(i ec2types.Instance) string { return *i.InstanceId }), err
}

func stateOf(instance ec2types.Instance) ec2types.InstanceStateName {
	if instance.State == nil {
		return ""
	}
	return instance.State.Name
}

// interfacesOf returns the interfaces in use, the primary one first.
func interfacesOf(instance ec2types.Instance) []ec2types.InstanceNetworkInterface {
	interfaces := slices.DeleteFunc(slices.Clone(instance.NetworkInterfaces), func(i ec2types.InstanceNetworkInterface) bool {
		return i.Status != ec2types.NetworkInterfaceStatusInUse || i.Attachment == nil
	})
	slices.SortStableFunc(interfaces, func(a, b ec2types.InstanceNetworkInterface) int {
		return cmp.Compare(sdk.ToInt32(a.Attachment.DeviceIndex), sdk.ToInt32(b.Attachment.DeviceIndex))
	})
	return interfaces
}

func groupIDs(groups []ec2types.GroupIdentifier) []string {
	ids := make([]string, len(groups))
	for i, group := range groups {
		ids[i] = sdk.ToString(group.GroupId)
	}
	return ids
}
