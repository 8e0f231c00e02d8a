package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sdkhttp"
)

// Client is the SDK with pacing and classified errors.
type Client struct {
	EC2     *EC2
	ELB     *elb.Client
	Classic *elbv1.Client
	ACM     *acm.Client
	access  calls.Access

	mu      sync.Mutex
	pacers  map[string]*calls.Pacer
	buckets map[string]*calls.AssumedBucket
}

// Call sends one request, and returns its *calls.Error without the SDK's wrapping.
func Call[In, Out, Options any](ctx context.Context, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) (*Out, error) {
	out, err := send(ctx, input)
	return out, unwrapped(err)
}

func unwrapped(err error) error {
	if failure, ok := errors.AsType[*calls.Error](err); ok {
		return failure
	}
	return err
}

// pace is the middleware that sends each request when the rate limits allow, and classifies its failure.
func (c *Client) pace(stack *middleware.Stack) error {
	action := stack.ID()
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Pace", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		out middleware.InitializeOutput, metadata middleware.Metadata, err error,
	) {
		err = calls.Do(ctx, action, func(ctx context.Context) (err error) {
			end, err := c.access.Permit(action, !onlyAsks(action, in.Parameters))
			if err != nil {
				return err
			}
			defer func() { end(!calls.Is(err, calls.Unavailable)) }()
			if out, metadata, err = next.HandleInitialize(ctx, in); err != nil {
				return Classify(action, err)
			}
			return nil
		}, c.pacersFor(action, awsmiddleware.GetServiceID(ctx))...)
		return out, metadata, err
	}), middleware.After)
}

// requireReply refuses a success that is not the action's own. The SDK takes an empty body, or a proxy's page, for an empty list.
func requireReply(stack *middleware.Stack) error {
	const startLength = 512
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("RequireReply", func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
		middleware.DeserializeOutput, middleware.Metadata, error,
	) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		if reply, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil && reply.StatusCode < http.StatusMultipleChoices {
			body := bufio.NewReaderSize(reply.Body, startLength)
			if start, _ := body.Peek(startLength); !isReplyTo(stack.ID(), awsmiddleware.GetServiceID(ctx), start) { // A short reply ends sooner.
				err = errNotFromAWS
			}
			reply.Body = struct {
				io.Reader
				io.Closer
			}{body, reply.Body}
		}
		return out, metadata, err
	}), middleware.After)
}

var errNotFromAWS = errors.New("the reply is empty, or not from AWS")

// isReplyTo goes by how a body starts. ACM speaks JSON, and answers a deletion with nothing.
func isReplyTo(action, service string, start []byte) bool {
	if service == acm.ServiceID {
		return bytes.HasPrefix(start, []byte("{")) || len(start) == 0 && action == "DeleteCertificate"
	}
	return bytes.Contains(start, []byte("<"+action+"Response"))
}

type paginator[Out, Options any] interface {
	HasMorePages() bool
	NextPage(ctx context.Context, options ...func(*Options)) (*Out, error)
}

// ListAll returns the items of all pages.
func ListAll[Out, Options, T any](ctx context.Context, pages paginator[Out, Options], items func(*Out) []T) (all calls.Listing[T], _ error) {
	for pages.HasMorePages() {
		out, err := pages.NextPage(ctx)
		if err == nil {
			err = all.Add(items(out))
		}
		if err != nil {
			return calls.Listing[T]{}, unwrapped(err)
		}
	}
	return all, nil
}

// onlyAsks reports whether a request is a read, or one of EC2's dry runs, whose inputs share no interface.
func onlyAsks(action string, input any) bool {
	dryRun := reflect.Indirect(reflect.ValueOf(input).Elem().FieldByName("DryRun"))
	return strings.HasPrefix(action, "Describe") || strings.HasPrefix(action, "List") || dryRun.IsValid() && dryRun.Bool()
}

// Write is call for an action whose output is of no use.
func Write[In, Out, Options any](ctx context.Context, send func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) error {
	_, err := Call(ctx, send, input)
	return err
}

// pacersFor returns the token buckets that AWS documents for an action.
func (c *Client) pacersFor(action, service string) []*calls.Pacer {
	c.mu.Lock()
	defer c.mu.Unlock()
	bucket := func(name string, burst int, perSecond float64) *calls.Pacer {
		if c.pacers[name] == nil {
			c.buckets[name] = calls.NewAssumedBucket(burst, perSecond)
			c.pacers[name] = calls.NewPacer(c.buckets[name])
		}
		return c.pacers[name]
	}
	read, isEC2 := strings.HasPrefix(action, "Describe"), service == ec2.ServiceID
	switch {
	case service == acm.ServiceID:
		perSecond := cmp.Or(map[string]int{"ImportCertificate": 1, "ListCertificates": 5}[action], 10)
		return []*calls.Pacer{bucket(action, perSecond, float64(perSecond))}
	case isEC2 && read:
		return []*calls.Pacer{bucket(action, 100, 20)}
	case isEC2:
		return []*calls.Pacer{bucket(action, 50, 5)}
	}
	family := "ELB"
	if service == elbv1.ServiceID {
		family = "Classic ELB" // It has buckets of its own.
	}
	all := bucket(family, 40, 10)
	switch {
	case read:
		return []*calls.Pacer{all}
	case action == "CreateLoadBalancer", action == "SetSubnets":
		return []*calls.Pacer{bucket(family+" provisioning", 10, 0.2), all}
	case strings.HasPrefix(action, "Register"), strings.HasPrefix(action, "Deregister"):
		return []*calls.Pacer{bucket(family+" targets", 20, 4), all}
	default:
		return []*calls.Pacer{bucket(family+" writes", 20, 3), all}
	}
}

