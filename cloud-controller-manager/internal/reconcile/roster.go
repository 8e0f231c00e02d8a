package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// rosterPass is one run over a stand-in's load balancer. A member's pass starts it, and the others' share its result.
type rosterPass struct {
	*Reconciler
	// asker is the pass that started it.
	asker  *pass
	cache  *passCache
	roster model.Roster
	// services have a seat or ask for one, and applicants are those of them that want a load balancer.
	services   []*v1.Service
	applicants []*applicant
}

// lockRoster serializes all that changes a roster. A pass takes it while it holds its Service's lock, never the other way round.
func (r *Reconciler) lockRoster(ctx context.Context, key string) (*passCache, func(), error) {
	return r.rosters.lock(ctx, types.UID(key))
}

// amend changes a Service's seat, if it still has that.
func (r *Reconciler) amend(ctx context.Context, key string, service types.UID, change func(*model.Roster, *model.Seat)) error {
	_, unlock, err := r.lockRoster(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	roster, _ := r.Records.Roster(key)
	seat := roster.SeatOf(service)
	if seat == nil {
		return nil
	}
	change(&roster, seat)
	return r.storeRoster(ctx, roster)
}

// storeRoster drops one that has nothing left to tell.
func (r *Reconciler) storeRoster(ctx context.Context, roster model.Roster) error {
	if owner := roster.StandIn().UID; len(roster.Seats) == 0 && roster.LoadBalancer.ID == "" && r.recorded(owner).UID == "" {
		return r.Records.DropRoster(ctx, owner)
	}
	return r.Records.PutRoster(ctx, roster)
}

// syncRoster returns the result of a pass over the roster that is new enough for p.
func (p *pass) syncRoster(ctx context.Context, key string) *rosterResult {
	cache, unlock, err := p.lockRoster(ctx, key)
	if err != nil {
		return failedRoster(err)
	}
	defer unlock()
	g := &rosterPass{Reconciler: p.Reconciler, asker: p, cache: cache}
	began, epoch := time.Now(), p.nodeEpoch.Load()
	if err := g.load(ctx, key); err != nil {
		return failedRoster(err)
	}
	last, cleared := cache.roster.last, g.clearAsker()
	if last != nil && !cleared && last.digest == g.digestOf(g.roster, g.services) && last.nodeEpoch == epoch && g.mayReuse(last) {
		return last
	}

	result := g.run(calls.WithReadsSince(ctx, began))
	result.began, result.nodeEpoch = began, epoch
	g.services = slices.DeleteFunc(g.services, func(s *v1.Service) bool { return g.roster.SeatOf(s.UID) == nil && groupOf(s) != key })
	result.digest, cache.roster.last = g.digestOf(g.roster, g.inSeatOrder()), result
	for _, service := range g.services {
		if service.UID != p.service.UID && (last == nil || !last.tellsTheSame(result, service.UID) || g.hasLeft(service)) {
			p.RosterChanged(service)
		}
	}
	if len(g.services) == 0 || len(g.roster.Seats) == 0 && g.roster.Replaces != nil {
		p.rosters.forget(types.UID(key))
		_ = p.act(func() error { p.Endpoints.Forget(cache.roster.owner); return nil }) // It cannot fail.
	}
	return result
}

// clearAsker notes that a Service with another load balancer has chosen this one, and reports whether that is news.
func (g *rosterPass) clearAsker() bool {
	cleared, asker := g.cache.roster.cleared, g.asker.service
	maps.DeleteFunc(cleared, func(uid types.UID, _ [sha256.Size]byte) bool {
		return g.roster.SeatOf(uid) != nil || !slices.ContainsFunc(g.services, func(service *v1.Service) bool { return service.UID == uid })
	})
	if g.asker.removing || !g.awaitsClearance(asker) {
		return false
	}
	if cleared == nil {
		g.cache.roster.cleared = map[types.UID][sha256.Size]byte{}
	}
	g.cache.roster.cleared[asker.UID] = g.statedBy(asker)
	return true
}

func (g *rosterPass) awaitsClearance(service *v1.Service) bool {
	_, housed := g.homeOf(service)
	return housed && g.roster.SeatOf(service.UID) == nil && g.cache.roster.cleared[service.UID] != g.statedBy(service)
}

// inSeatOrder lists the Services as the next pass will find them.
func (g *rosterPass) inSeatOrder() []*v1.Service {
	place := func(service *v1.Service) int {
		if i := slices.IndexFunc(g.roster.Seats, func(s model.Seat) bool { return s.UID == service.UID }); i >= 0 {
			return i
		}
		return len(g.roster.Seats)
	}
	return slices.SortedFunc(slices.Values(g.services), func(a, b *v1.Service) int { return cmp.Or(place(a)-place(b), bySeniority(a, b)) })
}

// exists reports whether the seat's Service will have another pass.
func (g *rosterPass) exists(seat model.Seat) bool {
	return slices.ContainsFunc(g.services, func(service *v1.Service) bool { return service.UID == seat.UID })
}

func (g *rosterPass) hasLeft(service *v1.Service) bool {
	seat := g.roster.SeatOf(service.UID)
	return seat != nil && seat.State == model.Left
}

// mayReuse is asked if the cluster is as the last pass saw it.
func (g *rosterPass) mayReuse(last *rosterResult) bool {
	p := g.asker
	_, blamed := g.cache.roster.blamed[p.service.UID]
	switch {
	case p.trigger <= GroupChanged, g.journal != nil:
		return true
	case blamed && p.trigger != EndpointsChanged:
		delete(g.cache.roster.blamed, p.service.UID) // This is its retry.
		return false
	case p.trigger >= FollowUp:
		return last.began.After(p.cache.lastPass) // One member polls or retries for all.
	default:
		return last.began.After(p.began)
	}
}

// load reads the roster, or starts one, and its Services.
func (g *rosterPass) load(ctx context.Context, key string) (err error) {
	roster, exists := g.Records.Roster(key)
	if holder, _ := g.Records.On(roster.LoadBalancer.ID); exists && holder.UID != "" && holder.UID != roster.StandIn().UID && g.standInWith(roster.StandIn().UID) == nil {
		// Its members were forced out, and a Service has adopted their load balancer.
		if err := g.Records.DropRoster(ctx, roster.StandIn().UID); err != nil {
			return err
		}
		exists = false
	}
	if !exists {
		roster = g.recovered(key)
	}
	g.roster = roster
	g.services, err = g.Reconciler.services(ctx, roster)
	return err
}

// run makes as many attempts as it takes to give each applicant its answer.
func (g *rosterPass) run(ctx context.Context) *rosterResult {
	if err := g.completeFounding(ctx); err != nil {
		return failedRoster(err)
	}
	for round := 1; ; round++ {
		if g.roster.Dissolved && len(g.roster.Seats) == 0 && g.roster.Group() != "" {
			g.roster = model.Roster{Namespace: g.roster.Namespace, Name: g.roster.Name}
		}
		if g.readApplicants(); g.roster.Dissolved {
			return g.awaitVacancy(ctx)
		}
		if founder := g.awaitedFounder(); founder != nil {
			result := skippedRoster()
			result.shared[plan.LoadBalancer].Waits = []plan.Wait{*plan.WaitFor("Service %s to give the group its load balancer", nameOf(founder))}
			return result
		}
		at := g.attempt(ctx, nil)
		if at.refusal != nil {
			at = g.isolate(ctx, at)
		}
		// What has closed in this round can go to its next holder at once.
		if round == mostRounds || !at.awaits || len(g.roster.Closing) > 0 {
			return at.result
		}
	}
}

const mostRounds = 3

// awaitVacancy is the pass over a roster that is dissolved.
func (g *rosterPass) awaitVacancy(ctx context.Context) *rosterResult {
	for _, seat := range slices.Clone(g.roster.Seats) {
		if !g.exists(seat) {
			g.roster.Unseat(seat.UID)
		}
	}
	if err := g.storeRoster(ctx, g.roster); err != nil {
		return failedRoster(err)
	}
	result := skippedRoster()
	for _, a := range g.applicants {
		o := outcome{steps: result.shared}
		o.steps[plan.LoadBalancer].Waits = []plan.Wait{*plan.WaitFor("the last members of the group's previous load balancer to go")}
		result.outcomes[a.UID] = o
	}
	return result
}

// completeFounding moves the record of a founder's own load balancer to the stand-in.
func (g *rosterPass) completeFounding(ctx context.Context) error {
	record, _ := g.Records.On(g.roster.LoadBalancer.ID)
	if g.roster.Group() == "" || g.roster.SeatOf(record.UID) == nil || record.Namespace != g.roster.Namespace {
		return nil
	}
	record.Ignored, record.Kept = nil, nil // The founder's seat has them.
	return g.transfer(ctx, record, &v1.Service{ObjectMeta: g.roster.StandIn()})
}

// transfer gives a load balancer to another owner in this cluster, whose first pass takes it over.
func (r *Reconciler) transfer(ctx context.Context, record model.Record, to *v1.Service) error {
	from := record.UID
	if err := r.act(func() error { return r.Firewall.HandOver(ctx, from, to.UID) }); err != nil {
		return err
	}
	record.Namespace, record.Name, record.UID, record.Phase = to.Namespace, to.Name, to.UID, model.TakingOver
	if err := r.Records.Put(ctx, record, from); err != nil {
		return err
	}
	return r.act(func() error {
		r.Targets.Pods.HandOver(from, to.UID)
		return nil
	})
}

// readApplicants also sets out to remove the Services that no longer want the load balancer.
func (g *rosterPass) readApplicants() {
	g.applicants = nil
	present := map[types.UID]*v1.Service{}
	for _, service := range g.services {
		present[service.UID] = service
	}
	for i := range g.roster.Seats {
		seat, service := &g.roster.Seats[i], present[g.roster.Seats[i].UID]
		if service == nil && seat.UID == g.asker.service.UID && len(g.asker.service.Spec.Ports) > 0 {
			service = g.asker.service // It has gone, and this is how it was last seen.
		}
		if service != nil && seat.State != model.Left {
			seat.Policy = policyOf(parse(g.Cloud, service, model.Claim{}))
		}
		if service = present[seat.UID]; seat.State == model.Seated && (service == nil || !g.Wants(service) && !g.Contested(service)) {
			seat.State = model.Leaving
		}
		if seat.State != model.Seated {
			g.roster.Reserve(seat.UID, nil)
		}
	}
	if g.roster.Founder == "" && len(g.services) > 0 {
		g.roster.Founder = g.services[0].UID
	}
	for _, service := range g.services {
		seat := g.roster.SeatOf(service.UID)
		asks := seat == nil && g.Wants(service) && groupOf(service) == g.roster.Key() && !g.awaitsClearance(service)
		if asks || seat != nil && seat.State == model.Seated {
			g.applicants = append(g.applicants, g.readApplicant(g.roster, service))
		}
	}
	maps.DeleteFunc(g.cache.roster.blamed, func(uid types.UID, b blame) bool {
		return !slices.ContainsFunc(g.applicants, func(a *applicant) bool { return a.UID == uid && sameVersion(a.wanted, b.version) })
	})
}

func sameVersion(a, b *model.Version) bool {
	return a != nil && b != nil && equality.Semantic.DeepEqual(a, b)
}

// awaitedFounder keeps a newcomer from creating a load balancer for a group that is about to get one.
func (g *rosterPass) awaitedFounder() *v1.Service {
	if i := slices.IndexFunc(g.services, g.mayFound); i >= 0 && len(g.roster.Seats) == 0 && g.roster.LoadBalancer.ID == "" && g.services[i].UID != g.asker.service.UID {
		return g.services[i]
	}
	return nil
}
