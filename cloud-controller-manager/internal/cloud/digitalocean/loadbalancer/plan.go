package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// The kinds of a load balancer's recorded parts, of which it has one each. They are stored: never rename one.
const (
	// partClusterTag says that a take-over has written the tags, which the API may not show.
	partClusterTag = "ClusterTag"
	// partUnapplied names a difference that outlasted an update. Without it, a
	// setting that the API drops in silence would cause a write in every pass.
	partUnapplied = "UnappliedUpdate"
	// partWaitingUpdate says that an update has been waiting for the nodes' firewall.
	partWaitingUpdate = "WaitingUpdate"
)

// statusNew is that of a load balancer which the API does not yet let anyone change.
const statusNew = "new"

// The writes that a plan can ask for.
type (
	// PutLoadBalancer creates one if its Resource is a placeholder.
	PutLoadBalancer struct {
		plan.Resource
		Settings *godo.LoadBalancerRequest
		Fallback Fallback
		// Backends are those that the rest of the plan counts on it to have.
		Backends []int
	}
	DeleteLoadBalancer struct{ plan.Resource }
	SetClusterTag      struct {
		plan.Resource
		Tag string
		On  bool
	}
	// AwaitFirewall takes effect once the droplets have all the changes that the API has accepted.
	AwaitFirewall struct{ plan.Resource }
	// ConfirmForwarding takes effect if the reply to an update shows its rules. It makes no call.
	ConfirmForwarding struct {
		plan.Resource
		Settings *godo.LoadBalancerRequest
		Fallback Fallback
	}
	// FillBackendTag has the tag as its Resource.
	FillBackendTag struct {
		plan.Resource
		Droplets []int
	}
)

// Observation is all that was read for one load balancer. It implements reconcile.Observation.
type Observation struct {
	plan.Input
	// Member is the owner, which gives all settings but the forwarding rules. Those come from Members.
	*Member
	Members []*Member
	// LB is nil if there is no load balancer.
	LB *LoadBalancer
	// CloudCertificates are read only if NeedsCertificates.
	CloudCertificates model.Read[[]godo.Certificate]
	Targets           targets.Observed
	// Places are the nodes'. They are read only if NeedsPlaces.
	Places model.Read[[]Place]
}

// Plan implements reconcile.Observation.
func (o *Observation) Plan(p *plan.Plan) {
	if o.Goal != plan.Serve {
		o.planRemoval(p)
		return
	}
	defer o.planOffers(p)
	l, observed := o.LB, o.Targets
	if l == nil {
		l, _, _ = o.draft() // PlanCreation has reported any error.
		observed = TargetsOf(l.State.DropletIDs)
	}
	defer o.noteForwardings(p, l)
	if p.Fail(plan.LoadBalancer, o.misplaced()) != 0 {
		p.Fail(plan.Targets, o.misplaced())
		p.Declare(model.Needs{KeepPrevious: true})
		return
	}
	for _, m := range o.Members {
		m.tell(p, (&LoadBalancer{Member: m, State: l.State}).notices(o.Nodes))
		m.checkSpelling(p, o.Nodes)
	}
	takingOver := o.Record.Phase == model.TakingOver
	wanted, bySpec := o.wantedSettings(p, l)
	needs := l.needs(cmp.Or(wanted, currentSettings(l.State)))

	pools, pool := targets.Planner{Plan: p, Nodes: o.Nodes}, l.Pool()
	if pool.Observed = observed; l.State.Tag != l.BackendTag(l.State) {
		pool.Wait = l.provisioning()
	}
	if l.Service.Spec.HealthCheckNodePort != 0 || l.State.Tag == l.BackendTag(l.State) {
		// The API does not tell which nodes have the pods, so it is left to the health check. A tag serves such Services too.
		pool.Spares = func(target model.Target) bool {
			return slices.ContainsFunc(o.Nodes.All, func(node model.Node) bool { return node.MachineID == target.ID && node.Departing() })
		}
	}
	p.Parts.Drop(partWaitingUpdate)
	switch {
	case wanted != nil && len(Differences(l.State, wanted)) > 0:
		admitted, replaced := o.planUpdate(p, l, wanted, needs)
		if !bySpec {
			p.Aligned = 0
		}
		if replaced != 0 {
			pool.Observed = TargetsOf(MemberIDs(eligible(l.State, o.Nodes)))
		}
		pools.Add(pool, replaced, admitted)
	case takingOver && wanted == nil && !ServesAny(l.State, o.Nodes):
		// Our nodes would not answer under the previous owner's rules.
		unfailed := p.Add(plan.Op{}, p.All()...)
		pools.Add(pool, unfailed, p.Declare(needs, unfailed))
	case takingOver:
		pools.Add(pool, 0, l.inForce(p, needs.Rules, p.Declare(needs)))
	default:
		pools.Add(pool, 0, 0)
		p.Declare(needs)
	}
	if o.Proving {
		l.inForce(p, needs.Rules, slices.DeleteFunc(p.All(), func(id plan.ID) bool { return p.Ops[id-1].Subject != plan.Firewall })...)
	}
	if pools.AddGates(); takingOver {
		o.planClusterTags(p)
	}
	l.checkNodes(p, o.Nodes)
	for _, m := range o.Members {
		m.checkFamilies(p, l.State)
	}
}

