package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ownership"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// dryRunWorkers is enough to fill the calls that read many resources at once.
const dryRunWorkers = 40

// Subject is a Service to plan for.
type Subject struct {
	// Service must be in the Reconciler's lister.
	Service *v1.Service
	// Live is what the cluster has now, which may be another version or nothing.
	Live *v1.Service
}

// DryRun is what a pass over one Service would find and do.
type DryRun struct {
	// LoadBalancer is nil unless one exists that the Service may use.
	LoadBalancer *model.Info
	Targets      plan.TargetCount
	// Changes are the plan's operations, without its bookkeeping and what a problem rules out.
	Changes           []plan.Op
	Problems, Notices []model.Notice
	// Firewall is nil if the plan does not get as far as the rules.
	Firewall *firewall.Planned
	Disowned bool
	// Addons are those that exist.
	Addons []model.Addon
	// Certificates are those that its listeners have now.
	Certificates []certificates.Served
	// Observed is nil unless LoadBalancer is set. It shows the way to the targets as it is now.
	Observed *serving.Observed
	// Group is NAMESPACE/GROUP for a Service that is in one, or asks for one.
	Group string
	// Replacement is set while the Service moves from one load balancer to another.
	Replacement *Overlap
	// Shared are the changes to its group's load balancer that the run of another member lists: that of SharedUnder.
	Shared      []plan.Op
	SharedUnder types.NamespacedName
	// Rosters are those of the load balancers that the changes are for.
	Rosters []model.Roster
}

// simulated is a plan, and its result if every request were to succeed.
type simulated struct {
	*pass
	*planned
	result *plan.Result
}

// simulate plans as Sync does. It takes no lock and writes nothing, not even to a cache.
func (r *Reconciler) simulate(ctx context.Context, service *v1.Service) simulated {
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	p := r.newPass(ctx, service, FollowUp, &passCache{})
	pl := &planned{observation: &observation{}}
	if !p.removing || p.Holds(service) {
		pl = p.prepare(ctx)
	}
	result := pl.Execute(succeed)
	p.absorb(pl, result)
	return simulated{p, pl, result}
}

// Drifted reports whether a pass would change anything, in the cloud or in the cluster.
func (r *Reconciler) Drifted(ctx context.Context, service *v1.Service) bool {
	var p *pass
	var plans []simulated
	began := time.Now()
	if r.moves(service) {
		p = r.sketchOf(ctx, service)
		plans = p.journal.concerning(service.UID)
	} else {
		plans = []simulated{r.simulate(ctx, service)}
		p = plans[0].pass
		p.noteSights(plans[0].planned, plans[0].result)
	}
	if slices.ContainsFunc(p.steps.Merged().Errors, func(err error) bool { return calls.Is(err, calls.Throttled) || calls.Is(err, calls.Unavailable) }) {
		return false // A cloud that cannot be read shows no drift, and needs no extra calls.
	}
	if _, differs := p.statusPatch(); differs || p.journal != nil && len(p.journal.notesOn(service.UID)) > 0 || slices.ContainsFunc(plans, simulated.changes) {
		return true
	}
	for _, s := range plans {
		s.noteServed(s.planned, s.result, s.servedNow()) // The cloud may have renewed a certificate of its own.
	}
	r.noteUndrifted(service, p.seen, began)
	return false
}

func (s simulated) changes() bool {
	for i, op := range s.Ops {
		declare, declares := op.Request.(plan.DeclareNeeds)
		if s.result.Statuses[i] == plan.Done && (op.Summary != "" || declares && s.Firewall.Differs(s.service.UID, declare.Needs)) {
			return true
		}
	}
	return false
}

// Status reads the address of the Service's load balancer, if it holds one.
func (r *Reconciler) Status(ctx context.Context, service *v1.Service) (_ *v1.LoadBalancerStatus, exists bool, _ error) {
	if _, lodged := r.residence(service.UID); lodged {
		return service.Status.LoadBalancer.DeepCopy(), true, nil
	}
	o := r.newPass(ctx, service, FollowUp, &passCache{}).observe(ctx)
	if o.lb != nil {
		return &v1.LoadBalancerStatus{Ingress: o.evidence.Info.Ingress}, true, nil
	}
	if model.ReasonOf(o.decision.Err, "") != "" {
		return nil, false, nil
	}
	return nil, false, o.decision.Err
}

