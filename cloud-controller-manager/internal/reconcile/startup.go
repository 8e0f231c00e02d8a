package reconcile

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
)

const (
	// missedWithin is how old a change may be for a new leader to suspect that the last one missed it.
	missedWithin = 2 * time.Minute
	// checkPatience is how long a check gives way to other calls. The rest of the pass's time is for reading again.
	checkPatience = PassTimeout / 2
)

// OnlyNeedsCheck reports whether this process has yet to visit a Service that the last one seems to
// have left in order. That decides only how soon its first pass runs, not what the pass does.
func (r *Reconciler) OnlyNeedsCheck(service *v1.Service) bool {
	if !r.Wants(service) || !report.WasInOrder(service) || r.caches.visited(service.UID) {
		return false
	}
	record, _ := r.Records.By(service.UID)
	_, edited := lastWrites(service)
	return record.Phase == model.Owned && !r.Lodges(service) && !edited.After(MissedSince(service))
}

// MissedSince returns the time after which a change for the Service may not have been served.
func MissedSince(service *v1.Service) time.Time {
	since := time.Now().Add(-missedWithin)
	if ours, _ := lastWrites(service); ours.After(since) {
		return ours
	}
	return since
}

func lastWrites(service *v1.Service) (ours, others time.Time) {
	for _, entry := range service.ManagedFields {
		last := &others
		if entry.Manager == model.FieldManager {
			last = &ours
		}
		if entry.Time != nil && entry.Time.After(*last) {
			*last = entry.Time.Time
		}
	}
	return ours, others
}

// prepareInTurn is prepare, behind all other calls if the pass is only a check. A change of
// the Service must not wait for that, so the pass then starts its reads again, ahead of the others.
func (p *pass) prepareInTurn(ctx context.Context) *planned {
	if p.trigger != Started || p.standIn != nil || p.removing {
		return p.prepare(ctx)
	}
	checking, giveUp := context.WithTimeout(calls.WithPriority(ctx, calls.Background), checkPatience)
	defer giveUp()
	if p.caches.yieldTo(p.cache, giveUp) {
		if pl := p.prepare(checking); checking.Err() == nil {
			return pl
		}
		p.nodes, p.unconfirmed = p.Machines.View(ctx), true // Either may be why it had to give way.
		p.parse(p.bound().Claim)
	}
	if checking.Err() != context.DeadlineExceeded {
		ctx = calls.WithPriority(ctx, calls.Urgent)
	}
	return p.prepare(ctx)
}
