package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// The requests on the cluster. Their Resource is the load balancer.
type (
	// storeRecord stores the record with the parts as they are by then.
	storeRecord struct {
		plan.Resource
		record model.Record
		// previous is the holder that the decision found.
		previous types.UID
	}
	storeCreating struct {
		storeRecord
		name string
	}
	// annotateService writes the claim and the ID on the Service.
	annotateService struct {
		plan.Resource
		claim model.Claim
	}
	awaitFirewall struct{ plan.Resource }
)

// planned is a pass's plan, and what the report needs to know of it.
type planned struct {
	plan.Plan
	*observation
	// claimed is the operation after which the Service has a load balancer to work on, if there is one.
	claimed plan.ID
	created plan.ID
	// observedAll is set if the plan rests on all the load balancer's settings, and not only its targets.
	observedAll  bool
	certificates model.Certificates
	// observedAt is when the reads of the targets began.
	observedAt time.Time
}

func (pl *planned) changesSettings() bool {
	return slices.ContainsFunc(pl.Ops, func(op plan.Op) bool { return op.Summary != "" && op.Subject != plan.Targets })
}

// prepare observes, decides and plans. It writes nothing.
func (p *pass) prepare(ctx context.Context) *planned {
	pl := &planned{observation: &observation{}}
	switch {
	case p.member.Disowned && p.removing:
		pl.decision.Kept = "Left the load balancer alone: the Service has disowned it"
		pl.claimed = pl.Add(plan.Op{})
		pl.Declare(model.Needs{})
	case p.member.Disowned:
		pl.addressTaken = len(p.status.Ingress) > 0 && p.observe(ctx).addressTaken
		pl.Declare(model.Needs{KeepPrevious: true})
	case p.removing:
		pl.observation = p.observe(ctx)
		p.planRemoval(ctx, pl)
	default:
		pl.observation = p.observe(ctx)
		if p.standIn == nil {
			pl.Notices = slices.Clone(p.member.notices)
		}
		p.planService(ctx, pl)
	}
	return pl
}

func (p *pass) observeDriver(ctx context.Context, pl *planned, goal plan.Goal, record model.Record) Observation {
	pl.Parts = record.Parts
	in := p.input(ctx, pl, goal, record)
	if pl.observedAt = in.Now; goal == plan.Serve && !in.TargetsOnly {
		in.Certificates = p.observeCertificates(ctx, pl, p.members())
	}
	return p.driver.Observe(ctx, pl.lb, in, p.Targets)
}

func (p *pass) input(ctx context.Context, pl *planned, goal plan.Goal, record model.Record) plan.Input {
	return plan.Input{
		Goal: goal, Now: time.Now(), Nodes: p.nodes, Record: record, TakeOverFrom: p.member.TakeOverFrom, TakenFrom: pl.decision.TakenFrom,
		MayAdopt: func(what string) (err error) {
			for _, m := range p.members() {
				err = cmp.Or(err, p.MayAdopt(ctx, m.Service.Namespace, what))
			}
			return err
		},
		Proving:    p.standIn != nil && p.standIn.proving,
		Superseded: p.isSuperseded(pl),
		Frozen:     pl.decision.Verdict == ownership.Hold, TargetsOnly: p.depth == targetsOnly && pl.vanished == "" && pl.lb != nil,
		Replaced: p.isReplaced(), AddonReported: p.reportsAddon(), RetainImplied: p.standIn != nil && !p.standIn.statesRetain,
	}
}

func (p *pass) isSuperseded(pl *planned) bool {
	return pl.decision.Verdict == ownership.Hold && model.ReasonOf(pl.decision.Err, "") == model.ReplacementRefused && len(p.Records.RostersWith(p.service.UID)) > 0
}

func (p *pass) planService(ctx context.Context, pl *planned) {
	pl.Fail(plan.LoadBalancer, pl.idChange)
	if pl.absent() && p.keepsOnly {
		return
	}
	if pl.absent() {
		if err := p.planCreation(ctx, pl); err != nil {
			pl.decision = ownership.Refusal(pl.evidence, err)
			p.planRefusal(pl)
		}
		return
	}
	if pl.lb == nil {
		p.planRefusal(pl)
		return
	}

	record := pl.decision.Record
	pl.Parts = record.Parts
	p.planClaim(pl, record)
	pl.Fail(plan.LoadBalancer, pl.decision.Err)
	if p.depth != stateOnly || pl.vanished != "" {
		p.planChanges(pl, p.observeDriver(ctx, pl, plan.Serve, record), record)
	} else if p.cache.firewallPending {
		pl.Add(plan.Op{Subject: plan.Firewall, Request: awaitFirewall{}})
	}
}

