package nlb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// planner builds one plan from an observation. What depends on a failed read is left
// as it is, and the rest is planned all the same.
type planner struct {
	*Observation
	*LoadBalancer
	plan  *plan.Plan
	pools targets.Planner
	// access is nil if the security groups could not be read.
	access *attachment
	// retiring are the operations that end the use of an old path. Its rules stay until then.
	retiring      []plan.ID
	lastProbePort int32
	// wanted holds each member's certificates, the default first. closed are the TLS ports that have none.
	wanted map[*Member][]wantedCertificate
	closed []int32
}

// Plan implements reconcile.Observation.
func (o *Observation) Plan(to *plan.Plan) {
	p := &planner{Observation: o, LoadBalancer: o.LB, plan: to, pools: targets.Planner{Plan: to, Nodes: o.Nodes, TakingOver: o.Record.Phase == model.TakingOver}}
	if o.Goal != plan.Serve {
		p.planRemoval()
		return
	}
	p.failed(o.Refusal)
	security := o.Security
	if o.LB == nil {
		p.LoadBalancer, _, security.Value, _ = o.draft() // PlanCreation has reported any error.
	}

	if !p.Frozen && !p.TargetsOnly {
		p.planTags()
		p.planAttributes()
		p.planCapacity()
	}
	before, after := p.placed(), p.placed()
	if !p.Frozen {
		after = p.planPlacement()
	}
	p.recordTargetTypes()
	routes := p.planRoutes()
	if p.plan.Fail(plan.Firewall, security.Err) == 0 {
		p.access = p.planAttachment(security.Value)
	}

	needs := p.needs(routes, before.with(after))
	declared := p.plan.Declare(needs)
	p.planGroupSwap(needs)
	p.recordSource()
	p.planListeners(routes)
	p.noteOffers()
	p.noteForwardings(routes)
	if len(p.retiring) > 0 {
		p.plan.KeepPreviousUntil(declared, p.needs(slices.DeleteFunc(routes, func(r *route) bool { return r.old }), after), p.retiring...)
	}
	p.planDetachment(security.Value)
	p.planEndpointService(after, declared)
}

// created reports whether the load balancer was made for the Service. Only then
// does the absence of an annotation reset a setting.
func (p *planner) created() bool { return p.Record.Origin == model.Created }

func (p *planner) caveat(format string, args ...any) { p.plan.Warn(model.Caveat, format, args...) }

// failed records err, if any, and reports whether there was one.
func (p *planner) failed(err error) bool { return p.plan.Fail(plan.LoadBalancer, err) != 0 }

func (p *planner) planAttributes() {
	if name := p.Spec.Name; name != "" && name != p.Name() {
		p.plan.Warn(model.AnnotationIgnored, "%s has no effect: AWS cannot rename load balancer %s. Traffic is not affected; remove the annotation, or give it that name", spec.KeyName.Name(), p.Name())
	}
	if p.created() && p.Spec.Scheme == "" && p.Spec.Defaults == resource.CPA && p.Spec.SchemeAtCreation() != spec.Internal && p.State.Scheme == spec.Internal {
		p.caveat("the load balancer stays internal although the Service no longer says so: its scheme is fixed at creation. Clients on the internet cannot reach it; undo the edit, or set the scheme internet-facing and allow a replacement")
	}
	if op, differs := attributeChange("the load balancer", p.ARN, p.Attributes, p.WantedAttributes(p.LoadBalancer)); differs {
		p.plan.Add(op)
	}
}

// WantedAttributes does not depend on which member leads: they differ only in leaving a default unstated.
func (o *Observation) WantedAttributes(l *LoadBalancer) spec.Attributes {
	wanted := spec.Attributes{}
	if o.Record.Origin == model.Created && l.exists() && !o.anyMember(func(m *Member) bool { return m.Spec.Defaults != resource.CPA }) {
		wanted = spec.Attributes{spec.AttributeCrossZone: "false", spec.AttributeAccessLog: "false"}
	}
	for _, m := range o.Members {
		maps.Copy(wanted, m.Spec.Attributes)
	}
	maps.Copy(wanted, l.Spec.Attributes)
	return wanted
}

// attributeChange sends the attributes that differ, if any do.
func attributeChange(noun, arn string, read model.Read[spec.Attributes], wanted spec.Attributes) (_ plan.Op, differs bool) {
	if read.Err != nil {
		return plan.Op{Err: read.Err}, len(wanted) > 0
	}
	actual, changed := read.Value, resource.Lacking(read.Value, wanted)
	// An attribute that is off or empty may be left out of a reply.
	maps.DeleteFunc(changed, func(key, value string) bool {
		_, reported := actual[key]
		return !reported && len(actual) > 0 && (value == "" || value == "false")
	})
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, changed[key]))
	}
	return plan.Op{Summary: "set " + strings.Join(pairs, ", ") + " on " + noun, Title: "set attributes of " + noun,
		Settings: balancer.SettingsFrom(actual, changed), Request: SetAttributes{plan.Resource(arn), changed}}, len(changed) > 0
}

