package binding

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/resources"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

const (
	instanceTargets = v1alpha1.TargetTypeInstance
	ipTargets       = v1alpha1.TargetTypeIP

	// groupReadTimeout is all that reading security groups may hold up the next change of targets.
	groupReadTimeout = 10 * time.Second
)

var errNoTargetGroup = model.Refuse(model.InvalidConfiguration, "set targetGroupARN or targetGroupName")

// pass is one run over one binding.
type pass struct {
	*Controller
	binding *binding
	status  v1alpha1.TargetGroupBindingStatus

	targets, firewall plan.Step
	// draft takes the place of the writes in a dry run.
	draft *reconcile.Draft
}

// act makes a write that is in no plan, and that a dry run need not tell of.
func (p *pass) act(write func() error) error {
	if p.draft != nil {
		return nil
	}
	return write()
}

func (c *Controller) newPass(b *binding) *pass {
	b = c.withNote(b)
	return &pass{Controller: c, binding: b, status: *b.Status.DeepCopy(), targets: plan.Step{Subject: plan.Targets}, firewall: plan.Step{Subject: plan.Firewall}}
}

// Ensure implements resources.Reconciler.
func (c *Controller) Ensure(ctx context.Context, b *binding) plan.Next {
	p, drift := c.newPass(b), c.takeDrifting(b)
	if drift {
		ctx = calls.WithPriority(ctx, calls.Background)
	}
	p.ensure(ctx, drift)
	return p.report(ctx, drift)
}

func (p *pass) ensure(ctx context.Context, drift bool) {
	b := p.binding
	group, err := p.acquire(ctx)
	if err != nil {
		p.targets.Fail(err)
		p.firewall.Skipped = true
		if model.ReasonOf(err, "") != "" {
			// A refused binding never reports on its pods, so their readiness gates must not wait for it.
			p.targets.Fail(p.act(func() error { return p.Endpoints.ReportHealth(ctx, b.UID, nil) }))
			if p.status.TargetGroupARN == "" && !isLBCs(b) {
				// Nor may it delay the revocation of another owner's rule. One of LBC's may be in service, through rules that others inherit.
				p.syncRules(ctx, model.Needs{})
			}
		}
		return
	}

	nodes := p.Machines.View(ctx)
	pool, err := p.poolFor(ctx, group)
	p.targets.Fail(err)
	if err == nil || model.ReasonOf(err, "") == model.ServiceNotFound {
		lingering := p.syncTargets(ctx, group, pool, nodes)
		p.releaseFormerPods()
		needs, err := p.needs(ctx, pool, nodes, drift)
		p.firewall.Fail(err)
		needs.KeepPrevious = needs.KeepPrevious || lingering && len(ingressOf(b)) > 0
		p.declare(ctx, needs)
	} else {
		p.firewall.Skipped = true
	}
}

