package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

type instances struct{ *Provider }

// InstanceExists returns false only if the cloud says that the machine is gone, since false deletes the node.
func (i instances) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	_, err := i.machines.Machine(ctx, node)
	if errors.Is(err, machines.ErrGone) {
		// A machine that only had the node's name may never have been its own.
		return node.Spec.ProviderID == "", nil
	}
	return true, unlessNotOurs(node, err)
}

func (i instances) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	machine, err := i.machines.Machine(ctx, node)
	return machine.Stopped, unlessNotOurs(node, err)
}

func (i instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if model.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider) {
		ctx = calls.WithPriority(ctx, calls.Urgent) // The node is to become a target.
	}
	machine, err := i.machines.Machine(ctx, node)
	if errors.Is(err, machines.ErrUnmatched) && model.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider) {
		i.events.Emit(node, v1.EventTypeWarning, model.MachineNotFound, "Cannot initialize the node: "+err.Error()+". Until it is initialized, it gets no traffic from load balancers. Give its kubelet --provider-id")
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", node.Name, err)
	}
	if !slices.ContainsFunc(machine.Addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP }) {
		return nil, fmt.Errorf("node %s: machine %s has no private address", node.Name, machine.ID)
	}
	labels, err := i.machines.Labels(ctx, node, machine)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", node.Name, err)
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:       cmp.Or(node.Spec.ProviderID, machine.ProviderID),
		InstanceType:     machine.Type,
		NodeAddresses:    slices.Clone(machine.Addresses),
		Region:           machine.Region,
		Zone:             machine.Zone,
		AdditionalLabels: labels,
	}, nil
}

// unlessNotOurs leaves nodes that match no machine of this cloud as they are.
func unlessNotOurs(node *v1.Node, err error) error {
	if err == nil || errors.Is(err, machines.ErrForeign) || errors.Is(err, machines.ErrUnmatched) {
		return nil
	}
	return fmt.Errorf("node %s: %w", node.Name, err)
}
