package firewallrule

import (
	"context"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// Draft says what a pass would ask of the firewalls, and writes nothing.
func (c *Controller) Draft(ctx context.Context, r *rule) *reconcile.Draft {
	draft, view := &reconcile.Draft{Owner: r.UID, Edited: r.Generation != r.Status.ObservedGeneration}, c.Machines.View(ctx)
	if r.DeletionTimestamp != nil {
		draft.Needs = new(withdrawal(r, view))
		return draft
	}
	in := c.intend(r, view)
	draft.Needs = &in.needs
	in.tell(draft)
	return draft
}

// Validate says what is wrong with a rule, as far as its spec alone tells.
func Validate(cloud Cloud, r *rule) *reconcile.Draft {
	draft, enabled := &reconcile.Draft{Owner: r.UID}, r.DeepCopy()
	enabled.Spec.DisableReconciliation = false // That would hide what is wrong.
	in := (&Controller{cloud: cloud}).intend(enabled, model.Nodes{})
	if namesNodes := r.Spec.NodeName != "" || r.Spec.NodeSelector != nil; in.err != nil || len(in.rules) == 0 || !namesNodes {
		in.tell(draft)
	}
	return draft
}

func (in intent) tell(draft *reconcile.Draft) {
	step := plan.Step{Subject: plan.Firewall}
	step.Fail(in.err)
	step.Add(nil, in.refusals)
	draft.Fail(step)
	if reason, why := in.idle(); reason != "" {
		draft.Notices = append(draft.Notices, model.Notice{Reason: reason, Message: why})
	}
}
