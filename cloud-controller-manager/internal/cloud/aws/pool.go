package aws

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// targetsPerCall stays well below the size at which these calls start to fail.
const targetsPerCall = 200

// lbcExclusions are labels by which LBC leaves a node out, besides the standard one.
var lbcExclusions = []string{"node-role.kubernetes.io/master", "alpha.service-controller.kubernetes.io/exclude-balancer"}

// selects reports whether the Service wants the node as a target.
func (r *request) selects(node machines.Member) bool {
	for key, wanted := range r.spec.targets.nodeLabels {
		if value, ok := node.Node.Labels[key]; !ok || wanted != "" && value != wanted {
			return false
		}
	}
	return r.spec.defaults != lbc || !r.Excludes(node)
}

// Excludes reports whether LBC would leave the node out.
func (*account) Excludes(node machines.Member) bool {
	return slices.ContainsFunc(lbcExclusions, func(key string) bool { _, ok := node.Node.Labels[key]; return ok }) ||
		slices.ContainsFunc(node.Node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == "karpenter.sh/disrupted" })
}

func (p *planner) poolOf(r *route) (targets.Pool, bool) {
	// Creating a group that exists returns it, targets and all. Only a Service's
	// first load balancer can have none yet.
	empty := r.group.arn() == "" && p.pristine && len(p.service.Status.LoadBalancer.Ingress) == 0
	pool := targets.Pool{
		Name:     r.group.label(),
		Registry: &registry{account: p.account, via: p.client, group: r.group, empty: empty},
	}
	if p.spec.targets.shared {
		// A planned group has no ARN yet, and only this Service can share this one by name.
		pool.SharedAs = r.group.name()
	}
	if r.group.TargetType == ipTarget {
		pool.Pods = new(p.podSource(r))
		return pool, true
	}
	pool.Nodes = func(node machines.Member) (targets.Target, bool) {
		return targets.Target{ID: node.MachineID, Port: int(sdk.ToInt32(r.group.Port))}, p.selects(node)
	}
	return pool, !p.spec.targets.unknown
}

func (r *request) podSource(route *route) endpoints.Source {
	source := endpoints.Source{Service: cache.MetaObjectToName(r.service), PortName: route.port.port.Name, Family: v1.IPv4Protocol}
	if route.group.family() == elbtypes.TargetGroupIpAddressTypeEnumIpv6 {
		source.Family = v1.IPv6Protocol
	}
	return source
}

// registry implements targets.Registry over a target group.
type registry struct {
	*account
	// via has the credentials for the group, which may be in another account.
	via   *client
	group *targetGroup
	// empty is set for a group that is certain to be new.
	empty bool
	// zones holds the zone under which each address was found registered.
	zones map[targets.Target]*string
}

// Registered leaves out draining targets, which are on their way out unless registered again.
func (r *registry) Registered(ctx context.Context) (map[targets.Target]bool, error) {
	registered := map[targets.Target]bool{}
	if r.zones = map[targets.Target]*string{}; r.empty || r.group.arn() == "" {
		return registered, nil
	}
	return registered, r.onceVisible(ctx, func() error {
		out, err := call(ctx, r.via, r.via.elb.DescribeTargetHealth, &elb.DescribeTargetHealthInput{TargetGroupArn: r.group.TargetGroupArn})
		if err != nil {
			return err
		}
		for _, d := range out.TargetHealthDescriptions {
			state := cmp.Or(d.TargetHealth, &elbtypes.TargetHealth{}).State
			if state == elbtypes.TargetHealthStateEnumDraining || state == elbtypes.TargetHealthStateEnumUnhealthyDraining {
				continue
			}
			target := targets.Target{ID: sdk.ToString(d.Target.Id), Port: int(sdk.ToInt32(d.Target.Port))}
			if address, err := netip.ParseAddr(target.ID); err == nil {
				target.ID = address.String()
				r.zones[target] = d.Target.AvailabilityZone
			}
			// "Unavailable" means that health checks are off, so none will ever pass.
			registered[target] = state == elbtypes.TargetHealthStateEnumHealthy || state == elbtypes.TargetHealthStateEnumUnavailable
		}
		return nil
	}, r.group.arn())
}

func (r *registry) Register(ctx context.Context, batch []targets.Target) error {
	return r.inChunks(ctx, batch, func(chunk []elbtypes.TargetDescription) error {
		return write(ctx, r.via, r.via.elb.RegisterTargets, &elb.RegisterTargetsInput{TargetGroupArn: r.group.TargetGroupArn, Targets: chunk})
	})
}

func (r *registry) Deregister(ctx context.Context, batch []targets.Target) error {
	return r.inChunks(ctx, batch, func(chunk []elbtypes.TargetDescription) error {
		return write(ctx, r.via, r.via.elb.DeregisterTargets, &elb.DeregisterTargetsInput{TargetGroupArn: r.group.TargetGroupArn, Targets: chunk})
	})
}

func (r *registry) inChunks(ctx context.Context, batch []targets.Target, send func([]elbtypes.TargetDescription) error) error {
	var ranges []netip.Prefix
	if r.group.TargetType == ipTarget {
		var err error
		if ranges, err = r.rangesOfAny(ctx, sdk.ToString(r.group.VpcId)); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(batch, targetsPerCall) {
		descriptions := make([]elbtypes.TargetDescription, len(chunk))
		for i, target := range chunk {
			descriptions[i] = elbtypes.TargetDescription{Id: &target.ID, Port: new(int32(target.Port)), AvailabilityZone: r.zoneOf(target, ranges)}
		}
		if err := r.onceVisible(ctx, func() error { return send(descriptions) }, r.group.arn()); err != nil {
			return err
		}
	}
	return nil
}

// zoneOf is nil inside the group's VPC, where AWS knows the zone and refuses "all".
func (r *registry) zoneOf(target targets.Target, ranges []netip.Prefix) *string {
	address, err := netip.ParseAddr(target.ID)
	if err != nil || slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
		return nil
	}
	return cmp.Or(r.zones[target], new("all"))
}
