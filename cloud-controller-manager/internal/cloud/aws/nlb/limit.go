package nlb

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// candidate is a node or pod that belongs in a target group.
type candidate struct {
	model.Target
	zone string
}

// limited leaves out of a pool what --max-targets-per-target-group has no room for.
func (p *planner) limited(pool targets.Pool) targets.Pool {
	if p.settings.MaxTargets == 0 || pool.Registered.Err != nil {
		return pool
	}
	var all []candidate
	zones := map[string]string{}
	for _, node := range p.Nodes.All {
		if zones[node.Node.Name] = node.Node.Labels[v1.LabelTopologyZone]; pool.Nodes != nil && !node.Excluded {
			if target, wanted := pool.Nodes(node); wanted {
				all = append(all, candidate{target, zones[node.Node.Name]})
			}
		}
	}
	for _, pod := range cmp.Or(pool.Pods, &model.Read[[]model.Endpoint]{}).Value {
		all = append(all, candidate{pod.Target(), zones[pod.NodeName]})
	}
	left := leftOut(all, pool, p.settings.MaxTargets)
	if left.Len() == 0 {
		return pool
	}

	p.caveat("some targets are left out of %s, since --max-targets-per-target-group is %d. A pod among them that has a readiness gate stays unready. Those targets get no traffic; raise the flag to include them", pool.Name, p.settings.MaxTargets)
	if asTarget := pool.Nodes; asTarget != nil {
		pool.Nodes = func(node model.Node) (model.Target, bool) {
			target, wanted := asTarget(node)
			return target, wanted && !left.Has(target)
		}
	} else {
		pool.Pods = new(model.ReadOf(slices.DeleteFunc(slices.Clone(pool.Pods.Value), func(pod model.Endpoint) bool { return left.Has(pod.Target()) }), pool.Pods.Err))
	}
	return pool
}

// leftOut never chooses a registered target. Each free place goes to the zone that has fewest.
func leftOut(all []candidate, pool targets.Pool, most int) sets.Set[model.Target] {
	registered, inZone, room := sets.New[string](), map[string]int{}, most
	for target := range pool.Registered.Value {
		if registered.Insert(target.String()); pool.SharedAs != "" && !pool.Recorded.Has(target.String()) {
			room-- // It is another cluster's.
		}
	}
	var waiting []candidate
	for _, c := range all {
		if registered.Has(c.String()) {
			inZone[c.zone]++
			room--
		} else {
			waiting = append(waiting, c)
		}
	}
	slices.SortFunc(waiting, func(a, b candidate) int { return cmp.Compare(a.String(), b.String()) })
	turns := map[model.Target]int{}
	for _, c := range waiting {
		turns[c.Target] = inZone[c.zone]
		inZone[c.zone]++
	}
	slices.SortStableFunc(waiting, func(a, b candidate) int { return cmp.Compare(turns[a.Target], turns[b.Target]) })

	left := sets.New[model.Target]()
	for _, c := range waiting[min(max(room, 0), len(waiting)):] {
		left.Insert(c.Target)
	}
	return left
}
