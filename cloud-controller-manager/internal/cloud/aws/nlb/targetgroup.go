package nlb

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// TargetGroup is one that exists or, with a placeholder for its ARN, one that is planned.
type TargetGroup struct {
	elbtypes.TargetGroup
	Tags resource.Tags
	// Foreign is set if it is someone else's, and Lent if that is because an action names or named it.
	Foreign, Lent bool
	// Attributes are read only if the spec has some to set, or the group is being replaced.
	Attributes model.Read[spec.Attributes]
	Targets    targets.Observed
}

func (g *TargetGroup) exists() bool { return !model.IsPlaceholder(g.ARN()) }
func (g *TargetGroup) OfPods() bool { return g.TargetType == spec.IPTarget }

func (g *TargetGroup) ARN() string { return sdk.ToString(g.TargetGroupArn) }

func (g *TargetGroup) Name() string { return sdk.ToString(g.TargetGroupName) }

func (g *TargetGroup) Label() string { return "target group " + g.Name() }

func (g *TargetGroup) Family() elbtypes.TargetGroupIpAddressTypeEnum {
	return cmp.Or(g.IpAddressType, elbtypes.TargetGroupIpAddressTypeEnumIpv4)
}

// canBe compares what is fixed at creation. Pods are registered with ports of their own.
func (g *TargetGroup) canBe(wanted *TargetGroup) bool {
	return g.Protocol == wanted.Protocol && g.TargetType == wanted.TargetType && g.Family() == wanted.Family() &&
		(g.TargetType == spec.IPTarget || sdk.ToInt32(g.Port) == sdk.ToInt32(wanted.Port))
}

func (g *TargetGroup) hasNodePortOf(port spec.Port) bool {
	return !g.OfPods() && sdk.ToInt32(g.Port) == port.Port.NodePort
}

func (r *Member) NewTargetGroup(port spec.Port) *TargetGroup {
	group := &TargetGroup{TargetGroup: elbtypes.TargetGroup{
		Protocol: port.Backend, Port: &port.Port.NodePort, TargetType: r.Spec.Targets.Kind, IpAddressType: r.Spec.Targets.Family, VpcId: &r.VPC,
	}}
	if group.TargetType == spec.IPTarget {
		group.Port = &port.Port.Port
	}
	group.TargetGroupName = new(r.targetGroupName(group, cmp.Or(port.Of, &v1.Service{}).Name))
	group.TargetGroupArn = new(model.Placeholder(group.Name()))
	return group
}

// targetGroupName is the same each time, which makes a repeated create harmless. backend is empty for the member's own group.
func (r *Member) targetGroupName(g *TargetGroup, backend string) string {
	if r.OfStandIn() {
		backend += "/" + r.name()
	}
	return resource.NamePrefix(r.Holder()) + resource.Digest(r.ClusterID, string(r.Service.UID), fmt.Sprint("/", sdk.ToInt32(g.Port), "/", g.Protocol, "/", g.TargetType, "/", g.Family()), backend)
}

func (g *TargetGroup) check() spec.HealthCheck {
	check := spec.HealthCheck{
		Protocol: g.HealthCheckProtocol, Port: cmp.Or(sdk.ToString(g.HealthCheckPort), spec.TrafficPort),
		Interval: sdk.ToInt32(g.HealthCheckIntervalSeconds), Timeout: sdk.ToInt32(g.HealthCheckTimeoutSeconds),
		Healthy: sdk.ToInt32(g.HealthyThresholdCount), Unhealthy: sdk.ToInt32(g.UnhealthyThresholdCount),
	}
	if check.Protocol != spec.TCP {
		if check.Path = sdk.ToString(g.HealthCheckPath); g.Matcher != nil {
			check.Codes = sdk.ToString(g.Matcher.HttpCode)
		}
	}
	return check
}

const defaultDrainSeconds = 300

// drainSeconds is how long connections get to end. A group without targets has none.
func (g *TargetGroup) drainSeconds() int {
	if g.Targets.Registered.Err == nil && len(g.Targets.Registered.Value) == 0 {
		return 0
	}
	if seconds, err := strconv.Atoi(g.Attributes.Value[spec.AttributeDrain]); err == nil {
		return seconds
	}
	return defaultDrainSeconds
}

func (g *TargetGroup) part(port int32, state model.PartState, seconds int) model.Part {
	part := model.Part{Kind: PartTargetGroup, Name: g.Name(), ID: g.ARN(), Port: port, State: state, Seconds: seconds}
	if g.Lent {
		part.Kind = partLentGroup
	}
	return part
}

// wantedAttributes turns PROXY protocol off unless it is asked for. CPA cannot turn that on, so its users did it by hand.
func (g *TargetGroup) wantedAttributes(port spec.Port) spec.Attributes {
	wanted := spec.Attributes{}
	if g.exists() && g.Tags.Maker() != resource.CPA {
		wanted[spec.AttributeProxy] = "false"
	}
	maps.Copy(wanted, port.GroupAttributes)
	return wanted
}

