package aws

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// Describe implements trace.Cloud.
func (a *account) Describe(ctx context.Context, id string, service *v1.Service) (trace.LoadBalancer, error) {
	if spec.KindOfID(id) == spec.KindClassic {
		return a.describeClassic(ctx, id, service)
	}
	return a.describeNLB(ctx, id, service)
}

// place adds what both kinds have: security groups, and subnets.
func (a *account) place(ctx context.Context, lb *trace.LoadBalancer, groups, subnetIDs []string) {
	lb.Firewalls, lb.Self.Names = model.ReadOf(a.Guards(ctx, groups)), groupPeers(groups)
	lb.VPC, lb.Unseen = a.VPCRanges, []string{"network ACLs", "routes between subnets"}
	all, err := a.Subnets.Get(ctx)
	subnets := slices.DeleteFunc(slices.Clone(all), func(s resource.Subnet) bool { return !slices.Contains(subnetIDs, s.ID) })
	if err != nil || len(subnets) < len(subnetIDs) {
		lb.Self.Ranges, lb.Unseen = a.VPCRanges, append(lb.Unseen, "the route to the internet")
		return
	}
	for _, subnet := range subnets {
		lb.Self.Ranges = append(lb.Self.Ranges, subnet.IPv4, subnet.IPv6)
		if !lb.Internal && !subnet.Public {
			lb.Unrouted = append(lb.Unrouted, subnet.ID)
		}
	}
	lb.Self.Ranges = slices.DeleteFunc(lb.Self.Ranges, func(prefix netip.Prefix) bool { return !prefix.IsValid() })
}

func groupPeers(ids []string) (peers []model.Peer) {
	for _, id := range ids {
		peers = append(peers, model.Peer{Kind: model.PeerSecurityGroup, ID: id})
	}
	return peers
}

func (a *account) guard(ctx context.Context, t *trace.Target, groups []string, err error) {
	if t.Firewalls.Err = err; err == nil {
		t.Firewalls, t.Names = model.ReadOf(a.Guards(ctx, groups)), groupPeers(groups)
	}
}

func idsOf(targets []trace.Target) []string {
	ids := make([]string, len(targets))
	for i, t := range targets {
		ids[i] = t.ID
	}
	return model.Unique(ids)
}

// guardInstances gives each target the address and the security groups of its instance's primary interface.
func (a *account) guardInstances(ctx context.Context, targets []trace.Target, ipv6 bool) {
	ids := idsOf(targets)
	instances, err := calls.Once(ctx, fmt.Sprint("described instances ", ids), func() (map[string]ec2types.Instance, error) {
		return a.InstanceReader.Some(ctx, ids...)
	})
	for i := range targets {
		t := &targets[i]
		instance, exists := instances[t.ID]
		address := instance.PrivateIpAddress
		if ipv6 {
			address = instance.Ipv6Address
		}
		if parsed, err := netip.ParseAddr(sdk.ToString(address)); err == nil {
			t.Address = parsed
		}
		if state := api.StateOf(instance); err == nil && !exists {
			t.Idle = "the instance no longer exists"
		} else if err == nil && state != ec2types.InstanceStateNameRunning {
			t.Idle = "the instance is " + string(state)
		}
		a.guard(ctx, t, api.PrimaryGroups(instance), err)
	}
}

// guardAddresses gives each target the security groups of the interface that holds its address.
func (a *account) guardAddresses(ctx context.Context, targets []trace.Target) {
	holders, err := a.AddressReader.Some(ctx, idsOf(targets)...)
	for i := range targets {
		t := &targets[i]
		if holder, held := holders[t.ID]; held || err != nil {
			a.guard(ctx, t, holder.Groups, err)
		} else {
			t.Firewalls.Err = fmt.Errorf("no network interface in %s has the target's address, as with an overlay network or a peered VPC", a.VPC)
		}
	}
}

// describeCertificates leaves the end of a certificate that is stored in IAM unknown.
func (a *account) describeCertificates(ctx context.Context, ids []string) (all []trace.Certificate, _ error) {
	expiries, err := a.Imports.Expiries(ctx, ids)
	for _, id := range model.Unique(ids) {
		all = append(all, trace.Certificate{ID: id, Expires: expiries[id]})
	}
	return all, err
}
