package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
)

const elbPage int32 = 400

func ByID[T any](items []T, id func(T) string) map[string]T {
	found := make(map[string]T, len(items))
	for _, item := range items {
		found[id(item)] = item
	}
	return found
}

func (c *Client) findLoadBalancers(ctx context.Context, input elb.DescribeLoadBalancersInput) (calls.Listing[elbtypes.LoadBalancer], error) {
	return ListAll(ctx, elb.NewDescribeLoadBalancersPaginator(c.ELB, &input), func(out *elb.DescribeLoadBalancersOutput) []elbtypes.LoadBalancer { return out.LoadBalancers })
}

func (c *Client) listLoadBalancers(ctx context.Context) (calls.Listing[elbtypes.LoadBalancer], error) {
	return c.findLoadBalancers(ctx, elb.DescribeLoadBalancersInput{PageSize: new(elbPage)})
}

func (c *Client) describeLoadBalancers(ctx context.Context, arns []string) (map[string]elbtypes.LoadBalancer, error) {
	all, err := c.findLoadBalancers(ctx, elb.DescribeLoadBalancersInput{LoadBalancerArns: arns})
	return ByID(all.Items, func(lb elbtypes.LoadBalancer) string { return *lb.LoadBalancerArn }), err
}

func (c *Client) FindTargetGroups(ctx context.Context, input elb.DescribeTargetGroupsInput) (calls.Listing[elbtypes.TargetGroup], error) {
	return ListAll(ctx, elb.NewDescribeTargetGroupsPaginator(c.ELB, &input), func(out *elb.DescribeTargetGroupsOutput) []elbtypes.TargetGroup { return out.TargetGroups })
}

func (c *Client) listTargetGroups(ctx context.Context) (calls.Listing[elbtypes.TargetGroup], error) {
	return c.FindTargetGroups(ctx, elb.DescribeTargetGroupsInput{PageSize: new(elbPage)})
}

func (c *Client) describeTargetGroups(ctx context.Context, arns []string) (map[string]elbtypes.TargetGroup, error) {
	all, err := c.FindTargetGroups(ctx, elb.DescribeTargetGroupsInput{TargetGroupArns: arns})
	return ByID(all.Items, func(group elbtypes.TargetGroup) string { return *group.TargetGroupArn }), err
}

func (c *Client) describeTags(ctx context.Context, arns []string) (map[string]resource.Tags, error) {
	out, err := Call(ctx, c.ELB.DescribeTags, &elb.DescribeTagsInput{ResourceArns: arns})
	if err != nil {
		return nil, err
	}
	found := map[string]resource.Tags{}
	for _, description := range out.TagDescriptions {
		found[*description.ResourceArn] = resource.ELBTags(description.Tags)
	}
	return found, nil
}

func (c *Client) ListListeners(ctx context.Context, loadBalancer string) ([]elbtypes.Listener, error) {
	all, err := ListAll(ctx, elb.NewDescribeListenersPaginator(c.ELB, &elb.DescribeListenersInput{LoadBalancerArn: &loadBalancer}),
		func(out *elb.DescribeListenersOutput) []elbtypes.Listener { return out.Listeners })
	return all.Items, err
}

type TaggedTargetGroup struct {
	elbtypes.TargetGroup
	Tags resource.Tags
}

// ReadTargetGroups returns those that exist. With cached, it reads only those that it has not seen.
func (a *Account) ReadTargetGroups(ctx context.Context, arns []string, cached bool) (map[string]TaggedTargetGroup, error) {
	groups := map[string]TaggedTargetGroup{}
	unread := slices.DeleteFunc(slices.Clone(arns), func(arn string) bool {
		group, seen := a.Caches.TargetGroups.Get(arn)
		if seen && cached {
			groups[arn] = group
		}
		return seen && cached
	})
	states, tagged, err := readWithTags(ctx, a, a.targetGroupReader, unread)
	for arn, t := range tagged {
		groups[arn] = TaggedTargetGroup{states[arn], t}
		a.Caches.TargetGroups.Set(arn, groups[arn])
	}
	return groups, err
}

// readWithTags returns those that exist, and the tags of these. It asks for both at once, except
// for what was absent lately: a missing ID fails a whole request, and finding it takes several more.
func readWithTags[V any](ctx context.Context, a *Account, reader *Reader[V], arns []string) (states map[string]V, tagged map[string]resource.Tags, err error) {
	if len(arns) == 0 {
		return nil, nil, nil
	}
	var tagErr error
	read := func() { states, err = reader.Some(ctx, arns...) }
	if slices.ContainsFunc(arns, a.Caches.wasAbsent) {
		read()
		tagged, tagErr = a.TagReader.Some(ctx, slices.Collect(maps.Keys(states))...)
	} else {
		calls.Together(ctx, read, func() { tagged, tagErr = a.TagReader.Some(ctx, arns...) })
	}
	for _, arn := range arns {
		if _, exists := states[arn]; !exists {
			if delete(tagged, arn); err == nil {
				a.Caches.NoteAbsent(arn)
			}
		}
	}
	if len(states) == 0 {
		return nil, nil, err
	}
	return states, tagged, tagErr
}