func (p *pass) planRefusal(pl *planned) {
	if pl.Fail(plan.LoadBalancer, pl.decision.Err); !errors.Is(pl.decision.Err, p.member.Invalid) {
		pl.Fail(plan.LoadBalancer, p.member.Invalid)
	}
	if pl.decision.ClosePorts {
		pl.Declare(model.Needs{})
	}
}

func (p *pass) planCreation(ctx context.Context, pl *planned) error {
	if p.member.Invalid != nil {
		return p.member.Invalid
	}
	reserver := p.Records.Reserver(p.member.Name)
	if p.member.Name != "" {
		if err := p.checkName(reserver); err != nil {
			return err
		}
	}
	record := ownership.NewRecord(p.ClusterID, p.member.Member, "")
	record.Phase, record.Immutable, record.Parts = model.Creating, pl.evidence.Bound.Immutable, pl.evidence.Bound.Parts
	record.Kept = p.member.kept
	observed := p.observeDriver(ctx, pl, plan.Serve, record)

	creation := plan.Plan{Parts: record.Parts}
	creation.Require(creation.Add(plan.Op{Request: storeCreating{storeRecord{record: record, previous: reserver}, p.member.Name}}))
	created, info, err := observed.PlanCreation(&creation)
	if err != nil {
		return fmt.Errorf("create the load balancer: %w", err)
	}
	creation.Notices = append(pl.Notices, creation.Notices...)
	pl.Plan, pl.created = creation, created
	pl.Require(created)

	record.ID, record.Phase, record.Immutable = info.ID, model.Owned, info.Immutable
	p.planClaim(pl, record)
	p.planChanges(pl, observed, record)
	return nil
}

// planClaim stores the record, before which nothing is written to a load balancer, and notes it on the Service.
func (p *pass) planClaim(pl *planned, record model.Record) {
	claim := plan.Op{InCluster: true, Quiet: true, Request: storeRecord{plan.Resource(record.ID), record, pl.evidence.Recorded.UID}}
	switch {
	case p.removing:
	case pl.decision.TakenFrom != "" && pl.evidence.Recorded.UID != p.service.UID:
		claim.Summary = fmt.Sprintf("take load balancer %s over from cluster %q", pl.evidence.Info.Name, pl.decision.TakenFrom)
	case pl.decision.Adoption:
		claim.Summary = "adopt load balancer " + pl.evidence.Info.Name
	}
	pl.claimed = pl.Add(claim)
	if pl.Require(pl.claimed); p.removing || len(p.claimAnnotations(record.Claim)) == 0 {
		return
	}

	annotate := plan.Op{InCluster: true, Quiet: true, Request: annotateService{plan.Resource(record.ID), record.Claim}}
	if fate := "it is deleted"; pl.created == 0 {
		if ownership.Keeps(p.member.Member, record) {
			fate = "it is kept"
		}
		annotate.Summary = "record the load balancer on the Service"
		annotate.Settings = []plan.Setting{{Name: "ID", To: record.ID}, {Name: "when the Service goes", To: fate}}
	}
	pl.Add(annotate)
}

