package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func (a *AWS) LoadBalancers(ctx context.Context) ([]LoadBalancer, error) {
	var all []LoadBalancer
	for pages := elb.NewDescribeLoadBalancersPaginator(a.API.ELB(), &elb.DescribeLoadBalancersInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, state := range page.LoadBalancers {
			lb, err := a.describe(ctx, state)
			if err != nil && !vanished(err) {
				return nil, err
			}
			all = append(all, lb)
		}
	}
	classics, err := a.classicLoadBalancers(ctx)
	return append(all, classics...), err
}

// vanished is for reads that a controller's delete has overtaken.
func vanished(err error) bool {
	_, noLoadBalancer := errors.AsType[*elbtypes.LoadBalancerNotFoundException](err)
	_, noGroup := errors.AsType[*elbtypes.TargetGroupNotFoundException](err)
	return noLoadBalancer || noGroup
}

// Listeners returns an NLB's listeners.
func (a *AWS) Listeners(ctx context.Context, id string) ([]elbtypes.Listener, error) {
	out, err := a.API.ELB().DescribeListeners(ctx, &elb.DescribeListenersInput{LoadBalancerArn: &id})
	if err != nil {
		return nil, err
	}
	return out.Listeners, nil
}

// ServingGroup returns the ARN of the target group with the most weight on a listener.
func ServingGroup(listener elbtypes.Listener) *string {
	return slices.MaxFunc(listener.DefaultActions[0].ForwardConfig.TargetGroups, func(a, b elbtypes.TargetGroupTuple) int {
		return cmp.Compare(*a.Weight, *b.Weight)
	}).TargetGroupArn
}

func (a *AWS) describe(ctx context.Context, state elbtypes.LoadBalancer) (LoadBalancer, error) {
	lb := LoadBalancer{ID: *state.LoadBalancerArn, Name: *state.LoadBalancerName, Address: *state.DNSName}
	listeners, err := a.Listeners(ctx, lb.ID)
	if err != nil {
		return lb, err
	}
	behind := map[string]int{}
	for _, listener := range listeners {
		lb.Ports = append(lb.Ports, int(*listener.Port))
		health, err := a.API.ELB().DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: ServingGroup(listener)})
		if err != nil {
			return lb, err
		}
		for _, target := range health.TargetHealthDescriptions {
			if target.TargetHealth.State != elbtypes.TargetHealthStateEnumDraining {
				behind[*target.Target.Id]++
			}
		}
	}
	for id, count := range behind {
		if count >= len(listeners) {
			lb.Targets = append(lb.Targets, id)
		}
	}
	slices.Sort(lb.Ports)
	slices.Sort(lb.Targets)
	return lb, nil
}

func (a *AWS) AddLoadBalancer(ctx context.Context, name string) (LoadBalancer, error) {
	created, err := a.API.ELB().CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: &name, Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: a.PublicSubnets,
	})
	if err != nil {
		return LoadBalancer{}, err
	}
	a.API.FinishProvisioning()
	return a.describe(ctx, created.LoadBalancers[0])
}

// Disguise removes the tags, since a load balancer cannot be renamed.
func (a *AWS) Disguise(ctx context.Context, id string) (string, error) {
	tags, err := a.Tags(ctx, id)
	if err != nil {
		return "", err
	}
	keys := slices.Collect(maps.Keys(tags))
	if name, ok := a.API.ClassicName(id); ok {
		err = a.removeClassicTags(ctx, name, keys)
	} else {
		_, err = a.API.ELB().RemoveTags(ctx, &elb.RemoveTagsInput{ResourceArns: []string{id}, TagKeys: keys})
	}
	return "stripped of all its tags", err
}

// Tags returns the tags of a load balancer, listener or target group.
func (a *AWS) Tags(ctx context.Context, arn string) (map[string]string, error) {
	if name, ok := a.API.ClassicName(arn); ok {
		return a.classicTags(ctx, name)
	}
	out, err := a.API.ELB().DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
	if err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for _, tag := range out.TagDescriptions[0].Tags {
		tags[*tag.Key] = aws.ToString(tag.Value)
	}
	return tags, nil
}

func (a *AWS) DeleteLoadBalancer(ctx context.Context, id string) error {
	if name, ok := a.API.ClassicName(id); ok {
		return a.deleteClassic(ctx, name)
	}
	_, err := a.API.ELB().DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &id})
	return err
}

func (a *AWS) RemoveTarget(ctx context.Context, id, machineID string) error {
	if name, ok := a.API.ClassicName(id); ok {
		return a.removeClassicInstance(ctx, name, machineID)
	}
	listeners, err := a.Listeners(ctx, id)
	if err != nil {
		return err
	}
	_, err = a.API.ELB().DeregisterTargets(ctx, &elb.DeregisterTargetsInput{
		TargetGroupArn: ServingGroup(listeners[0]), Targets: []elbtypes.TargetDescription{{Id: &machineID}},
	})
	return err
}

