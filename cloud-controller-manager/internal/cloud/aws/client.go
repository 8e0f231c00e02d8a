package aws

import (
	"context"
	"reflect"
	"strings"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sdkhttp"
)

// client is the SDK with pacing and classified errors.
type client struct {
	ec2    *ec2.Client
	elb    *elb.Client
	access calls.Access

	mu      sync.Mutex
	pacers  map[string]*calls.Pacer
	buckets map[string]*calls.AssumedBucket
}

// call sends one request. The action and its service are named by the input's type.
func call[In, Out, Options any](ctx context.Context, c *client, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) (*Out, error) {
	action := strings.TrimSuffix(reflect.TypeFor[In]().Name(), "Input")
	if err := c.access.Permit(action, !onlyAsks(action, reflect.ValueOf(input).Elem())); err != nil {
		return nil, err
	}
	var out *Out
	err := calls.Do(ctx, action, func(ctx context.Context) (err error) {
		if out, err = send(ctx, input); err != nil {
			return classify(action, err)
		}
		return nil
	}, c.pacersFor(action, reflect.TypeFor[Options]() == reflect.TypeFor[ec2.Options]())...)
	return out, err
}

// onlyAsks reports whether a request is a read, or one of EC2's dry runs.
func onlyAsks(action string, input reflect.Value) bool {
	if strings.HasPrefix(action, "Describe") || action == "GetCallerIdentity" {
		return true
	}
	dryRun := reflect.Indirect(input.FieldByName("DryRun"))
	return dryRun.IsValid() && dryRun.Bool()
}

// write is call for an action whose output is of no use.
func write[In, Out, Options any](ctx context.Context, c *client, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) error {
	_, err := call(ctx, c, send, input)
	return err
}

// pacersFor returns the token buckets that AWS documents for an action.
func (c *client) pacersFor(action string, isEC2 bool) []*calls.Pacer {
	c.mu.Lock()
	defer c.mu.Unlock()
	bucket := func(name string, burst int, perSecond float64) *calls.Pacer {
		if c.pacers[name] == nil {
			c.buckets[name] = calls.NewAssumedBucket(burst, perSecond)
			c.pacers[name] = calls.NewPacer(c.buckets[name])
		}
		return c.pacers[name]
	}
	read := strings.HasPrefix(action, "Describe")
	switch {
	case isEC2 && read:
		return []*calls.Pacer{bucket(action, 100, 20)}
	case isEC2:
		return []*calls.Pacer{bucket(action, 50, 5)}
	}
	all := bucket("ELB", 40, 10)
	switch {
	case read:
		return []*calls.Pacer{all}
	case action == "CreateLoadBalancer", action == "SetSubnets":
		return []*calls.Pacer{bucket("ELB provisioning", 10, 0.2), all}
	case action == "RegisterTargets", action == "DeregisterTargets":
		return []*calls.Pacer{bucket("ELB targets", 20, 4), all}
	default:
		return []*calls.Pacer{bucket("ELB writes", 20, 3), all}
	}
}

// headroom goes by the documented limits, and by this process's calls alone.
func (c *client) headroom() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	remaining := map[string]int{}
	for name, bucket := range c.buckets {
		remaining[name] = bucket.Remaining()
	}
	return remaining
}

// newClient leaves retries to calls.Do and to the passes, which know what is safe to repeat.
func (c *config) newClient(base sdk.Config) *client {
	base.Retryer = func() sdk.Retryer { return sdk.NopRetryer{} }
	ec2Options := []func(*ec2.Options){func(o *ec2.Options) { o.HTTPClient = sdkhttp.Wrap(o.HTTPClient) }}
	if override, ok := c.override(ec2.ServiceID); ok {
		ec2Options = append(ec2Options, func(o *ec2.Options) { o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion })
		if override.SigningName != "" {
			ec2Options = append(ec2Options, ec2.WithSigV4SigningName(override.SigningName))
		}
	}
	elbOptions := []func(*elb.Options){func(o *elb.Options) { o.HTTPClient = sdkhttp.Wrap(o.HTTPClient) }}
	if override, ok := c.override(elb.ServiceID); ok {
		elbOptions = append(elbOptions, func(o *elb.Options) { o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion })
		if override.SigningName != "" {
			elbOptions = append(elbOptions, elb.WithSigV4SigningName(override.SigningName))
		}
	}
	return &client{
		ec2: ec2.NewFromConfig(base, ec2Options...), elb: elb.NewFromConfig(base, elbOptions...), access: c.access,
		pacers: map[string]*calls.Pacer{}, buckets: map[string]*calls.AssumedBucket{},
	}
}