// planTargetGroup makes the route's group, or claims one that came with the load balancer.
func (p *planner) planTargetGroup(r *route) (created plan.ID) {
	group, check := r.group, r.port.Check
	use := r.memberTags()
	if r.backend != "" {
		use = use.With(resource.Tags{resource.TagBackend: r.backend})
	}
	// LBC would replace a group that it does not know, and move the listener before the new one has targets.
	forLBC := p.Tags.OfLBCTargetGroup(balancer.ServiceName(r.service()), r.port.Port.Port)
	if r.OfStandIn() {
		forLBC = nil
	}
	if group.exists() {
		switch maker := group.Tags.Mark().By; {
		case r.Holds(group.Tags) && maker == resource.Fairlead:
			r.RetagListed(p.plan, group.Label(), group.ARN(), group.Tags, forLBC.With(use), []string{resource.TagBackend, resource.TagMember})
		case r.Holds(group.Tags), maker == resource.LBC && p.HasLBCNameOf(r.Service) && p.Tags.Mark().By == resource.LBC:
			r.RetagListed(p.plan, group.Label(), group.ARN(), group.Tags, nil, nil)
		default:
			r.RetagListed(p.plan, group.Label(), group.ARN(), group.Tags, r.CommonTags().With(r.OwnerTags()).With(use).With(r.MakersTags(group.Tags, p.Input)), group.Tags.OwnersKeys())
		}
		return 0
	}

	reach := fmt.Sprintf("instances, on %s:%d", group.Protocol, sdk.ToInt32(group.Port))
	if group.OfPods() {
		reach = fmt.Sprintf("pods, on %s", group.Protocol)
	}
	if r.backend != "" {
		reach += ", for Service " + r.backend
	}
	// AWS's own timeouts, which must not exceed the interval.
	const tcpTimeout, httpTimeout = 10, 6
	if check.Timeout == 0 && check.Interval < tcpTimeout {
		check.Timeout = min(check.Interval, httpTimeout)
	}
	part := group.part(r.number(), model.PartPlanned, int(resource.SlowVisibilityTime.Seconds()))
	created = p.plan.Add(plan.Op{
		Action: plan.Add, Summary: "create " + group.Label(), DerivedName: group.Name(),
		Settings: []plan.Setting{{Name: "targets", To: reach}, {Name: "health check", To: check.String()}},
		Request:  CreateTargetGroup{plan.Resource(group.ARN()), group.TargetGroup, check, r.CreationTags().With(forLBC).With(use)}, Puts: []model.Part{part},
	})
	part.ID, part.Since, part.Seconds = "", p.Now, int(resource.VisibilityTime.Seconds())
	p.plan.Parts.Put(part)
	return created
}

// planGroupSettings returns the operation that gives the group its attributes. A change
// that sends packets another way waits until the targets admit those.
func (p *planner) planGroupSettings(r *route, after ...plan.ID) plan.ID {
	group, actual, wanted := r.group, r.group.check(), r.port.Check
	if wanted.Timeout == 0 {
		wanted.Timeout = min(actual.Timeout, wanted.Interval)
	}
	if group.exists() && wanted != actual {
		p.redirect(r, wanted.Port != actual.Port, plan.Op{
			Summary: fmt.Sprintf("change the health check of %s from %s to %s", group.Label(), actual, wanted),
			Title:   "change " + group.Label(), Settings: []plan.Setting{{Name: "health check", From: actual.String(), To: wanted.String()}},
			Request: SetHealthCheck{plan.Resource(group.ARN()), wanted},
		})
	}
	op, differs := attributeChange(group.Label(), group.ARN(), group.Attributes, group.wantedAttributes(r.port))
	if !differs {
		return 0
	}
	return p.redirect(r, r.changesClientAddress(), op, after...)
}

func (p *planner) redirect(r *route, movesPackets bool, op plan.Op, after ...plan.ID) plan.ID {
	if after = append(after, r.created); !movesPackets {
		return p.plan.Add(op, after...)
	}
	p.retiring = append(p.retiring, p.plan.Add(op, append(after, p.admitted(r))...))
	return p.retiring[len(p.retiring)-1]
}

// planRemovalOf deletes a group that the given operations detach.
func (p *planner) planRemovalOf(group *TargetGroup, wait *plan.Wait, detached ...plan.ID) plan.ID {
	if group.OfPods() {
		detached = append(detached, p.releaseGates(group, detached...))
	}
	op := plan.Op{Action: plan.Remove, Summary: "delete " + group.Label(), Drops: group.Name(), Wait: wait,
		Request: DeleteTargetGroup{plan.Resource(group.ARN()), len(group.LoadBalancerArns) > 0}}
	if wait != nil {
		op.Subject = plan.Targets
	}
	return p.plan.Add(op, detached...)
}

// releaseGates is for the Service whose pods are in the group.
func (p *planner) releaseGates(group *TargetGroup, after ...plan.ID) plan.ID {
	namespace, user, known := strings.Cut(p.userOf(group), "/")
	if !known {
		return 0
	}
	name, _, _ := strings.Cut(group.Tags.Backend(0), ":")
	if !p.Holds(group.Tags) && group.Tags[resource.TagBackend] == "" {
		name = "" // LBC's tag may name an earlier owner.
	}
	return p.plan.Add(targets.ReleaseGates(types.NamespacedName{Namespace: namespace, Name: cmp.Or(name, user)}), after...)
}

// markForRemoval is for a group that is about to lose its listener, after which only our tags and its record tell it from a stranger's.
func (p *planner) markForRemoval(group *TargetGroup) plan.ID {
	if p.Holds(group.Tags) {
		return 0
	}
	tags := p.OwnerTags()
	if user := p.userOf(group); p.OfStandIn() && user != "" {
		tags[resource.TagMember] = user
	}
	return balancer.Retag(p.plan, group.Label(), group.ARN(), group.Tags, tags, nil)
}
