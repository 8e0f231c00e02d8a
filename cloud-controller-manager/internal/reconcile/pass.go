package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// pass is one run over one load balancer.
type pass struct {
	*Reconciler
	trigger Trigger
	depth   depth
	cache   *passCache

	service *v1.Service
	member  member
	driver  Driver
	nodes   model.Nodes
	// removing is set if the Service no longer wants a load balancer.
	removing bool
	// gone is set if it no longer exists either.
	gone bool
	// standIn is set if the Service is a stand-in.
	standIn *standIn
	// unconfirmed is set if the Service may have changed since it was read. outdated ends a pass for which that matters.
	unconfirmed bool
	outdated    error
	// keepsOnly is set if the Service is not to get a new load balancer of its own.
	keepsOnly bool
	began     time.Time

	steps plan.Steps
	// status is what the Service is to publish.
	status v1.LoadBalancerStatus
	// unserved is set if the pass did not get as far as a load balancer.
	unserved bool
	// overlap is set during a replacement.
	overlap *Overlap
	// seen is nil unless the pass has read the load balancer that the Service publishes.
	seen *serving.Observed
}

// standIn is what a stand-in's pass knows of those for whom it stands.
type standIn struct {
	roster  model.Roster
	members []member
	// services are the members, and those that ask to be. They are no rivals.
	services []types.UID
	// audience gets the events.
	audience *v1.Service
	// proving is plan.Input's.
	proving bool
	// leaving are the last members of a load balancer that is to go. outlived is set if one goes on with another.
	leaving  []member
	outlived bool
	// statesRetain is set if one of them has that deletion policy in so many words.
	statesRetain bool
}

func (r *Reconciler) newPass(ctx context.Context, service *v1.Service, trigger Trigger, cache *passCache) *pass {
	p := &pass{Reconciler: r, trigger: trigger, cache: cache, service: service, nodes: r.Machines.View(ctx), removing: !r.Wants(service), began: time.Now()}
	p.steps, p.status = plan.NewSteps(), *service.Status.LoadBalancer.DeepCopy()
	p.parse(p.bound().Claim)
	return p
}

func (p *pass) parse(claim model.Claim) {
	if p.standIn == nil {
		p.member = p.read(p.service, claim)
	} else {
		p.member = parse(p.Cloud, p.service, claim) // It has the annotations of a member that may be a guest.
	}
	var specs []Spec
	for _, m := range p.members() {
		specs, p.member.Invalid = append(specs, m.spec), cmp.Or(p.member.Invalid, m.Invalid)
	}
	p.driver = p.Cloud.Driver(p.member.spec, specs...)
}

// members are those whose listeners the load balancer is to have.
func (p *pass) members() []member {
	if p.standIn != nil {
		return p.standIn.members
	}
	return []member{p.member}
}

// pinned goes by the Service as it is now, since the pass may have changed its annotations.
func (p *pass) pinned() bool {
	return p.service.Annotations[p.member.IDKey] != "" && p.member.Pinned()
}

func (p *pass) fail(err error) { p.steps[plan.LoadBalancer].Fail(err) }

func (p *pass) complete() bool { return p.steps.Merged().Complete() }

// converge plans and executes for one load balancer, and keeps its records. It tells the Service nothing of the outcome.
func (p *pass) converge(ctx context.Context) (*planned, *plan.Result) {
	if p.removing {
		return p.dismantle(ctx)
	}
	p.fail(p.recordIntent(ctx))
	pl := p.prepareInTurn(ctx)
	if p.outdated = p.confirm(ctx, pl); p.outdated != nil {
		return pl, nil
	}
	result := p.execute(ctx, pl)
	p.absorb(pl, result)
	p.noteSights(pl, result)
	if p.remember(pl, result); p.journal == nil {
		p.noteServed(pl, result, p.served(pl, result.Done, result.Resolve))
	}
	p.fail(p.Records.Unsaved(p.service.UID))

	switch id := pl.evidence.Info.ID; {
	case pl.created != 0 && !result.Done(pl.created):
		p.fail(p.recordRefusedCreate(ctx, result))
	case pl.created != 0 && (result.Created == nil || pl.vanished == result.Created.ID):
		// The cloud has answered the repeated create with the load balancer that it does not show yet.
	case pl.created != 0 && pl.vanished != "":
		p.announce(model.DriftRepaired, "Load balancer %s had vanished; created %s in its place", pl.vanished, result.Created.ID)
	case pl.created != 0:
		p.announce(model.LoadBalancerCreated, "Created load balancer %s", result.Created.ID)
	case p.unserved:
	case pl.decision.TakenFrom != "" && pl.evidence.Recorded.UID != p.service.UID:
		p.announce(model.LoadBalancerAdopted, "Took over load balancer %s from cluster %q", id, pl.decision.TakenFrom)
	case pl.decision.Adoption:
		p.announce(model.LoadBalancerAdopted, "Adopted load balancer %s", id)
	}
	if p.member.Disowned || model.ReasonOf(pl.decision.Err, "") != "" && p.unserved {
		// It has no say on its pods, so it must not keep others from opening their gates.
		p.steps[plan.Targets].Fail(p.act(func() error { return p.Targets.Pods.ReportHealth(ctx, p.service.UID, nil) }))
	}
	return pl, result
}

