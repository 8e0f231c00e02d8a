package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

func (d *classicDriver) Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome {
	if isForSecurityGroup(op.Request, outputs) {
		return op.Outcome(d.sendToSecurityGroup(ctx, op.Request, outputs))
	}
	err := d.send(ctx, op.Request, outputs)
	if calls.Is(err, calls.Denied) {
		err = fmt.Errorf("%w; Classic load balancers need the statement WriteClassicLoadBalancers of manifests/aws/iam-policy.json", err)
	}
	return op.Outcome(err)
}

// writeClassic waits for AWS to show a load balancer, or one of ids, that it has only just made.
func writeClassic[In, Out any](ctx context.Context, d *classicDriver, send func(context.Context, *In, ...func(*elbv1.Options)) (*Out, error), input *In, ids ...string) error {
	return d.OnceVisible(ctx, func() error { return api.Write(ctx, send, input) }, append(ids, d.name)...)
}

func (d *classicDriver) send(ctx context.Context, request plan.Request, outputs *plan.Outputs) error {
	c, name := d.Classic, &d.name
	switch r := request.(type) {
	case classic.CreateLoadBalancer:
		return d.createLoadBalancer(ctx, r, outputs)
	case classic.DeleteLoadBalancer:
		defer d.Caches.Created.Delete(d.name)
		return api.Write(ctx, c.DeleteLoadBalancer, &elbv1.DeleteLoadBalancerInput{LoadBalancerName: name})
	case classic.SetSecurityGroups:
		return d.withGroups(r.Groups, outputs, func(groups []string) error {
			return writeClassic(ctx, d, c.ApplySecurityGroupsToLoadBalancer, &elbv1.ApplySecurityGroupsToLoadBalancerInput{LoadBalancerName: name, SecurityGroups: groups}, groups...)
		})
	case classic.AttachSubnets:
		return writeClassic(ctx, d, c.AttachLoadBalancerToSubnets, &elbv1.AttachLoadBalancerToSubnetsInput{LoadBalancerName: name, Subnets: r.Subnets})
	case classic.DetachSubnets:
		return writeClassic(ctx, d, c.DetachLoadBalancerFromSubnets, &elbv1.DetachLoadBalancerFromSubnetsInput{LoadBalancerName: name, Subnets: r.Subnets})
	case classic.SetHealthCheck:
		return writeClassic(ctx, d, c.ConfigureHealthCheck, &elbv1.ConfigureHealthCheckInput{LoadBalancerName: name, HealthCheck: &v1types.HealthCheck{
			Target: new(r.Check.Target()), Interval: &r.Check.Interval, Timeout: &r.Check.Timeout, HealthyThreshold: &r.Check.Healthy, UnhealthyThreshold: &r.Check.Unhealthy,
		}})
	case classic.SetAttributes:
		return writeClassic(ctx, d, c.ModifyLoadBalancerAttributes, &elbv1.ModifyLoadBalancerAttributesInput{LoadBalancerName: name, LoadBalancerAttributes: &r.Attributes})
	case classic.CreateListener:
		r.Listener.Certificate = outputs.Resolve(r.Listener.Certificate)
		return d.createListener(ctx, r.Listener)
	case classic.DeleteListener:
		if outputs.Resolve(r.Unless) != "" {
			return nil
		}
		return d.deleteListener(ctx, r.Port)
	case classic.ReplaceListener:
		r.New.Certificate = outputs.Resolve(r.New.Certificate)
		return d.replaceListener(ctx, r)
	case classic.SetCertificate:
		arn := outputs.Resolve(r.Certificate)
		return writeClassic(ctx, d, c.SetLoadBalancerListenerSSLCertificate,
			&elbv1.SetLoadBalancerListenerSSLCertificateInput{LoadBalancerName: name, LoadBalancerPort: r.Port, SSLCertificateId: &arn}, arn)
	case classic.CreatePolicy:
		return calls.Ignore(writeClassic(ctx, d, c.CreateLoadBalancerPolicy, &elbv1.CreateLoadBalancerPolicyInput{
			LoadBalancerName: name, PolicyName: &r.Policy.Name, PolicyTypeName: &r.Policy.Type,
			PolicyAttributes: []v1types.PolicyAttribute{{AttributeName: &r.Policy.Attribute, AttributeValue: &r.Policy.Value}},
		}), calls.Duplicate)
	case classic.SetListenerPolicies:
		return d.setListenerPolicies(ctx, r.Port, r.Policies)
	case classic.SetBackendPolicies:
		return writeClassic(ctx, d, c.SetLoadBalancerPoliciesForBackendServer,
			&elbv1.SetLoadBalancerPoliciesForBackendServerInput{LoadBalancerName: name, InstancePort: &r.InstancePort, PolicyNames: append([]string{}, r.Policies...)})
	case balancer.AddTags:
		return writeClassic(ctx, d, c.AddTags, &elbv1.AddTagsInput{LoadBalancerNames: []string{d.name}, Tags: classicTags(r.Tags)})
	case balancer.RemoveTags:
		input := &elbv1.RemoveTagsInput{LoadBalancerNames: []string{d.name}}
		for _, key := range r.Tags.Keys() {
			input.Tags = append(input.Tags, v1types.TagKeyOnly{Key: &key})
		}
		return calls.Ignore(api.Write(ctx, c.RemoveTags, input), calls.NotFound)
	default:
		return fmt.Errorf("a Classic load balancer takes no %T", request)
	}
}

