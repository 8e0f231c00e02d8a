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

// intent is what a rule asks of the firewalls, given the nodes.
type intent struct {
	needs model.Needs
	rules []model.Rule
	nodes []model.Node
	// frozen is set if the rules that it has opened stay as they are.
	frozen bool
	err    error
	// refusals are for the nodes that are left out.
	refusals []error
}

func (c *Controller) intend(r *rule, view model.Nodes) intent {
	rules, err := c.cloudRules(r)
	nodes, selectErr := selected(r.Spec, view)
	if r.Spec.DisableReconciliation {
		return intent{needs: frozen(r, view, nodes), frozen: true}
	}
	if err = errors.Join(err, selectErr); err != nil {
		// The last good rules stay in force.
		return intent{needs: frozen(r, view, nodes), frozen: true, err: err}
	}

	in := intent{needs: model.Needs{OnNodes: true}, rules: rules, nodes: nodes}
	if len(rules) > 0 {
		in.nodes, in.refusals = c.withoutRefused(nodes)
		for _, node := range in.nodes {
			in.needs.Add(firewall.NodeGroup(node.MachineID), rules...)
		}
	}
	if view.Partial {
		in.needs.KeepPrevious, in.err = true, errors.Join(view.Problems...)
	}
	return in
}

// idle says why the rule opens nothing although nothing is wrong with it, if that is so.
func (in intent) idle() (_ model.Reason, why string) {
	switch {
	case in.err != nil, len(in.refusals) > 0:
		return "", ""
	case in.frozen:
		return model.Paused, "Reconciliation is disabled, so edits and new nodes open no port. Clear spec.disableReconciliation to resume"
	case len(in.rules) == 0:
		return model.NothingToOpen, "The rule has no ipRanges, so it admits no traffic. Add the ranges to admit"
	case len(in.nodes) == 0:
		return model.NothingToOpen, "The rule matches no node, so it admits no traffic. Check nodeName and nodeSelector"
	default:
		return "", ""
	}
}

// Ensure implements resources.Reconciler.
func (c *Controller) Ensure(ctx context.Context, r *rule) plan.Next {
	status, step := *r.Status.DeepCopy(), plan.Step{Subject: plan.Firewall}
	in := c.intend(r, c.Machines.View(ctx))
	step.Fail(in.err)
	c.declare(ctx, r, &step, in.needs)
	idle, why := in.idle()
	if in.frozen {
		return c.report(ctx, r, status, step, idle, why)
	}

	rules, nodes := in.rules, in.nodes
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
	if step.Add(nil, in.refusals); !step.Complete() {
		idle, why = "", ""
	}
	return c.report(ctx, r, status, step, idle, why)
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

// withdrawal asks for no rules. The status leads to the rule's firewalls even if the records are lost.
func withdrawal(r *rule, view model.Nodes) model.Needs {
	needs := model.Needs{OnNodes: true}
	for _, group := range frozen(r, model.Nodes{All: view.All}, nil).KeepOnlyIn {
		needs.Add(group)
	}
	return needs
}

// Remove implements resources.Reconciler.
func (c *Controller) Remove(ctx context.Context, r *rule) plan.Next {
	step := plan.Step{Subject: plan.Firewall}
	if c.declare(ctx, r, &step, withdrawal(r, c.Machines.View(ctx))); step.Complete() {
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
