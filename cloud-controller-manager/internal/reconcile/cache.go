package reconcile

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// passCache is what one pass leaves for the next. It only saves calls and events:
// a pass without it reads more, and decides the same.
type passCache struct {
	lock  chan struct{}
	users int
	// forgotten caches go when their last user does.
	forgotten bool
	// noticed and asked are guarded by the lock of all caches, since a watch must not wait for a pass.
	// asked leaves out the finalizers, which the stock controller adds only when it gets to the Service.
	noticed, asked sighting
	// visited is set once a pass has ended, succeeded once one has done so without a failure, and
	// yield while a check is reading. They are guarded likewise.
	visited, succeeded bool
	yield              context.CancelFunc
	// begunWith is what nodes will be when the latest pass has ended. It is guarded likewise.
	begunWith uint64

	lastPass, lastFullPass time.Time
	inputs                 [sha256.Size]byte
	nodeEpoch              uint64
	// nodes digests those that the targets were last planned for, or is zero.
	nodes uint64
	// version is the Service's resource version as the last pass left it, or empty.
	version string
	result  Result
	notices []model.Notice
	// addons is what the last full pass found of them.
	addons plan.Step
	// busySince is when the cloud began to refuse this load balancer's writes as busy.
	busySince time.Time
	// removed is set if the last pass finished a removal.
	removed bool
	// settled is set if the last pass left nothing undone, except for the firewalls' writer.
	settled, firewallPending bool
	// unchanged is the load balancer as a pass found and left it. Pods change too
	// often to read all of it each time, so only its ownership is read again.
	unchanged LoadBalancer
	// sights are what the passes over the load balancer have shown for each member.
	sights map[types.NamespacedName]*serving.Observed
	// serving is about the load balancer that the Service publishes, which may be a roster's.
	serving servingCache
	// roster is used only in the cache of a roster.
	roster rosterCache
}

func (p *pass) remember(pl *planned, result *plan.Result) {
	c := p.cache
	c.settled, c.firewallPending = result.Settled() && !p.unserved, !result.Steps[plan.Firewall].Complete()
	if c.unchanged = nil; p.hasPodTargets() && !pl.changesSettings() && pl.evidence.Info.State == model.StateActive {
		c.unchanged = pl.lb
	}
	if p.recallAddons(pl); p.depth == everything {
		c.lastFullPass = time.Now()
	}
}

// hasPodTargets stays true after a switch to nodes, until a pass has released the pods' gates.
func (p *pass) hasPodTargets() bool {
	return slices.ContainsFunc(p.members(), func(m member) bool { return m.PodTargets }) ||
		p.recorded(p.service.UID).Parts.HasUnstatedPods() || p.Endpoints.HasPods(p.service.UID)
}

// sighting is when a Service was first seen in a given state.
type sighting struct {
	inputs [sha256.Size]byte
	at     time.Time
}

// of returns the present time if the sighting was of another state.
func (s sighting) of(inputs [sha256.Size]byte) time.Time {
	if s.inputs == inputs {
		return s.at
	}
	return time.Now()
}

// depth is how much of a load balancer a pass looks at.
type depth int

const (
	everything depth = iota
	targetsOnly
	// stateOnly is for polls while the cloud provisions.
	stateOnly
)

// fullPassEvery keeps a Service that polls without end from hiding drift.
const fullPassEvery = time.Minute

// polls reports whether a pass is a poll that need not read everything.
func (c *passCache) polls(trigger Trigger) bool {
	return trigger == FollowUp && c.result.Next == plan.Poll && time.Since(c.lastFullPass) < fullPassEvery
}

// narrows reports whether a pass over an unchanged Service reads less than everything.
func (c *passCache) narrows(trigger Trigger) bool {
	return c.settled && (trigger < DriftFound || c.polls(trigger))
}

// depthFor narrows a pass only if the one before left nothing undone.
func (c *passCache) depthFor(p *pass, nodeEpoch uint64) depth {
	switch {
	case !c.narrows(p.trigger) || c.inputs != p.inputs():
		return everything
	case c.polls(p.trigger) && !p.hasPodTargets() && c.nodeEpoch == nodeEpoch && c.result.WakeAt.IsZero():
		return stateOnly
	default:
		return targetsOnly
	}
}

// passCaches holds a cache and a lock for each Service.
type passCaches struct {
	mu    sync.Mutex
	byUID map[types.UID]*passCache
}

// of needs c.mu held.
func (c *passCaches) of(uid types.UID) *passCache {
	if c.byUID[uid] == nil {
		c.byUID[uid] = &passCache{lock: make(chan struct{}, 1)}
	}
	return c.byUID[uid]
}

