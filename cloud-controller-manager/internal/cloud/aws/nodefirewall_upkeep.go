package aws

import (
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// Upkeep puts the group on its instance alone or, once it has no rules, deletes it.
func (n *nodeFirewall) Upkeep(ctx context.Context) (done []string, _ error) {
	if n.id == "" {
		return nil, nil
	}
	var home string
	if len(n.entries) > 0 {
		if len(n.defaultEgress) > 0 {
			done = append(done, "remove the allow-all outbound rule from security group "+n.id)
		}
		if err := n.prepare(ctx); err != nil {
			return nil, err
		}
		var err error
		if home, err = n.homeInterface(ctx); err != nil {
			return nil, err
		}
	}
	attached, err := n.findInterfaces(ctx, filter("group-id", n.id))
	if err != nil {
		return nil, err
	}
	isHome := func(eni ec2types.NetworkInterface) bool { return sdk.ToString(eni.NetworkInterfaceId) == home }
	if home != "" && !slices.ContainsFunc(attached, isHome) {
		if err := n.setAttached(ctx, home, true); err != nil {
			return nil, err
		}
		done = append(done, fmt.Sprintf("attach security group %s to %s", n.id, home))
	}
	for _, eni := range slices.DeleteFunc(attached, isHome) {
		if err := n.setAttached(ctx, *eni.NetworkInterfaceId, false); err != nil {
			return done, err
		}
		done = append(done, fmt.Sprintf("detach security group %s from %s", n.id, *eni.NetworkInterfaceId))
	}
	if len(n.entries) > 0 {
		return done, nil
	}

	if err := calls.Ignore(write(ctx, n.client, n.ec2.DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{GroupId: &n.id}), calls.NotFound); err != nil {
		return done, err
	}
	n.forgetGroups(n.id)
	done, n.id = append(done, "delete security group "+n.id), ""
	return done, nil
}

// homeInterface is the first with a public address, or else the primary one.
func (n *nodeFirewall) homeInterface(ctx context.Context) (string, error) {
	instance, err := n.instanceReader.get(ctx, n.instance)
	if err != nil {
		return "", err
	}
	interfaces := interfacesOf(instance)
	if len(interfaces) == 0 {
		return "", fmt.Errorf("instance %s has no network interface", n.instance)
	}
	public := slices.IndexFunc(interfaces, func(eni ec2types.InstanceNetworkInterface) bool {
		return eni.Association != nil && sdk.ToString(eni.Association.PublicIp) != ""
	})
	return sdk.ToString(interfaces[max(public, 0)].NetworkInterfaceId), nil
}

// setAttached reads the interface just before it writes: AWS takes only the whole
// list of groups, and has no conditional write.
func (n *nodeFirewall) setAttached(ctx context.Context, interfaceID string, attached bool) error {
	return n.onceVisible(ctx, func() error {
		current, err := n.findInterfaces(ctx, filter("network-interface-id", interfaceID))
		if err == nil && len(current) == 0 && attached {
			err = fmt.Errorf("network interface %s does not exist", interfaceID)
		}
		if err != nil || len(current) == 0 {
			return err
		}
		groups := slices.DeleteFunc(groupIDs(current[0].Groups), func(id string) bool { return id == n.id })
		if attached {
			groups = append(groups, n.id)
		} else if len(groups) == 0 {
			return fmt.Errorf("security group %s is the last one on %s; attach another first", n.id, interfaceID)
		}
		return write(ctx, n.client, n.ec2.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &interfaceID, Groups: groups})
	}, n.id)
}