// ReadAttributes is for a load balancer, a listener or a target group.
func (c *Client) ReadAttributes(ctx context.Context, arn string) (spec.Attributes, error) {
	found := spec.Attributes{}
	switch {
	case strings.Contains(arn, ":targetgroup/"):
		out, err := Call(ctx, c.ELB.DescribeTargetGroupAttributes, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: &arn})
		for _, a := range cmp.Or(out, &elb.DescribeTargetGroupAttributesOutput{}).Attributes {
			found[sdk.ToString(a.Key)] = sdk.ToString(a.Value)
		}
		return found, err
	case strings.Contains(arn, ":listener/"):
		out, err := Call(ctx, c.ELB.DescribeListenerAttributes, &elb.DescribeListenerAttributesInput{ListenerArn: &arn})
		for _, a := range cmp.Or(out, &elb.DescribeListenerAttributesOutput{}).Attributes {
			found[sdk.ToString(a.Key)] = sdk.ToString(a.Value)
		}
		return found, err
	default:
		out, err := Call(ctx, c.ELB.DescribeLoadBalancerAttributes, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn})
		for _, a := range cmp.Or(out, &elb.DescribeLoadBalancerAttributesOutput{}).Attributes {
			found[sdk.ToString(a.Key)] = sdk.ToString(a.Value)
		}
		return found, err
	}
}

// ReadCertificates returns those that a listener offers besides its default.
func (c *Client) ReadCertificates(ctx context.Context, listener string) (arns []string, _ error) {
	all, err := ListAll(ctx, elb.NewDescribeListenerCertificatesPaginator(c.ELB, &elb.DescribeListenerCertificatesInput{ListenerArn: &listener}),
		func(out *elb.DescribeListenerCertificatesOutput) []elbtypes.Certificate { return out.Certificates })
	for _, certificate := range all.Items {
		if !sdk.ToBool(certificate.IsDefault) {
			arns = append(arns, sdk.ToString(certificate.CertificateArn))
		}
	}
	return arns, err
}

// The most IDs that one call takes.
const (
	ELBBatch = 20
	ec2Batch = 200
)

// Reader reads resources by ID, and shares calls between concurrent readers.
type Reader[V any] struct {
	noun  string
	size  int
	fetch func(ctx context.Context, ids []string) (map[string]V, error)
	batch *calls.Batch[string, answers[V]]
}

type answers[V any] struct {
	found  map[string]V
	failed map[string]error
}

func newReader[V any](noun string, size int, fetch func(context.Context, []string) (map[string]V, error)) *Reader[V] {
	r := &Reader[V]{noun: noun, size: size, fetch: fetch}
	r.batch = calls.NewSizedBatch(size, func(ctx context.Context, ids []string) (answers[V], error) {
		all := answers[V]{found: map[string]V{}, failed: map[string]error{}}
		for chunk := range slices.Chunk(ids, size) {
			r.fetchInto(ctx, all, chunk)
		}
		return all, nil
	})
	return r
}

// fetchInto splits a call that fails over one unknown or malformed ID.
func (r *Reader[V]) fetchInto(ctx context.Context, all answers[V], ids []string) {
	found, err := r.fetch(ctx, ids)
	switch overAnID := calls.Is(err, calls.NotFound) || HasCode(err, "ValidationError", "InvalidInstanceID.Malformed"); {
	case err == nil:
		maps.Copy(all.found, found)
	case len(ids) > 1 && (overAnID || calls.Is(err, calls.Denied) && len(ids) <= ELBBatch):
		r.fetchInto(ctx, all, ids[:len(ids)/2])
		r.fetchInto(ctx, all, ids[len(ids)/2:])
	case !overAnID:
		for _, id := range ids {
			all.failed[id] = err
		}
	}
}

// atOnce waits for no other reader, and leaves out what it cannot read.
func (r *Reader[V]) atOnce(ctx context.Context, ids []string) map[string]V {
	var parts []answers[V]
	var requests []func()
	for chunk := range slices.Chunk(ids, r.size) {
		part := answers[V]{found: map[string]V{}, failed: map[string]error{}}
		parts, requests = append(parts, part), append(requests, func() { r.fetchInto(ctx, part, chunk) })
	}
	calls.Together(ctx, requests...)
	found := map[string]V{}
	for _, part := range parts {
		maps.Copy(found, part.found)
	}
	return found
}

// Some returns those that exist.
func (r *Reader[V]) Some(ctx context.Context, ids ...string) (map[string]V, error) {
	found := map[string]V{}
	if len(ids) == 0 {
		return found, nil
	}
	all, err := r.batch.Do(ctx, ids...)
	if err != nil {
		return nil, calls.NoReply("read "+r.noun, err)
	}
	for _, id := range ids {
		if err := all.failed[id]; err != nil {
			return nil, err
		}
		if value, ok := all.found[id]; ok {
			found[id] = value
		}
	}
	return found, nil
}

func (r *Reader[V]) Get(ctx context.Context, id string) (V, error) {
	found, err := r.Some(ctx, id)
	value, ok := found[id]
	if err == nil && !ok {
		err = r.notFound(id)
	}
	return value, err
}

func (r *Reader[V]) notFound(id string) error {
	return &calls.Error{Op: "read " + r.noun, Kind: calls.NotFound, Message: id + " does not exist"}
}