// releaseFormerPods opens the gates that waited for the binding before it got another Service, or instance targets.
func (p *pass) releaseFormerPods() {
	b, now := p.binding, ""
	if p.status.TargetType == ipTargets {
		now = b.Spec.ServiceRef.Name
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if former := p.podsOf[b.UID]; former != "" && former != now {
		p.Endpoints.SweepPodsOf(cache.NewObjectName(b.Namespace, former))
	}
	p.podsOf[b.UID] = now
}

// acquire finds the target group, and records that the binding holds it.
func (p *pass) acquire(ctx context.Context) (TargetGroup, error) {
	spec, held := p.binding.Spec, p.status.TargetGroupARN
	name := cmp.Or(spec.TargetGroupARN, spec.TargetGroupName)
	if name == "" {
		return TargetGroup{}, errNoTargetGroup
	}
	if held == "" {
		// Before the first call, so that other namespaces can neither assume roles nor look around.
		if err := p.MayAdopt(ctx, p.binding.Namespace, "target group "+name); err != nil {
			return TargetGroup{}, err
		}
	}
	group, err := p.cloud.TargetGroup(ctx, spec)
	if calls.Is(err, calls.NotFound) {
		p.status.RegisteredTargets = 0
		return group, model.Refuse(model.TargetGroupNotFound, "target group %q does not exist", name)
	}
	if err == nil {
		err = check(p.binding, group)
	}
	if err != nil {
		return group, err
	}
	if held != "" && held != group.ARN {
		// A move that is refused must leave the old target group as it is.
		if err := cmp.Or(p.MayAdopt(ctx, p.binding.Namespace, "target group "+name), p.conflict(p.binding, group)); err != nil {
			return group, err
		}
		if p.deregisterAll(ctx); !p.targets.Complete() {
			return group, fmt.Errorf("leave the previous target group %s", held)
		}
	}
	if err := p.take(p.binding, group); err != nil {
		return group, err
	}
	p.status.TargetGroupARN, p.status.TargetType, p.status.IPAddressType, p.status.VPCID = group.ARN, group.Type, group.Family, group.VPC
	switch {
	case p.draft != nil:
		if held != group.ARN {
			p.draft.Changes = append(p.draft.Changes, plan.Op{Action: plan.Add, Summary: "bind target group " + group.Name, InCluster: true})
		}
		return group, nil
	case isLBCs(p.binding):
		return group, p.saveNote(ctx)
	case held != group.ARN:
		return group, resources.SetStatus(ctx, p.own, p.binding, p.status)
	default:
		return group, nil
	}
}

// syncTargets reports whether targets stay that the pool no longer wants. They still need their rules.
func (p *pass) syncTargets(ctx context.Context, group TargetGroup, pool targets.Pool, nodes model.Nodes) (lingering bool) {
	if pool.SharedAs != "" {
		p.groupLocks.LockKey(pool.SharedAs)
		defer func() { _ = p.groupLocks.UnlockKey(pool.SharedAs) }() // It never fails.
	}
	pool.Observed = p.Targets.Observe(ctx, group, pool, nodes)
	client := p.Targets
	client.Records = p.shareRecord(ctx, &pool)

	planner := targets.Planner{Plan: &plan.Plan{}, Nodes: nodes}
	held := planner.Add(pool, 0, 0).Held != 0
	planner.AddGates()

	executor := &targets.Executor{Client: client, Registry: func(string, *plan.Outputs) targets.Registry { return group }}
	p.targets.Merge(p.execute(ctx, planner.Plan, executor).Steps[plan.Targets])
	if count := planner.Plan.Targets; len(planner.Unread) == 0 {
		p.status.WantedTargets, p.status.RegisteredTargets = int32(count.Wanted), int32(count.Wanted-count.Missing+executor.Added)
	}
	return held || pool.Spares != nil && slices.ContainsFunc(slices.Collect(maps.Keys(pool.Registered.Value)), pool.Spares)
}

func (p *pass) execute(ctx context.Context, planned *plan.Plan, executor *targets.Executor) *plan.Result {
	if p.draft != nil {
		return p.draft.Execute(planned)
	}
	return planned.Execute(p.Executor(ctx, p.binding.UID, executor, nil))
}

func (p *pass) declare(ctx context.Context, needs model.Needs) {
	// Targets that wait for their successors still need their rules.
	needs.KeepPrevious = needs.KeepPrevious || len(needs.Rules) > 0 && len(p.targets.Errors) == 0 && !p.targets.Complete()
	outcome := p.syncRules(ctx, needs)
	p.firewall.Add(outcome.Changes, outcome.Errors)
}

func (p *pass) syncRules(ctx context.Context, needs model.Needs) (outcome plan.Outcome) {
	if p.draft != nil {
		p.draft.Needs = &needs
		return outcome
	}
	outcome = p.Firewall.Sync(ctx, p.binding.UID, needs, reconcile.FirewallPatience).Outcome()
	if len(needs.Inherits) > 0 && len(outcome.Errors) == 0 {
		p.Firewall.Inherit(ctx, needs, reconcile.FirewallPatience)
	}
	return outcome
}

// deregisterAll takes the binding's targets out of the target group that it holds.
func (p *pass) deregisterAll(ctx context.Context) {
	if arn := p.status.TargetGroupARN; arn != "" {
		spec := p.binding.Spec
		spec.TargetGroupARN = arn
		group, err := p.cloud.TargetGroup(ctx, spec)
		if p.targets.Fail(calls.Ignore(err, calls.NotFound)); err == nil {
			p.syncTargets(ctx, group, p.emptyPool(group), model.Nodes{})
		}
	}
	if p.targets.Complete() {
		p.targets.Fail(p.act(func() error { return p.Targets.Forget(ctx, p.binding.UID) }))
	}
}

// Remove implements resources.Reconciler.
func (c *Controller) Remove(ctx context.Context, b *binding) plan.Next {
	p := c.newPass(b)
	if !p.remove(ctx) {
		return max(p.report(ctx, false), plan.Poll)
	}
	// A binding that was refused the target group can now have it.
	c.enqueueWhere("", func(other *binding) bool { return other.Status.TargetGroupARN == "" })
	return plan.Rest
}

func (p *pass) remove(ctx context.Context) (done bool) {
	b := p.binding
	if isLBCs(b) && p.status.TargetGroupARN == "" {
		// The finalizer may be LBC's own, with targets behind it. A binding that is refused gets to remove none.
		if _, err := p.acquire(ctx); model.ReasonOf(err, "") == "" {
			p.targets.Fail(err)
		}
	}
	p.deregisterAll(ctx)
	if p.status.TargetType == ipTargets {
		p.targets.Fail(p.act(func() error {
			return p.Endpoints.ReleaseAbandoned(ctx, cache.NewObjectName(b.Namespace, b.Spec.ServiceRef.Name))
		}))
	}
	p.declare(ctx, model.Needs{})
	if done = p.targets.Complete() && p.firewall.Complete(); done {
		p.setClaim(b, "")
	}
	return done
}

func (p *pass) report(ctx context.Context, drift bool) plan.Next {
	b := p.binding
	p.status.ObservedGeneration = b.Generation
	meta.SetStatusCondition(&p.status.Conditions, report.Condition(p.targets, b.Generation))
	meta.SetStatusCondition(&p.status.Conditions, report.Condition(p.firewall, b.Generation))
	report.SetReady(&p.status.Conditions, b.Generation, "The target group follows the Service", p.targets, p.firewall)
	var stored, status any = b.Status, p.status
	if isLBCs(b) {
		stored, status = lbcStatusOf(b.Status), lbcStatusOf(p.status)
	}
	if !equality.Semantic.DeepEqual(stored, status) {
		p.targets.Fail(resources.SetStatus(ctx, p.sourceOf(b), b, status))
	}
	p.Events.Steps(b, drift, p.targets, p.firewall)
	return plan.Merged(p.targets, p.firewall).Next()
}
