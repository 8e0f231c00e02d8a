package reconcile

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

func (p *pass) reportsAddon() bool {
	return meta.FindStatusCondition(p.service.Status.Conditions, p.conventions.AddonCondition) != nil
}

// nameAddonCondition reports whether the Service is to have the condition. One that was not checked is only kept, never added.
func (p *pass) nameAddonCondition(condition *metav1.Condition) bool {
	condition.Type = p.conventions.AddonCondition
	return condition.Status != "" && (condition.Status != metav1.ConditionUnknown || p.reportsAddon() || len(p.steps[plan.Addon].Addons) > 0)
}

// recallAddons lets a narrow pass, which does not read the add-ons, say what the last full one found.
func (p *pass) recallAddons(pl *planned) {
	if step := &p.steps[plan.Addon]; p.depth == everything || pl.vanished != "" {
		p.cache.addons = plan.Step{Addons: step.Addons, Waits: step.Waits, Skipped: step.Skipped}
	} else {
		step.Merge(p.cache.addons)
	}
}

// KeepsTargets reports whether the Service's targets are to follow the nodes and pods. They do so
// also while its deletion waits for those who still use the load balancer, which can take days.
func (r *Reconciler) KeepsTargets(service *v1.Service) bool {
	return r.Wants(service) || report.StillInUse(service) && r.Serves(service) && r.Holds(service)
}

// isReplaced reports whether a Service that gives the load balancer up goes on with another.
func (p *pass) isReplaced() bool {
	if p.standIn != nil {
		return p.removing && p.standIn.outlived
	}
	return p.removing && p.Wants(p.service)
}

// planReprieve keeps the targets, rules and certificates of a load balancer that may not go yet, as for a spec that cannot be applied.
func (p *pass) planReprieve(ctx context.Context, pl *planned, record model.Record) {
	members := p.members()
	switch {
	case p.standIn != nil && len(p.standIn.leaving) > 0:
		var specs []Spec
		for _, m := range p.standIn.leaving {
			specs = append(specs, m.spec)
		}
		members, p.driver = p.standIn.leaving, p.Cloud.Driver(p.member.spec, specs...)
		lb, err := p.driver.Lookup(ctx, record.ID, pl.lb)
		if pl.Fail(plan.LoadBalancer, err) != 0 {
			return
		}
		pl.lb = lb
	case p.gone || !p.Serves(p.service):
		return // Nothing answers at its node ports any more.
	}
	in := p.input(ctx, pl, plan.Serve, record)
	in.Frozen, in.Superseded = true, in.Replaced && p.standIn == nil && p.member.Invalid == nil
	if !in.TargetsOnly {
		in.Certificates = p.observeCertificates(ctx, pl, members)
	}
	p.driver.Observe(ctx, pl.lb, in, p.Targets).Plan(&pl.Plan)
}

// leavers notes the members whose traffic a load balancer goes on carrying until it is removed.
func (g *rosterPass) leavers(s *standIn) {
	for _, service := range g.services {
		seat := g.roster.SeatOf(service.UID)
		s.statesRetain = s.statesRetain || seat != nil && keyDeletionPolicy.Get(annotations.NewReader(service.Annotations)) == model.Retain
		if seat != nil && seat.State == model.Leaving && seat.Served != nil && g.Serves(service) {
			s.leaving = append(s.leaving, g.onRoster(g.roster, seat.Namespace, seat.Name, withPortsOf(service, seat.Served)))
			s.outlived = s.outlived || g.Wants(service)
		}
	}
}
