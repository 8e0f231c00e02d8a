package aws

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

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
		return calls.NoReply(action, withoutSecrets(err))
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
