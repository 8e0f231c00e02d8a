package reconcile

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// HealthReader is a Cloud that tells which targets are healthy.
type HealthReader interface {
	// ReadHealth reads one serving.Pool, by its ID, in one call.
	ReadHealth(ctx context.Context, pool string) ([]model.TargetHealth, error)
}

// Serving is what the condition LoadBalancerServing needs besides the passes' reads.
type Serving struct {
	Endpoints *endpoints.Readiness
	// DriftInterval is how often the drift check reads all health anyway.
	DriftInterval time.Duration
}

// servingCache is the evidence for a Service's condition, and the state of its polls.
type servingCache struct {
	observed *serving.Observed
	// polls counts those that the present wait has had, and pollAt is zero unless another is due.
	polls  int
	pollAt time.Time
	// skipped is set if a drift check has left the Service out since its last pass.
	skipped bool
	// answer is the last status that was given or taken over, and request digests the Service that it was for.
	answer  metav1.ConditionStatus
	request [sha256.Size]byte
	outage  outage
}

const (
	// busyFor is how long a verdict waits for a pass to end, or for the watch to show the last patch.
	busyFor = 250 * time.Millisecond
	// quickestHealthPoll bounds the calls for a check or a drain that is set to take no time.
	quickestHealthPoll = 5 * time.Second
)

// judge goes by the last observation, and makes no call.
func (r *Reconciler) judge(service *v1.Service, cache *passCache) serving.Verdict {
	return serving.Judge(serving.Evidence{
		Now: time.Now(), Service: service, Observed: cache.serving.observed, Endpoints: r.Serving.Endpoints.In(service.Namespace), Expiry: r.Certificates.Expiry,
		// That outlasts the longest wait for a retry.
		MaxAge: SlowestRefusedRetry + PassTimeout + 2*r.Serving.DriftInterval,
	})
}

// patch returns the change of the condition, if there is one. A pending finding leaves
// an answer standing that was for the same request: a Service has no generation to tell that by.
func (c *servingCache) patch(service *v1.Service, finding serving.Finding) []conditionPatch {
	conditions := slices.Clone(service.Status.Conditions)
	last := meta.FindStatusCondition(conditions, serving.Condition)
	request := requestOf(service)
	if c.answer == "" && last != nil {
		c.answer, c.request, c.outage = last.Status, request, inheritedOutage(service, *last) // An earlier process gave it.
	}
	if finding.Pending && last != nil && last.Status == c.answer && request == c.request {
		return nil
	}
	if c.answer, c.request = finding.Status, request; !meta.SetStatusCondition(&conditions, report.Serving(finding, service.Generation)) {
		return nil
	}
	return []conditionPatch{{Type: serving.Condition, Condition: meta.FindStatusCondition(conditions, serving.Condition)}}
}

// reportServing keeps what the pass has seen, and returns its change of the condition.
func (p *pass) reportServing() []conditionPatch {
	if p.Serving == nil {
		return nil
	}
	c, all := &p.cache.serving, p.steps.Merged()
	if p.seen != nil {
		c.observed = p.seen.After(c.observed)
	} else if p.removing || p.member.Disowned || len(p.status.Ingress) == 0 ||
		slices.ContainsFunc(p.steps[plan.LoadBalancer].Errors, func(err error) bool { return model.ReasonOf(err, "") != "" }) {
		c.observed = nil // Only a read that failed leaves the last one standing.
	}
	if c.skipped = false; len(all.Changes) > 0 {
		c.polls, c.pollAt = 0, time.Time{}
	}

	finding := serving.Finding{Status: metav1.ConditionUnknown}
	switch {
	case p.removing && p.complete():
		if c.outage = (outage{}); p.service.DeletionTimestamp != nil || meta.FindStatusCondition(p.service.Status.Conditions, serving.Condition) == nil {
			return nil
		}
		return []conditionPatch{{Type: serving.Condition, Directive: "delete"}}
	case p.removing:
		finding.Reason, finding.Message = model.NotChecked, "The Service is giving up its load balancer, so Fairlead no longer checks whether that serves"
	case p.member.Disowned:
		finding.Reason, finding.Message = model.Disowned, disownedMessage
	default:
		published := *p.service
		published.Status.LoadBalancer = p.status
		finding = p.judge(&published, p.cache).Finding
	}
	return c.patch(p.service, finding)
}

// noteUndrifted keeps what a drift check has read, unless a pass has run since that began.
func (r *Reconciler) noteUndrifted(service *v1.Service, seen *serving.Observed, began time.Time) {
	if cache, unlock := r.caches.tryLock(service.UID); cache != nil {
		defer unlock()
		if seen != nil && cache.lastPass.Before(began) {
			cache.serving.observed = seen.After(cache.serving.observed)
		}
	}
}

// NoteSkipped says that a drift check has left out a Service that waits for a pass. Rejudge must follow it.
func (r *Reconciler) NoteSkipped(service *v1.Service) {
	if cache, unlock := r.caches.tryLock(service.UID); cache != nil {
		defer unlock()
		cache.serving.skipped = true
	}
}

// NextVerdict says when a Service's condition needs attention without any new event. Zero is never.
type NextVerdict struct{ Judge, Poll time.Time }

