package digitalocean

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

func TestClassify(t *testing.T) {
	c := &client{token: &token{value: "secret"}}
	const json, html = "application/json", "text/html"
	for _, reply := range []struct {
		status               int
		contentType, message string
		want                 calls.Kind
	}{
		{404, json, "not found", calls.NotFound},
		{404, html, "<h1>Not found</h1>", calls.Unavailable},
		{429, json, "slow down", calls.Throttled},
		{403, json, "cannot be updated while it Processes Previous Actions", calls.Busy},
		{403, json, "not authorized", calls.Denied},
		{401, json, "secret is not valid", calls.Denied},
		{409, json, "duplicate name", calls.Duplicate},
		{422, json, "you have reached your limit", calls.Quota},
		{422, json, "invalid port", calls.Rejected},
		{400, json, "bad request", calls.Rejected},
		{302, html, "", calls.Unavailable},
		{502, html, strings.Repeat("<p>secret</p>\n", 500), calls.Unavailable},
	} {
		err := c.classify("op", &godo.ErrorResponse{
			Response: &http.Response{StatusCode: reply.status, Header: http.Header{"Content-Type": {reply.contentType}}}, Message: reply.message,
		})
		assert.Equal(t, reply.want, calls.KindOf(err), reply.message)
		assert.NotRegexp(t, "secret|\n", err.Error())
		assert.Less(t, len(err.Error()), 2*longestMessage)
	}
	assert.EqualError(t, c.classify("op", errors.New("malformed reply secret")), "op: no reply: malformed reply [token]")
}

func TestPauseAfter(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		limit, remaining int
		retryAfter       string
		from             calls.Priority
		pause            time.Duration
	}{
		"no headers":               {},
		"plenty for the hour":      {limit: 5000, remaining: 4000},
		"plenty for the minute":    {limit: 5000, remaining: 240},
		"nearly spent":             {limit: 5000, remaining: 10, from: calls.Background, pause: time.Hour},
		"spent":                    {limit: 5000, from: calls.Urgent, pause: time.Hour},
		"Retry-After before reset": {limit: 5000, retryAfter: "7", from: calls.Urgent, pause: 7 * time.Second},
	} {
		from, pause := pauseAfter(&godo.Response{
			Response: &http.Response{Header: http.Header{"Retry-After": {c.retryAfter}}},
			Rate:     godo.Rate{Limit: c.limit, Remaining: c.remaining, Reset: godo.Timestamp{Time: now.Add(time.Hour)}},
		}, now)
		assert.Equal(t, c.from, from, name)
		assert.Equal(t, c.pause, pause, name)
	}
}

func TestHeadroomLapsesWithoutCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(config{})
		c.followLimits(&godo.Response{Response: &http.Response{}, Rate: godo.Rate{Limit: 5000, Remaining: 55}})
		time.Sleep(2 * driftInterval)
		assert.Equal(t, map[string]int{"token": 55}, c.headroom())
		time.Sleep(10 * time.Minute)
		assert.Empty(t, c.headroom())
	})
}
