package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// targetGroup is one that exists or, without an ARN, one that is planned.
type targetGroup struct {
	elbtypes.TargetGroup
	tags tags
}

func (g *targetGroup) arn() string   { return sdk.ToString(g.TargetGroupArn) }
func (g *targetGroup) name() string  { return sdk.ToString(g.TargetGroupName) }
func (g *targetGroup) label() string { return "target group " + g.name() }

func (g *targetGroup) family() elbtypes.TargetGroupIpAddressTypeEnum {
	return cmp.Or(g.IpAddressType, elbtypes.TargetGroupIpAddressTypeEnumIpv4)
}

// canBe compares what is fixed at creation. Pods are registered with ports of their own.
func (g *targetGroup) canBe(wanted *targetGroup) bool {
	return g.Protocol == wanted.Protocol && g.TargetType == wanted.TargetType && g.family() == wanted.family() &&
		(g.TargetType == ipTarget || sdk.ToInt32(g.Port) == sdk.ToInt32(wanted.Port))
}

// leadsTo picks the port's own group out of several behind one listener.
func (g *targetGroup) leadsTo(service *v1.Service, port portSpec) bool {
	if g.TargetType == instanceTarget {
		return sdk.ToInt32(g.Port) == port.port.NodePort
	}
	return g.tags[lbcResourceTag] == fmt.Sprint(serviceName(service), ":", port.port.Port)
}

func (r *request) newTargetGroup(port portSpec) *targetGroup {
	group := &targetGroup{TargetGroup: elbtypes.TargetGroup{
		Protocol: port.backend, Port: &port.port.NodePort, TargetType: r.spec.targets.kind, IpAddressType: r.spec.targets.family, VpcId: &r.vpc,
	}}
	if group.TargetType == ipTarget {
		group.Port = &port.port.Port
	}
	group.TargetGroupName = new(r.targetGroupName(group))
	return group
}

// targetGroupName is the same each time, which makes a repeated create harmless.
func (r *request) targetGroupName(g *targetGroup) string {
	return namePrefix(r.service) + digest(r.clusterID, string(r.service.UID), fmt.Sprint("/", sdk.ToInt32(g.Port), "/", g.Protocol, "/", g.TargetType, "/", g.family()))
}

func (r *request) namedForService(g *targetGroup) bool { return g.name() == r.targetGroupName(g) }

// readTargetGroups returns those that exist.
func (a *account) readTargetGroups(ctx context.Context, arns []string) (map[string]*targetGroup, error) {
	states, err := a.targetGroupReader.some(ctx, arns...)
	if err != nil {
		return nil, err
	}
	tagged, err := a.tagReader.some(ctx, slices.Collect(maps.Keys(states))...)
	if err != nil {
		return nil, err
	}
	groups := map[string]*targetGroup{}
	for arn, t := range tagged {
		groups[arn] = &targetGroup{states[arn], t}
	}
	return groups, nil
}

func (p *planner) planTargetGroup(ctx context.Context, r *route) {
	group, check := r.group, r.port.check
	wanted := attributes{}
	if group.arn() != "" && group.tags.mark().by != cpa {
		// CPA cannot turn PROXY protocol on by default, so its users did that by hand.
		wanted[attributeProxy] = "false"
	}
	maps.Copy(wanted, r.port.groupAttributes)
	if wanted[attributeProxy] == "true" && check.protocol != tcp && group.TargetType == instanceTarget && check.port == fmt.Sprint(converge.NodeHealthPort(p.service)) {
		p.caveat("kube-proxy fails health checks that start with a PROXY header. Set %s: TCP and %s: %s", keyCheckProtocol.Name(), keyCheckPort.Name(), trafficPort)
	}

	actual, chain := attributes{}, ""
	if group.arn() == "" {
		// No listener may use a new group that lacks its attributes.
		chain, p.plan.LooseEnds = group.label(), true
		p.change(p.createTargetGroup(group, check))
	} else {
		p.change(p.claimGroup(group)...)
		p.planHealthCheck(group, check)
		if len(wanted) > 0 {
			out, err := call(ctx, p.client, p.elb.DescribeTargetGroupAttributes, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: group.TargetGroupArn})
			if p.failed(err) {
				return
			}
			for _, attribute := range out.Attributes {
				actual[sdk.ToString(attribute.Key)] = sdk.ToString(attribute.Value)
			}
		}
		if len(group.LoadBalancerArns) == 0 {
			chain = group.label()
		}
	}
	p.change(p.attributeChange(group.label(), chain, actual, wanted, func(ctx context.Context, changed attributes) error {
		input := &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: group.TargetGroupArn}
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			input.Attributes = append(input.Attributes, elbtypes.TargetGroupAttribute{Key: &key, Value: new(changed[key])})
		}
		return p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.ModifyTargetGroupAttributes, input) }, group.arn())
	})...)
}

