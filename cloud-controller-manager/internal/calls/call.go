package calls

import (
	"cmp"
	"context"
	"time"
)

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
	refused := false
	for _, pacer := range pacers {
		if pacer.Wait(ctx) != nil {
			return &Error{Op: op, Kind: Throttled, Message: "gave up waiting for the API's rate limit"}
		}
		defer func() { pacer.finished(refused) }()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := send(ctx)
	refused = Is(err, Throttled)
	callsTotal.WithLabelValues(op, cmp.Or(string(KindOf(err)), "ok")).Inc()
	return err
}
