// Package serving judges whether each port of a Service has a target that can take traffic. It reads nothing.
package serving

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Observed is what the cloud last showed of the load balancer that a Service publishes. It is
// kept for every Service, so it holds counts and names, not targets. It is never changed in place.
type Observed struct {
	ID       string
	State    model.State
	Firewall Firewall
	// ListenersRead is set if Paths and Certificates are all that the Service has.
	ListenersRead bool
	Paths         []Path
	Certificates  []Certificate
	// Retiring is set while a replaced target group finishes its connections.
	Retiring bool
}

// Firewall is the state of the rules that Fairlead manages for the load balancer.
type Firewall int

// The states.
const (
	FirewallUnmanaged Firewall = iota
	FirewallOpen
	FirewallOpening
	FirewallFailed
)

// Certificate is one that a listener presents.
type Certificate struct {
	Port int32
	ID   string
	// Secret is empty for one that the cloud manages, and NotAfter is zero unless the Secret tells.
	Secret   string
	NotAfter time.Time
}

// Path is a listener's way to one pool. A listener that splits its connections has several.
type Path struct {
	Port     int32
	Protocol model.Protocol
	// NodePort is where the listener sends connections, unless it sends them to pods or to the port itself.
	NodePort int32
	// Backend is nil if the pool has the Service's own nodes or pods.
	Backend *Backend
	Pool    Pool
}

// Backend is a port of another Service in the same namespace.
type Backend struct {
	Service, PortName string
	// Local is set if its externalTrafficPolicy is Local.
	Local bool
}

// Kind says what a pool's targets are.
type Kind int

// The kinds. Nothing in the cluster is known to be behind a Foreign pool.
const (
	Nodes Kind = iota
	Pods
	Foreign
)

// Pool is a target group, or the targets of a load balancer that has none.
type Pool struct {
	// ID is what its health is read by. Name is empty if the load balancer has only this pool.
	ID, Name string
	Kind     Kind
	// Checked is set if the cloud tells which targets are healthy.
	Checked bool
	// CheckedPort is zero if each target is checked on its own port.
	CheckedPort int
	// Doubt, if set, is why health checks that the cloud does not report on may be failing.
	Doubt string
	// WarmUp is how long a target takes to pass its checks, and Drain how long one that leaves keeps its connections.
	WarmUp, Drain time.Duration
	Targets       Targets
}

// Targets sums up those of a pool.
type Targets struct {
	// At is when the read began. It is zero if the read failed.
	At time.Time
	// Registered counts all but the Draining.
	Registered, Healthy, Draining int
	// ReadyNodes are the nodes among them that are ready, or that the cloud finds healthy.
	ReadyNodes NodeSet
	// HealthyNodes are only the latter.
	HealthyNodes NodeSet
	// Others are those that are not healthy, the most hopeful first.
	Others []Target
}

// Target is one with the name of its node, if it is a node.
type Target struct {
	model.TargetHealth
	Node string
}

// hope orders targets by how soon they may take traffic.
func (t Target) hope() int {
	if t.Draining {
		return 4
	}
	return slices.Index([]model.Health{model.Unavailable, model.Initial, model.Unhealthy, model.Unchecked}, t.Health)
}

// Count sums up the targets that a read found at the given time.
func (p Pool) Count(at time.Time, found []model.TargetHealth, nodes model.Nodes) Targets {
	byMachine := make(map[string]model.Node, len(nodes.All))
	for _, node := range nodes.All {
		byMachine[node.MachineID] = node
	}
	t := Targets{At: at}
	var ready, healthy []string
	for _, health := range found {
		target := Target{TargetHealth: health}
		target.CheckedPort = cmp.Or(health.CheckedPort, p.CheckedPort, health.Port)
		node, isNode := byMachine[health.ID]
		if isNode {
			target.Node = node.Node.Name
		}
		if health.Draining {
			t.Draining++
		} else if t.Registered++; isNode && (health.Health == model.Healthy || !model.Unready(node.Node)) {
			ready = append(ready, target.Node)
		}
		if health.Health == model.Healthy && !health.Draining {
			if t.Healthy++; isNode {
				healthy = append(healthy, target.Node)
			}
		} else if p.Checked {
			t.Others = append(t.Others, target)
		}
	}
	slices.SortFunc(t.Others, func(a, b Target) int {
		return cmp.Or(cmp.Compare(a.hope(), b.hope()), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port))
	})
	t.ReadyNodes, t.HealthyNodes = NodeSetOf(ready...), NodeSetOf(healthy...)
	return t
}

// NodeSet holds names of nodes. Equal sets share their memory, and most Services have the same nodes.
type NodeSet struct{ names unique.Handle[string] }

// NodeSetOf returns the set of those names.
func NodeSetOf(names ...string) NodeSet {
	if len(names) == 0 {
		return NodeSet{}
	}
	return NodeSet{unique.Make(" " + strings.Join(model.Unique(names), " ") + " ")}
}

// Empty reports whether the set has no node.
func (s NodeSet) Empty() bool { return s == NodeSet{} }

// Has reports whether the node is in the set.
func (s NodeSet) Has(name string) bool {
	return !s.Empty() && strings.Contains(s.names.Value(), " "+name+" ")
}

// After returns what is known once o has followed an earlier observation, which may be nil.
// It keeps what o did not read, and only one of each pool's targets that are not healthy.
func (o Observed) After(earlier *Observed) *Observed {
	if earlier == nil || earlier.ID != o.ID {
		earlier = &Observed{}
	}
	known := slices.Concat(o.Paths, earlier.Paths)
	if !o.ListenersRead {
		o.ListenersRead, o.Paths, o.Certificates = earlier.ListenersRead, earlier.Paths, earlier.Certificates
	}
	o.Paths, o.Certificates = slices.Clone(o.Paths), slices.Clone(o.Certificates)
	for _, path := range known {
		o.update(path.Pool.ID, path.Pool.Targets)
	}
	for i, c := range o.Certificates {
		for _, was := range earlier.Certificates {
			// A pass over the targets reads no Secret, and an upload never changes.
			if was.ID == c.ID && c.NotAfter.IsZero() {
				o.Certificates[i].Secret, o.Certificates[i].NotAfter = cmp.Or(c.Secret, was.Secret), was.NotAfter
			}
		}
	}
	return &o
}

// With returns a copy that has these targets in the pool, unless those that it has were read later.
func (o Observed) With(pool string, targets Targets) *Observed {
	o.Paths = slices.Clone(o.Paths)
	o.update(pool, targets)
	return &o
}

func (o Observed) update(pool string, targets Targets) {
	for i := range o.Paths {
		if has := &o.Paths[i].Pool; has.ID == pool {
			if targets.At.After(has.Targets.At) {
				has.Targets = targets
			}
			if len(has.Targets.Others) > 1 {
				has.Targets.Others = []Target{has.Targets.Others[0]}
			}
		}
	}
}
