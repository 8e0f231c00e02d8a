package nlb

import (
	"cmp"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// The kinds of a load balancer's recorded parts. They are stored: never rename one.
const (
	PartTargetGroup = "TargetGroup"
	PartSubnet      = "Subnet"
	partLentGroup   = "LentTargetGroup"
	// partSource is the security group that the targets' rules name, if a flag chose it. It is also that part's name.
	partSource = "RuleSource"
)

// Observation is all that was read for one load balancer. It implements reconcile.Observation.
type Observation struct {
	plan.Input
	// Owner has the say on the whole load balancer, and Members on its listeners. An ordinary Service is both.
	Owner   *Member
	Members []*Member
	// LB is nil if there is no load balancer.
	LB         *LoadBalancer
	Attributes model.Read[spec.Attributes]
	// Reservation is read only if NeedsReservation.
	Reservation model.Read[Reservation]
	// Link is nil unless NeedsEndpointService.
	Link *Link
	forwarding
	// Refusal, if set, is why the observation itself has frozen the settings.
	Refusal error

	// Subnets are read only if NeedsSubnets.
	Subnets model.Read[[]resource.Subnet]
	// Leaving holds the removed subnets in which the load balancer may still have an interface.
	Leaving  sets.Set[string]
	Security model.Read[SecurityGroups]
	// AllGroups is read only for a removal.
	AllGroups model.Read[[]resource.SecurityGroup]

	// Backends has nil for a Service that does not exist. If one could not be read, the settings are frozen.
	Backends map[types.NamespacedName]*v1.Service
	// Forbidden says, by ARN, why a listener may not start to use a target group that was made elsewhere.
	Forbidden map[string]error
	Pods      map[model.PodSource]*model.Read[[]model.Endpoint]
	// PodGroups and nodeGroups are the targets' security groups.
	PodGroups  map[model.PodSource]model.Read[[]resource.SecurityGroup]
	NodeGroups map[*Member]model.Read[[]resource.SecurityGroup]
}

// forwarding is the listeners and the target groups.
type forwarding struct {
	Listeners []*Listener
	// ListenersRead is false if they were skipped or could not be read. The record then says which groups serve.
	ListenersRead bool
	// Groups are those behind a listener, the members' own that have none, and those that an action names, by ARN.
	Groups map[string]*TargetGroup
	// Unseen are recorded groups that may exist although AWS does not show them yet.
	Unseen []model.Part
	// ForwardingErr is why some of this is unknown, and SearchErr why a detached group may be missing.
	ForwardingErr, SearchErr error
}

// SecurityGroups are those of the load balancer itself.
type SecurityGroups struct {
	Attached []resource.SecurityGroup
	// Named are the IDs of the groups in the annotation.
	Named []string
	// Frontend is the load balancer's own group among the attached, and Detached one that it had before.
	Frontend, Detached resource.SecurityGroup
	// Given is the user's backend group. It is not read for a pass over the targets alone.
	Given resource.SecurityGroup
	// ByName holds the IDs of the frontend and the backend group, if they are known to exist.
	ByName map[string]string
}

type Listener struct {
	elbtypes.Listener
	// These are read only if the spec or the load balancer's tags call for them.
	Certificates model.Read[[]string]
	Attributes   model.Read[spec.Attributes]
	Tags         model.Read[resource.Tags]
}

// Forward is a listener's share of connections for one target group.
type Forward struct {
	ARN    string
	Weight int32
}

func (l *Listener) ARN() string   { return sdk.ToString(l.ListenerArn) }
func (l *Listener) Number() int32 { return sdk.ToInt32(l.Port) }

func (l *Listener) Forwards() (all []Forward) {
	for _, action := range l.DefaultActions {
		if action.TargetGroupArn != nil {
			all = append(all, Forward{*action.TargetGroupArn, 1})
		} else if action.ForwardConfig != nil {
			for _, tuple := range action.ForwardConfig.TargetGroups {
				all = append(all, Forward{sdk.ToString(tuple.TargetGroupArn), *cmp.Or(tuple.Weight, new(int32(1)))})
			}
		}
	}
	return all
}

// serving leaves out the groups that get no connections.
func (l *Listener) serving() []Forward {
	return slices.DeleteFunc(l.Forwards(), func(f Forward) bool { return f.Weight == 0 })
}

func (l *Listener) serves(arn string) bool {
	return slices.ContainsFunc(l.serving(), func(f Forward) bool { return f.ARN == arn })
}

func (l *Listener) LeadsTo(arn string) bool {
	return slices.ContainsFunc(l.Forwards(), func(f Forward) bool { return f.ARN == arn })
}

func (f *forwarding) listenerOn(port int32) *Listener {
	if i := slices.IndexFunc(f.Listeners, func(l *Listener) bool { return l.Number() == port }); i >= 0 {
		return f.Listeners[i]
	}
	return nil
}

// owns reports whether a listener leads to the members' target groups, and besides only to lent ones.
func (f *forwarding) owns(l *Listener) bool {
	forwards := slices.DeleteFunc(l.Forwards(), func(to Forward) bool { return f.Groups[to.ARN] != nil && f.Groups[to.ARN].Lent })
	return len(forwards) > 0 && !slices.ContainsFunc(forwards, func(to Forward) bool { return f.own(to.ARN) == nil })
}

// ownBehind returns the first of the members' groups behind a listener that they own.
func (f *forwarding) ownBehind(l *Listener) *TargetGroup {
	forwards := l.Forwards()
	return f.own(forwards[slices.IndexFunc(forwards, func(to Forward) bool { return f.own(to.ARN) != nil })].ARN)
}

// own returns nil for a target group that is someone else's.
func (f *forwarding) own(arn string) *TargetGroup {
	if group := f.Groups[arn]; group != nil && !group.Foreign {
		return group
	}
	return nil
}

func (f *forwarding) OwnGroups() (groups []*TargetGroup) {
	for _, arn := range slices.Sorted(maps.Keys(f.Groups)) {
		if group := f.own(arn); group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}

// PortOn returns the member that asks for a port, and how. For any other port it returns the owner, and false.
func (o *Observation) PortOn(number int32) (*Member, spec.Port, bool) {
	for _, m := range o.Members {
		if i := slices.IndexFunc(m.Spec.Ports, func(s spec.Port) bool { return s.Port.Port == number }); i >= 0 {
			return m, m.Spec.Ports[i], true
		}
	}
	return o.Owner, spec.Port{Port: v1.ServicePort{Port: number}}, false
}

// PortsOf returns the ports that a target group serves, or has served by its record.
func (o *Observation) PortsOf(group *TargetGroup) (ports []int32) {
	for _, l := range o.Listeners {
		if l.LeadsTo(group.ARN()) {
			ports = append(ports, l.Number())
		}
	}
	if port := o.Record.Parts.Get(group.Name()).Port; port != 0 && !slices.Contains(ports, port) {
		ports = append(ports, port)
	}
	return ports
}

// IsOwn takes any group behind a listener that a controller made as the members': they inherit from the owners before them.
func (o *Observation) IsOwn(group *TargetGroup) bool {
	state := o.Record.Parts.Get(group.Name()).State
	if slices.ContainsFunc(o.Listeners, func(l *Listener) bool { return l.LeadsTo(group.ARN()) }) {
		return group.Tags.Mark().By != resource.NoController || o.isNamedForMember(group)
	}
	return o.Owner.Holds(group.Tags) ||
		state == model.PartDraining || state == model.PartRemoving || state != "" && (!o.ListenersRead && o.LB != nil || o.Goal == plan.Serve)
}

// isNamedForMember tells a group whose tags were stripped.
func (o *Observation) isNamedForMember(group *TargetGroup) bool {
	return o.anyMember(func(m *Member) bool { return m.named(group) })
}

func (r *Member) named(group *TargetGroup) bool {
	return slices.ContainsFunc(append(r.backends(), spec.Backend{}), func(b spec.Backend) bool { return group.Name() == r.targetGroupName(group, b.Service) })
}

// NeedsSearch reports whether a target group could exist that neither a listener nor the record leads to.
func (o *Observation) NeedsSearch() bool {
	parts := o.Record.Parts.OfKind(PartTargetGroup)
	lacksListener := slices.ContainsFunc(o.Members, func(m *Member) bool {
		return slices.ContainsFunc(m.Spec.Ports, func(s spec.Port) bool { return o.listenerOn(s.Port.Port) == nil })
	})
	return o.Goal != plan.Serve || o.Record.Phase == model.TakingOver || slices.ContainsFunc(parts, func(p model.Part) bool { return p.ID == "" }) ||
		o.LB != nil && len(parts) == 0 && lacksListener
}

// NeedsAttributes saves the read for a group of CPA's that stays, and whose attributes no member sets.
func (o *Observation) NeedsAttributes(group *TargetGroup) bool {
	ports := o.PortsOf(group)
	return len(ports) == 0 || slices.ContainsFunc(ports, func(number int32) bool {
		m, port, wanted := o.PortOn(number)
		return !wanted || len(port.Backends)+len(group.wantedAttributes(port)) > 0 || !group.canBe(m.NewTargetGroup(port))
	})
}