// absorb takes a plan's result into the steps and the status.
func (p *pass) absorb(pl *planned, result *plan.Result) {
	steps := result.Steps
	if p.standIn != nil && !p.removing {
		steps = result.StepsOf(types.NamespacedName{}) // Each member is told of its own.
	}
	for i, step := range steps {
		p.steps[i].Merge(step)
	}
	if pl.vanished != "" && (pl.absent() || pl.created != 0 || model.ReasonOf(pl.decision.Err, "") == model.LoadBalancerNotFound) && !p.removing {
		p.status.Ingress = nil // The address may pass to a stranger.
	}
	if pl.addressTaken {
		p.status.Ingress = nil // kube-proxy would send this Service the new holder's traffic.
	}
	if !result.Done(pl.claimed) && !p.member.Disowned {
		p.giveUp()
	}
	if p.unserved || p.removing || p.member.Disowned {
		return
	}
	info := *cmp.Or(result.Created, &pl.evidence.Info)
	switch info.State {
	case model.StateFailed:
		p.fail(model.Explained(fmt.Errorf("the cloud reports load balancer %s as failed", info.ID),
			"It may serve no traffic",
			"Look for the cause in the cloud's console, or ask its support"))
	case model.StateProvisioning:
		p.wait(plan.WaitFor("the cloud"))
	}
	if len(info.Ingress) > 0 || pl.vanished != "" {
		p.status.Ingress = storable(info.Ingress, p.service)
	}
}

// storable leaves out ipMode where the API server drops it, as 1.29 does. One that keeps it gives every IP a default.
func storable(ingress []v1.LoadBalancerIngress, service *v1.Service) []v1.LoadBalancerIngress {
	if !slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(i v1.LoadBalancerIngress) bool { return i.IP != "" && i.IPMode == nil }) {
		return ingress
	}
	ingress = slices.Clone(ingress)
	for i := range ingress {
		ingress[i].IPMode = nil
	}
	return ingress
}

func (p *pass) giveUp() {
	p.unserved, p.steps[plan.Targets].Skipped, p.steps[plan.Firewall].Skipped = true, true, true
	p.steps[plan.Addon].Skipped = true
}

// dismantle is converge for a load balancer that its owner no longer wants.
func (p *pass) dismantle(ctx context.Context) (*planned, *plan.Result) {
	unrecorded := p.recordIntent(ctx)
	pl := p.prepare(ctx)
	result := p.execute(ctx, pl)
	if pl.Reprieved && p.journal == nil {
		p.noteServed(pl, result, p.served(pl, result.Done, result.Resolve))
	}
	if p.absorb(pl, result); !p.complete() {
		p.fail(unrecorded)
		p.fail(p.recordRemovedParts(ctx, pl, result))
	} else {
		if pl.decision.Kept != "" {
			p.announce(model.LoadBalancerReleased, "%s", pl.decision.Kept)
		}
		p.steps[plan.Targets].Fail(p.act(func() error { return p.Targets.Forget(ctx, p.service.UID) }))
		if pl.decision.Verdict == ownership.Release {
			p.fail(p.Records.PutReleased(ctx, pl.decision.Record.Claim))
		}
		if p.fail(p.giveUpCreate(ctx, pl)); p.complete() {
			p.fail(p.Records.Drop(ctx, p.service.UID))
		}
	}
	return pl, result
}

// recordIntent stores whether the load balancer is to be kept, and that its Service is leaving.
// It asks nothing of the cloud, whose outage is when Services get forced out.
func (p *pass) recordIntent(ctx context.Context) error {
	record := p.recorded(p.service.UID)
	if record.UID == "" || record.ID == "" && !p.gone {
		return nil
	}
	intended := record
	intended.Retained = p.member.Disowned || ownership.NewRecord(p.ClusterID, p.member.Member, record.ID).Retained
	switch {
	case p.member.Disowned || !p.removing:
		if record.Leaving() {
			intended.Phase = model.Owned
		}
	case ownership.Keeps(p.member.Member, record):
		intended.Phase = model.Releasing
	default:
		intended.Phase = model.Deleting
	}
	if intended.Retained == record.Retained && intended.Phase == record.Phase {
		return nil
	}
	if record.ID == "" {
		return p.Records.PutCreating(ctx, intended, "", "")
	}
	return p.Records.Put(ctx, intended, record.UID)
}

// recordRefusedCreate lets the next pass try again at once, unless the create may have taken effect.
func (p *pass) recordRefusedCreate(ctx context.Context, result *plan.Result) error {
	record, ok := p.Records.Creating(p.service.UID)
	if !ok || slices.ContainsFunc(result.Steps[plan.LoadBalancer].Errors, func(err error) bool { return calls.Is(err, calls.Unavailable) }) {
		return nil
	}
	record.CreatedAt, record.Parts = time.Time{}, result.Parts
	return p.Records.PutCreating(ctx, record, p.member.Name, "")
}

