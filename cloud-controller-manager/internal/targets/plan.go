package targets

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Pool is a registry and what belongs in it. With neither Nodes nor Pods, nothing does.
type Pool struct {
	// Name is empty if the load balancer has only this pool.
	Name  string
	Owner types.UID
	// Nodes returns a node as a backend, unless it cannot be one here.
	Nodes func(node model.Node) (model.Target, bool)
	Pods  *model.Read[[]model.Endpoint]
	// Spares, if set, selects the targets that stay although they would not be added.
	Spares func(model.Target) bool
	// SharedAs, if set, identifies a registry that others fill too. Only what the
	// owner registered is then deregistered.
	SharedAs string
	// Wait, if set, is why the registry cannot be changed yet.
	Wait *plan.Wait
	// Idle is set if it is to get no connections, and so needs no healthy target.
	Idle bool
	Observed
}

// Observed is the state of a pool. The zero value is that of a new one.
type Observed struct {
	Registered model.Read[map[model.Target]model.Health]
	// Reported is nil unless the registry is a HealthReporter.
	Reported []model.TargetHealth
	// Gone is read only if the list of nodes looks wrong.
	Gone model.Read[map[string]bool]
	// These are what the owner, and other owners in the cluster, put in a shared pool.
	Recorded, OthersRecorded sets.Set[string]
}

// Has reports whether any registered target has one of the healths.
func (o Observed) Has(healths ...model.Health) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.Registered.Value)), func(h model.Health) bool { return slices.Contains(healths, h) })
}

// wantedNodes gives each wanted target's name.
func (p Pool) wantedNodes(nodes model.Nodes) map[model.Target]string {
	wanted := map[model.Target]string{}
	for _, node := range nodes.All {
		if p.Nodes == nil || node.Excluded {
			continue
		}
		if target, ok := p.Nodes(node); ok {
			wanted[target] = node.Node.Name
		}
	}
	return wanted
}

// missingFrom lists the keys of all that set lacks, in order.
func missingFrom[A, B any](set map[model.Target]A, all map[model.Target]B) []model.Target {
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(target model.Target) bool { _, ok := set[target]; return ok })
	slices.SortFunc(missing, func(a, b model.Target) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Port, b.Port)) })
	return missing
}

// recordKey is stored: never change it.
func recordKey(registry string, owner types.UID) string { return registry + " " + string(owner) }

// Planner adds the operations on pools to a plan.
type Planner struct {
	Plan  *plan.Plan
	Nodes model.Nodes
	// TakingOver is set while targets that are not wanted may be a previous owner's, and in service.
	TakingOver bool

	// gates says, by owner, whether each gated pod is healthy. An owner of node pools alone has nil.
	gates map[types.UID]map[model.Pod]bool
	// Unread are the failures of pools that could not be planned.
	Unread []plan.ID
}

// Planned is what other operations need to know of a pool.
type Planned struct {
	// Filled takes effect once the pool has a target. It is zero if that needs no operation.
	Filled plan.ID
	// Empty is set if nothing belongs in the pool.
	Empty bool
	// Held is the deregistration of targets that stay until their successors are healthy.
	Held plan.ID
}

