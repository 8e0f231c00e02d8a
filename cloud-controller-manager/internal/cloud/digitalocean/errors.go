package digitalocean

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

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
	case status == http.StatusTooManyRequests:
		failure.Kind = calls.Throttled
	case status == http.StatusForbidden && strings.Contains(lower, "processes previous actions"):
		failure.Kind = calls.Busy
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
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
