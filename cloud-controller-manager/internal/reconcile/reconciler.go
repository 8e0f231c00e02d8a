package reconcile

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/report"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

const (
	// PassTimeout leaves room to wait out a rate limit's window.
	PassTimeout = 3 * time.Minute
	// A failed pass is retried after FirstRetry, doubling up to SlowestRetry.
	FirstRetry   = time.Second
	SlowestRetry = 30 * time.Second
	// SlowestRefusedRetry takes its place for a refusal that the cloud repeats.
	SlowestRefusedRetry = 15 * time.Minute
)

// Trigger is the reason for a pass. Of several, the greatest counts.
type Trigger int

// The triggers. Those up to Edited do nothing if a pass has already seen the change.
const (
	// Started is this process's first look at a Service that seems to be in order.
	Started Trigger = iota
	NodesChanged
	Edited
	// GroupChanged says that a pass over a roster has news for the Service.
	GroupChanged
	EndpointsChanged
	DriftFound
	// FollowUp is a retry or a poll.
	FollowUp
	// Deleted is the stock controller's Delete. It removes its finalizer itself.
	Deleted
)

// Urgent reports whether the Service may be losing traffic until the pass has run.
func (t Trigger) Urgent(service *v1.Service) bool {
	return (t == NodesChanged || t == EndpointsChanged) && len(service.Status.LoadBalancer.Ingress) > 0
}

// Config is what a Reconciler works with. The controllers of the custom resources share it.
type Config struct {
	Scope
	ClusterID string
	// AdoptIn selects the namespaces whose Services may adopt and take over.
	AdoptIn labels.Selector

	Cloud        Cloud
	Machines     *machines.Directory
	Endpoints    *endpoints.Watcher
	Targets      targets.Client
	Firewall     *firewall.Writer
	Records      *store.Records
	Certificates *certificates.Keeper

	Client   kubernetes.Interface
	Services corelisters.ServiceLister
	Events   report.Events

	// outlook is set in a dry run.
	outlook *outlook
}

// Reconciler runs passes, one at a time for each Service.
type Reconciler struct {
	Config
	conventions Conventions
	// RosterChanged is told of each Service that needs a pass for GroupChanged. It must not wait for that.
	RosterChanged func(*v1.Service)
	// Serving is nil if passes are to leave the condition LoadBalancerServing alone, as dry runs do.
	Serving *Serving
	// caches are the Services', and rosters those of rosters, by their keys.
	caches, rosters passCaches
	crowd           calls.Crowd
	// journal is set in a sketch.
	journal   *journal
	nodeEpoch atomic.Uint64
	// nodesChangedAt is nil before the first change.
	nodesChangedAt atomic.Pointer[time.Time]
}

// Result is the outcome of a pass.
type Result struct {
	Status v1.LoadBalancerStatus
	// Err joins all failures.
	Err error
	// Unserved is set if the pass did not get as far as a load balancer.
	Unserved bool
	Next     plan.Next
	// Cause is set if Next is plan.Refused. Services that have the same can share their retries.
	Cause string
	// WakeAt, if set, is when a wait ends that needs no polling.
	WakeAt time.Time
	// Provisioning is set if the next poll reads only the load balancer's state.
	Provisioning bool
	// Ended orders the passes over a Service. It is zero if there was none.
	Ended time.Time
}

// unchanged is the result for a caller whose change an earlier pass has dealt
// with. That pass's follow-up is already scheduled.
func (r Result) unchanged() Result {
	r.Next = plan.Unchanged
	return r
}

// New returns a Reconciler.
func New(config Config) *Reconciler {
	return &Reconciler{Config: config, conventions: config.Cloud.Conventions(), RosterChanged: func(*v1.Service) {},
		caches: passCaches{byUID: map[types.UID]*passCache{}}, rosters: passCaches{byUID: map[types.UID]*passCache{}}}
}

// NodesChanged says that passes so far have seen outdated nodes, whose last change was at the given time.
func (r *Reconciler) NodesChanged(at time.Time) {
	r.nodesChangedAt.Store(&at)
	r.nodeEpoch.Add(1)
}

// Notice says that a pass over the Service, as it is now, has become due. It reports whether that is news.
func (r *Reconciler) Notice(service *v1.Service) bool {
	return (r.Wants(service) || r.Holds(service)) && r.caches.notice(service)
}

