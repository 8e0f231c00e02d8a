package converge

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
)

// memory is what one pass leaves for the next. It only saves calls and events:
// a new process starts without it.
type memory struct {
	lock  chan struct{}
	users int
	// forgotten memories go when their last user does.
	forgotten bool
	// noticed is guarded by the lock of all memories, since a watch must not wait for a pass.
	noticed sighting

	lastPass   time.Time
	inputs     [sha256.Size]byte
	nodeEpoch  uint64
	result     Result
	notices    []Notice
	lastCreate time.Time
	// removed is set if the last pass finished a removal.
	removed bool
	// applied is set if the last pass left nothing undone.
	applied      bool
	awaitedRules *firewall.Needs
	lastFullPass time.Time
	hasPods      bool
	// unchanged is the load balancer as a pass found and left it. Pods change too
	// often to read all of it each time, so only its ownership is read again.
	unchanged Rechecker
}

// sighting is when a Service was first seen in a given state.
type sighting struct {
	inputs [sha256.Size]byte
	at     time.Time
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

// depthFor narrows a pass only if the one before left nothing undone.
func (m *memory) depthFor(service *v1.Service, trigger Trigger, nodeEpoch uint64) depth {
	polling := trigger == FollowUp && m.result.Next == Poll && time.Since(m.lastFullPass) < fullPassEvery
	switch {
	case !m.applied || m.inputs != inputsOf(service) || trigger >= DriftFound && !polling:
		return everything
	case polling && !m.hasPods && m.nodeEpoch == nodeEpoch:
		return stateOnly
	default:
		return targetsOnly
	}
}

// memories holds a memory and a lock for each Service.
type memories struct {
	mu    sync.Mutex
	byUID map[types.UID]*memory
}

// of needs m.mu held.
func (m *memories) of(uid types.UID) *memory {
	if m.byUID[uid] == nil {
		m.byUID[uid] = &memory{lock: make(chan struct{}, 1)}
	}
	return m.byUID[uid]
}

func (m *memories) notice(service *v1.Service) {
	seen := sighting{inputsOf(service), time.Now()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if mem := m.of(service.UID); mem.noticed.inputs != seen.inputs {
		mem.noticed = seen
	}
}

// noticedAt returns since when the Service is known to be as it is now.
func (m *memories) noticedAt(service *v1.Service) time.Time {
	inputs := inputsOf(service)
	m.mu.Lock()
	defer m.mu.Unlock()
	if seen := m.of(service.UID).noticed; seen.inputs == inputs {
		return seen.at
	}
	return time.Now()
}

func (m *memories) lock(ctx context.Context, uid types.UID) (_ *memory, unlock func(), _ error) {
	m.mu.Lock()
	mem := m.of(uid)
	mem.users++
	m.mu.Unlock()

	leave := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if mem.users--; mem.users == 0 && mem.forgotten {
			delete(m.byUID, uid)
		}
	}
	select {
	case mem.lock <- struct{}{}:
		return mem, func() { <-mem.lock; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, nil, ctx.Err()
	}
}

func (m *memories) forget(uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mem := m.byUID[uid]; mem != nil && mem.users > 0 {
		mem.forgotten = true
	} else {
		delete(m.byUID, uid)
	}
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

// Differ reports whether a Service changed in a way that calls for a pass.
func Differ(before, after *v1.Service) bool {
	return before.UID != after.UID || inputsOf(before) != inputsOf(after)
}