// recordRemovedParts keeps the next pass from waiting to see a part of a failed create that this one deleted.
func (p *pass) recordRemovedParts(ctx context.Context, pl *planned, result *plan.Result) error {
	record, _ := p.Records.Creating(p.service.UID)
	before := len(record.Parts)
	for i, op := range pl.Ops {
		if result.Done(plan.ID(i + 1)) {
			record.Parts.Drop(op.Drops)
		}
	}
	if len(record.Parts) == before {
		return nil
	}
	return p.Records.PutCreating(ctx, record, "", "")
}

// ensureFinalizer does what the stock controller does too, but that does not notice when its finalizer is taken off.
func (p *pass) ensureFinalizer(ctx context.Context) error {
	if other := p.otherFinalizer(p.service); other != "" {
		return model.Refuse(model.OwnershipConflict,
			"the process that served the Service's previous class has yet to clean up; if it no longer runs, remove finalizer %s", other)
	}
	return p.addFinalizer(ctx, finalizerFor(p.service))
}

// removeAnnotations takes ours off a Service that lives on as another type. The
// ID of a load balancer that stays is left, so that switching back finds it.
func (p *pass) removeAnnotations(ctx context.Context, stays bool) error {
	changes := map[string]*string{}
	if _, ok := p.service.Annotations[model.ClaimKey]; ok {
		changes[model.ClaimKey] = nil
	}
	if _, ok := p.service.Annotations[p.member.IDKey]; ok && !stays && !p.pinned() {
		changes[p.member.IDKey] = nil
	}
	return p.annotate(ctx, changes)
}

// report publishes the pass: status and conditions in one patch, then events.
func (p *pass) report(ctx context.Context, notices []model.Notice) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return // The process is stopping, which is no fault of the Service's.
	}
	patch, differs := p.statusPatch()
	if patch.Conditions = append(patch.Conditions, p.reportServing()...); differs || len(patch.Conditions) > 0 {
		p.fail(p.patchStatus(ctx, patch))
	}
	if was, is := addresses(p.service.Status.LoadBalancer), addresses(p.status); was != "" && is != "" && was != is && p.trigger == DriftFound {
		p.steps[plan.LoadBalancer].Add([]string{"publish address " + is + " in place of " + was}, nil)
	}

	// A notice is a Warning once, not once a pass.
	for _, notice := range notices {
		if !slices.Contains(p.cache.notices, notice) {
			p.Events.Emit(p.service, v1.EventTypeWarning, notice.Reason, notice.Message)
			p.cache.notices = append(p.cache.notices, notice)
		}
	}
	if p.trigger == Edited || p.trigger == Started {
		p.cache.notices = slices.Clone(notices)
	}

	steps := p.steps[:]
	if p.trigger == Deleted {
		// The stock controller makes the Warning for a failed deletion itself.
		steps = []plan.Step{{Changes: p.steps.Merged().Changes}}
	}
	p.Events.Steps(p.service, p.trigger == DriftFound, steps...)
}

const disownedMessage = "The Service has disowned its load balancer, so Fairlead no longer updates that, and new nodes may get no traffic. " +
	"Remove the disown annotation to have it managed again"

func (p *pass) statusPatch() (patch statusPatch, differs bool) {
	conditions := slices.Clone(p.service.Status.Conditions)
	for _, step := range p.steps {
		if step.Subject == plan.LoadBalancer && p.removing {
			step.Merge(plan.Step{Waits: []plan.Wait{*plan.WaitFor("the cloud")}})
		}
		condition := report.Condition(step, p.service.Generation)
		shown := step.Subject != plan.Addon || p.nameAddonCondition(&condition)
		if p.member.Disowned && !p.removing {
			condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, string(model.Disowned), disownedMessage
		}
		if done := p.removing && p.complete(); done || !shown {
			// On a terminating Service they go with the object.
			if (!done || p.service.DeletionTimestamp == nil) && meta.RemoveStatusCondition(&conditions, condition.Type) {
				patch.Conditions = append(patch.Conditions, conditionPatch{Type: condition.Type, Directive: "delete"})
			}
		} else if meta.SetStatusCondition(&conditions, condition) {
			patch.Conditions = append(patch.Conditions, conditionPatch{Type: condition.Type, Condition: new(*meta.FindStatusCondition(conditions, condition.Type))})
		}
	}
	if !p.removing && !equality.Semantic.DeepEqual(p.service.Status.LoadBalancer, p.status) {
		patch.LoadBalancer = &ingressPatch{p.status.Ingress}
	}
	return patch, len(patch.Conditions) > 0 || patch.LoadBalancer != nil
}

func (p *pass) announce(reason model.Reason, format string, args ...any) {
	audience := p.service
	if p.standIn != nil {
		audience = p.standIn.audience
	}
	p.Events.Emit(audience, v1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func addresses(status v1.LoadBalancerStatus) string {
	all := make([]string, len(status.Ingress))
	for i, ingress := range status.Ingress {
		all[i] = ingress.IP + ingress.Hostname
	}
	return strings.Join(all, ",")
}
