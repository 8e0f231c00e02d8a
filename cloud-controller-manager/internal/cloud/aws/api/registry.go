package api

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// targetsPerCall stays well below the size at which these calls start to fail.
const targetsPerCall = 200

// Registry implements targets.Registry over a target group.
type Registry struct {
	*Account
	// via has the credentials for the group, which may be in another account.
	via   *Client
	group elbtypes.TargetGroup
	// zones holds the zone under which each address was found registered.
	zones map[model.Target]*string
}

func (a *Account) NewRegistry(via *Client, group elbtypes.TargetGroup) *Registry {
	return &Registry{Account: a, via: via, group: group, zones: map[model.Target]*string{}}
}

var healths = map[elbtypes.TargetHealthStateEnum]model.Health{
	elbtypes.TargetHealthStateEnumInitial:     model.Initial,
	elbtypes.TargetHealthStateEnumHealthy:     model.Healthy,
	elbtypes.TargetHealthStateEnumUnhealthy:   model.Unhealthy,
	elbtypes.TargetHealthStateEnumUnavailable: model.Unavailable,
	// It is still registered, and takes traffic again if it recovers.
	elbtypes.TargetHealthStateEnumUnhealthyDraining: model.Unhealthy,
}

func healthOf(health *elbtypes.TargetHealth) model.Health {
	if health.Reason == elbtypes.TargetHealthReasonEnumHealthCheckDisabled {
		return model.Healthy // It takes traffic, and no check will ever pass.
	}
	return healths[health.State]
}

// Registered implements targets.Registry.
func (r *Registry) Registered(ctx context.Context) (map[model.Target]model.Health, error) {
	all, err := r.Health(ctx)
	return model.RegisteredAmong(all), err
}

// Health implements targets.HealthReporter.
func (r *Registry) Health(ctx context.Context) (all []model.TargetHealth, _ error) {
	err := r.OnceVisible(ctx, func() error {
		out, err := Call(ctx, r.via.ELB.DescribeTargetHealth, &elb.DescribeTargetHealthInput{TargetGroupArn: r.group.TargetGroupArn})
		if err != nil {
			return err
		}
		for _, d := range out.TargetHealthDescriptions {
			health := cmp.Or(d.TargetHealth, &elbtypes.TargetHealth{})
			t := model.TargetHealth{
				Target: model.Target{ID: sdk.ToString(d.Target.Id), Port: int(sdk.ToInt32(d.Target.Port)), ServerID: sdk.ToString(d.Target.QuicServerId)},
				Health: healthOf(health), Draining: health.State == elbtypes.TargetHealthStateEnumDraining,
				State: string(health.State), Reason: string(health.Reason), Description: sdk.ToString(health.Description),
			}
			t.CheckedPort, _ = strconv.Atoi(sdk.ToString(d.HealthCheckPort)) // It stays zero if AWS gives no number.
			if address, err := netip.ParseAddr(t.ID); err == nil {
				if t.ID = address.String(); !t.Draining {
					r.zones[t.Target] = d.Target.AvailabilityZone
				}
			}
			all = append(all, t)
		}
		return nil
	}, *r.group.TargetGroupArn)
	return all, err
}

func (r *Registry) Register(ctx context.Context, batch []model.Target) error {
	err := r.inChunks(ctx, batch, func(chunk []elbtypes.TargetDescription) error {
		return Write(ctx, r.via.ELB.RegisterTargets, &elb.RegisterTargetsInput{TargetGroupArn: r.group.TargetGroupArn, Targets: chunk})
	})
	if failure, ok := errors.AsType[*calls.Error](err); ok && failure.Kind == calls.Rejected {
		failure.Message += r.demands()
	}
	return err
}

// demands completes a refusal with what this kind of group asks of its targets.
func (r *Registry) demands() string {
	switch {
	case r.group.TargetType != spec.IPTarget && spec.IsQUIC(r.group.Protocol):
		return " (a QUIC target needs a server ID, which only pods have; use IP targets)"
	case r.group.TargetType != spec.IPTarget && r.group.IpAddressType == elbtypes.TargetGroupIpAddressTypeEnumIpv6:
		return " (an IPv6 target group needs a primary IPv6 address on each instance; assign one, or use IP targets)"
	default:
		return ""
	}
}

func (r *Registry) Deregister(ctx context.Context, batch []model.Target) error {
	return r.inChunks(ctx, batch, func(chunk []elbtypes.TargetDescription) error {
		return Write(ctx, r.via.ELB.DeregisterTargets, &elb.DeregisterTargetsInput{TargetGroupArn: r.group.TargetGroupArn, Targets: chunk})
	})
}

func (r *Registry) inChunks(ctx context.Context, batch []model.Target, send func([]elbtypes.TargetDescription) error) error {
	// The ranges read at the start serve until an address lies outside them.
	vpc, ranges := sdk.ToString(r.group.VpcId), r.VPCRanges
	if r.group.TargetType == spec.IPTarget && (vpc != r.VPC || slices.ContainsFunc(batch, func(t model.Target) bool { return r.zoneOf(t, ranges) != nil })) {
		var err error
		if ranges, err = r.rangesOfAny(ctx, vpc); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(batch, targetsPerCall) {
		descriptions := make([]elbtypes.TargetDescription, len(chunk))
		for i, target := range chunk {
			descriptions[i] = elbtypes.TargetDescription{Id: &target.ID, Port: new(int32(target.Port)), AvailabilityZone: r.zoneOf(target, ranges)}
			if target.ServerID != "" {
				descriptions[i].QuicServerId = &target.ServerID
			}
		}
		if err := r.OnceVisible(ctx, func() error { return send(descriptions) }, *r.group.TargetGroupArn); err != nil {
			return err
		}
	}
	return nil
}

// zoneOf is nil inside the group's VPC, where AWS knows the zone and refuses "all".
func (r *Registry) zoneOf(target model.Target, ranges []netip.Prefix) *string {
	address, err := netip.ParseAddr(target.ID)
	if err != nil || slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
		return nil
	}
	return cmp.Or(r.zones[target], new("all"))
}
