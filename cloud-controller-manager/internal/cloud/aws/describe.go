package aws

import (
	"context"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

const elbPage int32 = 400

func byID[T any](items []T, id func(T) string) map[string]T {
	found := make(map[string]T, len(items))
	for _, item := range items {
		found[id(item)] = item
	}
	return found
}

func (c *client) findLoadBalancers(ctx context.Context, input elb.DescribeLoadBalancersInput) (calls.Listing[elbtypes.LoadBalancer], error) {
	return listAll(func(token *string) ([]elbtypes.LoadBalancer, *string, error) {
		input.Marker = token
		out, err := call(ctx, c, c.elb.DescribeLoadBalancers, &input)
		if err != nil {
			return nil, nil, err
		}
		return out.LoadBalancers, out.NextMarker, nil
	})
}

func (c *client) listLoadBalancers(ctx context.Context) (calls.Listing[elbtypes.LoadBalancer], error) {
	return c.findLoadBalancers(ctx, elb.DescribeLoadBalancersInput{PageSize: new(elbPage)})
}

func (c *client) describeLoadBalancers(ctx context.Context, arns []string) (map[string]elbtypes.LoadBalancer, error) {
	all, err := c.findLoadBalancers(ctx, elb.DescribeLoadBalancersInput{LoadBalancerArns: arns})
	return byID(all.Items, func(lb elbtypes.LoadBalancer) string { return *lb.LoadBalancerArn }), err
}

func (c *client) findTargetGroups(ctx context.Context, input elb.DescribeTargetGroupsInput) (calls.Listing[elbtypes.TargetGroup], error) {
	return listAll(func(token *string) ([]elbtypes.TargetGroup, *string, error) {
		input.Marker = token
		out, err := call(ctx, c, c.elb.DescribeTargetGroups, &input)
		if err != nil {
			return nil, nil, err
		}
		return out.TargetGroups, out.NextMarker, nil
	})
}

func (c *client) listTargetGroups(ctx context.Context) (calls.Listing[elbtypes.TargetGroup], error) {
	return c.findTargetGroups(ctx, elb.DescribeTargetGroupsInput{PageSize: new(elbPage)})
}

func (c *client) describeTargetGroups(ctx context.Context, arns []string) (map[string]elbtypes.TargetGroup, error) {
	all, err := c.findTargetGroups(ctx, elb.DescribeTargetGroupsInput{TargetGroupArns: arns})
	return byID(all.Items, func(group elbtypes.TargetGroup) string { return *group.TargetGroupArn }), err
}

func (c *client) describeTags(ctx context.Context, arns []string) (map[string]tags, error) {
	out, err := call(ctx, c, c.elb.DescribeTags, &elb.DescribeTagsInput{ResourceArns: arns})
	if err != nil {
		return nil, err
	}
	found := map[string]tags{}
	for _, description := range out.TagDescriptions {
		found[*description.ResourceArn] = elbTags(description.Tags)
	}
	return found, nil
}

func (c *client) listListeners(ctx context.Context, loadBalancer string) ([]elbtypes.Listener, error) {
	all, err := listAll(func(token *string) ([]elbtypes.Listener, *string, error) {
		out, err := call(ctx, c, c.elb.DescribeListeners, &elb.DescribeListenersInput{LoadBalancerArn: &loadBalancer, Marker: token})
		if err != nil {
			return nil, nil, err
		}
		return out.Listeners, out.NextMarker, nil
	})
	return all.Items, err
}

// listAll calls page with each token in turn.
func listAll[T any](page func(token *string) (items []T, next *string, err error)) (calls.Listing[T], error) {
	var all calls.Listing[T]
	for token := (*string)(nil); all.Pages == 0 || token != nil && *token != ""; all.Pages++ {
		items, next, err := page(token)
		if err != nil {
			return calls.Listing[T]{}, err
		}
		all.Items, token = append(all.Items, items...), next
	}
	return all, nil
}
