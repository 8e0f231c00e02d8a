package reconcile

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/sharing"
)

// attempt is one admission to a roster, and the pass over the load balancer that follows from it.
type attempt struct {
	members []seated
	// changed are the members whose version the load balancer has not taken before.
	changed []*applicant
	// aligned is set if the load balancer has no listeners but the members'.
	aligned bool
	// refusal is the error for which a member's change could be to blame, if that has not taken effect.
	refusal error
	// awaits is set if an applicant waits for a claim to close, or is in a conflict that this attempt may have ended.
	awaits bool
	result *rosterResult
}

// seated is an applicant with its version in force.
type seated struct {
	*applicant
	version *model.Version
	parsed  member
}

// refusalIn returns an error that other input could have avoided, or nil.
func refusalIn(step plan.Step, exists bool) error {
	for _, err := range step.Errors {
		if model.NeedsEdit(err) || calls.Is(err, calls.Rejected) || calls.Is(err, calls.Quota) && exists {
			return err
		}
	}
	return nil
}

// attempt leaves out the changes of those that are deferred.
func (g *rosterPass) attempt(ctx context.Context, deferred []*applicant) *attempt {
	at := &attempt{result: &rosterResult{shared: plan.NewSteps(), outcomes: map[types.UID]outcome{}}}
	g.admit(at, deferred)
	if len(g.roster.Seats) == 0 && g.roster.LoadBalancer.ID == "" && g.recorded(g.roster.StandIn().UID).UID == "" {
		at.result.shared[plan.LoadBalancer].Fail(g.storeRoster(ctx, g.roster))
		return at
	}
	if err := g.storeRoster(ctx, g.roster); err != nil {
		at.members, at.result = nil, failedRoster(err)
		return at
	}

	p := g.standInPass(ctx, at)
	_, creating := g.Records.Creating(p.service.UID)
	pl, result := p.converge(ctx)
	g.cache.inputs, g.cache.nodeEpoch, g.cache.result = p.inputs(), g.nodeEpoch.Load(), p.result()
	g.roster.Reused = g.roster.Reused || pl.lb != nil && pl.evidence.Searched && !creating
	at.aligned = result.Done(pl.Aligned) && !p.removing || p.removing && p.complete()
	g.divide(at, p, pl, result)
	if !at.aligned || slices.ContainsFunc(at.changed, changesSettings) && sharedWriteFailed(pl, result) {
		at.refusal = refusalIn(at.result.shared[plan.LoadBalancer], at.result.info != nil)
	}
	if err := g.settle(ctx, at, p, pl, result); err != nil {
		at.refusal, at.result = nil, failedRoster(err)
	}
	at.awaits = at.awaits || g.mayHaveEndedConflict(at)
	return at
}

// mayHaveEndedConflict reports whether a member's edit took effect after another was refused for what that member had until then.
func (g *rosterPass) mayHaveEndedConflict(at *attempt) bool {
	tookEffect := func(a *applicant) bool {
		return a.Served != nil && sameVersion(g.roster.SeatOf(a.UID).Served, a.wanted)
	}
	conflicts := func(a *applicant) bool {
		return model.ReasonOf(at.result.of(a.UID).refusal, "") == model.SharingConflict
	}
	return slices.ContainsFunc(at.changed, tookEffect) && slices.ContainsFunc(g.applicants, conflicts)
}

// changesSettings reports whether a member that is served asks for other settings of the whole load balancer.
func changesSettings(a *applicant) bool {
	return a.Served != nil && !slices.Equal(a.Served.Settings, a.Wanted.Settings)
}

func sharedWriteFailed(pl *planned, result *plan.Result) bool {
	for i, op := range pl.Ops {
		if op.Subject == plan.LoadBalancer && op.Member == (types.NamespacedName{}) && op.Summary != "" && result.Statuses[i] == plan.Failed {
			return true
		}
	}
	return false
}