// Rejudge brings the condition in line with the endpoints, the certificates and the clock. It makes no cloud call.
func (r *Reconciler) Rejudge(ctx context.Context, known *v1.Service) (next NextVerdict) {
	if !r.caches.visited(known.UID) {
		return next // Its first pass will judge it.
	}
	cache, unlock := r.caches.tryLock(known.UID)
	if cache == nil {
		return NextVerdict{Judge: time.Now().Add(busyFor)}
	}
	defer unlock()
	service, err := r.Services.Services(known.Namespace).Get(known.Name)
	if err != nil || service.UID != known.UID || !r.Wants(service) || cache.serving.observed == nil {
		return next
	}
	if order, err := resourceversion.CompareResourceVersion(service.ResourceVersion, cache.version); err == nil && order < 0 {
		return NextVerdict{Judge: time.Now().Add(busyFor)}
	}
	if cache.inputs != inputsOf(service) || !report.WasReported(service) {
		return next // A pass is due.
	}

	verdict := r.judge(service, cache)
	next.Poll = cache.serving.nextPoll(verdict, r.Serving.DriftInterval)
	if at, _ := cache.serving.nextRefresh(r.Serving.DriftInterval); !at.IsZero() && (next.Poll.IsZero() || at.Before(next.Poll)) {
		next.Poll = at
	}
	// Each drift check judges again, and a timer that is months away would outlive its Service.
	if !verdict.Until.IsZero() && time.Until(verdict.Until) < 2*r.Serving.DriftInterval {
		next.Judge = verdict.Until.Add(time.Second)
	}
	conditions := cache.serving.patch(service, verdict.Finding)
	if at := r.tellOfOutage(service, &cache.serving, verdict.Finding); !at.IsZero() && (next.Judge.IsZero() || at.Before(next.Judge)) {
		next.Judge = at
	}
	if len(conditions) > 0 {
		p := &pass{Reconciler: r, cache: cache, service: service}
		if err := p.patchStatus(ctx, statusPatch{Conditions: conditions}); err != nil {
			klog.V(1).InfoS("Could not write a condition; will retry", "service", klog.KObj(service), "condition", serving.Condition, "err", err)
			next.Judge = time.Now().Add(quickestHealthPoll)
		}
	}
	return next
}

// nextPoll starts from when the answer could have changed, and doubles until the drift check is as quick.
func (c *servingCache) nextPoll(verdict serving.Verdict, driftInterval time.Duration) time.Time {
	if verdict.Settled {
		c.polls = 0
	}
	delay := driftInterval
	for _, awaited := range verdict.Awaited {
		delay = min(delay, max(awaited.After, quickestHealthPoll)<<c.polls)
	}
	if at := time.Now().Add(delay); delay >= driftInterval {
		c.pollAt = time.Time{}
	} else if c.pollAt.IsZero() || at.Before(c.pollAt) {
		c.pollAt = at
	}
	return c.pollAt
}

// nextRefresh returns when a read must make up for a skipped drift check, or zero, and the pools for which that is now.
func (c *servingCache) nextRefresh(driftInterval time.Duration) (at time.Time, due []serving.Pool) {
	if !c.skipped || c.observed == nil {
		return at, nil
	}
	for _, path := range c.observed.Paths {
		if pool := path.Pool; pool.Checked && !pool.Targets.At.IsZero() {
			stale := pool.Targets.At.Add(driftInterval + max(driftInterval/2, quickestHealthPoll))
			if at.IsZero() || stale.Before(at) {
				at = stale
			}
			if time.Until(stale) <= 0 {
				due = append(due, pool)
			}
		}
	}
	return at, due
}

// takePoll reports whether one is due, and counts it.
func (c *servingCache) takePoll() bool {
	if c.pollAt.IsZero() || time.Until(c.pollAt) > 0 {
		return false
	}
	c.polls, c.pollAt = c.polls+1, time.Time{}
	return true
}

// PollHealth reads the pools that the Service's condition waits for, and those whose health is stale, if that is due. Rejudge must follow it.
// It holds no lock while it reads, since its calls go behind all others.
func (r *Reconciler) PollHealth(ctx context.Context, service *v1.Service) {
	cloud, tells := r.Cloud.(HealthReader)
	if !tells {
		return
	}
	ctx, cancel := context.WithTimeout(calls.WithPriority(ctx, calls.Background), PassTimeout)
	defer cancel()
	read := map[string]serving.Targets{}
	for id, pool := range r.takeDuePoll(service) {
		began := time.Now()
		if found, err := cloud.ReadHealth(ctx, id); err == nil {
			read[id] = pool.Count(began, found, r.Machines.View(ctx))
		} else {
			klog.V(1).InfoS("Could not read the targets' health", "service", klog.KObj(service), "err", err)
		}
	}
	_ = wait.PollUntilContextCancel(ctx, busyFor, true, func(context.Context) (bool, error) {
		return len(read) == 0 || r.noteHealth(service, read), nil
	}) // The drift check makes up for a result that is lost.
}

// noteHealth reports false if a pass is in the way.
func (r *Reconciler) noteHealth(service *v1.Service, read map[string]serving.Targets) bool {
	cache, unlock := r.caches.tryLock(service.UID)
	if cache == nil {
		return !r.caches.visited(service.UID) // The Service is gone.
	}
	defer unlock()
	for pool, targets := range read {
		// A read that began before a pass ended may lack that pass's writes.
		if cache.serving.observed != nil && !targets.At.Before(cache.lastPass) {
			cache.serving.observed = cache.serving.observed.With(pool, targets)
		}
	}
	return true
}

// takeDuePoll returns the pools to read, by ID.
func (r *Reconciler) takeDuePoll(service *v1.Service) map[string]serving.Pool {
	cache, unlock := r.caches.tryLock(service.UID)
	if cache == nil {
		return nil
	}
	defer unlock()
	pools := map[string]serving.Pool{}
	_, stale := cache.serving.nextRefresh(r.Serving.DriftInterval)
	for _, pool := range stale {
		pools[pool.ID], cache.serving.skipped = pool, false // If the read fails, the next drift check asks again.
	}
	if cache.serving.takePoll() {
		for _, awaited := range r.judge(service, cache).Awaited {
			pools[awaited.Pool.ID] = awaited.Pool
		}
	}
	return pools
}
