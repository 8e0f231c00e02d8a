// Package calls holds what every call to a cloud has in common: classified
// errors, deadlines, pacing, and ways to share or split a call.
package calls

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"
)

// Kind says what a failed call means for the caller.
type Kind string

// The kinds of failure. Only Unavailable leaves it open whether the call took effect.
const (
	Unavailable Kind = "unavailable"
	NotFound    Kind = "not_found"
	// Rejected means that the cloud refused something in the request.
	Rejected  Kind = "rejected"
	Duplicate Kind = "duplicate"
	InUse     Kind = "in_use"
	Quota     Kind = "quota"
	// Busy means that the resource is still applying an earlier change.
	Busy      Kind = "busy"
	Throttled Kind = "throttled"
	Denied    Kind = "denied"
)

// Error is a failed call. Its text is the same each time the same thing goes
// wrong: it ends up in a condition, and a condition that kept changing would
// requeue its Service without back-off.
type Error struct {
	Op   string
	Kind Kind
	// Code is the cloud's own name for the error, if it has one.
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Op + ": " + e.Message }

// KindOf classifies err. It returns "" for anything but a failed call.
func KindOf(err error) Kind {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Kind
	}
	return ""
}

// Is reports whether err is a failed call of the given kind.
func Is(err error, kind Kind) bool { return KindOf(err) == kind }

// Ignore returns nil if err is of the given kind, and err otherwise.
func Ignore(err error, kind Kind) error {
	if Is(err, kind) {
		return nil
	}
	return err
}

// NoReply describes a call that got no usable answer, without the URLs and
// port numbers that differ between attempts.
func NoReply(op string, err error) *Error {
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		err = netErr.Err
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &Error{Op: op, Kind: Unavailable, Message: "no reply in time"}
	}
	return &Error{Op: op, Kind: Unavailable, Message: "no reply: " + err.Error()}
}

// Access says whether a client may change anything.
type Access struct {
	writes bool
	// leader, if set, must be leading at the moment of each write.
	leader Leader
}

// Leader is a process that takes part in an election.
type Leader interface {
	// BeginWrite fails unless the process leads. It does not give up the lead before the write has ended.
	BeginWrite() (EndWrite, error)
}

// EndWrite must be called once for each write. A write that is not answered may yet take effect.
type EndWrite func(answered bool)

// Answered reports whether a round trip's outcome shows that the server is done with the request.
func Answered(response *http.Response, err error) bool {
	return err == nil && response.StatusCode < http.StatusInternalServerError
}

// ReadOnly keeps a mistake in a dry run from reaching the account.
var (
	ReadOnly  = Access{}
	ReadWrite = Access{writes: true}
)

// WhileLeading is ReadWrite for as long as no other process can have taken over.
func WhileLeading(leader Leader) Access { return Access{writes: true, leader: leader} }

// Permit returns an *Error for a call that must not be sent. It belongs after any wait for the rate limit.
func (a Access) Permit(op string, writes bool) (EndWrite, error) {
	switch {
	case writes && !a.writes:
		return nil, &Error{Op: op, Kind: Denied, Message: "not sent: this command only reads"}
	case writes && a.leader != nil:
		end, err := a.leader.BeginWrite()
		if err != nil {
			return nil, &Error{Op: op, Kind: Busy, Message: err.Error()}
		}
		return end, nil
	default:
		return func(bool) {}, nil
	}
}

const (
	// callTimeout bounds one attempt, not counting its wait for the rate limit.
	callTimeout = 20 * time.Second
	// throttledAttempts is how often a throttled call is sent. Repeating is safe
	// only there, because the cloud says that it did nothing.
	throttledAttempts = 3
	throttledPause    = time.Second
)

// Do sends one call when all pacers allow it. send must return an *Error on failure.
func Do(ctx context.Context, op string, send func(context.Context) error, pacers ...*Pacer) error {
	for attempt := 1; ; attempt++ {
		err := paced(ctx, op, send, pacers)
		if !Is(err, Throttled) || attempt == throttledAttempts || ctx.Err() != nil {
			return err
		}
		if len(pacers) > 0 {
			pacers[0].Hold(Urgent, time.Now().Add(time.Duration(attempt)*throttledPause))
		}
	}
}

func paced(ctx context.Context, op string, send func(context.Context) error, pacers []*Pacer) error {
	outcome := Unavailable
	for _, pacer := range pacers {
		probe, err := pacer.wait(ctx)
		if err != nil {
			return &Error{Op: op, Kind: Throttled, Message: "gave up waiting for the API's rate limit"}
		}
		defer func() { pacer.finished(probe, outcome) }()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := send(ctx)
	outcome = KindOf(err)
	callsTotal.WithLabelValues(op, cmp.Or(string(outcome), "ok")).Inc()
	return err
}