// Add plans a pool that exists once the operation created has taken effect.
// Targets are deregistered only after the operation admitted.
func (t *Planner) Add(pool Pool, created, admitted plan.ID) (planned Planned) {
	wanted, err := t.wanted(pool)
	if err = cmp.Or(pool.Registered.Err, err); err != nil {
		t.Unread = append(t.Unread, t.Plan.Fail(plan.Targets, err))
		return Planned{Filled: t.Unread[len(t.Unread)-1]}
	}
	registered := pool.Registered.Value
	add, remove := missingFrom(registered, wanted), t.removable(pool, wanted)
	t.count(pool, len(wanted), len(add))
	b := batch{Resource: plan.Resource(pool.Name), names: map[string]string{}}
	for _, node := range t.Nodes.All {
		b.names[node.MachineID] = node.Node.Name
	}
	for target, name := range wanted {
		b.names[target.ID] = name
	}

	// A shared pool's targets are recorded first, so that no crash leaves one that looks like someone else's.
	recorded := t.record(pool, wanted, remove, created)
	var added plan.ID
	if b.targets = add; len(add) > 0 {
		added = t.Plan.Add(plan.Op{Subject: plan.Targets, Action: plan.Add, Summary: b.summary("register", "with", add), Wait: pool.Wait,
			Request: register{b, remove}}, recorded)
	}
	if planned.Empty = len(wanted) == 0; len(registered) == len(remove) {
		planned.Filled = added
	}

	var held []model.Target
	healthy, coming := successors(pool, wanted, remove)
	remove = slices.DeleteFunc(slices.Clone(remove), func(target model.Target) bool {
		holds := !healthy && registered[target].MayServe() && (t.TakingOver || pool.Nodes != nil && (coming || t.Nodes.Draining(target.ID)))
		if holds {
			held = append(held, target)
		}
		return holds
	})
	after := []plan.ID{recorded, admitted}
	if pool.Nodes != nil {
		// The last nodes stay if no new one can be registered. Pods do not: their addresses pass to other pods.
		after = append(after, planned.Filled)
	}
	deregistration := func(targets []model.Target, wait *plan.Wait) plan.ID {
		if b.targets = targets; len(targets) == 0 {
			return 0
		}
		return t.Plan.Add(plan.Op{Subject: plan.Targets, Action: plan.Remove, Summary: b.summary("deregister", "from", targets), Wait: wait,
			Request: deregister{b}}, after...)
	}
	if removed := deregistration(remove, pool.Wait); removed != 0 {
		t.record(pool, wanted, held, removed)
	}
	if len(held) > 0 && !coming {
		t.Plan.Fail(plan.Targets, model.Explained(fmt.Errorf("no other target in %s is healthy, so the last healthy ones stay", pool.Name),
			"They go on getting the traffic. Find out why the other targets fail their health check"))
	}
	planned.Held = deregistration(held, plan.WaitFor("a new target in %s to be healthy; the last healthy ones stay until then", pool.Name))
	return planned
}

func (t *Planner) wanted(pool Pool) (map[model.Target]string, error) {
	if t.gates == nil {
		t.gates = map[types.UID]map[model.Pod]bool{}
	}
	gates, wanted := t.gates[pool.Owner], pool.wantedNodes(t.Nodes)
	defer func() { t.gates[pool.Owner] = gates }()
	if pool.Nodes != nil {
		t.checkNodes(wanted)
	}
	if pool.Pods == nil {
		return wanted, nil
	}
	if gates == nil {
		gates = map[model.Pod]bool{}
	}
	for _, endpoint := range t.identified(pool) {
		target := endpoint.Target()
		if _, registered := pool.Registered.Value[target]; endpoint.Doubtful && !registered {
			continue
		} else if endpoint.Doubtful {
			t.Plan.Fail(plan.Targets, model.Refuse(model.NoHealthyNodes, "no endpoint is ready, but the pods' containers were when their nodes last reported; they stay registered and may still get traffic. Check those nodes' kubelets"))
		}
		if wanted[target] = endpoint.Pod.Name; endpoint.Gated {
			elsewhere, seen := gates[endpoint.Pod]
			gates[endpoint.Pod] = pool.Registered.Value[target] == model.Healthy && (elsewhere || !seen)
		}
	}
	return wanted, pool.Pods.Err
}

func (t *Planner) checkNodes(wanted map[model.Target]string) {
	for _, problem := range t.Nodes.Problems {
		t.Plan.Fail(plan.Targets, problem)
	}
	if len(wanted) == 0 {
		t.Plan.Fail(plan.Targets, model.Refuse(model.NoHealthyNodes, "no node is eligible as a target; running targets stay unless they were excluded on purpose. Without a target, connections fail: add a node, or check which labels, taints or selectors exclude the nodes"))
	} else if names := sets.New(slices.Collect(maps.Values(wanted))...); !slices.ContainsFunc(t.Nodes.All, func(n model.Node) bool {
		return names.Has(n.Node.Name) && !model.Unready(n.Node)
	}) {
		t.Plan.Fail(plan.Targets, model.Refuse(model.NoHealthyNodes, "no node is ready; all stay registered and may still get traffic. Check the nodes' kubelets"))
	}
}

