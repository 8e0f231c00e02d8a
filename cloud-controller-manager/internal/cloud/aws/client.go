package aws

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// client is the SDK with pacing and classified errors.
type client struct {
	ec2 *ec2.Client
	elb *elb.Client

	mu      sync.Mutex
	pacers  map[string]*calls.Pacer
	buckets map[string]*calls.AssumedBucket
}

// call sends one request. The action and its service are named by the input's type.
func call[In, Out, Options any](ctx context.Context, c *client, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) (*Out, error) {
	action := strings.TrimSuffix(reflect.TypeFor[In]().Name(), "Input")
	var out *Out
	err := calls.Do(ctx, action, func(ctx context.Context) (err error) {
		if out, err = send(ctx, input); err != nil {
			return classify(action, err)
		}
		return nil
	}, c.pacersFor(action, reflect.TypeFor[Options]() == reflect.TypeFor[ec2.Options]())...)
	return out, err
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

// encodedDetail differs in every denial, and is of no use without another call.
var encodedDetail = regexp.MustCompile(`\s*Encoded authorization failure message:.*`)

func classify(action string, err error) error {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
			err = operation.Err
		}
		if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
			err = response.Err
		}
		return calls.NoReply(action, err)
	}
	code := refusal.ErrorCode()
	failure := &calls.Error{Op: action, Kind: kindOf(code), Code: code, Message: code + ": " + encodedDetail.ReplaceAllString(refusal.ErrorMessage(), "")}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && failure.Kind == calls.Rejected && response.HTTPStatusCode() >= 500 {
		failure.Kind = calls.Unavailable
	}
	return failure
}

func kindOf(code string) calls.Kind {
	is := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(code, part) {
				return true
			}
		}
		return false
	}
	switch {
	case is("Throttl", "RequestLimitExceeded"):
		return calls.Throttled
	case is("AccessDenied", "Unauthorized", "AuthFailure", "Token", "Signature", "OptInRequired", "Forbidden"):
		return calls.Denied
	case code != "NotFound" && strings.HasSuffix(code, "NotFound"):
		// The bare code is the SDK's word for a 404 page, which is not AWS's answer.
		return calls.NotFound
	case is("Duplicate"):
		return calls.Duplicate
	case is("InUse", "DependencyViolation"):
		return calls.InUse
	case is("TooMany", "LimitExceeded"):
		return calls.Quota
	case is("PriorRequestNotComplete"):
		return calls.Busy
	case is("Unknown", "NotFound", "Unavailable", "Internal"):
		return calls.Unavailable
	default:
		return calls.Rejected
	}
}

func hasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*calls.Error](err)
	return ok && slices.Contains(codes, failure.Code)
}

// visibilityTime is how long AWS may deny knowing a resource that it has just made.
const visibilityTime = 10 * time.Second

func notYetVisible(id string) error {
	return &calls.Error{Op: "read " + id, Kind: calls.Busy, Message: "it is too new to be visible"}
}

// onceVisible repeats a call while AWS says that a resource which it has only
// just made, one of ids, does not exist.
func (a *account) onceVisible(ctx context.Context, try func() error, ids ...string) error {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		// A reader's own "not found" has no code. Other codes are about the user's input.
		unknown := calls.Is(err, calls.NotFound) && hasCode(err, "") ||
			hasCode(err, "LoadBalancerNotFound", "TargetGroupNotFound", "ListenerNotFound", "InvalidGroup.NotFound", "InvalidSecurityGroup")
		if !unknown || !slices.ContainsFunc(ids, a.memory.isNew) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
