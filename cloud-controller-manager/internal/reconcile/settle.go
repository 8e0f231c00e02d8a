package reconcile

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// divide gives each Service its part of the pass, and announces the changes.
func (g *rosterPass) divide(at *attempt, p *pass, pl *planned, result *plan.Result) {
	drift := p.trigger == DriftFound
	at.result.lost = pl.addressTaken || pl.vanished != ""
	if !p.unserved && !p.removing {
		at.result.info = cmp.Or(result.Created, &pl.evidence.Info)
	}
	at.result.shared = p.steps
	g.Events.Steps(p.standIn.audience, drift, plan.Step{Changes: takeChanges(&at.result.shared)})

	for _, m := range at.members {
		o, own := at.result.outcomes[m.UID], result.StepsOf(m.NamespacedName)
		g.Events.Steps(m.service, drift, plan.Step{Changes: takeChanges(&own)})
		for i := range o.steps {
			o.steps[i].Merge(at.result.shared[i])
			o.steps[i].Merge(own[i])
		}
		o.notices = slices.Clone(m.parsed.notices[len(m.parsed.ownNotices):])
		for _, notice := range pl.Notices {
			if notice.Member == (types.NamespacedName{}) || notice.Member == m.NamespacedName {
				o.notices = append(o.notices, model.Notice{Reason: notice.Reason, Message: notice.Message})
			}
		}
		if info := at.result.info; info != nil && len(info.Ingress) > 0 {
			o.ingress = m.parsed.spec.Ingress(*info)
		}
		if at.result.info != nil {
			o.seen = p.cache.sights[m.NamespacedName]
		}
		o.warmUp = cmp.Or(m.Wanted, m.Served).WarmUp
		o.collides = slices.ContainsFunc(g.roster.Seats, func(other model.Seat) bool {
			return other.UID != m.UID && slices.ContainsFunc(m.service.Spec.Ports, func(port v1.ServicePort) bool {
				return slices.Contains(other.Claims, model.PortClaim(port.Port))
			})
		})
		at.result.outcomes[m.UID] = o
	}
	// One that is only refused is spared the others' troubles, unless nobody else is left to retry.
	for uid, o := range at.result.outcomes {
		isMember := slices.ContainsFunc(at.members, func(m seated) bool { return m.UID == uid })
		if !isMember && (o.refusal == nil || len(at.members) == 0 || g.roster.SeatOf(uid) != nil) {
			for i := range o.steps {
				o.steps[i].Merge(at.result.shared[i])
			}
			at.result.outcomes[uid] = o
		}
	}
}

func takeChanges(steps *plan.Steps) []string {
	changes := steps.Merged().Changes
	for i := range steps {
		steps[i].Changes = nil
	}
	return changes
}

// settle records what the pass has achieved.
func (g *rosterPass) settle(ctx context.Context, at *attempt, p *pass, pl *planned, result *plan.Result) error {
	roster, now := &g.roster, time.Now()
	if record, held := g.Records.By(p.service.UID); held {
		roster.LoadBalancer = record.WithoutHolder()
	}
	if at.aligned && (p.removing || p.steps[plan.Firewall].Complete()) {
		roster.Closing = nil
	}
	before := slices.Clone(roster.Seats)
	for _, m := range at.members {
		seat, own := roster.SeatOf(m.UID), result.StepsOf(m.NamespacedName)[plan.LoadBalancer]
		taken := at.aligned && tookMember(own)
		if taken && slices.Contains(at.changed, m.applicant) && (!changesSettings(m.applicant) || !sharedWriteFailed(pl, result)) {
			seat.Served, seat.ServedAt, seat.Kept, seat.Ignored = m.version, cmp.Or(seat.ServedAt, now), m.asIs.kept, m.asIs.ignored
		}
		if seat.Served != nil && !m.moving && !seat.Publishes() {
			seat.PublishedAt, seat.RetiredAt = now, time.Time{}
		}
		all := at.result.outcomes[m.UID].steps
		cold := g.conventions.TellsHealth && pl.TargetsOf(m.NamespacedName).ColdPools > 0
		if merged := all.Merged(); m.moving && p.standIn.proving && seat.Served != nil && merged.Complete() && !merged.Skipped && !cold {
			seat.ReadyAt = cmp.Or(seat.ReadyAt, now)
		} else {
			seat.ReadyAt = time.Time{}
		}
	}
	// The others' pass may never get as far as a listener. It then has none to close either.
	reason := model.ReasonOf(pl.decision.Err, "")
	unreachable := roster.LoadBalancer.ID == "" || slices.Contains([]model.Reason{model.OwnershipConflict, model.AdoptionRefused, model.LoadBalancerNotFound}, reason) ||
		pl.vanished != "" && at.result.info == nil
	for _, seat := range before {
		switch {
		case seat.State == model.Seated, seat.State == model.Leaving && !at.aligned && (p.removing || !unreachable):
		case g.exists(seat):
			roster.SeatOf(seat.UID).State = model.Left
		default:
			roster.Unseat(seat.UID)
		}
	}
	if p.removing && p.complete() {
		roster.LoadBalancer, roster.Closing, roster.Dissolved = model.Claim{}, nil, true
	}
	if err := g.storeRoster(ctx, *roster); err != nil {
		return err
	}
	for _, m := range at.members {
		if was := (model.Roster{Seats: before}).SeatOf(m.UID); roster.SeatOf(m.UID).Served == m.version {
			if err := g.releaseGates(ctx, *was, m.version); err != nil {
				return err
			}
		}
	}
	return nil
}

// releaseGates opens those of a member's pods that are no longer targets.
func (g *rosterPass) releaseGates(ctx context.Context, seat model.Seat, now *model.Version) error {
	hasPods := func(version *model.Version) bool {
		return version != nil && g.onRoster(g.roster, seat.Namespace, seat.Name, version).PodTargets
	}
	if reflect.DeepEqual(seat.Served, now) || !hasPods(seat.Served) || hasPods(now) {
		return nil
	}
	return g.act(func() error {
		return g.Targets.Pods.ReleaseAbandoned(ctx, cache.NewObjectName(seat.Namespace, seat.Name))
	})
}
