package converge

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
)

// Object is what events are about.
type Object interface {
	metav1.Object
	runtime.Object
}

// ReportSteps makes one event for a pass's changes and one Warning for its
// failures, and says what must follow.
func (c *Config) ReportSteps(object Object, drift bool, steps ...Step) Next {
	all := merged(steps)
	if len(all.Changes) > 0 {
		reason := eventApplied
		if _, isService := object.(*v1.Service); drift {
			reason = eventRepaired
		} else if isService {
			reason = eventUpdated
		}
		c.emit(object, v1.EventTypeNormal, reason, "Applied: "+strings.Join(all.Changes, "; "))
	}
	if len(all.Errors) > 0 {
		c.emit(object, v1.EventTypeWarning, ReasonOf(all.Errors[0], partNames[all.part].failure), joined(all.Errors))
	}
	return all.next()
}

// ReportDrift announces what a check of the firewalls repaired for an object, and
// reports whether it needs a pass to tell of a failure.
func (c *Config) ReportDrift(object Object, report firewall.Report) (degraded bool) {
	c.ReportSteps(object, true, Step{Changes: report.Changes})
	return len(report.Errors) > 0
}

// emit logs the whole message, since the event may be cut short.
func (c *Config) emit(object Object, kind string, reason Reason, message string) {
	klog.InfoS("Event", "object", klog.KObj(object), "type", kind, "reason", reason, "message", message)
	countEvent(reason)
	c.Recorder.Event(object, kind, string(reason), clip(message))
}