// DryRun plans for each subject, on listings that all share, and then for the
// firewalls. It adds their rules to the drafts. shared is what would change there for no one owner.
func (r *Reconciler) DryRun(ctx context.Context, subjects []Subject, progress func(), drafts ...*Draft) (each []DryRun, shared DryRun) {
	ctx, r = calls.WithSnapshot(ctx), r.withOutlook(subjects)
	all, moves := make([]simulated, len(subjects)), make([]*pass, len(subjects))
	turns := make([]turn, len(subjects))
	for i, subject := range subjects {
		turns[i] = r.turnOf(subject.Service)
	}
	for now := range turnsInAll {
		workqueue.ParallelizeUntil(context.WithoutCancel(ctx), dryRunWorkers, len(subjects), func(i int) {
			service := subjects[i].Service
			if turns[i] != now {
				return
			}
			defer progress()
			if r.moves(service) {
				moves[i] = r.sketchOf(ctx, service)
			} else if all[i] = r.simulate(ctx, service); all[i].releases() {
				r.outlook.released.Store(service.UID, true)
			}
		})
	}

	intents, adopters := map[types.UID]firewall.Intent{}, map[string]*v1.Service{}
	for i, subject := range subjects {
		s, uid := &all[i], subject.Service.UID
		if intents[uid] = (firewall.Intent{Live: subject.Live}); moves[i] != nil {
			for _, s := range moves[i].journal.concerning(uid) {
				intents[s.service.UID] = s.intent(intents[s.service.UID].Live)
			}
			continue
		}
		// No dry run stores its claim, so the first adopter is remembered here.
		if id := s.evidence.Info.ID; s.decision.Adoption && s.lb != nil {
			if rival := adopters[id]; rival != nil {
				*s = s.refused(model.Refuse(model.OwnershipConflict, "Service %s/%s would adopt load balancer %s too, and only one can", rival.Namespace, rival.Name, id))
			} else {
				adopters[id] = s.service
			}
		}
		intents[uid] = s.intent(subject.Live)
	}

	for _, draft := range drafts {
		intents[draft.Owner] = firewall.Intent{Needs: draft.Needs, Changing: draft.Edited, StandIn: true}
	}

	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	rules, told := r.Firewall.DryRun(ctx, intents), map[types.UID]types.NamespacedName{}
	for i, s := range all {
		if moves[i] != nil {
			each = append(each, r.describeMove(moves[i], subjects[i].Service, rules, told))
		} else {
			each = append(each, s.describe(rules[s.service.UID]))
		}
	}
	for _, draft := range drafts {
		draft.Changes = append(draft.Changes, rules[draft.Owner].Ops...)
		draft.Fail(plan.Step{Subject: plan.Firewall, Errors: rules[draft.Owner].Errors})
	}
	return each, DryRun{Changes: rules[""].Ops, Notices: rules[""].Notices, Problems: report.Problems(plan.Step{Subject: plan.Firewall, Errors: rules[""].Errors})}
}

// turn orders the Services in a dry run. Each could otherwise only be told to wait for one of an earlier turn.
type turn int

const (
	leavers turn = iota
	founders
	others
	turnsInAll
)

func (r *Reconciler) turnOf(service *v1.Service) turn {
	switch {
	case groupOf(service) != "" && r.mayFound(service):
		return founders
	case !r.Wants(service) && !r.moves(service):
		return leavers
	default:
		return others
	}
}

func (s simulated) releases() bool {
	return s.decision.Verdict == ownership.Release && len(s.steps.Merged().Errors) == 0
}

func (s simulated) intent(live *v1.Service) firewall.Intent {
	intent := firewall.Intent{Live: live, StandIn: s.standIn != nil}
	for i, op := range s.Ops {
		if declare, ok := op.Request.(plan.DeclareNeeds); ok && s.result.Statuses[i] != plan.Failed {
			intent.Needs = &declare.Needs
		}
		intent.Changing = intent.Changing || op.Summary != "" && !op.InCluster
	}
	return intent
}