// doubtsNodes reports whether the list of nodes looks wrong.
func (t *Planner) doubtsNodes(pool Pool, wanted map[model.Target]string) bool {
	return pool.Nodes != nil && (len(wanted) == 0 || t.Nodes.Partial)
}

// removable spares the targets of others and, if the list of nodes looks wrong, every
// machine that exists and was not excluded on purpose.
func (t *Planner) removable(pool Pool, wanted map[model.Target]string) []model.Target {
	if pool.Gone.Err != nil {
		t.Plan.Fail(plan.Targets, fmt.Errorf("check whether the targets still exist: %w", pool.Gone.Err))
	}
	return slices.DeleteFunc(missingFrom(wanted, pool.Registered.Value), func(target model.Target) bool {
		excluded := func(n model.Node) bool { return n.MachineID == target.ID && n.Excluded && !t.Nodes.Draining(target.ID) }
		return pool.Spares != nil && pool.Spares(target) || pool.SharedAs != "" && (!pool.Recorded.Has(target.String()) || pool.OthersRecorded.Has(target.String())) ||
			t.doubtsNodes(pool, wanted) && !pool.Gone.Value[target.ID] && !slices.ContainsFunc(t.Nodes.All, excluded)
	})
}

// successors reports whether the removal would leave a healthy target, and whether waiting can change that.
func successors(pool Pool, wanted map[model.Target]string, remove []model.Target) (healthy, coming bool) {
	coming = len(missingFrom(pool.Registered.Value, wanted)) > 0
	for target, health := range pool.Registered.Value {
		if !slices.Contains(remove, target) {
			healthy, coming = healthy || health == model.Healthy, coming || health == model.Initial || health == model.Unavailable
		}
	}
	return healthy, coming
}

func (t *Planner) record(pool Pool, wanted map[model.Target]string, leaving []model.Target, after plan.ID) plan.ID {
	if pool.SharedAs == "" {
		return after
	}
	ours := sets.New[string]()
	for _, target := range append(slices.Collect(maps.Keys(wanted)), leaving...) {
		ours.Insert(target.String())
	}
	if t.doubtsNodes(pool, wanted) || pool.Spares != nil {
		ours = ours.Union(pool.Recorded) // Targets that were spared for now are still ours.
	}
	return t.Plan.Add(plan.Op{Subject: plan.Targets, Request: record{plan.Resource(recordKey(pool.SharedAs, pool.Owner)), ours}}, after)
}

func (t *Planner) count(pool Pool, wanted, missing int) {
	count := plan.TargetCount{Wanted: wanted, Missing: missing, Registered: len(pool.Registered.Value)}
	for _, health := range pool.Registered.Value {
		if health == model.Healthy {
			count.Healthy++
		}
	}
	if count.Healthy == 0 && !pool.Idle {
		count.ColdPools = 1
	}
	t.Plan.Count(count)
}

// AddGates plans the readiness gates, once all pools are added. A pod must be healthy in every pool.
func (t *Planner) AddGates() {
	for _, owner := range slices.Sorted(maps.Keys(t.gates)) {
		t.Plan.Add(plan.Op{Subject: plan.Targets, Request: reportHealth{plan.Resource(owner), t.gates[owner]}}, t.Unread...)
		if slices.Contains(slices.Collect(maps.Values(t.gates[owner])), false) {
			t.Plan.Add(plan.Op{Subject: plan.Targets, Wait: &plan.Wait{Reason: model.Synced}})
		}
	}
}

// ReleaseGates returns the operation that opens the gates of a Service's pods, unless they are still someone's targets.
func ReleaseGates(service types.NamespacedName) plan.Op {
	return plan.Op{Subject: plan.Targets, Request: releaseGates{service: service}}
}