// planChanges adds the driver's operations, and then records what has become of the parts and the phase.
func (p *pass) planChanges(pl *planned, observed Observation, record model.Record) {
	if observed.Plan(&pl.Plan); p.movedUnrecorded(pl.evidence.Info) {
		pl.KeepPrevious()
	}
	all := pl.All()
	withParts := pl.Add(plan.Op{Request: storeRecord{Resource: plan.Resource(record.ID), record: record}})
	if p.standIn == nil && pl.Parts.HasUnstatedPods() != model.ClaimOn(p.service).UnstatedPods {
		pl.Add(plan.Op{Request: annotateService{plan.Resource(record.ID), record.Claim}}, withParts)
	}
	if record.DropsPods {
		all = []plan.ID{pl.Add(targets.ReleaseGates(types.NamespacedName{Namespace: record.Namespace, Name: record.Name}), all...)}
	}
	// What an adoption kept is given up only once the Service's own settings are in force.
	superseded := !slices.Equal(record.Kept, p.member.kept)
	if record.Phase != model.Owned || record.DropsPods || superseded {
		record.Phase, record.DropsPods, record.Kept = model.Owned, false, p.member.kept
		if stored := pl.Add(plan.Op{Request: storeRecord{Resource: plan.Resource(record.ID), record: record}}, all...); superseded {
			pl.Add(plan.Op{Request: annotateService{plan.Resource(record.ID), record.Claim}}, stored)
		}
	}
}

// movedUnrecorded reports whether the Service's clients use another load balancer than its own, and the roster of that is lost.
// Until it is rebuilt, only the Service stands for that one's firewall rules.
func (p *pass) movedUnrecorded(own model.Info) bool {
	published := model.Published(p.service)
	return p.standIn == nil && p.member.replace == overlapReplacement && len(published) > 0 && len(own.Ingress) > 0 &&
		published[0] != own.Ingress[0].IP+own.Ingress[0].Hostname && len(p.Records.RostersWith(p.service.UID)) == 0
}

func (p *pass) planRemoval(ctx context.Context, pl *planned) {
	d := pl.decision
	switch reason := model.ReasonOf(d.Err, ""); {
	case d.Verdict == ownership.Delete, d.Verdict == ownership.Release:
		goal := plan.Release
		if d.Verdict == ownership.Delete {
			goal = plan.Delete
		}
		observed := p.observeDriver(ctx, pl, goal, d.Record)
		p.planClaim(pl, d.Record)
		if observed.Plan(&pl.Plan); pl.Reprieved {
			p.planReprieve(ctx, pl, d.Record)
		}
		return
	case d.Err != nil && reason != model.LoadBalancerNotFound:
		pl.Fail(plan.LoadBalancer, d.Err)
		return
	}

	pl.claimed = pl.Add(plan.Op{})
	if pl.lb = nil; d.Verdict == ownership.LeaveAlone && (pl.evidence.Bound.ID != "" || len(p.service.Status.LoadBalancer.Ingress) > 0) {
		p.observeDriver(ctx, pl, plan.Leave, model.Record{}).Plan(&pl.Plan)
		return
	}
	// What a failed create left behind was never part of another's load balancer.
	record := pl.evidence.Bound
	if creating, ok := p.Records.Creating(p.service.UID); ok {
		record = creating
	}
	p.observeDriver(ctx, pl, plan.Delete, record).Plan(&pl.Plan)
}

// FirewallPatience is how long a slow firewall may hold up an owner that has targets to look after.
const FirewallPatience = 2 * time.Second

// Executor returns what carries out the requests on targets and firewalls, which are the same for
// every cloud and every kind of owner. It passes any other request to rest.
func (c *Config) Executor(ctx context.Context, owner types.UID, pools *targets.Executor, rest func(plan.Op, *plan.Outputs) plan.Outcome) func(plan.Op, *plan.Outputs) plan.Outcome {
	return func(op plan.Op, outputs *plan.Outputs) plan.Outcome {
		switch r := op.Request.(type) {
		case plan.DeclareNeeds:
			return c.Firewall.Sync(ctx, owner, resolved(r.Needs, outputs.Resolve), FirewallPatience).Outcome()
		case plan.AwaitRules:
			if lacking := c.Firewall.Lacking(resolved(model.Needs{Rules: r.Rules}, outputs.Resolve).Rules); len(lacking) > 0 {
				return plan.Outcome{Wait: plan.WaitFor("the firewall to open %s; the present settings stay until then", firewall.Summarize(lacking))}
			}
			return op.Outcome(nil)
		}
		if outcome, handled := pools.Apply(ctx, op, outputs); handled {
			return outcome
		}
		return rest(op, outputs)
	}
}

