package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

const (
	// The headers describe only the hourly limit. The one for a minute is a
	// twentieth of it, and never less than this.
	callsPerMinute = 250
	minutesPerHour = 20
	// minuteWindow has slack for the time that calls spend on the way.
	minuteWindow = 61 * time.Second
	// reservedCalls is what drift checks leave to others. It is well below the limit
	// for a minute, since the remainder in the headers may count that one down too.
	reservedCalls = 50
	// longestPause bounds the trust in a header, and in the clocks behind it.
	longestPause = time.Minute
	// headroomLasts keeps a standby, which makes no calls, from reporting its start for ever.
	headroomLasts = 5 * time.Minute
	// idleConnections covers a burst of passes.
	idleConnections = 128
	// loadBalancerLimit is how the API names the account's quota, whose status is that of the rate limit.
	loadBalancerLimit = "load balancer limit"
	// longestMessage cuts short a proxy's error page.
	longestMessage = 300
)

// client is godo with pacing and classified errors. godo's own retries stay off:
// they would repeat a create whose reply was lost.
type client struct {
	api      *godo.Client
	token    *token
	pacer    *calls.Pacer
	minute   *calls.Window
	lastRate atomic.Pointer[rateReading]
	// shrunk holds, for each list that failed in larger pages, its place in pageSizes.
	shrunk expiring.Map[string, int]
}

// rateReading is what a reply said of the rate limit.
type rateReading struct {
	godo.Rate
	at time.Time
}

func newClient(cfg config) *client {
	c := &client{token: cfg.token, minute: calls.NewWindow(minuteWindow), shrunk: expiring.New[string, int](shrunkFor)}
	limits := []calls.Limit{c.minute}
	if cfg.callsPerSecond > 0 {
		limits = append(limits, calls.NewBucket(1, cfg.callsPerSecond))
	}
	c.pacer = calls.NewPacer(limits...)

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	c.api = godo.NewClient(&http.Client{
		Transport: guard{cfg.access, bearer{cfg.token, cmp.Or[http.RoundTripper](cfg.transport, transport)}},
		// The token would follow a redirect to any host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	c.api.UserAgent = "fairlead " + c.api.UserAgent
	if cfg.apiURL != nil {
		c.api.BaseURL = cfg.apiURL
	}
	return c
}

// guard goes by the method alone. No dry run needs validate_only, which the API may not honour.
type guard struct {
	access calls.Access
	next   http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	end, err := g.access.Permit(request.Method+" "+request.URL.Path, request.Method != http.MethodGet)
	if err != nil {
		return nil, err
	}
	response, err := g.next.RoundTrip(request)
	end(calls.Answered(response, err))
	return response, err
}

type bearer struct {
	token *token
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+b.token.current())
	return b.next.RoundTrip(request)
}

// call sends one request that returns a value.
func call[T any](ctx context.Context, c *client, op string, send func(context.Context) (T, *godo.Response, error)) (T, error) {
	var value T
	err := c.do(ctx, op, func(ctx context.Context) (response *godo.Response, err error) {
		value, response, err = send(ctx)
		return response, err
	})
	return value, err
}

// one is call for a single resource. A reply without it is no answer at all.
func one[T any](ctx context.Context, c *client, op string, send func(context.Context) (*T, *godo.Response, error)) (*T, error) {
	value, err := call(ctx, c, op, send)
	if err == nil && value == nil {
		return nil, &calls.Error{Op: op, Kind: calls.Unavailable, Message: "the reply is empty"}
	}
	return value, err
}

func (c *client) do(ctx context.Context, op string, send func(context.Context) (*godo.Response, error)) error {
	return calls.Do(ctx, op, func(ctx context.Context) error {
		response, err := send(ctx)
		if response != nil && response.Response != nil {
			c.followLimits(response)
		}
		if err != nil {
			return c.classify(op, err)
		}
		return nil
	}, c.pacer)
}

func (c *client) followLimits(response *godo.Response) {
	now := time.Now()
	if limit := response.Limit; limit > 0 {
		c.lastRate.Store(&rateReading{response.Rate, now})
		c.minute.Allow(max(callsPerMinute, limit/minutesPerHour))
	}
	if from, pause := pauseAfter(response, now); pause > 0 {
		c.pacer.Hold(from, now.Add(min(pause, longestPause)))
	}
}

// headroom is DigitalOcean's own count, which includes other users of the token.
func (c *client) headroom() map[string]int {
	if rate := c.lastRate.Load(); rate != nil && time.Since(rate.at) < headroomLasts {
		return map[string]int{"token": rate.Remaining}
	}
	return nil
}

// pauseAfter says which calls a reply's headers ask to wait, and for how long.
func pauseAfter(response *godo.Response, now time.Time) (calls.Priority, time.Duration) {
	seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
	switch rate := response.Rate; {
	case err == nil:
		return calls.Urgent, time.Duration(seconds) * time.Second
	case rate.Limit == 0, rate.Remaining >= reservedCalls:
		return calls.Urgent, 0
	case rate.Remaining == 0:
		return calls.Urgent, rate.Reset.Sub(now)
	default:
		return calls.Background, rate.Reset.Sub(now)
	}
}

func (c *client) classify(op string, err error) error {
	if unsent, ok := errors.AsType[*calls.Error](err); ok {
		return unsent
	}
	reply, ok := errors.AsType[*godo.ErrorResponse](err)
	if !ok {
		failure := calls.NoReply(op, err)
		failure.Message = oneLine(c.token.redact(failure.Message))
		return failure
	}
	status := reply.Response.StatusCode
	message := oneLine(c.token.redact(reply.Message))
	failure := &calls.Error{Op: op, Kind: calls.Unavailable, Message: fmt.Sprintf("%d %s", status, message)}

	lower := strings.ToLower(message)
	switch {
	case status == http.StatusNotFound && strings.Contains(reply.Response.Header.Get("Content-Type"), "json"):
		// A proxy's 404 page must not pass for the cloud's word that something is gone.
		failure.Kind = calls.NotFound
	case status == http.StatusTooManyRequests && strings.Contains(lower, loadBalancerLimit):
		failure.Kind = calls.Quota
	case status == http.StatusTooManyRequests:
		failure.Kind = calls.Throttled
	case status == http.StatusForbidden && strings.Contains(lower, "processes previous actions"):
		failure.Kind, failure.Code = calls.Busy, "forbidden"
	case status == http.StatusForbidden && op == opDeleteCertificate && strings.Contains(lower, "in use"):
		failure.Kind = calls.InUse
	case status == http.StatusForbidden:
		failure.Kind, failure.Message = calls.Denied, failure.Message+scopeHint(op)
	case status == http.StatusUnauthorized:
		failure.Kind = calls.Denied
	case status == http.StatusConflict:
		failure.Kind = calls.Duplicate
	case status == http.StatusUnprocessableEntity && (strings.Contains(lower, "limit") || strings.Contains(lower, "maximum")):
		failure.Kind = calls.Quota
	case status == http.StatusUnprocessableEntity, status == http.StatusBadRequest:
		failure.Kind = calls.Rejected
	}
	return failure
}

// oneLine makes a server's text fit for a log line or a condition.
func oneLine(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > longestMessage {
		text = text[:longestMessage] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
