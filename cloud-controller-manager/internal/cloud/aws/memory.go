package aws

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
)

// keepFor only bounds the memory. Drift checks refresh what can change long before.
const keepFor = 24 * time.Hour

// remembered is a typed map whose entries expire.
type remembered[K comparable, V any] struct{ entries *utilcache.Expiring }

func newRemembered[K comparable, V any]() remembered[K, V] {
	return remembered[K, V]{utilcache.NewExpiring()}
}

func (r remembered[K, V]) get(key K) (value V, ok bool) {
	if entry, ok := r.entries.Get(key); ok {
		return entry.(V), true
	}
	return value, false
}

func (r remembered[K, V]) set(key K, value V) { r.entries.Set(key, value, keepFor) }
func (r remembered[K, V]) forget(key K)       { r.entries.Delete(key) }

// memory saves calls. A process that starts without it reads everything again.
type memory struct {
	// created holds when this process made a resource, by ID.
	created remembered[string, time.Time]
	// interfaceGroups holds the security groups of each instance's primary interface.
	interfaceGroups remembered[string, []string]
	groups          remembered[string, securityGroup]
	// groupIDs holds the IDs of our own security groups, by name.
	groupIDs remembered[string, string]
	// frontends holds the security groups that belong to one Service alone, and its UID.
	frontends remembered[string, types.UID]
	// retiring holds a Service's frontend group from its replacement to its deletion.
	retiring remembered[types.UID, securityGroup]
	// routes holds what a Service's last full pass left in place.
	routes remembered[types.UID, []*route]
	// strays holds ARNs of a Service's target groups that may have no listener.
	// AWS can find those only by listing every target group in the account.
	strays remembered[types.UID, []string]
	// accountedFor holds the Services whose strays are all known.
	accountedFor remembered[types.UID, struct{}]
}

func newMemory() *memory {
	return &memory{
		created:         newRemembered[string, time.Time](),
		interfaceGroups: newRemembered[string, []string](),
		groups:          newRemembered[string, securityGroup](),
		groupIDs:        newRemembered[string, string](),
		frontends:       newRemembered[string, types.UID](),
		retiring:        newRemembered[types.UID, securityGroup](),
		routes:          newRemembered[types.UID, []*route](),
		strays:          newRemembered[types.UID, []string](),
		accountedFor:    newRemembered[types.UID, struct{}](),
	}
}

func (m *memory) noteCreated(id string) { m.created.set(id, time.Now()) }

// isNew reports whether AWS may not show the resource yet.
func (m *memory) isNew(id string) bool {
	at, ok := m.created.get(id)
	return ok && time.Since(at) < visibilityTime
}

func (m *memory) noteStray(uid types.UID, arn string) {
	if strays, _ := m.strays.get(uid); !slices.Contains(strays, arn) {
		m.strays.set(uid, append(slices.Clip(strays), arn))
	}
}

func (m *memory) forgetStray(uid types.UID, arn string) {
	strays, _ := m.strays.get(uid)
	if strays = slices.DeleteFunc(slices.Clone(strays), func(other string) bool { return other == arn }); len(strays) > 0 {
		m.strays.set(uid, strays)
	} else {
		m.strays.forget(uid)
	}
}