func (c *passCaches) notice(service *v1.Service) (news bool) {
	seen, asked := sighting{inputsOf(service), time.Now()}, sighting{requestOf(service), time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.of(service.UID)
	if news = entry.noticed.inputs != seen.inputs; news {
		entry.noticed = seen
	}
	if entry.asked.inputs != asked.inputs {
		entry.asked = asked
	}
	return news
}

func (c *passCaches) visit(entry *passCache) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.visited, entry.yield = true, nil
	entry.succeeded = entry.succeeded || !entry.result.Ended.IsZero() && entry.result.Err == nil
}

func (c *passCaches) visited(uid types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid] != nil && c.byUID[uid].visited
}

func (c *passCaches) succeeded(uid types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid] != nil && c.byUID[uid].succeeded
}

func (c *passCaches) beginWith(entry *passCache, nodes uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.begunWith = nodes
}

func (c *passCaches) hasBegunWith(uid types.UID, nodes uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid] != nil && c.byUID[uid].begunWith == nodes
}

// yieldTo has yield called when someone asks for the entry's lock. It reports false if someone has already.
func (c *passCaches) yieldTo(entry *passCache, yield context.CancelFunc) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.yield = yield
	return entry.users == 1
}

// noticedAt returns since when the Service is known to be as it is now.
func (c *passCaches) noticedAt(service *v1.Service) time.Time {
	inputs := inputsOf(service)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.of(service.UID).noticed.of(inputs)
}

// askedAt returns since when the Service is known to ask for what it does now.
func (c *passCaches) askedAt(entry *passCache, service *v1.Service) time.Time {
	request := requestOf(service)
	c.mu.Lock()
	defer c.mu.Unlock()
	return entry.asked.of(request)
}

func (c *passCaches) lock(ctx context.Context, uid types.UID) (_ *passCache, unlock func(), _ error) {
	c.mu.Lock()
	entry := c.of(uid)
	if entry.users++; entry.yield != nil {
		entry.yield()
	}
	c.mu.Unlock()

	leave := func() { c.leave(uid, entry) }
	select {
	case entry.lock <- struct{}{}:
		return entry, func() { <-entry.lock; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, nil, ctx.Err()
	}
}

// tryLock returns nil unless there is a cache that nobody holds or waits for.
func (c *passCaches) tryLock(uid types.UID) (_ *passCache, unlock func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.byUID[uid]
	if entry == nil || entry.users > 0 || !entry.visited {
		return nil, nil
	}
	entry.users++
	entry.lock <- struct{}{}
	return entry, func() { <-entry.lock; c.leave(uid, entry) }
}

func (c *passCaches) leave(uid types.UID, entry *passCache) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.users--; entry.users == 0 && entry.forgotten {
		delete(c.byUID, uid)
	}
}

func (c *passCaches) forget(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.byUID[uid]; entry != nil && entry.users > 0 {
		entry.forgotten = true
	} else {
		delete(c.byUID, uid)
	}
}

// inputs is inputsOf for the Service, and all for whom it stands.
func (p *pass) inputs() [sha256.Size]byte {
	digest := inputsOf(p.service)
	if p.standIn != nil {
		for _, m := range p.standIn.members {
			member := inputsOf(m.Service)
			digest = sha256.Sum256(slices.Concat(digest[:], member[:], []byte(nameOf(m.Service).String())))
		}
	}
	return digest
}

// inputsOf digests all that a pass reads from a Service, apart from its status.
func inputsOf(service *v1.Service) [sha256.Size]byte {
	finalizers := slices.DeleteFunc(slices.Sorted(slices.Values(service.Finalizers)), func(f string) bool {
		return f != stockFinalizer && !isClassFinalizer(f)
	})
	encoded, _ := json.Marshal(struct { // API objects always marshal.
		Annotations map[string]string `json:",omitempty"`
		Finalizers  []string          `json:",omitempty"`
		Spec        v1.ServiceSpec
		Terminating bool
	}{service.Annotations, finalizers, service.Spec, service.DeletionTimestamp != nil})
	return sha256.Sum256(encoded)
}

// requestOf is inputsOf without the finalizers.
func requestOf(service *v1.Service) [sha256.Size]byte {
	bare := *service
	bare.Finalizers = nil
	return inputsOf(&bare)
}

// Differ reports whether a Service changed in a way that calls for a pass.
func Differ(before, after *v1.Service) bool {
	return before.UID != after.UID || inputsOf(before) != inputsOf(after)
}
