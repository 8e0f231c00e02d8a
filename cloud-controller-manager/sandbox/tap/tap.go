// Package tap sits in front of a local API. It records every call and injects
// refusals, delays and lost replies, in the same way for every API.
package tap

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// Call is one request to the API.
type Call struct {
	// Op names the operation without its arguments, such as
	// "PUT /v2/load_balancers/{id}" or "RegisterTargets".
	Op string
	// Resource is the ID of what the call addresses, if it addresses one thing.
	Resource string
	Write    bool
	Body     string
	// Status is the HTTP status of the reply, even one that was lost. It is zero
	// until the call has been served.
	Status int
}

// Refusal is an error that the API renders in its own format.
type Refusal struct {
	Status  int
	Code    string
	Message string
}

// Fault disturbs the calls that it matches.
type Fault struct {
	// Match selects calls; nil selects all.
	Match func(Call) bool
	// Times limits how many calls are disturbed; zero means until lifted.
	Times int
	// Hang holds the call until the fault is lifted.
	Hang bool
	// Abandoned, if set, runs when a caller gives up waiting.
	Abandoned func()
	// Refuse answers with an error and changes nothing.
	Refuse *Refusal
	// Answer, if set, is sent with status 200 in place of the API's reply. Nothing changes.
	Answer *string
	// LoseReply serves the call, then cuts the connection.
	LoseReply bool
	// Late cuts the connection at once, and serves the call when the fault is lifted.
	Late bool
}

type injected struct {
	Fault
	hits   int
	lifted chan struct{}
	// late holds the calls that are yet to take effect.
	late []func()
}

// Tap records and disturbs calls. The zero value is ready to use.
type Tap struct {
	mu        sync.Mutex
	calls     []Call
	faults    []*injected
	observers []func(Call)
	// writing has a channel for each write that is being served, which is closed once that is recorded.
	writing []chan struct{}
}

// Inject adds a fault. Of several that match a call, the oldest applies.
func (t *Tap) Inject(fault Fault) (lift func()) {
	f := &injected{Fault: fault, lifted: make(chan struct{})}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults = append(t.faults, f)
	return sync.OnceFunc(func() {
		t.mu.Lock()
		t.faults = slices.DeleteFunc(t.faults, func(other *injected) bool { return other == f })
		close(f.lifted)
		late := f.late
		t.mu.Unlock()
		for _, serve := range late {
			serve()
		}
	})
}

// Observe runs observer after each call has taken effect and before its reply
// is sent: the moment to check an invariant or to kill the caller.
func (t *Tap) Observe(observer func(Call)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observers = append(t.observers, observer)
}

// Calls returns the calls served since the last Reset, oldest first. They include
// every write whose effect the caller has seen.
func (t *Tap) Calls() Calls {
	t.awaitWrites()
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.calls)
}

// Reset forgets the calls that Calls would return.
func (t *Tap) Reset() {
	t.awaitWrites()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = nil
}

// Serve passes one call through the tap. serve performs it; refuse renders an
// injected refusal.
func (t *Tap) Serve(w http.ResponseWriter, r *http.Request, call Call, serve http.HandlerFunc, refuse func(http.ResponseWriter, Refusal)) {
	fault := t.faultFor(call)
	if !fault.hold(r) {
		return
	}

	recorded := t.begin(call)
	defer recorded() // serve may panic.
	reply := httptest.NewRecorder()
	switch {
	case fault.Late:
		kept := r.Clone(context.WithoutCancel(r.Context()))
		t.mu.Lock()
		fault.late = append(fault.late, func() { serve(reply, kept) })
		t.mu.Unlock()
	case fault.Refuse != nil:
		refuse(reply, *fault.Refuse)
	case fault.Answer != nil:
		reply.Body.WriteString(*fault.Answer)
	default:
		serve(reply, r)
	}
	call.Status = reply.Code
	observers := t.record(call)
	recorded()
	for _, observer := range observers {
		observer(call)
	}

	if fault.LoseReply || fault.Late {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // A caller that hung up is not the API's problem.
}

func (t *Tap) faultFor(call Call) *injected {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.faults {
		if (f.Times == 0 || f.hits < f.Times) && (f.Match == nil || f.Match(call)) {
			f.hits++
			return f
		}
	}
	return &injected{}
}

// begin makes awaitWrites wait for a write, whose effect shows before it can be recorded.
func (t *Tap) begin(call Call) (recorded func()) {
	if !call.Write {
		return func() {}
	}
	done := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writing = append(t.writing, done)
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.writing = slices.DeleteFunc(t.writing, func(other chan struct{}) bool { return other == done })
		close(done)
	})
}

// awaitWrites waits for those being served now, and so for none that a fault holds.
func (t *Tap) awaitWrites() {
	t.mu.Lock()
	writing := slices.Clone(t.writing)
	t.mu.Unlock()
	for _, done := range writing {
		<-done
	}
}

func (t *Tap) record(call Call) []func(Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, call)
	return slices.Clone(t.observers)
}

// hold reports whether the caller is still there after the fault's wait.
func (f *injected) hold(r *http.Request) bool {
	if !f.Hang {
		return true
	}
	select {
	case <-f.lifted:
	case <-r.Context().Done():
		if f.Abandoned != nil {
			f.Abandoned()
		}
		return false
	}
	return true
}
