package aws

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

// keepFor only bounds the memory. Drift checks refresh what can change long before.
const keepFor = 24 * time.Hour

// memory saves calls. A process that starts without it reads everything again.
type memory struct {
	// created holds when this process made a resource, by ID.
	created expiring.Map[string, time.Time]
	// interfaceGroups holds the security groups of each instance's primary interface.
	interfaceGroups expiring.Map[string, []string]
	groups          expiring.Map[string, securityGroup]
	// groupIDs holds the IDs of our own security groups, by name.
	groupIDs expiring.Map[string, string]
	// frontends holds the security groups that belong to one Service alone, and its UID.
	frontends expiring.Map[string, types.UID]
	// retiring holds a Service's frontend group from its replacement to its deletion.
	retiring expiring.Map[types.UID, securityGroup]
	// routes holds what a Service's last full pass left in place.
	routes expiring.Map[types.UID, []*route]
	// strays holds ARNs of a Service's target groups that may have no listener.
	// AWS can find those only by listing every target group in the account.
	strays expiring.Map[types.UID, []string]
	// accountedFor holds the Services whose strays are all known.
	accountedFor expiring.Map[types.UID, struct{}]
}

func newMemory() *memory {
	return &memory{
		created:         expiring.New[string, time.Time](keepFor),
		interfaceGroups: expiring.New[string, []string](keepFor),
		groups:          expiring.New[string, securityGroup](keepFor),
		groupIDs:        expiring.New[string, string](keepFor),
		frontends:       expiring.New[string, types.UID](keepFor),
		retiring:        expiring.New[types.UID, securityGroup](keepFor),
		routes:          expiring.New[types.UID, []*route](keepFor),
		strays:          expiring.New[types.UID, []string](keepFor),
		accountedFor:    expiring.New[types.UID, struct{}](keepFor),
	}
}

func (m *memory) noteCreated(id string) { m.created.Set(id, time.Now()) }

// isNew reports whether AWS may not show the resource yet.
func (m *memory) isNew(id string) bool {
	at, ok := m.created.Get(id)
	return ok && time.Since(at) < visibilityTime
}

func (m *memory) noteStray(uid types.UID, arn string) {
	if strays, _ := m.strays.Get(uid); !slices.Contains(strays, arn) {
		m.strays.Set(uid, append(slices.Clip(strays), arn))
	}
}

func (m *memory) forgetStray(uid types.UID, arn string) {
	strays, _ := m.strays.Get(uid)
	if strays = slices.DeleteFunc(slices.Clone(strays), func(other string) bool { return other == arn }); len(strays) > 0 {
		m.strays.Set(uid, strays)
	} else {
		m.strays.Delete(uid)
	}
}
