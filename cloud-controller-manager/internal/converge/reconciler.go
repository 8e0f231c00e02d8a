package converge

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

const (
	// PassTimeout leaves room to wait out a rate limit's window.
	PassTimeout = 3 * time.Minute
	// A failed pass is retried after FirstRetry, doubling up to SlowestRetry.
	FirstRetry   = time.Second
	SlowestRetry = 30 * time.Second
)

// Trigger is the reason for a pass. Of several, the greatest counts.
type Trigger int

// The triggers. Edited and NodesChanged do nothing if a pass has already seen the change.
const (
	NodesChanged Trigger = iota
	Edited
	EndpointsChanged
	DriftFound
	// FollowUp is a retry or a poll.
	FollowUp
	// Deleted is the stock controller's Delete. It removes its finalizer itself.
	Deleted
)

// Config is what a Reconciler works with.
type Config struct {
	Scope
	ClusterID string
	// AdoptIn selects the namespaces whose Services may adopt and take over.
	AdoptIn labels.Selector

	Cloud     Cloud
	Machines  *machines.Directory
	Endpoints *endpoints.Watcher
	Targets   targets.Syncer
	Firewall  *firewall.Writer
	Claims    *ledger.Claims

	Client   kubernetes.Interface
	Services corelisters.ServiceLister
	Recorder record.EventRecorder
}

// Reconciler runs passes, one at a time for each Service.
type Reconciler struct {
	Config
	conventions Conventions
	memories    memories
	names       reservations
	nodeEpoch   atomic.Uint64
	// nodesChangedAt is nil before the first change.
	nodesChangedAt atomic.Pointer[time.Time]
}

// New returns a Reconciler.
func New(config Config) *Reconciler {
	return &Reconciler{
		Config:      config,
		conventions: config.Cloud.Conventions(),
		memories:    memories{byUID: map[types.UID]*memory{}},
		names:       reservations{byName: map[string]types.UID{}},
	}
}

// NodesChanged says that passes so far have seen outdated nodes.
func (r *Reconciler) NodesChanged() {
	r.nodesChangedAt.Store(new(time.Now()))
	r.nodeEpoch.Add(1)
}

// Notice says that a pass over the Service, as it is now, has become due.
func (r *Reconciler) Notice(service *v1.Service) {
	if r.Wants(service) || r.Holds(service) {
		r.memories.notice(service)
	}
}

// dueSince is when the last reason for a pass arose. It is never before the end of
// the previous pass, so a read made since then shows that pass's writes.
func (r *Reconciler) dueSince(service *v1.Service, trigger Trigger, mem *memory) time.Time {
	if _, bound := r.Claims.By(service.UID); !bound || trigger == DriftFound {
		return time.Now()
	}
	times := []time.Time{mem.lastPass, r.memories.noticedAt(service)}
	if at := r.nodesChangedAt.Load(); at != nil {
		times = append(times, *at)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Forget drops what is remembered about a Service that no longer exists.
func (r *Reconciler) Forget(uid types.UID) {
	r.memories.forget(uid)
	r.names.forget(uid)
	r.Firewall.Forget(uid)
}

// Sync runs a pass. known only says which Service: it may be stale, and is never changed.
func (r *Reconciler) Sync(ctx context.Context, known *v1.Service, trigger Trigger) Result {
	mem, unlock, err := r.memories.lock(ctx, known.UID)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: Retry}
	}
	defer unlock()

	epoch := r.nodeEpoch.Load()
	seen := func(service *v1.Service) bool {
		return trigger <= Edited && mem.inputs == inputsOf(service) && mem.nodeEpoch == epoch
	}
	if seen(known) {
		return mem.result.unchanged()
	}

	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	service, err := r.live(ctx, known.Namespace, known.Name, known.UID)
	if err != nil {
		return Result{Err: err, Unserved: true, Next: Retry}
	}
	if service == nil {
		return r.vanishedService(ctx, known, trigger, mem)
	}
	// After its Delete, the stock controller takes a moment to remove its finalizer.
	if seen(service) || mem.removed && trigger != Deleted && mem.inputs == inputsOf(service) {
		return mem.result.unchanged()
	}

	if trigger == NodesChanged || trigger == EndpointsChanged {
		ctx = calls.WithPriority(ctx, calls.Urgent)
	}
	ctx = calls.WithReadsSince(ctx, r.dueSince(service, trigger, mem))
	defer func() { mem.lastPass = time.Now() }()
	p := r.newPass(ctx, service, trigger, mem)
	p.depth = mem.depthFor(service, trigger, epoch)
	if !p.run(ctx) {
		return p.conclude()
	}
	mem.awaitedRules = p.awaitedRules
	if mem.applied = p.applied() && !p.blocked; p.depth == everything {
		mem.lastFullPass = time.Now()
	}
	if mem.removed = p.removing && p.complete(); mem.removed {
		mem.lastCreate = time.Time{}
	}
	mem.inputs, mem.nodeEpoch, mem.result = inputsOf(p.service), epoch, p.conclude()
	return mem.result
}

// vanishedService finishes a deletion that was cut short. The stock controller
// is not kept waiting for that, since a successor of the same name would be too.
func (r *Reconciler) vanishedService(ctx context.Context, last *v1.Service, trigger Trigger, mem *memory) Result {
	result := Result{Unserved: true}
	if trigger != Deleted && r.CutShort(last) {
		p := r.newPass(ctx, last.DeepCopy(), trigger, mem)
		p.remove(ctx)
		result = p.conclude()
	}
	if result.Next == Done {
		r.Forget(last.UID)
	}
	return result
}
