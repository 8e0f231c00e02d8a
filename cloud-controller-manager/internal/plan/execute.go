package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Outcome is what became of one request.
type Outcome struct {
	Changes []string
	Errors  []error
	// Done lets the operations that depend on it run. It may come with errors, if enough took effect.
	Done bool
	// Wait is set if the request found a state that is yet to come.
	Wait *Wait
}

// Outcome is for a request that either takes effect or fails.
func (op Op) Outcome(err error) Outcome {
	switch {
	case err != nil && op.Summary != "":
		return Outcome{Errors: []error{fmt.Errorf("%s: %w", op.Summary, err)}}
	case err != nil:
		return Outcome{Errors: []error{err}}
	case op.Summary == "" || op.Quiet:
		return Outcome{Done: true}
	default:
		return Outcome{Changes: []string{op.Summary}, Done: true}
	}
}

// Outputs are what operations have learnt from the cloud's replies.
type Outputs struct {
	// IDs holds the ID behind each placeholder.
	IDs   map[string]string
	Parts model.Parts
	// Created is the load balancer, if the plan has made one.
	Created *model.Info
}

// Resolve returns the ID behind a placeholder, which is empty if the resource was not made.
func (o *Outputs) Resolve(id string) string {
	if made, ok := o.IDs[id]; ok || model.IsPlaceholder(id) {
		return made
	}
	return id
}

// Status says how far an operation got.
type Status int

// The statuses, from the best to the worst.
const (
	Done Status = iota
	// Deferred operations wait for something that keeps no condition False, such as draining.
	Deferred
	Waiting
	// Failed is also the status of an operation that depends on a failed one.
	Failed
)

// Result is what became of a plan.
type Result struct {
	Outputs
	Steps Steps
	// Statuses has one entry for each operation.
	Statuses []Status
	// byMember splits Steps by the operations' members.
	byMember map[types.NamespacedName]*Steps
}

// StepsOf returns what became of a member's own operations. Those for all are under the empty name.
func (r *Result) StepsOf(member types.NamespacedName) Steps {
	if steps := r.byMember[member]; steps != nil {
		return *steps
	}
	return NewSteps()
}

// Done reports whether an operation took effect.
func (r *Result) Done(id ID) bool { return id != 0 && r.Statuses[id-1] == Done }

// Settled reports whether no operation failed, or waits to run as soon as it can. The
// firewalls' writer may still be at work.
func (r *Result) Settled() bool {
	return !slices.ContainsFunc(r.Statuses, func(s Status) bool { return s > Deferred }) &&
		r.Steps[LoadBalancer].Complete() && r.Steps[Targets].Complete() && len(r.Steps[Firewall].Errors) == 0
}

// Execute runs each operation that is ready, skips those that depend on a failure or a
// wait, and goes on with the rest. apply carries out one request.
func (p *Plan) Execute(apply func(Op, *Outputs) Outcome) *Result {
	r := &Result{Outputs: Outputs{IDs: map[string]string{}, Parts: p.Parts}, Steps: NewSteps(), byMember: map[types.NamespacedName]*Steps{}}
	r.byMember[types.NamespacedName{}] = new(NewSteps())
	r.Steps[Addon].Merge(p.told)
	r.byMember[types.NamespacedName{}][Addon].Merge(p.told)
	var whole []bool
	for _, op := range p.Ops {
		status, step := Done, Step{}
		if op.AfterAllOf != 0 && !whole[op.AfterAllOf-1] {
			status = Waiting
		}
		for _, id := range op.After {
			status = max(status, r.Statuses[id-1])
		}
		if status == Done {
			status = r.run(op, &step, apply)
		} else if status > Deferred && op.Summary != "" && op.Action != Remove {
			step.Skipped = true
		}
		if r.byMember[op.Member] == nil {
			r.byMember[op.Member] = new(NewSteps())
		}
		r.Steps[op.Subject].Merge(step)
		r.byMember[op.Member][op.Subject].Merge(step)
		r.Statuses, whole = append(r.Statuses, status), append(whole, status == Done && step.Complete())
	}
	return r
}