func (l *LoadBalancer) Pool() targets.Pool {
	return targets.Pool{Owner: l.Service.UID, Nodes: func(node model.Node) (model.Target, bool) {
		return model.Target{ID: node.MachineID}, canServe(l.State, node)
	}}
}

// TargetsOf is the state of a pool that has these droplets. The API does not tell their health.
func TargetsOf(droplets []int) targets.Observed {
	registered := map[model.Target]model.Health{}
	for _, id := range droplets {
		registered[model.Target{ID: strconv.Itoa(id)}] = model.Unchecked
	}
	return targets.Observed{Registered: model.ReadOf(registered, nil)}
}

func (l *LoadBalancer) provisioning() *plan.Wait {
	if l.State.Status == statusNew {
		return plan.WaitFor("the cloud")
	}
	return nil
}

// planClusterTags marks the load balancer as this cluster's, once for each take-over.
func (o *Observation) planClusterTags(p *plan.Plan) {
	id := plan.Resource(o.LB.State.ID)
	if done := (model.Part{Kind: partClusterTag, Name: partClusterTag, ID: o.TakeOverFrom}); p.Parts.Get(done.Name) != done {
		last := p.Add(plan.Op{Action: plan.Add, Summary: "tag the load balancer " + o.Tag(), Request: SetClusterTag{id, o.Tag(), true}})
		if old := o.TakeOverFrom; old != "" && !strings.EqualFold(old, o.ID) {
			last = p.Add(untag(id, ClusterTagPrefix+old), last)
		}
		p.Add(plan.Op{Puts: []model.Part{done}}, last)
	}
	p.Add(plan.Op{Drops: partClusterTag}, p.All()...)
}

func untag(id plan.Resource, tag string) plan.Op {
	return plan.Op{Action: plan.Remove, Summary: "remove tag " + tag + " from the load balancer", Request: SetClusterTag{id, tag, false}}
}

// planRemoval closes the ports first: a firewall that still names a deleted load
// balancer may refuse every update.
func (o *Observation) planRemoval(p *plan.Plan) {
	switch p.Declare(model.Needs{}); {
	case o.LB == nil:
	case o.Goal == plan.Delete:
		p.Add(plan.Op{Action: plan.Remove, Summary: "delete load balancer " + o.LB.State.ID, Request: DeleteLoadBalancer{plan.Resource(o.LB.State.ID)}})
	default:
		p.Add(untag(plan.Resource(o.LB.State.ID), o.Tag()))
	}
}

// blank is a load balancer with only the settings that are fixed at creation. What the
// spec leaves open is as on the load balancer that it replaces, if any.
func (o *Observation) blank() *godo.LoadBalancer {
	previous := o.Record.Immutable
	return &godo.LoadBalancer{
		Type:          string(cmp.Or(o.spec.requiredType(), Type(previous.Type), o.Defaults.Type, o.spec.impliedType())),
		Network:       string(cmp.Or(o.spec.network, network(previous.Exposure), external)),
		VPCSubnetUUID: o.spec.subnet, Status: statusNew,
	}
}