// claimGroup tags a group that came with the load balancer as the Service's.
func (l *loadBalancer) claimGroup(group *targetGroup) []converge.Change {
	if l.holds(group.tags) || group.tags.mark().by == lbc && l.hasLBCNameOf(l.service) && l.tags.mark().by == lbc {
		return l.retagListed(group.label(), group.arn(), group.tags, nil, nil)
	}
	return l.retagListed(group.label(), group.arn(), group.tags, l.commonTags().with(l.ownerTags()), group.tags.ownersKeys())
}

// markForRemoval is for a group that is about to lose its listener. After that,
// only our tags tell it from a stranger's.
func (r *request) markForRemoval(group *targetGroup) []converge.Change {
	r.memory.noteStray(r.service.UID, group.arn())
	if r.holds(group.tags) {
		return nil
	}
	return r.retag(group.label(), group.arn(), group.tags, r.ownerTags(), nil)
}

func (p *planner) createTargetGroup(group *targetGroup, check healthCheck) converge.Change {
	// AWS's own timeouts, which must not exceed the interval.
	const tcpTimeout, httpTimeout = 10, 6
	if check.timeout == 0 && check.interval < tcpTimeout {
		check.timeout = min(check.interval, httpTimeout)
	}
	c := check.input()
	input := &elb.CreateTargetGroupInput{
		Name: group.TargetGroupName, Protocol: group.Protocol, Port: group.Port, VpcId: group.VpcId,
		TargetType: group.TargetType, IpAddressType: group.IpAddressType, Tags: p.creationTags().forELB(),
		HealthCheckProtocol: c.HealthCheckProtocol, HealthCheckPort: c.HealthCheckPort, HealthCheckPath: c.HealthCheckPath, Matcher: c.Matcher,
		HealthCheckIntervalSeconds: c.HealthCheckIntervalSeconds, HealthCheckTimeoutSeconds: c.HealthCheckTimeoutSeconds,
		HealthyThresholdCount: c.HealthyThresholdCount, UnhealthyThresholdCount: c.UnhealthyThresholdCount,
	}
	return converge.Change{Summary: "create " + group.label(), Chain: group.label(), Detail: group.detail(check), Apply: func(ctx context.Context) error {
		out, err := call(ctx, p.client, p.elb.CreateTargetGroup, input)
		if calls.Is(err, calls.Duplicate) {
			// An earlier pass made it with another health check. The next one can use it.
			return cmp.Or(p.findStrays(ctx), error(&calls.Error{Op: "CreateTargetGroup", Kind: calls.Busy, Message: "it exists already"}))
		}
		if err == nil && len(out.TargetGroups) == 0 {
			err = calls.NoReply("CreateTargetGroup", errors.New("the reply is empty"))
		}
		if calls.Is(err, calls.Unavailable) {
			p.memory.accountedFor.Delete(p.service.UID)
		}
		if err != nil {
			return err
		}
		group.TargetGroup, group.tags = out.TargetGroups[0], p.creationTags()
		p.memory.noteCreated(group.arn())
		p.memory.noteStray(p.service.UID, group.arn())
		return nil
	}}
}

func (r *request) deleteTargetGroup(group *targetGroup, chain string) converge.Change {
	return converge.Change{Summary: "delete " + group.label(), Chain: chain, Apply: func(ctx context.Context) error {
		err := write(ctx, r.client, r.elb.DeleteTargetGroup, &elb.DeleteTargetGroupInput{TargetGroupArn: group.TargetGroupArn})
		if calls.Is(err, calls.InUse) && len(group.LoadBalancerArns) > 0 {
			// AWS takes a moment to notice that its listener has just gone.
			return &calls.Error{Op: "DeleteTargetGroup", Kind: calls.Busy, Message: err.Error()}
		}
		if err = calls.Ignore(err, calls.NotFound); err == nil {
			r.memory.forgetStray(r.service.UID, group.arn())
		}
		return err
	}}
}
