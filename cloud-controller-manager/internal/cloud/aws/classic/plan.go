package classic

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Observation is all that was read for one load balancer. It implements reconcile.Observation.
type Observation struct {
	plan.Input
	Member *Member
	// LB is nil if there is no load balancer.
	LB        *LoadBalancer
	Instances targets.Observed
	// Attributes are read only if NeedsAttributes, and Subnets only if NeedsSubnets.
	Attributes model.Read[v1types.LoadBalancerAttributes]
	Subnets    model.Read[[]resource.Subnet]
	Security   model.Read[SecurityGroups]
	NodeGroups model.Read[[]resource.SecurityGroup]
	// AllGroups is read only for a removal.
	AllGroups model.Read[[]resource.SecurityGroup]
}

// created reports whether the load balancer was made for the Service. Only then
// does the absence of an annotation reset a setting.
func (o *Observation) created() bool { return o.Record.Origin == model.Created }

// planner builds one plan from an observation. What depends on a failed read is left
// as it is, and the rest is planned all the same.
type planner struct {
	*Observation
	*LoadBalancer
	plan *plan.Plan
	// frozen keeps the settings. Instances and their rules still follow the nodes.
	frozen bool
}

// Plan implements reconcile.Observation.
func (o *Observation) Plan(to *plan.Plan) {
	p := &planner{Observation: o, LoadBalancer: o.LB, plan: to}
	if o.Goal != plan.Serve {
		p.planRemoval()
		return
	}
	if o.LB == nil {
		p.LoadBalancer, _ = o.draft() // PlanCreation has reported any error.
	}
	if p.frozen = o.Frozen || p.failed(p.endsTLSUnasked()); !p.frozen && !o.TargetsOnly {
		wanted, unwanted := p.OwnersTags(p.Tags, o.Input)
		p.RetagListed(to, "the load balancer", p.ID, p.Tags, wanted, unwanted)
		p.planAttributes()
		p.warnOfFixedSettings()
	}
	if !p.frozen {
		p.planSubnets()
	}

	access := p.planAccess()
	declared := to.Declare(p.needs(access, true))
	retiring := []plan.ID{p.planGroupSwap(access)}
	var ready plan.ID
	if !p.frozen {
		retiring = append(retiring, p.planCheck(access))
		var replaced []plan.ID
		replaced, ready = p.planListeners(access)
		retiring = append(retiring, replaced...)
	} else {
		p.planRenewals()
	}
	p.noteOffers()
	p.noteForwardings()
	pools := targets.Planner{Plan: to, Nodes: o.Nodes, TakingOver: o.Record.Phase == model.TakingOver}
	pools.Add(p.Pool(o.Instances), ready, 0)
	pools.AddGates()

	if retiring = slices.DeleteFunc(retiring, func(id plan.ID) bool { return id == 0 }); len(retiring) > 0 {
		to.KeepPreviousUntil(declared, p.needs(access, false), retiring...)
	}
	p.planUnusedFrontends(access)
}

// failed records err, if any, and reports whether there was one.
func (p *planner) failed(err error) bool { return p.plan.Fail(plan.LoadBalancer, err) != 0 }

func (p *planner) resource() plan.Resource { return plan.Resource(p.ID) }

func (p *planner) warnOfFixedSettings() {
	if name := p.Spec.Name; name != "" && name != p.Name() {
		p.plan.Warn(model.AnnotationIgnored, "%s has no effect: AWS cannot rename load balancer %s. Traffic is not affected; remove the annotation, or give it that name", spec.KeyName.Name(), p.Name())
	}
}

// planCheck moves the check only to a port that the nodes admit: while it fails, no port gets traffic.
func (p *planner) planCheck(a *access) plan.ID {
	actual, wanted := p.check(), p.Classic.Check
	if actual == wanted {
		return 0
	}
	op := plan.Op{Summary: "check the nodes with " + wanted.String(), Title: "change the health check", Request: SetHealthCheck{p.resource(), wanted}}
	if !p.exists() {
		return p.plan.Add(op)
	}
	op.Settings = []plan.Setting{{Name: "health check", From: actual.String(), To: wanted.String()}}
	if actual.Port == wanted.Port {
		return p.plan.Add(op)
	}
	if p.servesOthersAlone() && !slices.ContainsFunc(slices.Collect(maps.Keys(p.Instances.Registered.Value)), func(t model.Target) bool { return p.Nodes.Has(t.ID) }) {
		op.Wait = plan.WaitFor("a node to be registered; the present instances keep their health check until then")
	}
	return p.plan.Add(op, p.admitted(a, wanted.Port))
}

