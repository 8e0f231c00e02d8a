package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

func (a *account) describeNLB(ctx context.Context, arn string, service *v1.Service) (trace.LoadBalancer, error) {
	state, err := a.LoadBalancerReader.Get(ctx, arn)
	if err != nil {
		return trace.LoadBalancer{}, err
	}
	found := &nlb.LoadBalancer{State: state}
	lb := trace.LoadBalancer{
		Name: found.Name(), Kind: "Network Load Balancer", State: nlb.StateOf(state), Addresses: []string{strings.ToLower(sdk.ToString(state.DNSName))},
		Internal: state.Scheme == spec.Internal, IPv6: state.IpAddressType == elbtypes.IpAddressTypeDualstack, FailsOpen: true,
	}
	a.place(ctx, &lb, state.SecurityGroups, found.SubnetIDs())
	listeners, err := a.ListListeners(ctx, arn)
	for _, listener := range listeners {
		if trace.HasPort(service, int(sdk.ToInt32(listener.Port))) {
			lb.Listeners.Value = append(lb.Listeners.Value, a.describeListener(ctx, &nlb.Listener{Listener: listener}, &lb, service))
		}
	}
	lb.Listeners.Err = err
	return lb, nil
}

func (a *account) describeListener(ctx context.Context, listener *nlb.Listener, lb *trace.LoadBalancer, service *v1.Service) trace.Listener {
	l := trace.Listener{Port: int(listener.Number()), Protocol: string(listener.Protocol), Delegated: spec.HasAction(service, listener.Number())}
	switch listener.Protocol {
	case spec.TCPUDP, spec.TCPQUIC:
		l.Transports = []model.Protocol{model.TCP, model.UDP}
	case elbtypes.ProtocolEnumUdp, spec.QUIC:
		l.Transports = []model.Protocol{model.UDP}
	default:
		l.Transports = []model.Protocol{model.TCP}
	}
	if listener.Protocol == spec.TLS {
		ids, err := a.ReadCertificates(ctx, listener.ARN())
		for _, byDefault := range listener.Listener.Certificates {
			ids = append(ids, sdk.ToString(byDefault.CertificateArn))
		}
		l.Certificates = model.ReadOf(a.describeCertificates(ctx, ids))
		l.Certificates.Err = cmp.Or(err, l.Certificates.Err)
	}
	for _, to := range listener.Forwards() {
		if to.Weight > 0 {
			l.Pools = append(l.Pools, a.describeGroup(ctx, to.ARN, lb, l.Transports))
		}
	}
	return l
}

func (a *account) describeGroup(ctx context.Context, arn string, lb *trace.LoadBalancer, transports []model.Protocol) trace.Pool {
	group, err := a.AccessAs(api.Role{}).Groups.Get(ctx, arn)
	if err != nil {
		return trace.Pool{Name: "target group " + arn, Targets: model.Read[[]trace.Target]{Err: err}}
	}
	pool := trace.Pool{
		Name: "target group " + sdk.ToString(group.TargetGroupName), OfPods: group.TargetType == spec.IPTarget, IPv6: group.IpAddressType == spec.IPv6Targets,
		Check: trace.Check{Protocol: string(group.HealthCheckProtocol), Path: sdk.ToString(group.HealthCheckPath)},
	}
	pool.Check.Port, _ = strconv.Atoi(sdk.ToString(group.HealthCheckPort)) // "traffic-port" gives zero.
	if group.TargetType == elbtypes.TargetTypeEnumAlb {
		pool.Targets.Err = fmt.Errorf("%s leads to an Application Load Balancer", pool.Name)
		return pool
	}
	out, err := api.Call(ctx, a.ELB.DescribeTargetHealth, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
	if pool.Targets.Err = err; err != nil {
		return pool
	}
	for _, description := range out.TargetHealthDescriptions {
		pool.Targets.Value = append(pool.Targets.Value, describeTarget(description))
	}

	family := trace.AllIPv4
	if pool.IPv6 {
		family = trace.AllIPv6
	}
	if pool.OfPods {
		a.guardAddresses(ctx, pool.Targets.Value)
	} else {
		a.guardInstances(ctx, pool.Targets.Value, pool.IPv6)
	}
	// An internal load balancer's client may be a target itself, whatever the rules say.
	if lb.Internal || slices.ContainsFunc(pool.Targets.Value, func(t trace.Target) bool { return !t.AdmitsByName(lb.Self, transports) }) {
		attributes, err := a.ReadAttributes(ctx, arn)
		// AWS always preserves the address of UDP clients, and never across address families.
		if pool.Preserved.Err = err; attributes[spec.AttributeClientIP] == "true" || slices.Contains(transports, model.UDP) {
			pool.Preserved.Value = family
		}
	}
	return pool
}

func describeTarget(description elbtypes.TargetHealthDescription) trace.Target {
	health := cmp.Or(description.TargetHealth, &elbtypes.TargetHealth{})
	t := trace.Target{ID: sdk.ToString(description.Target.Id), Port: int(sdk.ToInt32(description.Target.Port))}
	if address, err := netip.ParseAddr(t.ID); err == nil {
		t.ID, t.Address = address.String(), address
	}
	t.Reason = fmt.Sprintf("%s (%s)", sdk.ToString(health.Description), health.Reason)
	switch health.State {
	case elbtypes.TargetHealthStateEnumHealthy:
		t.Health = model.Healthy
	case elbtypes.TargetHealthStateEnumUnhealthy, elbtypes.TargetHealthStateEnumUnhealthyDraining:
		t.Health = model.Unhealthy
	case elbtypes.TargetHealthStateEnumInitial, elbtypes.TargetHealthStateEnumDraining, elbtypes.TargetHealthStateEnumUnused:
		t.Idle = fmt.Sprintf("%s: %s", health.State, t.Reason)
	}
	return t
}