// headroom goes by the documented limits, and by this process's calls alone.
func (c *Client) headroom() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	remaining := map[string]int{}
	for name, bucket := range c.buckets {
		remaining[name] = bucket.Remaining()
	}
	return remaining
}

// newClient leaves retries to calls.Do and to the passes, which know what is safe to repeat.
func (c *Config) newClient(base sdk.Config) *Client {
	made := &Client{access: c.access, pacers: map[string]*calls.Pacer{}, buckets: map[string]*calls.AssumedBucket{}}
	base.APIOptions = append(slices.Clip(base.APIOptions), made.pace, requireReply)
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
	made.EC2, made.ELB = newEC2(ec2.NewFromConfig(base, ec2Options...)), elb.NewFromConfig(base, elbOptions...)

	// Both versions of the API are at one address, so a set-up that names only the newer one's holds for both.
	newer := made.ELB.Options()
	classicOptions := []func(*elbv1.Options){func(o *elbv1.Options) {
		if o.HTTPClient = sdkhttp.Wrap(o.HTTPClient); o.BaseEndpoint == nil || *o.BaseEndpoint == sdk.ToString(base.BaseEndpoint) {
			o.BaseEndpoint, o.Region = newer.BaseEndpoint, newer.Region
		}
	}}
	override, ok := c.override(elbv1.ServiceID)
	if ok {
		classicOptions = append(classicOptions, func(o *elbv1.Options) { o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion })
	} else {
		override, _ = c.override(elb.ServiceID)
	}
	if override.SigningName != "" {
		classicOptions = append(classicOptions, elbv1.WithSigV4SigningName(override.SigningName))
	}
	made.Classic = elbv1.NewFromConfig(base, classicOptions...)

	acmOptions := []func(*acm.Options){func(o *acm.Options) { o.HTTPClient = sdkhttp.Wrap(o.HTTPClient) }}
	if override, ok := c.override(acm.ServiceID); ok {
		acmOptions = append(acmOptions, func(o *acm.Options) { o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion })
		if override.SigningName != "" {
			acmOptions = append(acmOptions, acm.WithSigV4SigningName(override.SigningName))
		}
	}
	made.ACM = acm.NewFromConfig(base, acmOptions...)
	return made
}

// encodedDetail differs in every denial, and is of no use without another call.
var encodedDetail = regexp.MustCompile(`\s*Encoded authorization failure message:.*`)

// quotedPEM matches from where a complaint about an import starts to quote PEM, as it is or in base64.
var quotedPEM = regexp.MustCompile(`(?s)(-----BEGIN|[A-Za-z0-9+/]{60}).*`)

func Classify(action string, err error) error {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
			err = operation.Err
		}
		if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
			err = response.Err
		}
		return calls.NoReply(action, withoutSecrets(err))
	}
	code := refusal.ErrorCode()
	failure := &calls.Error{Op: action, Kind: kindOf(code), Code: code, Message: code + ": " + encodedDetail.ReplaceAllString(refusal.ErrorMessage(), "")}
	if action == "ImportCertificate" {
		failure.Message = quotedPEM.ReplaceAllString(failure.Message, "(left out)")
	}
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
	case is("AccessDenied", "Unauthorized", "AuthFailure", "Token", "Signature", "OptInRequired", "Forbidden", "UnrecognizedClient"):
		return calls.Denied
	case code != "NotFound" && strings.HasSuffix(code, "NotFound"), code == "ResourceNotFoundException":
		// The bare code is the SDK's word for a 404 page, which is not AWS's answer.
		return calls.NotFound
	case is("Duplicate"):
		return calls.Duplicate
	case is("InUse", "DependencyViolation"):
		return calls.InUse
	case is("TooMany", "LimitExceeded"):
		return calls.Quota
	case is("PriorRequestNotComplete", "ConflictException"):
		return calls.Busy
	case is("Unknown", "NotFound", "Unavailable", "Internal"):
		return calls.Unavailable
	default:
		return calls.Rejected
	}
}

func HasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*calls.Error](err)
	return ok && slices.Contains(codes, failure.Code)
}
