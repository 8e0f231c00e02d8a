package reconcile

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// outageGrace holds the causes that no Warning tells of, and how long each must last to get an event. Pods that are starting get none.
var outageGrace = map[model.Reason]time.Duration{
	model.NoEndpoints:        time.Minute,
	model.NoHealthyTargets:   time.Minute,
	model.CertificateExpired: 0,
}

// outage decides which findings get an event, since kubectl describe shows no conditions for a Service.
type outage struct {
	// cause is the last finding's reason, which has not changed since the given time.
	cause model.Reason
	since time.Time
	// told is the cause in the last event, until the Service serves again.
	told model.Reason
	// mayBeUntold is set if that event fell due so lately that the last process may have been gone.
	mayBeUntold bool
}

// inheritedOutage takes it that the process which wrote the condition has also told of it, if that was due.
func inheritedOutage(service *v1.Service, last metav1.Condition) outage {
	o := outage{cause: model.Reason(last.Reason), since: last.LastTransitionTime.Time}
	if grace, tells := outageGrace[o.cause]; tells && time.Since(o.since) >= grace {
		written, _ := lastWrites(service) // A change of the reason alone does not move the condition's time.
		o.told, o.mayBeUntold = o.cause, min(time.Since(o.since), time.Since(written)) < grace+missedWithin
	}
	return o
}

// note reports whether a finding gets an event now, or else when it would. A Pending one gets none.
func (o *outage) note(finding serving.Finding) (tell bool, at time.Time) {
	if finding.Pending {
		return false, at
	}
	if finding.Reason != o.cause {
		o.cause, o.since = finding.Reason, time.Now()
	}
	switch grace, tells := outageGrace[o.cause]; {
	case finding.Status == metav1.ConditionTrue:
		tell, o.told = o.told != "", ""
	case !tells || o.told == o.cause && !o.mayBeUntold:
	case time.Since(o.since) < grace:
		at = o.since.Add(grace)
	default:
		tell, o.told, o.mayBeUntold = true, o.cause, false
	}
	return tell, at
}

// tellOfOutage returns when the finding would get an event, or zero. The event is Normal, since a Service may be scaled to zero on purpose.
func (r *Reconciler) tellOfOutage(service *v1.Service, c *servingCache, finding serving.Finding) time.Time {
	// Until the first poll, the targets' health may be from before the pods came.
	finding.Pending = finding.Pending || finding.Reason == model.NoHealthyTargets && c.polls == 0 && !c.pollAt.IsZero()
	tell, at := c.outage.note(finding)
	switch {
	case tell && finding.Status == metav1.ConditionTrue:
		r.Events.Emit(service, v1.EventTypeNormal, model.Serving, "The load balancer can take traffic now. "+finding.Message)
	case tell:
		r.Events.Emit(service, v1.EventTypeNormal, finding.Reason, finding.Message)
	}
	return at
}