// admit seats the applicants that fit, and unseats those that no longer do.
func (g *rosterPass) admit(at *attempt, deferred []*applicant) {
	applicants := make([]sharing.Applicant, len(g.applicants))
	for i, a := range g.applicants {
		if seat := g.roster.SeatOf(a.UID); seat == nil {
			a.Seat = nil
		} else if a.Seat = new(*seat); sameVersion(seat.Served, a.wanted) && a.Wanted != nil {
			a.Served, a.served = a.Wanted, a.wanted // An earlier attempt got it through.
		}
		_, blamed := g.cache.roster.blamed[a.UID]
		if applicants[i] = a.Applicant; blamed || slices.Contains(deferred, a) || a.Seat != nil && a.Seat.State != model.Seated {
			applicants[i].Wanted = nil
		}
	}
	verdicts, fixed := sharing.Admit(g.roster, applicants)
	var held []seated
	for i, a := range g.applicants {
		verdict := verdicts[i]
		o := outcome{steps: plan.NewSteps(), refusal: cmp.Or(verdict.Err, a.unusable, g.cache.roster.blamed[a.UID].err)}
		if verdict.Awaited != "" {
			at.awaits, o.steps[plan.LoadBalancer].Waits = true, []plan.Wait{*plan.WaitFor("another member's %s to close", verdict.Awaited)}
		}
		at.result.outcomes[a.UID] = o
		if verdict.Use == sharing.Neither {
			continue
		}
		if a.Seat == nil {
			seat := newSeat(a.service, a.has)
			seat.Policy = policyOf(a.asIs)
			g.roster.Seats = append(g.roster.Seats, seat)
		}
		g.roster.SeatOf(a.UID).AllowedBy = verdict.AllowedBy
		if verdict.Use == sharing.Served {
			g.roster.Reserve(a.UID, a.Served.Claims)
			held = append(held, seated{applicant: a, version: a.served})
			continue
		}
		g.roster.Reserve(a.UID, a.Wanted.Claims)
		if at.members = append(at.members, seated{applicant: a, version: a.wanted}); !sameVersion(a.wanted, g.roster.SeatOf(a.UID).Served) {
			at.changed = append(at.changed, a)
		}
	}
	// The first leads, so it must be one whose settings are up to date.
	at.members = append(at.members, held...)
	if len(at.members) > 0 && g.roster.LoadBalancer.ID == "" {
		g.roster.LoadBalancer.Immutable = fixed.Or(at.members[0].has.Immutable)
	}
	for i, m := range at.members {
		at.members[i].parsed = g.onRoster(g.roster, m.Namespace, m.Name, m.version)
	}

	for i, a := range g.applicants {
		switch seat := g.roster.SeatOf(a.UID); {
		case seat == nil, verdicts[i].Use != sharing.Neither:
		case seat.Served == nil && len(at.members) > 0:
			g.roster.Unseat(a.UID) // Nothing names it yet, and the others see to its listeners.
		default:
			seat.State = model.Leaving
			g.roster.Reserve(a.UID, nil)
		}
	}
}

// standInPass returns the pass that gives the load balancer the members' listeners, or removes it if there are none.
func (g *rosterPass) standInPass(ctx context.Context, at *attempt) *pass {
	owner, lead := g.roster.StandIn(), &model.Version{}
	if len(at.members) > 0 {
		lead = at.members[0].version
	} else if i := slices.IndexFunc(g.roster.Seats, func(s model.Seat) bool { return s.Served != nil }); i >= 0 {
		lead = g.roster.Seats[i].Served
	}
	service := g.onRoster(g.roster, owner.Namespace, owner.Name, lead).Service
	service.Annotations[model.DeletionPolicyKey] = string(g.roster.Policy())
	standIn := &standIn{roster: g.roster.Clone(), audience: g.asker.service}
	if len(at.members) > 0 && g.roster.SeatOf(standIn.audience.UID) == nil {
		standIn.audience = at.members[0].service // What happens in a group is not for those that it refuses.
	}
	for _, s := range g.services {
		// One that is refused may yet name the load balancer, which must then outlive the last member.
		if len(at.members) > 0 || g.roster.SeatOf(s.UID) != nil {
			standIn.services = append(standIn.services, s.UID)
		}
		if s.Namespace != owner.Namespace {
			continue
		}
		if from := s.Annotations[model.TakeOverFromKey]; from != "" {
			service.Annotations[model.TakeOverFromKey] = from
		}
		if id := g.roster.LoadBalancer.ID; s.Annotations[g.conventions.ID.Name()] == id && id != "" {
			service.Annotations[g.conventions.ID.Name()] = id
		}
		if seat := g.roster.SeatOf(s.UID); seat != nil && seat.Publishes() && len(s.Status.LoadBalancer.Ingress) > 0 {
			// A later address may be that of a load balancer which the Service is leaving.
			service.Status = v1.ServiceStatus{LoadBalancer: v1.LoadBalancerStatus{Ingress: s.Status.LoadBalancer.Ingress[:1]}, Conditions: s.Status.Conditions}
		}
	}
	for _, m := range at.members {
		standIn.members = append(standIn.members, m.parsed)
		standIn.proving = standIn.proving || m.moving && m.asIs.replace == overlapReplacement && g.roster.SeatOf(m.UID).RetiredAt.IsZero() || m.moving && groupOf(m.service) == g.roster.Key()
	}

	if len(at.members) == 0 {
		g.leavers(standIn)
	}
	if g.cache.roster.owner != owner.UID {
		g.cache.roster.owner, g.cache.settled, g.cache.unchanged = owner.UID, false, nil
	}
	p := &pass{Reconciler: g.Reconciler, trigger: g.asker.trigger, cache: g.cache, service: service, nodes: g.Machines.View(ctx), standIn: standIn}
	p.removing, p.gone, p.steps = len(at.members) == 0, len(at.members) == 0, plan.NewSteps()
	p.parse(p.bound().Claim)
	if p.depth = g.cache.depthFor(p, g.nodeEpoch.Load()); len(at.changed) > 0 || len(g.roster.Closing) > 0 || g.asker.trigger == Edited ||
		slices.ContainsFunc(g.roster.Seats, func(s model.Seat) bool { return s.State == model.Leaving }) {
		p.depth = everything
	} else if p.depth == stateOnly && standIn.proving {
		p.depth = targetsOnly
	}
	g.cache.settled = false
	return p
}
