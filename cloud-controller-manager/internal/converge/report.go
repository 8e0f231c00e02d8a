package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// messageLimit is the most that Kubernetes shows of an event.
const messageLimit = 1024

// report publishes the pass: status and conditions in one patch, then events.
func (p *pass) report(ctx context.Context) {
	if p.dry {
		return
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return // The process is stopping, which is no fault of the Service's.
	}
	before := p.service.Status.LoadBalancer
	if patch, differs := p.statusPatch(); differs {
		p.fail(loadBalancerPart, p.patchStatus(ctx, patch))
	}
	if was, is := addresses(before), addresses(p.result.Status); was != "" && is != "" && was != is && p.trigger == DriftFound {
		p.note(loadBalancerPart, "publish address "+is+" in place of "+was)
	}

	p.reportNotices()

	steps := p.steps()
	if p.trigger == Deleted {
		// The stock controller makes the Warning for a failed deletion itself.
		steps = []Step{{Changes: merged(steps).Changes}}
	}
	p.ReportSteps(p.service, p.trigger == DriftFound, steps...)
}

// reportNotices warns once for each notice, not once a pass.
func (p *pass) reportNotices() {
	for _, notice := range p.notices {
		if !slices.Contains(p.memory.notices, notice) {
			p.warn(notice.Reason, notice.Message)
			p.memory.notices = append(p.memory.notices, notice)
		}
	}
	if p.trigger == Edited {
		p.memory.notices = slices.Clone(p.notices)
	}
}

func (p *pass) statusPatch() (patch statusPatch, differs bool) {
	if p.removing && p.complete() {
		// On a terminating Service they go with the object.
		for _, names := range partNames {
			if p.service.DeletionTimestamp == nil && meta.FindStatusCondition(p.service.Status.Conditions, names.condition) != nil {
				patch.Conditions = append(patch.Conditions, conditionPatch{Type: names.condition, Directive: "delete"})
			}
		}
		return patch, len(patch.Conditions) > 0
	}

	conditions := slices.Clone(p.service.Status.Conditions)
	for in := range partCount {
		if meta.SetStatusCondition(&conditions, p.condition(in)) {
			changed := meta.FindStatusCondition(conditions, partNames[in].condition)
			patch.Conditions = append(patch.Conditions, conditionPatch{Type: changed.Type, Condition: changed})
		}
	}
	if !p.removing && !equality.Semantic.DeepEqual(p.service.Status.LoadBalancer, p.result.Status) {
		patch.LoadBalancer = &ingressPatch{p.result.Status.Ingress}
	}
	return patch, len(patch.Conditions) > 0 || patch.LoadBalancer != nil
}

func (p *pass) condition(in part) metav1.Condition {
	step := p.steps()[in]
	step.Waiting = step.Waiting || in == loadBalancerPart && p.removing
	condition := step.condition(p.service.Generation)
	if p.disowned {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, string(reasonDisowned), "The Service has disowned its load balancer"
	}
	return condition
}

func (p *pass) announce(reason Reason, format string, args ...any) {
	p.event(v1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (p *pass) warn(reason Reason, message string) {
	if p.forecast != nil {
		p.forecast.Notices = append(p.forecast.Notices, Notice{reason, message})
	}
	p.event(v1.EventTypeWarning, reason, message)
}

func (p *pass) event(kind string, reason Reason, message string) {
	if !p.dry {
		p.emit(p.service, kind, reason, message)
	}
}

func clip(message string) string {
	const ellipsis = "..."
	if len(message) <= messageLimit {
		return message
	}
	return strings.ToValidUTF8(message[:messageLimit-len(ellipsis)], "") + ellipsis
}

func addresses(status v1.LoadBalancerStatus) string {
	all := make([]string, len(status.Ingress))
	for i, ingress := range status.Ingress {
		all[i] = ingress.IP + ingress.Hostname
	}
	return strings.Join(all, ",")
}