// dueSince is when the last reason for a pass arose. It is never before the end of
// the previous pass, so a read made since then shows that pass's writes.
func (r *Reconciler) dueSince(service *v1.Service, trigger Trigger, cache *passCache) time.Time {
	if _, bound := r.Records.By(service.UID); !bound || trigger == DriftFound {
		return time.Now()
	}
	times := []time.Time{cache.lastPass, r.caches.noticedAt(service)}
	if at := r.nodesChangedAt.Load(); at != nil {
		times = append(times, *at)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Forget drops what is cached about a Service that no longer exists.
func (r *Reconciler) Forget(uid types.UID) {
	r.caches.forget(uid)
	r.Endpoints.Forget(uid)
}

// Sync runs a pass over a Service's load balancer. known only says which Service: it may be stale, and is never changed.
func (r *Reconciler) Sync(ctx context.Context, known *v1.Service, trigger Trigger) Result {
	cache, unlock, err := r.caches.lock(ctx, known.UID)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: plan.Retry}
	}
	defer unlock()
	defer r.caches.visit(cache)

	epoch := r.nodeEpoch.Load()
	seen := func(service *v1.Service) bool {
		// Other nodes are no reason to ask again for a load balancer that was refused.
		return trigger <= Edited && cache.inputs == inputsOf(service) && (cache.nodeEpoch == epoch || cache.result.Unserved && cache.result.Next == plan.Refused)
	}
	if seen(known) {
		return cache.result.unchanged()
	}
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	if _, err := r.Services.Services(known.Namespace).Get(known.Name); err != nil && known.DeletionTimestamp != nil && trigger == FollowUp {
		return r.finishRemoval(ctx, known, trigger, cache) // The watch has seen it go.
	}
	service, watched, err := r.current(ctx, known, trigger, cache)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: plan.Retry}
	}
	if service == nil {
		return r.finishRemoval(ctx, known, trigger, cache)
	}
	cache.version = service.ResourceVersion
	// After its Delete, the stock controller takes a moment to remove its finalizer.
	if seen(service) || cache.removed && trigger != Deleted && cache.inputs == inputsOf(service) {
		return cache.result.unchanged()
	}

	if trigger.Urgent(service) {
		ctx = calls.WithPriority(ctx, calls.Urgent)
	}
	ctx = calls.WithReadsSince(ctx, r.dueSince(service, trigger, cache))
	ctx, leave := r.crowd.Enter(ctx)
	defer leave()
	p := r.newPass(ctx, service, trigger, cache)
	nodes := p.nodesDigest()
	if trigger <= Edited && nodes != 0 && nodes == cache.nodes && cache.inputs == inputsOf(service) {
		cache.nodeEpoch = epoch
		return cache.result.unchanged()
	}
	defer func() { cache.lastPass = time.Now() }()
	p.depth, p.unconfirmed, cache.settled = cache.depthFor(p, epoch), watched, false
	if p.depth != stateOnly {
		r.caches.beginWith(cache, nodes)
	}
	if !p.run(ctx) {
		return p.result()
	}
	if p.outdated != nil {
		cache.inputs = [sha256.Size]byte{}
		return Result{Err: p.outdated, Unserved: true, Next: plan.Retry}
	}
	cache.removed = p.removing && p.complete()
	cache.inputs, cache.nodeEpoch, cache.result = inputsOf(p.service), epoch, p.result()
	cache.result.Ended = time.Now()
	cache.result.Provisioning = cache.result.Next == plan.Poll && cache.settled && !p.hasPodTargets() && cache.result.WakeAt.IsZero()
	if r.Lodges(p.service) {
		cache.nodes = 0
	} else if p.depth != stateOnly {
		cache.nodes = p.nodesDigest()
	}
	return cache.result
}

// current returns the Service as it is now, or nil if it is gone. A pass that only follows
// targets or polls seldom changes a setting, so it takes the watch's copy where it can.
func (r *Reconciler) current(ctx context.Context, known *v1.Service, trigger Trigger, cache *passCache) (_ *v1.Service, watched bool, _ error) {
	if trigger != Edited && cache.narrows(trigger) {
		if service := r.watched(known, cache); service != nil {
			return service, true, nil
		}
	}
	service, err := r.live(ctx, known.Namespace, known.Name, known.UID)
	return service, false, err
}

// nodesDigest is zero unless the pass alone plans the targets. A roster's may have seen other nodes.
func (p *pass) nodesDigest() uint64 {
	if p.removing || p.Lodges(p.service) {
		return 0
	}
	return p.nodes.Digest()
}

// run reports false if the Service was not for this pass to touch.
func (p *pass) run(ctx context.Context) bool {
	classless := p.service.Spec.LoadBalancerClass == nil
	switch {
	case !p.removing && p.trigger == Deleted:
		if classless {
			// An error keeps the finalizer on until the stock controller catches up.
			p.fail(errors.New("the Service wants its load balancer again"))
		}
		return false
	case !p.removing:
		p.serve(ctx)
	case p.Holds(p.service):
		finalizers := p.ownFinalizers(p.service, p.conventions.Finalizers)
		if p.trigger == Deleted && classless {
			finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return f == stockFinalizer })
		}
		if p.remove(ctx); p.complete() {
			p.fail(p.removeFinalizers(ctx, finalizers))
		}
	default:
		p.unserved = true
		return false
	}
	return true
}

