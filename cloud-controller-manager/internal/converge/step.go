package converge

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// part is one of the three things that fail alone.
type part int

const (
	loadBalancerPart part = iota
	targetsPart
	firewallPart
	partCount
)

var partNames = [partCount]struct {
	condition string
	failure   Reason
	synced    string
}{
	loadBalancerPart: {"LoadBalancerReady", LoadBalancerFailed, "The load balancer is active and matches the Service"},
	targetsPart:      {"TargetsSynced", TargetsFailed, "The targets match the nodes or pods"},
	firewallPart:     {"FirewallSynced", FirewallFailed, "The firewall rules that Fairlead manages are in place"},
}

// Step is what became of one part in one pass, over a Service or a custom resource.
type Step struct {
	part    part
	Changes []string
	Errors  []error
	// Waiting is set if the cloud is still at work, which is no failure.
	Waiting bool
	// Skipped is set if another step's failure kept this one from running.
	Skipped bool
}

// TargetsStep returns the step behind the TargetsSynced condition.
func TargetsStep() Step { return Step{part: targetsPart} }

// FirewallStep returns the step behind the FirewallSynced condition.
func FirewallStep() Step { return Step{part: firewallPart} }

// Fail records err, unless it is nil.
func (s *Step) Fail(err error) {
	switch {
	case err == nil:
	case calls.Is(err, calls.Busy):
		s.Waiting = true
	case !slices.ContainsFunc(s.Errors, func(other error) bool { return other.Error() == err.Error() }):
		s.Errors = append(s.Errors, err)
	}
}

// AddOutcome records the work on targets.
func (s *Step) AddOutcome(outcome targets.Outcome) {
	s.Changes = append(s.Changes, outcome.Changes...)
	if outcome.Shortage != nil {
		s.Fail(Refuse(NoHealthyNodes, "%w", outcome.Shortage))
	}
	for _, err := range outcome.Errors {
		s.Fail(err)
	}
}

// AddReport records the work on firewalls.
func (s *Step) AddReport(report firewall.Report) {
	s.Changes = append(s.Changes, report.Changes...)
	s.Waiting = s.Waiting || report.Pending
	for _, err := range report.Errors {
		s.Fail(err)
	}
}

// Complete reports whether nothing failed and nothing is pending.
func (s *Step) Complete() bool { return len(s.Errors) == 0 && !s.Waiting }

func (s *Step) condition(generation int64) metav1.Condition {
	names := partNames[s.part]
	status, reason, message := metav1.ConditionTrue, reasonSynced, names.synced
	switch {
	case len(s.Errors) > 0:
		status, reason, message = metav1.ConditionFalse, ReasonOf(s.Errors[0], names.failure), joined(s.Errors)
	case s.Waiting:
		status, reason, message = metav1.ConditionFalse, reasonProvisioning, "Waiting for the cloud"
	case s.Skipped:
		status, reason, message = metav1.ConditionUnknown, reasonBlocked, "Another condition says why this was not checked"
	}
	return metav1.Condition{Type: names.condition, Status: status, Reason: string(reason), Message: clip(message), ObservedGeneration: generation}
}

// SetConditions sets each step's condition.
func SetConditions(conditions *[]metav1.Condition, generation int64, steps ...Step) {
	for _, step := range steps {
		meta.SetStatusCondition(conditions, step.condition(generation))
	}
}

// SetReady sums the steps up in a custom resource's Ready condition.
func SetReady(conditions *[]metav1.Condition, generation int64, success string, steps ...Step) {
	all := merged(steps)
	ready := all.condition(generation)
	if ready.Type = v1alpha1.ConditionReady; ready.Status == metav1.ConditionTrue {
		ready.Message = success
	}
	meta.SetStatusCondition(conditions, ready)
}

// merged takes its part, and so its reason, from the first step that failed.
func merged(steps []Step) Step {
	var all Step
	for _, step := range steps {
		if len(all.Errors) == 0 {
			all.part = step.part
		}
		all.Changes, all.Errors = append(all.Changes, step.Changes...), append(all.Errors, step.Errors...)
		all.Waiting = all.Waiting || step.Waiting
	}
	return all
}

func (s *Step) next() Next {
	switch {
	case slices.ContainsFunc(s.Errors, func(err error) bool { return !needsEdit(err) }):
		return Retry
	case s.Waiting:
		return Poll
	default:
		return Done
	}
}
