package nlb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Member is a Service that uses a Network Load Balancer.
type Member struct {
	balancer.Member
	settings *spec.Settings
	// reader has the annotations that are in force.
	reader *annotations.Reader
	// NameTaken is set once a search has found the Service's default name on the load balancer of a group that it founded.
	NameTaken bool
}

// Terms implements reconcile.Spec.
func (r *Member) Terms(has model.Immutable) model.Terms {
	return r.Spec.Terms(r.Service, spec.KindNLB, has)
}

// newName is that of a load balancer that is yet to be made.
func (r *Member) newName() string {
	if r.NameTaken {
		return cmp.Or(r.Spec.Name, resource.NamePrefix(r.Service)+resource.Digest(r.ClusterID, string(r.Service.UID), "/again"))
	}
	return cmp.Or(r.Spec.Name, model.DefaultName(r.Service))
}

func (r *Member) IsNamed(state elbtypes.LoadBalancer) bool {
	name := sdk.ToString(state.LoadBalancerName)
	return name == model.DefaultName(r.Service) || strings.EqualFold(name, r.Spec.Name)
}

// Pool returns the rule by which nodes fill a target group. One of pods gets them separately.
func (r *Member) Pool(group *TargetGroup) targets.Pool {
	pool := targets.Pool{Name: group.Label(), Owner: r.Service.UID, Observed: group.Targets}
	if r.Spec.Targets.Shared {
		// A planned group has no ARN yet, and only this Service can share this one by name.
		pool.SharedAs = group.Name()
	}
	if !group.OfPods() {
		pool.Nodes = func(node model.Node) (model.Target, bool) {
			return model.Target{ID: node.MachineID, Port: int(sdk.ToInt32(group.Port))}, r.Selects(node)
		}
	}
	return pool
}

func (r *Member) PodSource(port spec.Port, group *TargetGroup) model.PodSource {
	source := model.PodSourceOf(cmp.Or(port.Of, r.Service), port.Port.Name, group.Family() == spec.IPv6Targets)
	source.ServerIDs = spec.ServerIDsFor(group.Protocol)
	return source
}

// ParseMember reports what is wrong with the Service to the reader.
func ParseMember(c *resource.Cluster, service *v1.Service, reader *annotations.Reader, settings *spec.Settings) *Member {
	m := &Member{Member: balancer.Member{Cluster: c, Service: service}, settings: settings, reader: reader}
	m.Spec = m.parseAs(m.likelyTargetType(), reader)
	return m
}

// LoadBalancer implements reconcile.LoadBalancer. Its member is the owner.
type LoadBalancer struct {
	*Member
	// ARN is a placeholder if the plan creates it.
	ARN string
	// State and tags may be shared with other passes: never change what they point to.
	State    elbtypes.LoadBalancer
	Tags     resource.Tags
	Searched bool
	// SubnetsIgnored is set if CPA left it outside the subnets that the Service now names.
	SubnetsIgnored bool
}

func (l *LoadBalancer) exists() bool { return !model.IsPlaceholder(l.ARN) }

func (l *LoadBalancer) Name() string { return sdk.ToString(l.State.LoadBalancerName) }

func (l *LoadBalancer) Info() model.Info {
	hostname := strings.ToLower(sdk.ToString(l.State.DNSName))
	info := model.Info{
		ID: l.ARN, Name: l.Name(), State: StateOf(l.State), CreatedAt: sdk.ToTime(l.State.CreatedTime),
		Addresses: []string{hostname}, Reserved: l.fixedAddresses(), IgnoredKeys: l.ignoredKeys(),
		Immutable: model.Immutable{Type: string(l.State.Type), Exposure: string(l.State.Scheme)},
	}
	if hostname != "" {
		info.Ingress = []v1.LoadBalancerIngress{{Hostname: hostname}}
	}
	return info
}

// StateOf returns the load balancer's stage of life.
func StateOf(lb elbtypes.LoadBalancer) model.State {
	switch cmp.Or(lb.State, &elbtypes.LoadBalancerState{}).Code {
	case elbtypes.LoadBalancerStateEnumProvisioning:
		return model.StateProvisioning
	case elbtypes.LoadBalancerStateEnumFailed:
		return model.StateFailed
	default:
		return model.StateActive
	}
}

// ignoredKeys lists the annotations that would change the load balancer now only
// because its maker did not act on them.
func (l *LoadBalancer) ignoredKeys() []string {
	reader := annotations.NewReader(l.Service.Annotations)
	var keys []string
	ignore := func(key annotations.Named, ignored bool) {
		if ignored {
			keys = append(keys, key.Name())
		}
	}
	older := spec.InternalScheme(spec.KeyInternal.Get(reader), l.Spec.Defaults)
	switch l.Tags.Mark().By {
	case resource.LBC:
		ignore(spec.KeyInternal, reader.Has(spec.KeyScheme) && older != l.State.Scheme)
	case resource.CPA:
		for _, key := range slices.Concat(spec.IgnoredByCPA, spec.FamiliesIgnoredByCPA(reader)) {
			ignore(key, true)
		}
		ignore(spec.KeyScheme, spec.KeyScheme.Get(reader) != l.State.Scheme)
		ignore(spec.KeyInternal, older != l.State.Scheme)
		ignore(spec.KeyName, true)
		ignore(spec.KeySubnets, l.SubnetsIgnored)
		ignore(spec.KeyTags, len(resource.Lacking(l.Tags, resource.Tags(spec.KeyTags.Get(reader)))) > 0)
		ignore(spec.KeyGroups, len(l.State.SecurityGroups) == 0)
		ignore(spec.KeyEIPs, l.State.Scheme == spec.Internal)
		ignore(spec.KeyPrivateIPs, l.State.Scheme == spec.InternetFacing)
	}
	slices.Sort(keys)
	return keys
}

