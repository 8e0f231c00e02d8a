package reconcile

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// move is a pass's work on all the load balancers that a Service has: its own, and those of rosters.
// It publishes one of them, and lets the others go once their time is over.
type move struct {
	*pass
	// own is nil if the Service has no load balancer of its own.
	own *planned
	// fresh is the Service read for a load balancer that is yet to be made, which may be of another kind.
	fresh   member
	results map[string]*rosterResult
	// overlap is set while an old load balancer waits for its end.
	overlap *Overlap
}

// Overlap is a replacement under way.
type Overlap struct {
	// From and To are addresses. To is empty until the new load balancer has one.
	From, To string
	// Until is zero while the Service still publishes the old address.
	Until time.Time
}

// A destination is the key of a roster, or one of these.
const (
	ownLoadBalancer = ""
	// undecided leaves all as it is: no load balancer is started, published or removed.
	undecided = "?"
)

// healthPatience is how long a move polls for healthy targets at the full rate. There may be no pods for days.
const healthPatience, slowHealthPoll = 5 * time.Minute, 30 * time.Second

// serve is the pass for a Service that wants a load balancer.
func (p *pass) serve(ctx context.Context) {
	if err := p.ensureFinalizer(ctx); err != nil {
		p.fail(err)
		p.giveUp()
		p.report(ctx, p.member.notices)
		return
	}
	m := &move{pass: p, results: map[string]*rosterResult{}}
	lodges := p.Lodges(p.service)
	if lodges {
		if err := p.awaitCache(ctx); err != nil {
			p.fail(err)
			p.giveUp()
			return
		}
	}
	if m.serveOwn(ctx, lodges); p.outdated != nil {
		return
	}
	if !lodges && (m.misfit() == nil || p.member.replace != overlapReplacement) && !m.nameIsTaken() {
		p.report(ctx, m.own.Notices)
		return
	}
	notices := m.lodge(ctx)
	p.overlap = m.overlap
	p.report(ctx, notices)
}

// serveOwn runs the ordinary pass, unless the Service has no load balancer of its own and is not to get one.
func (m *move) serveOwn(ctx context.Context, lodges bool) {
	if lodges && !m.hasOwn(m.service) {
		return
	}
	if _, lodged := m.residence(m.service.UID); lodged && m.recorded(m.service.UID).Leaving() {
		m.retireOwn(ctx)
		return
	}
	m.keepsOnly = lodges
	if m.own, _ = m.converge(ctx); lodges && m.outdated == nil && (m.own.absent() || m.foundOnlyItsRoster()) && !m.member.Disowned {
		m.steps, m.unserved = plan.NewSteps(), false
		m.retireOwn(ctx)
	}
}

// foundOnlyItsRoster reports whether the search for an own load balancer that is gone has led, by the published address, to the one in its place.
func (m *move) foundOnlyItsRoster() bool {
	e := m.own.evidence
	return e.Searched && e.Holder != nil &&
		slices.ContainsFunc(m.Records.RostersWith(m.service.UID), func(r model.Roster) bool { return r.StandIn().UID == e.Holder.UID })
}

// misfit is why the Service needs another load balancer than its own, if that is certain.
func (m *move) misfit() error {
	if m.own == nil || m.own.lb == nil || m.member.Disowned {
		return nil
	}
	if err := m.own.lb.Mismatch(); model.ReasonOf(err, "") == "" {
		return err
	}
	return nil
}

// nameIsTaken reports whether the Service once founded a group, whose load balancer still has the name that its own would get.
func (m *move) nameIsTaken() bool {
	if m.own == nil {
		return false
	}
	e := m.own.evidence
	return e.Searched && e.Holder != nil && model.IsStandIn(e.Holder.Name) && e.Info.Name == model.DefaultName(m.service) && m.member.Invalid == nil
}

// lodge returns the notices for the Service.
func (m *move) lodge(ctx context.Context) []model.Notice {
	if successor, begun := m.handOverBegun(); begun && !m.takeBack(ctx, successor) {
		m.giveUp()
		return nil
	}
	m.readFresh()
	if group := claimedGroup(m.service); group != "" && len(m.Records.RostersWith(m.service.UID)) == 0 {
		m.sync(ctx, group) // The roster is lost, and this rebuilds it.
	}
	destination, refusal := m.choose(ctx)
	if destination != ownLoadBalancer && destination != undecided {
		m.sync(ctx, destination)
	}
	m.publish(ctx, destination)
	m.retire(ctx, destination)
	for _, roster := range m.Records.RostersWith(m.service.UID) {
		m.resultOf(ctx, roster.Key())
	}
	m.vacate(ctx)
	if home, lodged := m.residence(m.service.UID); lodged && home.Replaces != nil && !m.hasOwn(m.service) && m.takeBack(ctx, home) {
		destination, refusal = ownLoadBalancer, nil
	}
	return m.conclude(ctx, destination, refusal)
}

func (m *move) sync(ctx context.Context, key string) { m.results[key] = m.syncRoster(ctx, key) }

// resultOf is sync, unless this pass has a result already.
func (m *move) resultOf(ctx context.Context, key string) *rosterResult {
	if m.results[key] == nil {
		m.sync(ctx, key)
	}
	return m.results[key]
}

func (p *pass) wait(wait *plan.Wait) {
	p.steps[plan.LoadBalancer].Merge(plan.Step{Waits: []plan.Wait{*wait}})
}

func (m *move) readFresh() {
	home, _ := m.homeOf(m.service)
	asIs := parse(m.Cloud, m.service, home)
	roster := model.Roster{Replaces: &model.Predecessor{}, LoadBalancer: model.Claim{Immutable: home.Immutable}}
	if asIs.group != "" {
		roster.Replaces = nil
		roster.Namespace, roster.Name, _ = strings.Cut(asIs.group, "/")
	}
	m.fresh = m.onRoster(roster, m.service.Namespace, m.service.Name, m.versionOf(roster, asIs))
	m.member.lodging, m.fresh.Invalid = asIs.lodging, cmp.Or(asIs.invalidAnywhere, m.fresh.Invalid)
}