func (a *AWS) RemovePort(ctx context.Context, id string, port int) error {
	if name, ok := a.API.ClassicName(id); ok {
		return a.removeClassicListener(ctx, name, port)
	}
	listeners, err := a.Listeners(ctx, id)
	for _, listener := range listeners {
		if int(*listener.Port) == port {
			_, err = a.API.ELB().DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: listener.ListenerArn})
		}
	}
	return err
}

// SecurityGroups returns all security groups but the VPCs' default ones.
func (a *AWS) SecurityGroups(ctx context.Context) ([]ec2types.SecurityGroup, error) {
	out, err := a.API.EC2().DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(out.SecurityGroups, func(group ec2types.SecurityGroup) bool { return *group.GroupName == "default" }), nil
}

// InboundRules lists a security group's inbound rules, one for each source.
func InboundRules(group ec2types.SecurityGroup) []string {
	var rules []string
	for _, p := range group.IpPermissions {
		ports := fmt.Sprint(aws.ToInt32(p.FromPort))
		if aws.ToInt32(p.FromPort) != aws.ToInt32(p.ToPort) {
			ports += fmt.Sprint("-", *p.ToPort)
		}
		add := func(source *string) {
			rules = append(rules, fmt.Sprintf("%s/%s from %s", *p.IpProtocol, ports, *source))
		}
		for _, source := range p.IpRanges {
			add(source.CidrIp)
		}
		for _, source := range p.Ipv6Ranges {
			add(source.CidrIpv6)
		}
		for _, source := range p.UserIdGroupPairs {
			add(source.GroupId)
		}
		for _, source := range p.PrefixListIds {
			add(source.PrefixListId)
		}
	}
	slices.Sort(rules)
	return rules
}

func (a *AWS) NodeRules(ctx context.Context) ([]string, error) {
	groups, err := a.SecurityGroups(ctx)
	var rules []string
	for _, group := range groups {
		if isNodeGroup(group) {
			rules = append(rules, InboundRules(group)...)
		}
	}
	slices.Sort(rules)
	return rules, err
}

func (a *AWS) RemoveNodeRules(ctx context.Context) error {
	groups, err := a.SecurityGroups(ctx)
	for _, group := range groups {
		if isNodeGroup(group) && len(group.IpPermissions) > 0 {
			_, revokeErr := a.API.EC2().RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{
				GroupId: group.GroupId, IpPermissions: group.IpPermissions,
			})
			err = errors.Join(err, revokeErr)
		}
	}
	return err
}

// TargetGroups returns all target groups.
func (a *AWS) TargetGroups(ctx context.Context) ([]elbtypes.TargetGroup, error) {
	var all []elbtypes.TargetGroup
	for pages := elb.NewDescribeTargetGroupsPaginator(a.API.ELB(), &elb.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, page.TargetGroups...)
	}
	return all, nil
}

func (a *AWS) Leftovers(ctx context.Context) ([]string, error) {
	left, rulesErr := a.NodeRules(ctx)
	loadBalancers, lbErr := a.LoadBalancers(ctx)
	for _, lb := range loadBalancers {
		left = append(left, "load balancer "+lb.ID)
	}
	targetGroups, tgErr := a.TargetGroups(ctx)
	for _, group := range targetGroups {
		left = append(left, "target group "+*group.TargetGroupName)
	}
	groups, sgErr := a.SecurityGroups(ctx)
	for _, group := range groups {
		if !isNodeGroup(group) {
			left = append(left, "security group "+*group.GroupName)
		}
	}
	for arn, tags := range a.API.ImportedCertificates() {
		if tags["fairlead.dev/cluster"] != "" {
			left = append(left, "certificate "+arn)
		}
	}
	endpointServices, endpointErr := a.EndpointServices(ctx)
	for _, service := range endpointServices {
		left = append(left, "endpoint service "+*service.ServiceId)
	}
	return left, errors.Join(rulesErr, lbErr, tgErr, sgErr, endpointErr)
}

// EndpointServices lists the account's PrivateLink endpoint services.
func (a *AWS) EndpointServices(ctx context.Context) ([]ec2types.ServiceConfiguration, error) {
	out, err := a.API.EC2().DescribeVpcEndpointServiceConfigurations(ctx, &ec2.DescribeVpcEndpointServiceConfigurationsInput{})
	if err != nil {
		return nil, err
	}
	return out.ServiceConfigurations, nil
}