func (p *pass) result() Result {
	all := p.steps.Merged()
	result := Result{Status: p.status, Unserved: p.unserved, Next: all.Next(), WakeAt: all.WakeAt()}
	if len(all.Errors) > 0 {
		result.Err = errors.New(report.Joined(all.Errors...))
	}
	if result.Next == plan.Refused {
		result.Cause = model.CauseOf(all.Errors[slices.IndexFunc(all.Errors, model.Repeats)])
	}
	return result
}

// finishRemoval is for a Service that went before its load balancer did. The stock
// controller is not kept waiting for that, since a successor of the same name would be too.
func (r *Reconciler) finishRemoval(ctx context.Context, last *v1.Service, trigger Trigger, cache *passCache) Result {
	result := Result{Unserved: true}
	if trigger != Deleted && last.DeletionTimestamp != nil && (r.recorded(last.UID).UID != "" || len(r.Records.RostersWith(last.UID)) > 0) {
		p := r.newPass(ctx, last.DeepCopy(), trigger, cache)
		p.gone = true
		p.remove(ctx)
		result, cache.lastPass = p.result(), time.Now()
	}
	if result.Next == plan.Rest {
		r.Forget(last.UID)
	}
	return result
}

// Unfinished returns a last state for each Service whose removal has begun, by its record.
// The removal can then be finished even if the Service went while no process was running.
func (r *Reconciler) Unfinished() (services []*v1.Service) {
	policies := map[model.Phase]model.DeletionPolicy{model.Deleting: model.Delete, model.Releasing: model.Retain}
	for _, record := range append(r.Records.All(), r.Records.AllCreating()...) {
		if policy, leaving := policies[record.Phase]; leaving && !model.IsStandIn(record.Name) {
			services = append(services, &v1.Service{ObjectMeta: metav1.ObjectMeta{
				Namespace: record.Namespace, Name: record.Name, UID: record.UID, DeletionTimestamp: new(metav1.Now()),
				Annotations: map[string]string{model.DeletionPolicyKey: string(policy)},
			}})
		}
	}
	for _, roster := range r.Records.Rosters() {
		// The last members to be forced out leave an orphan, as a Service of its own would.
		othersStay := r.standInWith(roster.StandIn().UID) != nil
		for _, seat := range roster.Seats {
			if seat.State != model.Seated || othersStay {
				services = append(services, &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: seat.Namespace, Name: seat.Name, UID: seat.UID, DeletionTimestamp: new(metav1.Now())}})
			}
		}
	}
	return services
}

// SyncFirewalls brings all firewalls in line, for the rules that no pass looks
// after: the cluster's own, those of NodePort Services, and drift. It returns
// the load-balancer Services whose rules failed, which need a pass to say so.
func (r *Reconciler) SyncFirewalls(ctx context.Context, reread bool) (degraded []*v1.Service, _ error) {
	reports := r.Firewall.SyncAll(ctx, reread)
	errs := []error{errors.Join(reports[""].Errors...), r.Firewall.DropUnusedRecords(ctx)}

	services, _ := r.Services.List(labels.Everything()) // Listing a cache cannot fail.
	for _, service := range services {
		found := reports[service.UID]
		for _, roster := range r.Records.RostersWith(service.UID) {
			// One member hears of the repairs, and has the pass that tells the others of a failure.
			if shared := reports[roster.StandIn().UID]; roster.Seats[0].UID == service.UID {
				found.Changes, found.Errors = slices.Concat(found.Changes, shared.Changes), slices.Concat(found.Errors, shared.Errors)
			}
		}
		if reread {
			r.Events.Drift(service, found)
		}
		switch {
		case len(found.Errors) == 0:
		case r.Serves(service):
			degraded = append(degraded, service)
		default:
			r.Events.Steps(service, false, plan.Step{Subject: plan.Firewall, Errors: found.Errors})
			errs = append(errs, found.Errors...)
		}
	}
	return degraded, errors.Join(errs...)
}

// WarnOfClosure puts a Warning on each node that a firewall is about to close.
func (c *Config) WarnOfClosure(ctx context.Context, closure firewall.Closure) {
	klog.InfoS("A firewall is about to close machines", "machines", closure.MachineIDs, "message", closure.Message)
	for _, node := range c.Machines.View(ctx).All {
		if slices.Contains(closure.MachineIDs, node.MachineID) {
			c.Events.Emit(node.Node, v1.EventTypeWarning, model.OnlyFirewall, closure.Message)
		}
	}
}

// RetryAfter limits a back-off to what suits the failure.
func RetryAfter(next plan.Next, backOff time.Duration) time.Duration {
	if next == plan.Refused {
		return backOff
	}
	return min(backOff, SlowestRetry)
}