func (s simulated) refused(err error) simulated {
	s.planned, s.steps = &planned{observation: &observation{}}, plan.NewSteps()
	s.fail(err)
	s.giveUp()
	return s
}

func (s simulated) describe(rules *firewall.Planned) DryRun {
	run := s.describePlan(rules, func(plan.Op) bool { return true })
	run.Observed = s.sightNow(nameOf(s.service))
	run.Addons = s.steps[plan.Addon].Addons
	s.steps[plan.Firewall].Add(nil, rules.Errors)
	rules.Errors, run.Problems = s.steps[plan.Firewall].Errors, report.Problems(s.steps[:]...)
	if s.lb != nil {
		run.Changes = append(run.Changes, publishing(s.service.Status.LoadBalancer, s.status)...)
	}
	return run
}

// sightNow is nil if there is no load balancer to see.
func (s simulated) sightNow(member types.NamespacedName) *serving.Observed {
	if s.lb == nil || s.removing {
		return nil
	}
	return new(s.sight(s.planned, unexecuted(s.planned), member, s.result.Steps))
}

func publishing(before, after v1.LoadBalancerStatus) []plan.Op {
	was, is := published(before), published(after)
	if was == is {
		return nil
	}
	return []plan.Op{{Action: plan.Modify, Summary: "publish the address", InCluster: true, Settings: []plan.Setting{{Name: "address", From: was, To: is}}}}
}

// describePlan lists the operations that shown selects.
func (s simulated) describePlan(rules *firewall.Planned, shown func(plan.Op) bool) DryRun {
	run := DryRun{Targets: s.TargetsOf(nameOf(s.service)), Notices: slices.Concat(s.Notices, s.caveats()), Disowned: s.member.Disowned && !s.removing}
	// Rules open where the needs are first declared, and close where they are last.
	opens, closes := 0, 0
	for i, op := range s.Ops {
		if s.result.Statuses[i] == plan.Failed {
			continue
		}
		if op.Summary != "" && shown(op) {
			run.Changes = append(run.Changes, op)
		}
		if _, declares := op.Request.(plan.DeclareNeeds); declares {
			if closes = len(run.Changes); run.Firewall == nil {
				opens, run.Firewall = closes, rules
			}
		}
	}
	for _, op := range rules.Ops {
		if !shown(op) {
			continue
		}
		if op.Action == plan.Add {
			run.Changes, opens = slices.Insert(run.Changes, opens, op), opens+1
		} else {
			run.Changes = slices.Insert(run.Changes, closes, op)
		}
		closes++
	}

	if _, why, kept := strings.Cut(s.decision.Kept, ": "); kept && shown(plan.Op{}) {
		run.Changes = append(run.Changes, plan.Op{Action: plan.Remove, Summary: "release the load balancer without deleting it: " + why, InCluster: true})
	}
	if s.lb != nil {
		run.LoadBalancer, run.Certificates = &s.evidence.Info, s.servedNow()
	}
	return run
}

// caveats are the notices that only a dry run has.
func (s simulated) caveats() (notices []model.Notice) {
	if s.vanished != "" && s.created != 0 {
		notices = append(notices, model.Notice{Reason: model.Caveat, Message: "load balancer " + s.vanished + " has vanished, and its replacement will have another address"})
	}
	if slices.ContainsFunc(s.Ops, func(op plan.Op) bool { return calls.Is(op.Err, calls.Busy) }) {
		notices = append(notices, model.Notice{Reason: model.Provisioning, Message: "the cloud is still at work, so there may be more to change"})
	}
	return notices
}

// published includes the mode, which decides whether pods go through the load balancer.
func published(status v1.LoadBalancerStatus) string {
	text := addresses(status)
	if len(status.Ingress) > 0 && status.Ingress[0].IPMode != nil {
		text += fmt.Sprintf(" (ipMode %s)", *status.Ingress[0].IPMode)
	}
	return text
}

func nameOf(service *v1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
}
