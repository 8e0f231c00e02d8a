package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// conclude sets the pass's steps and status from all the load balancers, and returns the notices.
func (m *move) conclude(ctx context.Context, destination string, refusal error) []model.Notice {
	uid := m.service.UID
	home, lodged := m.residence(uid)
	notices := slices.Clone(m.member.ownNotices)
	onRoster := destination != ownLoadBalancer && destination != undecided
	if leavesOwn := onRoster || lodged || model.ReasonOf(refusal, "") != ""; m.own != nil && !leavesOwn {
		notices = m.own.Notices
	} else if m.own != nil && (m.own.lb != nil || m.nameIsTaken()) {
		notices = append(notices, slices.DeleteFunc(slices.Clone(m.own.Notices), func(n model.Notice) bool { return slices.Contains(m.member.notices, n) })...)
		// Why its own load balancer does not suit the Service is no news.
		step := &m.steps[plan.LoadBalancer]
		step.Errors = slices.DeleteFunc(step.Errors, func(err error) bool { return errors.Is(err, m.own.decision.Err) })
	}
	m.fail(refusal)
	homeless := !lodged && m.own == nil
	for _, key := range slices.Sorted(maps.Keys(m.results)) {
		// Nor is it news that a group which the Service is leaving refuses its edit.
		o, stays := m.results[key].of(uid), key == destination || destination == undecided && lodged && key == home.Key()
		if stays || homeless && refusal == nil || model.ReasonOf(o.refusal, "") == model.SharingRefused {
			m.fail(o.refusal)
			notices = append(notices, o.notices...)
		}
		for i, step := range o.steps {
			m.steps[i].Merge(step)
		}
	}
	if arrived := lodged && home.Key() == destination; m.complete() && (onRoster && !arrived || homeless) {
		m.wait(plan.WaitFor("the load balancer to take the Service's ports"))
	}

	switch {
	case lodged:
		m.unserved, m.seen = m.results[home.Key()].info == nil, m.results[home.Key()].of(uid).seen
		m.publishAddressOf(ctx, home)
	case m.own == nil && !m.hasOwn(m.service), m.nameIsTaken():
		m.status.Ingress, m.seen = nil, nil
		m.giveUp()
		m.steps[plan.Targets].Fail(m.act(func() error { return m.Targets.Pods.ReportHealth(ctx, uid, nil) }))
	}
	m.describeOverlap(destination)
	return notices
}

func (m *move) publishAddressOf(ctx context.Context, home model.Roster) {
	result, seat := m.results[home.Key()], home.SeatOf(m.service.UID)
	o, changed := result.of(m.service.UID), m.own == nil && model.ClaimedID(m.service) != home.LoadBalancer.ID
	m.status.Ingress = m.service.Status.LoadBalancer.Ingress
	switch {
	case o.collides && slices.ContainsFunc(o.ingress, passesThrough):
		m.status.Ingress = nil // kube-proxy would send this Service the other's traffic.
	case len(o.ingress) > 0:
		m.status.Ingress = storable(o.ingress, m.service)
	case result.lost, changed && result.info != nil:
		m.status.Ingress = nil
	}
	if home.Group() == "" || m.hasOwn(m.service) || result.info == nil {
		return
	}
	claim := home.LoadBalancer
	claim.Namespace, claim.Name, claim.UID = m.service.Namespace, m.service.Name, m.service.UID
	claim.Group, claim.Founder, claim.Ignored, claim.Kept = home.Key(), home.Founder, seat.Ignored, seat.Kept
	claim.UnstatedPods = slices.Contains(m.recorded(home.StandIn().UID).Parts, model.UnstatedPodsOf(m.service))
	if claim.ID != "" {
		m.fail(m.annotate(ctx, m.claimAnnotations(claim)))
	}
}

// passesThrough reports whether kube-proxy takes packets for the address itself.
func passesThrough(ingress v1.LoadBalancerIngress) bool {
	return ingress.IP != "" && ptr.Deref(ingress.IPMode, v1.LoadBalancerIPModeVIP) == v1.LoadBalancerIPModeVIP
}

// describeOverlap names each old load balancer in a wait, and keeps those of its addresses in the status that work only from there.
func (m *move) describeOverlap(destination string) {
	uid := m.service.UID
	home, lodged := m.residence(uid)
	infoOf := func(key string) *model.Info {
		if result := m.results[key]; result != nil {
			return result.info
		}
		if key == ownLoadBalancer && m.own != nil && m.own.lb != nil {
			return &m.own.evidence.Info
		}
		return nil
	}
	present, retired := ownLoadBalancer, map[string]time.Time{}
	if lodged {
		if present = home.Key(); m.own != nil {
			retired[ownLoadBalancer] = home.SeatOf(uid).PublishedAt
		}
	}
	for _, roster := range m.Records.RostersWith(uid) {
		if seat := roster.SeatOf(uid); seat.State == model.Seated && !seat.RetiredAt.IsZero() {
			retired[roster.Key()] = seat.RetiredAt
		}
	}
	if roster, _ := m.Records.Roster(destination); destination != present && roster.SeatOf(uid) != nil && infoOf(present) != nil {
		m.overlap = &Overlap{From: addressOf(infoOf(present)), To: addressOf(infoOf(destination))}
	}

	for _, key := range slices.Sorted(maps.Keys(retired)) {
		old, until := infoOf(key), retired[key].Add(m.member.overlap)
		collides := m.results[key] != nil && m.results[key].of(uid).collides
		for _, ingress := range m.service.Status.LoadBalancer.Ingress {
			published := slices.ContainsFunc(m.status.Ingress, func(i v1.LoadBalancerIngress) bool { return i.IP == ingress.IP })
			if passesThrough(ingress) && !published && !collides && (old == nil || slices.Contains(old.Addresses, ingress.IP)) {
				m.status.Ingress = append(slices.Clone(m.status.Ingress), ingress)
			}
		}
		m.overlap = &Overlap{From: addressOf(old), To: addressOf(infoOf(present)), Until: until}
		wait := plan.Wait{Reason: model.Replacing, Until: until, For: fmt.Sprintf("the overlap to end: the new address is %s, and the old address %s serves until %s (%s left)",
			cmp.Or(m.overlap.To, "unknown"), cmp.Or(m.overlap.From, "unknown"), until.UTC().Format(time.RFC3339), duration.ShortHumanDuration(max(time.Until(until), 0)))}
		if key == ownLoadBalancer && m.own.decision.Err != nil {
			wait.For += ", on the ports that it had before the edit"
		}
		if time.Until(until) <= 0 {
			// Either the new address is only now being written, or something keeps the old one from going, and says so.
			wait.Until = time.Now().Add(min(max(time.Since(until), time.Second), slowHealthPoll))
		}
		m.wait(&wait)
	}
}

func addressOf(info *model.Info) string {
	if info == nil || len(info.Addresses) == 0 {
		return ""
	}
	return info.Addresses[0]
}