// resolved leaves out the rules of what could not be made, and then keeps the previous ones.
func resolved(planned model.Needs, resolve func(string) string) model.Needs {
	needs := planned
	needs.Rules, needs.Exclusive, needs.Source = nil, resolve(planned.Exclusive), resolve(planned.Source)
	for group, rules := range planned.Rules {
		if group = resolve(group); group == "" {
			continue
		}
		needs.Add(group)
		for _, rule := range rules {
			if rule.Peer.ID = resolve(rule.Peer.ID); rule.Peer.ID != "" {
				needs.Add(group, rule)
			} else {
				needs.KeepPrevious = true
			}
		}
	}
	return needs
}

func (p *pass) execute(ctx context.Context, pl *planned) *plan.Result {
	if p.journal != nil {
		return p.journal.execute(p, pl)
	}
	pools := &targets.Executor{Client: p.Targets, Registry: p.driver.Registry}
	var createdAt time.Time
	if pl.created != 0 {
		pl.Ops[pl.created-1].Summary = "create the load balancer" // A failure reads the same on every cloud.
	}
	return p.executeUnlessStuck(pl, p.Executor(ctx, p.service.UID, pools, func(op plan.Op, outputs *plan.Outputs) plan.Outcome {
		switch r := op.Request.(type) {
		case storeCreating:
			if err := p.giveUpCreate(ctx, pl); err != nil {
				return op.Outcome(err)
			}
			createdAt = time.Now()
			r.record.CreatedAt = createdAt
			return op.Outcome(p.Records.PutCreating(ctx, r.record, r.name, r.previous))
		case storeRecord:
			r.record.ID, r.record.Parts, r.record.CreatedAt = outputs.Resolve(r.ID()), outputs.Parts, cmp.Or(createdAt, r.record.CreatedAt)
			return p.storeRecord(ctx, r)
		case annotateService:
			r.claim.ID = outputs.Resolve(r.ID())
			return plan.Op{}.Outcome(p.annotate(ctx, p.claimAnnotations(r.claim)))
		case certificates.Upload:
			id, err := p.Certificates.Upload(ctx, r)
			if err != nil {
				return op.Outcome(certificates.Lacking(err))
			}
			outputs.IDs[r.ID()] = id
			return op.Outcome(nil)
		case awaitFirewall:
			return p.Firewall.Await(ctx, p.service.UID, FirewallPatience).Outcome()
		default:
			return p.driver.Execute(ctx, op, outputs)
		}
	}))
}

func (p *pass) storeRecord(ctx context.Context, r storeRecord) plan.Outcome {
	if r.record.Phase == model.Deleting && time.Since(r.record.CreatedAt) < lateCreateWindow {
		// The load balancer has been seen, so from now on its absence is real.
		r.record.CreatedAt = time.Time{}
	}
	err := p.Records.Put(ctx, r.record, r.previous)
	if recorded, _ := p.Records.On(r.record.ID); err != nil {
		// The loser of a race is told who won.
		if holder, _ := p.holderOf(ctx, recorded); holder != nil {
			err = ownership.HeldBy(r.record.ID, holder)
		}
	}
	return plan.Op{}.Outcome(err)
}

// claimAnnotations returns those that the Service lacks.
func (p *pass) claimAnnotations(claim model.Claim) map[string]*string {
	changes := map[string]*string{}
	if p.standIn != nil {
		return changes // Its members note the load balancer themselves.
	}
	if claim.Group == "" {
		claim.UnstatedPods = p.recorded(p.service.UID).Parts.HasUnstatedPods()
	}
	if encoded, _ := json.Marshal(claim); p.service.Annotations[model.ClaimKey] != string(encoded) { // Strings always marshal.
		changes[model.ClaimKey] = new(string(encoded))
	}
	if strings.TrimSpace(p.service.Annotations[p.member.IDKey]) != claim.ID && !p.pinned() {
		changes[p.member.IDKey] = &claim.ID
	}
	return changes
}

// Remove runs the removal of a Service that no longer exists. It leaves shared
// firewalls to their one writer, which closes such a Service's ports by itself.
func Remove(ctx context.Context, driver Driver, removal *plan.Plan) plan.Step {
	return removal.Execute(func(op plan.Op, outputs *plan.Outputs) plan.Outcome {
		if _, declares := op.Request.(plan.DeclareNeeds); declares || op.Subject == plan.Targets {
			return plan.Outcome{Done: true}
		}
		return driver.Execute(ctx, op, outputs)
	}).Steps.Merged()
}