var checkTarget = regexp.MustCompile(`^(\w+):(\d+)(.*)$`)

func (l *LoadBalancer) check() spec.ClassicCheck {
	state := ptr.Deref(l.State.HealthCheck, v1types.HealthCheck{})
	check := spec.ClassicCheck{
		Interval: sdk.ToInt32(state.Interval), Timeout: sdk.ToInt32(state.Timeout),
		Healthy: sdk.ToInt32(state.HealthyThreshold), Unhealthy: sdk.ToInt32(state.UnhealthyThreshold),
	}
	if parts := checkTarget.FindStringSubmatch(sdk.ToString(state.Target)); parts != nil {
		port, _ := strconv.ParseInt(parts[2], 10, 32) // AWS takes only port numbers.
		check.Protocol, check.Port, check.Path = protocolOf(&parts[1]), int32(port), parts[3]
	}
	return check
}

// draft returns the load balancer that PlanCreation would make.
func (o *Observation) draft() (*LoadBalancer, error) {
	m := o.Member
	scheme := cmp.Or(m.Spec.Scheme, elbtypes.LoadBalancerSchemeEnum(o.Record.Immutable.Exposure), m.publishedScheme(), m.Spec.SchemeAtCreation())
	subnets, err := m.WantedSubnets(o.Subnets, scheme)
	if err = cmp.Or(err, o.Security.Err); err != nil {
		return nil, err
	}
	l := &LoadBalancer{Member: m, ID: model.Placeholder(balancer.ServiceName(m.Service)), Tags: m.NewLoadBalancerTags(o.Record)}
	l.State = v1types.LoadBalancerDescription{LoadBalancerName: new(cmp.Or(m.Spec.Name, model.DefaultName(m.Service))), Scheme: new(string(scheme)), VPCId: &m.VPC}
	for _, n := range subnets {
		l.State.Subnets, l.State.AvailabilityZones = append(l.State.Subnets, n.ID), append(l.State.AvailabilityZones, n.Zone)
	}
	for _, listener := range m.firstListeners() {
		l.State.ListenerDescriptions = append(l.State.ListenerDescriptions, v1types.ListenerDescription{Listener: new(Listener{ClassicListener: listener}.ForAWS())})
	}
	l.State.SecurityGroups = o.accessOf(l).groups
	return l, nil
}

// publishedScheme keeps a load balancer internal that vanished before Fairlead ever saw it.
func (m *Member) publishedScheme() elbtypes.LoadBalancerSchemeEnum {
	if slices.ContainsFunc(model.Published(m.Service), func(address string) bool { return strings.HasPrefix(address, "internal-") }) {
		return spec.Internal
	}
	return ""
}

// PlanCreation implements reconcile.Observation.
func (o *Observation) PlanCreation(p *plan.Plan) (plan.ID, model.Info, error) {
	l, err := o.draft()
	if err != nil {
		return 0, model.Info{}, err
	}
	a := o.accessOf(l)
	var made plan.ID
	if model.IsPlaceholder(a.frontend.ID) {
		made = l.CreateFrontend(p, a.frontend, true)
	}
	settings := []plan.Setting{
		{Name: "type", To: string(spec.KindClassic)}, {Name: "scheme", To: string(l.scheme())},
		{Name: "subnets", To: strings.Join(l.State.Subnets, ", ")}, {Name: "security groups", To: strings.Join(a.groups, ", ")},
	}
	for _, listener := range l.firstListeners() {
		settings = append(settings, plan.Setting{Name: fmt.Sprint("port ", listener.Port), To: listener.String()})
	}
	return p.Add(plan.Op{Action: plan.Add, Summary: "create load balancer " + l.Name(), Settings: settings, Quiet: true,
		Puts: []model.Part{a.sourcePart()}, Drops: a.frontend.Name, Request: CreateLoadBalancer{plan.Resource(l.ID), l.State, l.Tags}}, made), l.Info(), nil
}