// draft returns the request that creates the load balancer, and what that will make. It uses the default name
// even if the Service has chosen another: that finds the load balancer after a lost reply. A later pass renames it.
func (o *Observation) draft() (*LoadBalancer, *godo.LoadBalancerRequest, error) {
	blank := o.blank()
	for _, m := range o.Members {
		err := m.openByMistake()
		if invalid := m.spec.proxied.invalid; invalid != nil && typeOf(blank) == Regional {
			err = model.Refuse(model.InvalidConfiguration, "%w", invalid)
		}
		if err != nil {
			return nil, nil, o.blame(m, err)
		}
	}
	place, err := o.placeOfNew()
	if err != nil {
		return nil, nil, err
	}
	blank.Region, blank.VPCUUID = &godo.Region{Slug: place.Region}, place.VPC
	backends := eligible(blank, o.Nodes)
	stack, err := o.stackFor(blank, backends)
	if err != nil {
		return nil, nil, err
	}
	blank.NetworkStack = string(stack)
	rules, err := o.forwardingRules(&plan.Plan{}, blank) // Plan gives the notices.
	if err != nil {
		return nil, nil, err
	}
	wanted := o.servable(&plan.Plan{}, blank, o.settingsFor(blank, rules))
	if wanted.Name, wanted.Tags = model.DefaultName(o.Service), []string{o.Tag()}; wanted.Tag == "" {
		wanted.DropletIDs = MemberIDs(backends)
	}
	if o.spec.ip.IsValid() {
		wanted.IP = o.spec.ip.String()
	}
	blank.ID = model.Placeholder(o.Service.Namespace + "/" + o.Service.Name)
	return &LoadBalancer{Member: o.Member, State: applied(*blank, wanted, backends)}, wanted, nil
}

func (o *Observation) stackFor(lb *godo.LoadBalancer, backends []model.Node) (networkStack, error) {
	ipv4Node := slices.IndexFunc(backends, func(node model.Node) bool { return !node.HasPublic(netip.Addr.Is6) })
	passthrough := typeOf(lb) == RegionalNetwork
	switch {
	case o.spec.stack == dualStack && passthrough && ipv4Node >= 0:
		return "", fmt.Errorf("%s is DUALSTACK, but node %s has no public IPv6 address", keyStack.Name(), backends[ipv4Node].Node.Name)
	case o.spec.stack != "":
		return o.spec.stack, nil
	case networkOf(lb) == internal, passthrough && (ipv4Node >= 0 || len(backends) == 0), o.Record.Immutable.Families == string(ipv4Only):
		return ipv4Only, nil
	default:
		return dualStack, nil
	}
}

// PlanCreation implements reconcile.Observation.
func (o *Observation) PlanCreation(p *plan.Plan) (plan.ID, model.Info, error) {
	l, wanted, err := o.draft()
	if err != nil {
		return 0, model.Info{}, err
	}
	settings := []plan.Setting{
		{Name: "type", To: wanted.Type}, {Name: "network", To: wanted.Network}, {Name: "network stack", To: wanted.NetworkStack},
		{Name: "region", To: wanted.Region}, {Name: "VPC", To: wanted.VPCUUID}, {Name: "subnet", To: wanted.VPCSubnetUUID}, {Name: "IP", To: wanted.IP},
	}
	for _, s := range describeSettings(wanted) {
		if s.name != "name" && s.value != "false" && (s.name != "idle timeout" || s.value != fmt.Sprint(defaultIdleTimeout)) {
			settings = append(settings, plan.Setting{Name: s.name, To: s.value})
		}
	}
	settings = append(settings, plan.Setting{Name: "targets", To: describeNodes(eligible(l.State, o.Nodes))})
	o.planUploads(p)
	return p.Add(plan.Op{
		Action: plan.Add, Summary: "create load balancer " + wanted.Name, Quiet: true,
		Settings: slices.DeleteFunc(settings, func(s plan.Setting) bool { return s.To == "" }),
		Request:  PutLoadBalancer{plan.Resource(l.State.ID), wanted, o.fallbackOn(&godo.LoadBalancer{}), l.State.DropletIDs},
	}, o.planBackendTag(p, o.blank(), wanted)), l.Info(), nil
}
