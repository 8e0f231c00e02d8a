package trace

import (
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Input is all that was read about one Service and one load balancer.
type Input struct {
	Service *v1.Service
	// LoadBalancer is nil, without an error, if the Service has none.
	LoadBalancer model.Read[*LoadBalancer]
	// Unpublished is set if the Service is not meant to show this load balancer's address, as during a replacement.
	Unpublished bool
	Nodes       model.Nodes
	// Services are all of the cluster's, for their node ports.
	Services []*v1.Service
	// Slices are the Service's. Pods are all those in its namespace.
	Slices model.Read[[]discoveryv1.EndpointSlice]
	Pods   model.Read[[]v1.Pod]
	// From is the one client to check, if it is valid.
	From netip.Addr
	Now  time.Time
}

// Path is the way of one port's traffic.
type Path struct {
	Port     int32       `json:"port"`
	Protocol v1.Protocol `json:"protocol"`
	// BrokenAt is the first broken hop, if there is one.
	BrokenAt HopName `json:"brokenAt,omitempty"`
	// Hops leave out what the port does not have, such as a certificate.
	Hops []Hop `json:"hops"`
}

// Judge walks each of the Service's ports.
func Judge(in Input) []Path {
	paths := make([]Path, len(in.Service.Spec.Ports))
	for i, port := range in.Service.Spec.Ports {
		paths[i] = Path{Port: port.Port, Protocol: port.Protocol, Hops: newWalk(in, port).hops()}
		if first := slices.IndexFunc(paths[i].Hops, func(hop Hop) bool { return hop.Status == Broken }); first >= 0 {
			paths[i].BrokenAt = paths[i].Hops[first].Name
		}
	}
	return paths
}

// JudgeFirewalls gives the firewall hop alone, from nothing but the cloud's description. It is Broken if the
// firewalls leave the port no target, and Skipped if the port has no listener or no target in service.
func JudgeFirewalls(lb LoadBalancer, port v1.ServicePort) Hop {
	w := newWalk(Input{Service: &v1.Service{}, LoadBalancer: model.ReadOf(&lb, nil)}, port)
	if lb.Listeners.Err != nil {
		return unread("the listeners", lb.Listeners.Err).at(HopFirewall)
	}
	w.sourceRanges()
	w.live = slices.DeleteFunc(slices.Clone(w.targets), func(t *target) bool { return t.Idle != "" })
	w.examine()
	return w.ifReached(w.firewall).at(HopFirewall)
}

// Unseen lists what can stop the traffic, and no hop covers.
func Unseen(lb *LoadBalancer) (unseen []string) {
	if lb != nil {
		unseen = slices.Clone(lb.Unseen)
	}
	return append(unseen, "NetworkPolicies", "firewalls inside the nodes", "whether kube-proxy runs", "what the pods answer")
}

// walk is the state of one port's judgement.
type walk struct {
	Input
	port     v1.ServicePort
	protocol model.Protocol
	// lb and listener are nil if absent or unknown.
	lb       *LoadBalancer
	listener *Listener
	// families are those in which traffic reaches the targets. backends has no endpoint of another.
	families families
	backends backends
	// clients are those that the load balancer takes.
	clients Party
	// targets are all that are registered. live are those that traffic reaches after the hops so far.
	targets, live []*target
	// spare are the nodes in service that the traffic policy leaves without a pod, while others have one.
	spare []*target
}

// target is a Target in the cluster's terms.
type target struct {
	Target
	pool *Pool
	name string
	node *v1.Node
	// failure says why it fails its health check, and failsAt which hop is to blame. Both are zero unless it does.
	failure finding
	failsAt HopName
	// shunned is set if that costs it its traffic.
	shunned bool
}

func newWalk(in Input, port v1.ServicePort) *walk {
	w := &walk{Input: in, port: port, protocol: model.ProtocolOf(port.Protocol), backends: backendsOf(in, port, nil)}
	if in.LoadBalancer.Err != nil || in.LoadBalancer.Value == nil {
		return w
	}
	w.lb = in.LoadBalancer.Value
	if w.listener = w.lb.listenerFor(port); w.listener == nil {
		return w
	}
	w.families = w.targetFamilies()
	w.backends = backendsOf(in, port, w.families)
	nodes := map[string]*v1.Node{}
	for _, node := range in.Nodes.All {
		nodes[node.MachineID] = node.Node
	}
	for i, pool := range w.listener.Pools {
		for _, registered := range pool.Targets.Value {
			t := &target{Target: registered, pool: &w.listener.Pools[i], name: registered.ID, node: nodes[registered.ID]}
			if pod := w.backends.podAt[t.ID]; pod != nil {
				t.name = pod.Name
			} else if t.node != nil {
				t.name = t.node.Name
			}
			w.targets = append(w.targets, t)
		}
	}
	return w
}

func (w *walk) hops() []Hop {
	hops := []Hop{w.address().at(HopAddress)}
	if w.lb == nil {
		return append(hops, w.endpoints().at(HopEndpoints))
	}
	hops = append(hops, w.sourceRanges().at(HopSourceRanges), w.listening().at(HopListener))
	if w.listener == nil {
		return append(hops, w.endpoints().at(HopEndpoints))
	}
	if certificates := w.listener.Certificates; certificates.Err != nil || len(certificates.Value) > 0 {
		hops = append(hops, w.certificate().at(HopCertificate))
	}
	// Only a target in service has a health to judge.
	registered := w.registered()
	w.examine()
	w.setSpareAside()
	hops = append(hops, w.ifReached(w.healthCheck).at(HopHealthCheck), registered.and(w.loopsBack()).at(HopTargets), w.ifReached(w.firewall).at(HopFirewall))
	if w.listener.Delegated {
		return append(hops, doubts("the port forwards to other Services or target groups, whose pods were not checked").at(HopEndpoints))
	}
	if !w.toPods() {
		hops = append(hops, w.ifReached(w.nodePort).at(HopNodePort), w.ifReached(w.trafficPolicy).at(HopTrafficPolicy))
	}
	return append(hops, w.endpoints().at(HopEndpoints))
}

func (w *walk) toPods() bool {
	return w.listener != nil && len(w.listener.Pools) > 0 && !slices.ContainsFunc(w.listener.Pools, func(p Pool) bool { return !p.OfPods })
}

func (w *walk) ifReached(judge func() finding) finding {
	switch {
	case len(w.live) > 0:
		return judge()
	case w.unreadTargets() != nil:
		return doubts("the targets are unknown")
	default:
		return skips("there is no target to check")
	}
}

func (w *walk) unreadTargets() error {
	if w.listener != nil {
		for _, pool := range w.listener.Pools {
			if pool.Targets.Err != nil {
				return pool.Targets.Err
			}
		}
	}
	return nil
}

// sieve narrows the live targets. One that is shunned stops at the hop which is to blame for its health.
func (w *walk) sieve(name HopName, judge func(*target) finding) (f finding) {
	f, w.live = sieve(w.live, func(t *target) finding {
		if t.shunned && t.failsAt == name {
			return worst(judge(t), t.failure)
		}
		return judge(t)
	})
	if f.status == Broken && w.unreadTargets() != nil {
		f.status = Warning // Another pool may serve.
	}
	return f
}

// fixDrift is for what Fairlead itself keeps in order.
const fixDrift = "Fairlead repairs this by itself, so check that the controller runs. `fairlead plan` shows what it would change, or why it cannot"