func (o *Observation) usesQUIC() bool {
	return o.anyMember(func(m *Member) bool { return m.Spec.UsesQUIC() })
}

// draft returns the load balancer that PlanCreation would make, its subnets, and its security groups.
func (o *Observation) draft() (_ *LoadBalancer, subnets []resource.Subnet, security SecurityGroups, err error) {
	m := o.Owner
	scheme, placement := cmp.Or(m.Spec.Scheme, elbtypes.LoadBalancerSchemeEnum(o.Record.Immutable.Exposure), m.Spec.SchemeAtCreation()), m.Spec.Placement
	if len(placement.EIPs) > 0 && scheme == spec.Internal || len(placement.PrivateIPs) > 0 && scheme == spec.InternetFacing {
		return nil, nil, security, model.Refuse(model.InvalidConfiguration, "the fixed addresses do not suit an %s load balancer; set %s", scheme, spec.KeyScheme.Name())
	}
	if o.usesQUIC() && !m.Spec.Access.NoGroup {
		return nil, nil, security, model.Refuse(model.InvalidConfiguration, `AWS allows no QUIC listener on a load balancer that has security groups; set %s: "true"`, spec.KeyNoGroup.Name())
	}
	if subnets, err = m.WantedSubnets(o.Subnets, scheme); err != nil {
		return nil, nil, security, err
	}
	l := &LoadBalancer{Member: m, ARN: model.Placeholder(balancer.ServiceName(m.Service)), Tags: m.NewLoadBalancerTags(o.Record)}
	l.State = elbtypes.LoadBalancer{
		LoadBalancerName: new(m.newName()), Type: elbtypes.LoadBalancerTypeEnumNetwork, Scheme: scheme, VpcId: &m.VPC,
		IpAddressType: cmp.Or(placement.AddressType, elbtypes.IpAddressTypeIpv4), EnablePrefixForIpv6SourceNat: placement.SourceNAT,
	}
	for _, n := range subnets {
		l.State.AvailabilityZones = append(l.State.AvailabilityZones, elbtypes.AvailabilityZone{SubnetId: &n.ID, ZoneName: &n.Zone})
	}

	security = o.Security.Value
	for _, id := range security.Named {
		security.Attached = append(security.Attached, resource.SecurityGroup{ID: id})
	}
	if access := m.Spec.Access; !access.NoGroup {
		if len(access.Groups) == 0 {
			security.Frontend = security.planned(m.NewFrontend(m.FrontendName()))
			security.Attached = append(security.Attached, security.Frontend)
		}
		switch given := m.settings.GivenBackend(); {
		case len(access.Groups) > 0 && access.LeaveTargets, m.settings.NoBackendGroup, slices.Contains(security.Named, given):
		case given != "":
			security.Attached = append(security.Attached, resource.SecurityGroup{ID: given})
		default:
			security.Attached = append(security.Attached, security.planned(m.BackendGroup()))
		}
	}
	l.State.SecurityGroups = resource.IDsOf(security.Attached)
	return l, subnets, security, o.Security.Err
}

// PlanCreation implements reconcile.Observation.
func (o *Observation) PlanCreation(p *plan.Plan) (plan.ID, model.Info, error) {
	l, subnets, security, err := o.draft()
	if err = cmp.Or(o.Refusal, err); err != nil {
		return 0, model.Info{}, err
	}
	mappings, err := subnetMappings(l.Spec.Placement, subnets)
	if err != nil {
		return 0, model.Info{}, err
	}
	// The load balancer needs only one of its groups, since the rest can be added later.
	for _, group := range security.Attached {
		l.planGroupCreation(p, group, true)
	}

	var places, fixed []string
	for _, n := range subnets {
		places = append(places, n.ID+" ("+n.Zone+")")
	}
	for _, mapping := range mappings {
		for _, address := range []*string{mapping.AllocationId, mapping.PrivateIPv4Address, mapping.IPv6Address} {
			if address != nil {
				fixed = append(fixed, *address)
			}
		}
	}
	settings := balancer.Moved(
		plan.Setting{Name: "type", To: string(l.State.Type)}, plan.Setting{Name: "scheme", To: string(l.State.Scheme)},
		plan.Setting{Name: "address type", To: string(l.State.IpAddressType)}, plan.Setting{Name: "subnets", To: strings.Join(places, ", ")},
		plan.Setting{Name: "fixed addresses", To: strings.Join(fixed, ", ")}, plan.Setting{Name: "security groups", To: strings.Join(l.State.SecurityGroups, ", ")},
	)
	return p.Add(plan.Op{Action: plan.Add, Summary: "create load balancer " + l.Name(), Settings: settings, Quiet: true, Drops: l.FrontendName(),
		Request: CreateLoadBalancer{plan.Resource(l.ARN), l.State, mappings, l.Tags}}), l.Info(), nil
}
