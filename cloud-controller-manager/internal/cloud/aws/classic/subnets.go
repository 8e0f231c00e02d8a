package classic

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// NeedsSubnets saves the read of the VPC's subnets where no plan would use it.
func (o *Observation) NeedsSubnets() bool {
	return o.LB == nil || !o.Frozen && len(o.LB.Spec.Placement.Subnets)+len(o.LB.UncoveredZones(o.Nodes, o.LB.State.AvailabilityZones)) > 0
}

// planSubnets follows the annotation. Without one, a load balancer keeps its subnets, and gains one where nodes appear.
func (p *planner) planSubnets() {
	uncovered, named := p.UncoveredZones(p.Nodes, p.State.AvailabilityZones), len(p.Spec.Placement.Subnets) > 0
	var wanted []resource.Subnet
	if p.exists() && (named || p.created() && len(uncovered) > 0) {
		var err error
		// Discovering no subnet is no failure for a load balancer that has some.
		if wanted, err = p.WantedSubnets(p.Subnets, p.scheme()); (named || calls.KindOf(err) != "") && p.failed(err) {
			return
		}
	}
	balancer.WarnOfUncoveredZones(p.plan, uncovered, wanted)

	var leaving, entering, swapped []string
	if named && p.exists() {
		leaving = slices.DeleteFunc(slices.Clone(p.State.Subnets), func(id string) bool {
			return slices.ContainsFunc(wanted, func(n resource.Subnet) bool { return n.ID == id })
		})
	}
	for _, n := range wanted {
		switch covered := slices.Contains(p.State.AvailabilityZones, n.Zone); {
		case !covered && (named || slices.Contains(uncovered, n.Zone)):
			entering = append(entering, n.ID)
		case named && !slices.Contains(p.State.Subnets, n.ID):
			// A zone must be left before it can be entered through another subnet.
			swapped = append(swapped, n.ID)
		}
	}
	if len(leaving) > 0 && len(swapped) == len(wanted) {
		p.failed(model.Explained(model.Refuse(model.ReplacementRefused, "%s: swapping every subnet at once would take the load balancer down; change one zone at a time", spec.KeySubnets.Name()),
			"Meanwhile it serves from its present subnets"))
		return
	}
	last := p.attach(entering, 0)
	if len(leaving) > 0 {
		last = p.plan.Add(plan.Op{Action: plan.Remove, Summary: "take the load balancer out of " + balancer.SortedList(leaving), Wait: p.awaitOtherZones(leaving),
			Request: DetachSubnets{p.resource(), leaving}}, last)
	}
	p.attach(swapped, last)
}

func (p *planner) attach(subnets []string, after plan.ID) plan.ID {
	if len(subnets) == 0 {
		return 0
	}
	return p.plan.Add(plan.Op{Action: plan.Add, Summary: "put the load balancer in " + balancer.SortedList(subnets), Request: AttachSubnets{p.resource(), subnets}}, after)
}

// awaitOtherZones holds back the detachment of subnets while their zones have the only healthy nodes.
func (p *planner) awaitOtherZones(leaving []string) *plan.Wait {
	var inside, outside bool
	for _, node := range p.Nodes.All {
		if !p.Instances.Registered.Value[model.Target{ID: node.MachineID}].MayServe() {
			continue
		}
		loses := slices.ContainsFunc(p.Subnets.Value, func(n resource.Subnet) bool {
			return n.Zone == node.Node.Labels[v1.LabelTopologyZone] && slices.Contains(leaving, n.ID)
		})
		inside, outside = inside || loses, outside || !loses
	}
	if inside && !outside || p.Instances.Registered.Err != nil {
		return plan.WaitFor("a healthy node in another zone; the load balancer stays in %s until then", balancer.SortedList(leaving))
	}
	return nil
}