func (l *LoadBalancer) Mismatch() error {
	hasGroups := len(l.State.SecurityGroups) > 0
	switch s := l.Spec; {
	case l.State.Type != elbtypes.LoadBalancerTypeEnumNetwork:
		return model.Refuse(model.InvalidConfiguration, "load balancer %s is of type %s, not network", l.Name(), l.State.Type)
	case sdk.ToString(l.State.VpcId) != l.VPC:
		return model.Refuse(model.InvalidConfiguration, "load balancer %s is in %s, but the cluster is in %s", l.Name(), sdk.ToString(l.State.VpcId), l.VPC)
	case s.Kind == spec.KindClassic:
		return s.Replacing(fmt.Errorf("%s asks for a Classic load balancer, but the Service has a Network Load Balancer", spec.KeyType.Name()))
	case s.Scheme != "" && s.Scheme != l.State.Scheme:
		return s.Replacing(fmt.Errorf("the Service asks for the scheme %s, but the load balancer is %s", s.Scheme, l.State.Scheme))
	case len(s.Access.Groups) > 0 && !hasGroups:
		return fmt.Errorf("%s is set, but the load balancer was created without security groups", spec.KeyGroups.Name())
	case s.UsesQUIC() && hasGroups:
		return fmt.Errorf("%s is set, but AWS allows no QUIC listener on a load balancer that was created without %s", spec.QUICPorts, spec.KeyNoGroup.Name())
	case s.Access.NoGroup && hasGroups:
		return fmt.Errorf("%s is set, but the load balancer was created with security groups", spec.KeyNoGroup.Name())
	default:
		return nil
	}
}

// IsIn reports whether the load balancer is in exactly these subnets.
func (l *LoadBalancer) IsIn(subnets []resource.Subnet) bool {
	return len(subnets) == len(l.State.AvailabilityZones) && !slices.ContainsFunc(subnets, func(n resource.Subnet) bool { return !l.uses(n) })
}

func (l *LoadBalancer) uses(n resource.Subnet) bool {
	return slices.ContainsFunc(l.State.AvailabilityZones, func(zone elbtypes.AvailabilityZone) bool { return sdk.ToString(zone.SubnetId) == n.ID })
}

func (l *LoadBalancer) covers(zoneName string) bool {
	return slices.ContainsFunc(l.State.AvailabilityZones, func(zone elbtypes.AvailabilityZone) bool { return sdk.ToString(zone.ZoneName) == zoneName })
}

func (l *LoadBalancer) OriginFor(service *v1.Service) model.Origin {
	m := l.Tags.Mark()
	switch origin := balancer.OriginFor(service, l.Name(), l.Tags); {
	case origin != "", m.By == resource.Fairlead:
		return origin
	case l.HasLBCNameOf(service):
		return model.Created
	case m.By == resource.LBC && m.Service == balancer.ServiceName(service) && l.IsOurCluster(m) && !sdk.ToTime(l.State.CreatedTime).Before(service.CreationTimestamp.Time):
		// A custom name holds no UID. Its age shows that it is not an earlier Service's.
		return model.Created
	default:
		return ""
	}
}

func (l *LoadBalancer) HasLBCNameOf(service *v1.Service) bool {
	return l.Name() == resource.NamePrefix(service)+resource.Digest(l.Tags[resource.LBCClusterTag], string(service.UID), string(l.State.Scheme))
}

func (l *LoadBalancer) SubnetIDs() []string {
	var ids []string
	for _, zone := range l.State.AvailabilityZones {
		ids = append(ids, sdk.ToString(zone.SubnetId))
	}
	return ids
}

func (l *LoadBalancer) fixedAddresses() []string {
	var fixed []string
	for _, zone := range l.State.AvailabilityZones {
		for _, address := range zone.LoadBalancerAddresses {
			fixed = append(fixed, sdk.ToString(address.AllocationId), sdk.ToString(address.PrivateIPv4Address))
			if ipv6, err := netip.ParseAddr(sdk.ToString(address.IPv6Address)); err == nil {
				fixed = append(fixed, ipv6.String())
			}
		}
		fixed = append(fixed, zone.SourceNatIpv6Prefixes...)
	}
	return slices.DeleteFunc(fixed, func(address string) bool { return address == "" })
}

func (l *LoadBalancer) hasElasticIPs() bool {
	return slices.ContainsFunc(l.fixedAddresses(), func(id string) bool { return strings.HasPrefix(id, "eipalloc-") })
}
