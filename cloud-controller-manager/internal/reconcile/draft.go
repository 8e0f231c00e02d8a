package reconcile

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

// Draft is the dry run of a TargetGroupBinding or a FirewallRule. Its own controller makes it, and
// Reconciler.DryRun adds the rules that open and close, since those depend on all of a firewall's owners.
type Draft struct {
	Owner types.UID
	// Needs are what its pass would declare last, if anything.
	Needs *model.Needs
	// Edited is set if no pass has seen the object as it is now.
	Edited bool

	Changes           []plan.Op
	Problems, Notices []model.Notice
}

// Execute takes every request of the plan to succeed, and lists the changes.
func (d *Draft) Execute(p *plan.Plan) *plan.Result {
	result := p.Execute(succeed)
	for i, op := range p.Ops {
		if op.Summary != "" && result.Statuses[i] != plan.Failed {
			d.Changes = append(d.Changes, op)
		}
	}
	d.Notices = append(d.Notices, p.Notices...)
	return result
}

// Fail adds the steps' errors.
func (d *Draft) Fail(steps ...plan.Step) {
	d.Problems = append(d.Problems, report.Problems(steps...)...)
}
