package api

import (
	"context"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (c *Client) listClassics(ctx context.Context) (calls.Listing[v1types.LoadBalancerDescription], error) {
	return ListAll(ctx, elbv1.NewDescribeLoadBalancersPaginator(c.Classic, &elbv1.DescribeLoadBalancersInput{PageSize: new(elbPage)}),
		func(out *elbv1.DescribeLoadBalancersOutput) []v1types.LoadBalancerDescription {
			return out.LoadBalancerDescriptions
		})
}

func (c *Client) describeClassicTags(ctx context.Context, names []string) (map[string]resource.Tags, error) {
	out, err := Call(ctx, c.Classic.DescribeTags, &elbv1.DescribeTagsInput{LoadBalancerNames: names})
	if err != nil {
		return nil, err
	}
	found := map[string]resource.Tags{}
	for _, description := range out.TagDescriptions {
		tags := resource.Tags{}
		for _, tag := range description.Tags {
			tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
		}
		found[sdk.ToString(description.LoadBalancerName)] = tags
	}
	return found, nil
}

// ReadClassicAttributes reads those of the load balancer with that name.
func (a *Account) ReadClassicAttributes(ctx context.Context, name string) (attributes v1types.LoadBalancerAttributes, _ error) {
	err := a.OnceVisible(ctx, func() error {
		out, err := Call(ctx, a.Classic.DescribeLoadBalancerAttributes, &elbv1.DescribeLoadBalancerAttributesInput{LoadBalancerName: &name})
		if err == nil {
			attributes = ptr.Deref(out.LoadBalancerAttributes, attributes)
		}
		return err
	}, name)
	return attributes, err
}

// classicsWith names the Classic load balancers that have the security group.
func (a *Account) classicsWith(ctx context.Context, group string) (names []string, _ error) {
	all, err := a.AllClassics.Do(ctx)
	for _, lb := range all.Items {
		if slices.Contains(lb.SecurityGroups, group) {
			names = append(names, sdk.ToString(lb.LoadBalancerName))
		}
	}
	return names, err
}

// ClassicRegistry implements targets.Registry over a Classic load balancer.
type ClassicRegistry struct {
	*Account
	Name string
	// Listed are the instances in its description. Terminated ones can be among them, although they have no health.
	Listed []v1types.Instance
}

// Registered implements targets.Registry.
func (r ClassicRegistry) Registered(ctx context.Context) (map[model.Target]model.Health, error) {
	all, err := r.Health(ctx)
	return model.RegisteredAmong(all), err
}

// Health implements targets.HealthReporter.
func (r ClassicRegistry) Health(ctx context.Context) ([]model.TargetHealth, error) {
	byID := map[string]model.TargetHealth{}
	for _, instance := range r.Listed {
		byID[sdk.ToString(instance.InstanceId)] = classicHealthOf(v1types.InstanceState{InstanceId: instance.InstanceId, State: new("OutOfService")})
	}
	err := r.OnceVisible(ctx, func() error {
		out, err := Call(ctx, r.Classic.DescribeInstanceHealth, &elbv1.DescribeInstanceHealthInput{LoadBalancerName: &r.Name})
		if err != nil {
			return err
		}
		for _, instance := range out.InstanceStates {
			byID[sdk.ToString(instance.InstanceId)] = classicHealthOf(instance)
		}
		return nil
	}, r.Name)
	return slices.Collect(maps.Values(byID)), err
}

// classicHealthOf reads the description, since only that tells draining instances, and new ones, from the rest.
func classicHealthOf(instance v1types.InstanceState) model.TargetHealth {
	t := model.TargetHealth{
		Target: model.Target{ID: sdk.ToString(instance.InstanceId)}, Health: model.Unhealthy,
		State: sdk.ToString(instance.State), Reason: sdk.ToString(instance.ReasonCode), Description: sdk.ToString(instance.Description),
	}
	switch {
	case strings.Contains(t.Description, "deregistration"):
		t.Draining = true
	case t.State == "InService":
		t.Health = model.Healthy
	case t.State == "Unknown":
		t.Health = model.Unavailable
	case strings.Contains(t.Description, "registration"), strings.Contains(t.Description, "not passed the configured HealthyThreshold"):
		t.Health = model.Initial
	}
	return t
}

// Register implements targets.Registry.
func (r ClassicRegistry) Register(ctx context.Context, batch []model.Target) error {
	return r.inChunks(ctx, batch, func(instances []v1types.Instance) error {
		return Write(ctx, r.Classic.RegisterInstancesWithLoadBalancer, &elbv1.RegisterInstancesWithLoadBalancerInput{LoadBalancerName: &r.Name, Instances: instances})
	})
}

// Deregister implements targets.Registry.
func (r ClassicRegistry) Deregister(ctx context.Context, batch []model.Target) error {
	return r.inChunks(ctx, batch, func(instances []v1types.Instance) error {
		err := Write(ctx, r.Classic.DeregisterInstancesFromLoadBalancer, &elbv1.DeregisterInstancesFromLoadBalancerInput{LoadBalancerName: &r.Name, Instances: instances})
		// AWS may have dropped a terminated one by itself.
		if len(instances) == 1 && HasCode(err, "InvalidInstance") {
			return nil
		}
		return err
	})
}

func (r ClassicRegistry) inChunks(ctx context.Context, batch []model.Target, send func([]v1types.Instance) error) error {
	for chunk := range slices.Chunk(batch, targetsPerCall) {
		instances := make([]v1types.Instance, len(chunk))
		for i, target := range chunk {
			instances[i].InstanceId = &target.ID
		}
		if err := r.OnceVisible(ctx, func() error { return send(instances) }, r.Name); err != nil {
			return err
		}
	}
	return nil
}
