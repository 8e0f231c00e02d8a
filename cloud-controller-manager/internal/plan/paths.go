package plan

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

// Forwarding is where a listener sends connections, before the plan or after one of its operations.
type Forwarding struct {
	// Port is the listener's. It is zero where one write sets all listeners.
	Port int32
	// Op is the operation that makes it so, or zero if it was found so. It replaces the port's earlier ones.
	Op ID
	// Unless, if set, is the placeholder of a resource whose creation calls the operation off.
	Unless string
	// Paths is empty if the listener is gone.
	Paths []Path
}

// Path is one whose pool has not been counted yet, since the plan may still change its targets.
type Path struct {
	serving.Path
	Member types.NamespacedName
	// Registry is the resource that the operations on its targets name.
	Registry string
	// Found are the targets before the plan.
	Found model.Read[[]model.TargetHealth]
	// Requires, if set, is the placeholder of a resource without which the operation leaves this path out.
	Requires string
}

// Forward tells of a listener. Those that were found come first.
func (p *Plan) Forward(forwarding Forwarding) { p.Forwardings = append(p.Forwardings, forwarding) }

// Paths returns those that exist once the operations that done selects have taken effect.
func (p *Plan) Paths(done func(ID) bool, resolve func(string) string) (paths []Path) {
	var ports []int32
	latest := map[int32][]Path{}
	for _, f := range p.Forwardings {
		if (f.Op == 0 || done(f.Op)) && resolve(f.Unless) == "" {
			ports, latest[f.Port] = append(ports, f.Port), f.Paths
		}
	}
	for _, port := range model.Unique(ports) {
		for _, path := range latest[port] {
			if path.Pool.ID = resolve(path.Pool.ID); path.Requires == "" || resolve(path.Requires) != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