func classicTags(tags resource.Tags) (list []v1types.Tag) {
	for _, key := range tags.Keys() {
		list = append(list, v1types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

// withGroups resolves the placeholders, and forgets the groups if AWS does not know them.
func (d *classicDriver) withGroups(planned []string, outputs *plan.Outputs, use func(groups []string) error) error {
	groups := make([]string, len(planned))
	for i, id := range planned {
		groups[i] = outputs.Resolve(id)
	}
	err := use(groups)
	if api.HasCode(err, "InvalidSecurityGroup") {
		d.ForgetGroups(groups...)
	}
	return err
}

func (d *classicDriver) createLoadBalancer(ctx context.Context, r classic.CreateLoadBalancer, outputs *plan.Outputs) error {
	input := &elbv1.CreateLoadBalancerInput{LoadBalancerName: r.State.LoadBalancerName, Subnets: r.State.Subnets, Tags: classicTags(r.Tags)}
	// The API documents only this value.
	if sdk.ToString(r.State.Scheme) == string(spec.Internal) {
		input.Scheme = r.State.Scheme
	}
	for _, described := range r.State.ListenerDescriptions {
		input.Listeners = append(input.Listeners, *described.Listener)
	}
	lb := &classic.LoadBalancer{Member: d.member, State: r.State, Tags: r.Tags}
	err := d.withGroups(r.State.SecurityGroups, outputs, func(groups []string) error {
		input.SecurityGroups = groups
		return d.OnceVisible(ctx, func() error {
			out, err := api.Call(ctx, d.Classic.CreateLoadBalancer, input)
			if err == nil {
				lb.State.DNSName = out.DNSName
			}
			return err
		}, groups...)
	})
	if lb.ID = classic.IDOf(lb.State); err != nil || lb.ID == "" {
		return cmp.Or[error](err, calls.NoReply("CreateLoadBalancer", errEmptyReply))
	}
	d.name, outputs.IDs[r.ID()] = lb.Name(), lb.ID
	if d.Caches.NoteCreated(d.name); lb.Spec.Name != "" {
		// With equal settings, AWS may answer with whoever's load balancer has the name.
		if lb, err = d.load(ctx, lb.State); err != nil {
			return calls.NoReply("DescribeTags", err)
		}
		if !lb.Holds(lb.Tags) {
			return fmt.Errorf("another load balancer has just taken the name %q", lb.Spec.Name)
		}
	}
	outputs.Created = new(lb.Info())
	return nil
}

func (d *classicDriver) createListener(ctx context.Context, l classic.Listener) error {
	err := writeClassic(ctx, d, d.Classic.CreateLoadBalancerListeners, &elbv1.CreateLoadBalancerListenersInput{LoadBalancerName: &d.name, Listeners: []v1types.Listener{l.ForAWS()}}, l.Certificate)
	if err != nil || len(l.Policies) == 0 {
		return err
	}
	return d.setListenerPolicies(ctx, l.Port, l.Policies)
}

func (d *classicDriver) deleteListener(ctx context.Context, port int32) error {
	return writeClassic(ctx, d, d.Classic.DeleteLoadBalancerListeners, &elbv1.DeleteLoadBalancerListenersInput{LoadBalancerName: &d.name, LoadBalancerPorts: []int32{port}})
}

// replaceListener goes ahead of other calls, since the port is closed between its two.
func (d *classicDriver) replaceListener(ctx context.Context, r classic.ReplaceListener) error {
	ctx = calls.WithPriority(ctx, calls.Urgent)
	if err := d.deleteListener(ctx, r.Old.Port); err != nil {
		return err
	}
	err := d.createListener(ctx, r.New)
	// An old instance port may be another Service's by now.
	if (calls.Is(err, calls.Rejected) || calls.Is(err, calls.NotFound)) && r.Old.InstancePort == r.New.InstancePort {
		return errors.Join(err, calls.Ignore(d.createListener(ctx, r.Old), calls.Duplicate))
	}
	return err
}

func (d *classicDriver) setListenerPolicies(ctx context.Context, port int32, names []string) error {
	return writeClassic(ctx, d, d.Classic.SetLoadBalancerPoliciesOfListener,
		&elbv1.SetLoadBalancerPoliciesOfListenerInput{LoadBalancerName: &d.name, LoadBalancerPort: port, PolicyNames: append([]string{}, names...)})
}
