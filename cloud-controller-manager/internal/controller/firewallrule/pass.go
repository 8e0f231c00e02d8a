package firewallrule

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/resources"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

// frozen opens nothing, and keeps what the rule has opened on its own nodes.
func frozen(r *rule, view model.Nodes, matching []model.Node) model.Needs {
	groups := sets.New[string]()
	for _, node := range matching {
		groups.Insert(firewall.NodeGroup(node.MachineID))
	}
	for _, node := range view.All {
		if slices.ContainsFunc(r.Status.Nodes, func(reached v1alpha1.ReachedNode) bool { return reached.Name == node.Node.Name }) {
			groups.Insert(firewall.NodeGroup(node.MachineID))
		}
	}
	needs := model.Needs{OnNodes: true, KeepPrevious: true}
	if !view.Partial {
		needs.KeepOnlyIn = sets.List(groups)
	}
	return needs
}

// Ensure implements resources.Reconciler.
func (c *Controller) Ensure(ctx context.Context, r *rule) plan.Next {
	status, step := *r.Status.DeepCopy(), plan.Step{Subject: plan.Firewall}
	rules, err := c.cloudRules(r)
	view := c.Machines.View(ctx)
	nodes, selectErr := selected(r.Spec, view)
	if r.Spec.DisableReconciliation {
		c.declare(ctx, r, &step, frozen(r, view, nodes))
		return c.report(ctx, r, status, step, model.Paused, "Reconciliation is disabled, so edits and new nodes open no port. Clear spec.disableReconciliation to resume")
	}
	if err = errors.Join(err, selectErr); err != nil {
		// The last good rules stay in force.
		step.Fail(err)
		c.declare(ctx, r, &step, frozen(r, view, nodes))
		return c.report(ctx, r, status, step, "", "")
	}

	needs := model.Needs{OnNodes: true}
	var refusals []error
	if len(rules) > 0 {
		nodes, refusals = c.withoutRefused(nodes)
		for _, node := range nodes {
			needs.Add(firewall.NodeGroup(node.MachineID), rules...)
		}
	}
	if view.Partial {
		needs.KeepPrevious = true
		step.Fail(errors.Join(view.Problems...))
	}
	c.declare(ctx, r, &step, needs)

	status.Nodes = nil
	for _, node := range nodes {
		if id, ok := c.Firewall.InForce(firewall.NodeGroup(node.MachineID), rules); ok && len(rules) > 0 {
			status.Nodes = append(status.Nodes, v1alpha1.ReachedNode{Name: node.Node.Name, GroupID: id})
		}
	}
	if len(rules) > 0 && len(status.Nodes) < len(nodes) && step.Complete() {
		// A later run, for another rule, has found the firewall out of order.
		step.Waits = append(step.Waits, *plan.WaitFor("the cloud"))
	}
	if status.NodeCount = int32(len(status.Nodes)); step.Complete() {
		status.Rules = nil
	}
	for _, rule := range rules {
		if !slices.Contains(status.Rules, rule.String()) {
			status.Rules = append(status.Rules, rule.String())
		}
	}
	step.Add(nil, refusals)
	switch {
	case !step.Complete():
	case len(rules) == 0:
		return c.report(ctx, r, status, step, model.NothingToOpen, "The rule has no ipRanges, so it admits no traffic. Add the ranges to admit")
	case len(nodes) == 0:
		return c.report(ctx, r, status, step, model.NothingToOpen, "The rule matches no node, so it admits no traffic. Check nodeName and nodeSelector")
	}
	return c.report(ctx, r, status, step, "", "")
}

// withoutRefused keeps a node that has its firewall already: the harm is done, and clients may be using it.
func (c *Controller) withoutRefused(nodes []model.Node) (accepted []model.Node, refusals []error) {
	refused := map[string]error{}
	for _, node := range nodes {
		if err := c.cloud.RefusesFirewall(node.Node); err != nil && !c.Firewall.HasRules(firewall.NodeGroup(node.MachineID)) {
			refused[node.Node.Name] = model.Explained(model.Refuse(model.Unsupported, "%w", err))
		} else {
			accepted = append(accepted, node)
		}
	}
	return accepted, calls.Failures("nothing is opened on", refused, func(name string) string { return name })
}

func (c *Controller) declare(ctx context.Context, r *rule, step *plan.Step, needs model.Needs) {
	outcome := c.Firewall.Sync(ctx, r.UID, needs, reconcile.PassTimeout).Outcome()
	step.Add(outcome.Changes, outcome.Errors)
}

// selected includes nodes that are excluded from load balancers, which this is not about.
func selected(spec v1alpha1.FirewallRuleSpec, view model.Nodes) ([]model.Node, error) {
	selector, err := metav1.LabelSelectorAsSelector(spec.NodeSelector)
	if err != nil {
		return nil, model.Refuse(model.InvalidConfiguration, "nodeSelector: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(view.All), func(node model.Node) bool {
		return node.Node.Name != spec.NodeName && !selector.Matches(labels.Set(node.Node.Labels))
	}), nil
}

// Remove implements resources.Reconciler.
func (c *Controller) Remove(ctx context.Context, r *rule) plan.Next {
	step, needs := plan.Step{Subject: plan.Firewall}, model.Needs{OnNodes: true}
	// The status leads to the rule's firewalls even if the records are lost.
	for _, group := range frozen(r, model.Nodes{All: c.Machines.View(ctx).All}, nil).KeepOnlyIn {
		needs.Add(group)
	}
	if c.declare(ctx, r, &step, needs); step.Complete() {
		return plan.Rest
	}
	return max(c.report(ctx, r, *r.Status.DeepCopy(), step, "", ""), plan.Poll)
}

// report publishes a pass. idle, if set, is why the rule is not ready although nothing failed.
func (c *Controller) report(ctx context.Context, r *rule, status v1alpha1.FirewallRuleStatus, step plan.Step, idle model.Reason, why string) plan.Next {
	status.ObservedGeneration = r.Generation
	if idle == "" {
		report.SetReady(&status.Conditions, r.Generation, "The rule is in force on every matching node", step)
	} else {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: string(idle), Message: why, ObservedGeneration: r.Generation,
		})
	}
	if !equality.Semantic.DeepEqual(r.Status, status) {
		step.Fail(resources.SetStatus(ctx, c.Controller, r, status))
	}
	c.Events.Steps(r, false, step)
	return step.Next()
}
