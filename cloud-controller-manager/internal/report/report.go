// Package report tells users what a pass did: conditions, events and metrics.
package report

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// messageLimit is the most that Kubernetes shows of an event.
const messageLimit = 1024

const notChecked = "Another condition says why this was not checked"

var subjects = [...]struct {
	condition string
	failure   model.Reason
	synced    string
}{
	plan.LoadBalancer: {"LoadBalancerReady", model.LoadBalancerFailed, "The load balancer is active and matches the Service"},
	plan.Targets:      {"TargetsSynced", model.TargetsFailed, "The targets match the nodes or pods"},
	plan.Firewall:     {"FirewallSynced", model.FirewallFailed, "The firewall rules that Fairlead manages are in place"},
	plan.Addon:        {failure: model.LoadBalancerFailed},
}

// Condition returns a step's condition.
func Condition(step plan.Step, generation int64) metav1.Condition {
	if step.Subject == plan.Addon {
		return addonCondition(step, generation)
	}
	names := subjects[step.Subject]
	status, reason, message := metav1.ConditionTrue, model.Synced, names.synced
	switch {
	case len(step.Errors) > 0:
		status, reason, message = metav1.ConditionFalse, model.ReasonOf(step.Errors[0], names.failure), fitted(explain(step))
	case !step.Complete():
		status, reason, message = metav1.ConditionFalse, model.Provisioning, fitted(waitingFor(step, model.Provisioning), whileWaiting)
	case step.Skipped:
		status, reason, message = metav1.ConditionUnknown, model.LoadBalancerUnavailable, notChecked
	case waitingFor(step, model.Replacing) != "":
		reason, message = model.Replacing, message+". "+waitingFor(step, model.Replacing)
	case waitingFor(step, model.Draining) != "":
		reason, message = model.Draining, message+". "+waitingFor(step, model.Draining)
	}
	return metav1.Condition{Type: names.condition, Status: status, Reason: string(reason), Message: clip(message), ObservedGeneration: generation}
}

func waitingFor(step plan.Step, reason model.Reason) string {
	var causes []string
	for _, wait := range step.Waits {
		if wait.Reason == reason && !slices.Contains(causes, wait.For) {
			causes = append(causes, wait.For)
		}
	}
	if len(causes) == 0 {
		return ""
	}
	return "Waiting for " + strings.Join(causes, ", and for ")
}

// SetReady sums the steps up in a custom resource's Ready condition.
func SetReady(conditions *[]metav1.Condition, generation int64, success string, steps ...plan.Step) {
	ready := Condition(plan.Merged(steps...), generation)
	if ready.Type = v1alpha1.ConditionReady; ready.Status == metav1.ConditionTrue {
		ready.Message = success
	} else if errs, advice := explain(steps...); errs != "" {
		ready.Message = fitted(errs, advice) // Merging forgets the subject of each error.
	}
	meta.SetStatusCondition(conditions, ready)
}

// Problems returns the steps' failures, each under its reason.
func Problems(steps ...plan.Step) (problems []model.Notice) {
	for _, step := range steps {
		for _, err := range step.Errors {
			if problem := (model.Notice{Reason: model.ReasonOf(err, subjects[step.Subject].failure), Message: Joined(err)}); !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

// FailingCondition returns the first of Fairlead's conditions that tells of a
// failure, and whether the Service has any of them at all.
func FailingCondition(service *v1.Service) (failing *metav1.Condition, reported bool) {
	for _, names := range subjects {
		condition := meta.FindStatusCondition(service.Status.Conditions, names.condition)
		if condition != nil && condition.Status == metav1.ConditionFalse && condition.Reason != string(model.Provisioning) {
			return condition, true
		}
		reported = reported || condition != nil
	}
	return nil, reported
}

// WasReady reports whether the last pass found the Service's load balancer active.
func WasReady(service *v1.Service) bool {
	return meta.IsStatusConditionTrue(service.Status.Conditions, subjects[plan.LoadBalancer].condition)
}

// StillInUse reports whether the last pass found that others use the Service's load balancer.
func StillInUse(service *v1.Service) bool {
	condition := meta.FindStatusCondition(service.Status.Conditions, subjects[plan.LoadBalancer].condition)
	return condition != nil && condition.Reason == string(model.StillInUse)
}

// WasInOrder reports whether the last pass left nothing undone.
func WasInOrder(service *v1.Service) bool {
	for _, names := range subjects[:plan.Addon] {
		condition := meta.FindStatusCondition(service.Status.Conditions, names.condition)
		if condition == nil || condition.Reason != string(model.Synced) || condition.ObservedGeneration != service.Generation {
			return false
		}
	}
	return true
}

// Joined fits errors on one line, as events and conditions want them.
func Joined(errs ...error) string {
	texts := make([]string, len(errs))
	for i, err := range errs {
		texts[i] = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return strings.Join(texts, "; ")
}

func clip(message string) string { return clipTo(message, messageLimit) }

func clipTo(message string, limit int) string {
	const ellipsis = "..."
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
}

// Object is what events are about.
type Object interface {
	metav1.Object
	runtime.Object
}

// Events records events, and counts those that have a metric. The zero value drops them.
type Events struct{ Recorder record.EventRecorder }

// Steps makes one event for a pass's changes, and one Warning for its failures.
func (e Events) Steps(object Object, drift bool, steps ...plan.Step) {
	all := plan.Merged(steps...)
	if len(all.Changes) > 0 {
		reason := model.Applied
		if _, isService := object.(*v1.Service); drift {
			reason = model.DriftRepaired
		} else if isService {
			reason = model.LoadBalancerUpdated
		}
		e.Emit(object, v1.EventTypeNormal, reason, "Applied: "+strings.Join(all.Changes, "; "))
	}
	if len(all.Errors) > 0 {
		errs, advice := explain(steps...)
		e.emit(object, v1.EventTypeWarning, model.ReasonOf(all.Errors[0], subjects[all.Subject].failure), errs, advice)
	}
}

// Drift announces what a check of the firewalls repaired for an object, and
// reports whether it needs a pass to tell of a failure.
func (e Events) Drift(object Object, report firewall.Report) (degraded bool) {
	e.Steps(object, true, plan.Step{Changes: report.Changes})
	return len(report.Errors) > 0
}

// Emit records one event.
func (e Events) Emit(object Object, kind string, reason model.Reason, message string) {
	e.emit(object, kind, reason, message, "")
}

// emit logs the whole message, since the event may be cut short.
func (e Events) emit(object Object, kind string, reason model.Reason, message, advice string) {
	if e.Recorder == nil {
		return
	}
	klog.InfoS("Event", "object", klog.KObj(object), "type", kind, "reason", reason, "message", advised(message, advice))
	countEvent(reason)
	e.Recorder.Event(object, kind, string(reason), fitted(message, advice))
}