func (r *Result) run(op Op, step *Step, apply func(Op, *Outputs) Outcome) Status {
	outcome := op.Outcome(op.Err)
	if op.Request != nil && op.Wait == nil && op.Err == nil {
		outcome = apply(op, &r.Outputs)
	}
	if wait := cmp.Or(op.Wait, outcome.Wait); wait != nil {
		if step.Waits = append(step.Waits, *wait); wait.Reason == model.Provisioning {
			return Waiting
		}
		return Deferred
	}
	if step.Add(outcome.Changes, outcome.Errors); !outcome.Done {
		return Failed
	}
	for _, part := range op.Puts {
		if part.ID = r.Resolve(part.ID); part.Seconds > 0 {
			part.Since = time.Now()
		}
		r.Parts.Put(part)
	}
	r.Parts.Drop(op.Drops)
	return Done
}

// Next says whether an object needs another pass without any new event.
type Next int

// The follow-ups.
const (
	Rest Next = iota
	// Poll means that the cloud is still at work.
	Poll
	// Retry means that something failed which may work later.
	Retry
	// Refused means that the cloud will answer the same until someone acts, as at a full quota.
	Refused
	// Unchanged means that there was no pass, so an earlier follow-up stands.
	Unchanged
)

// Step is what became of one subject in one pass, over a Service or a custom resource.
type Step struct {
	Subject Subject
	Changes []string
	Errors  []error
	Waits   []Wait
	// Skipped is set if another step's failure or wait kept some of this one from running.
	Skipped bool
	// Addons are those that exist.
	Addons []model.Addon
}

// Steps holds the step of each subject.
type Steps [subjects]Step

// NewSteps returns steps in which nothing has happened yet.
func NewSteps() Steps {
	return Steps{{Subject: LoadBalancer}, {Subject: Targets}, {Subject: Firewall}, {Subject: Addon}}
}

// Fail records err, unless it is nil. A cloud that is busy is a wait, not a failure.
func (s *Step) Fail(err error) {
	switch {
	case err == nil:
	case calls.Is(err, calls.Busy):
		s.Waits = append(s.Waits, *WaitFor("the cloud"))
	case !slices.ContainsFunc(s.Errors, func(other error) bool { return other.Error() == err.Error() }):
		s.Errors = append(s.Errors, err)
	}
}

// Add records changes and failures.
func (s *Step) Add(changes []string, errs []error) {
	s.Changes = append(s.Changes, changes...)
	for _, err := range errs {
		s.Fail(err)
	}
}

// Merge adds all of another step.
func (s *Step) Merge(other Step) {
	s.Add(other.Changes, other.Errors)
	s.Waits, s.Skipped = append(s.Waits, other.Waits...), s.Skipped || other.Skipped
	s.Addons = slices.Concat(s.Addons, other.Addons)
}

// Merged is Merged over all the steps.
func (s *Steps) Merged() Step { return Merged(s[:]...) }

// Merged takes its subject from the first step that failed.
func Merged(steps ...Step) Step {
	var all Step
	for _, step := range steps {
		if len(all.Errors) == 0 {
			all.Subject = step.Subject
		}
		all.Merge(step)
	}
	return all
}

// Complete reports whether nothing failed, and no wait keeps the condition False.
func (s Step) Complete() bool {
	return len(s.Errors) == 0 && !slices.ContainsFunc(s.Waits, func(w Wait) bool { return w.Reason == model.Provisioning })
}

// Next says what must follow, apart from waits that end at a known time.
func (s Step) Next() Next {
	polls := slices.ContainsFunc(s.Waits, func(w Wait) bool { return w.Until.IsZero() })
	switch {
	case slices.ContainsFunc(s.Errors, func(err error) bool { return !model.NeedsEdit(err) && !model.Repeats(err) }):
		return Retry
	case slices.ContainsFunc(s.Errors, model.Repeats) && polls:
		return Retry
	case slices.ContainsFunc(s.Errors, model.Repeats):
		return Refused
	case polls:
		return Poll
	default:
		return Rest
	}
}

// WakeAt returns when the first timed wait ends, or the zero time.
func (s Step) WakeAt() (first time.Time) {
	for _, wait := range s.Waits {
		if first.IsZero() || !wait.Until.IsZero() && wait.Until.Before(first) {
			first = wait.Until
		}
	}
	return first
}
