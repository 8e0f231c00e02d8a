package aws

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/securitygroup"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// Inventory ignores its argument, which is the ID that Profile gave.
func (a *account) Inventory(string) orphans.Cloud { return a }

// Resources goes by Fairlead's own tags alone. Other controllers set the common ones too.
func (a *account) Resources(ctx context.Context, only orphans.Owner) ([]orphans.Resource, error) {
	// A load balancer that a page skipped would make its groups look unused.
	loadBalancers, err := calls.SearchAll(ctx, a.AllLoadBalancers.Do,
		func(lb elbtypes.LoadBalancer) bool { return sdk.ToString(lb.VpcId) == a.VPC },
		func(lb elbtypes.LoadBalancer) string { return *lb.LoadBalancerArn })
	if err != nil {
		return nil, err
	}
	candidates, err := a.targetGroupCandidates(ctx, only, loadBalancers)
	if err != nil {
		return nil, err
	}
	for _, lb := range loadBalancers {
		if lb.Type == elbtypes.LoadBalancerTypeEnumNetwork {
			candidates[*lb.LoadBalancerArn] = orphans.Resource{
				Kind: orphans.LoadBalancer, ID: *lb.LoadBalancerArn, Name: sdk.ToString(lb.LoadBalancerName),
				CreatedAt: sdk.ToTime(lb.CreatedTime), Addresses: []string{sdk.ToString(lb.DNSName)},
			}
		}
	}
	classics, err := calls.SearchAll(ctx, a.AllClassics.Do, func(lb v1types.LoadBalancerDescription) bool { return sdk.ToString(lb.VPCId) == a.VPC }, classic.IDOf)
	if err != nil {
		return nil, err
	}
	resources, err := a.frontendGroups(ctx, loadBalancers, classics)
	if err != nil {
		return nil, err
	}
	byName := map[string]orphans.Resource{}
	for _, lb := range classics {
		id, name := classic.IDOf(lb), sdk.ToString(lb.LoadBalancerName)
		byName[name] = orphans.Resource{Kind: orphans.LoadBalancer, ID: id, Name: name, CreatedAt: sdk.ToTime(lb.CreatedTime), Addresses: []string{id}}
	}
	network, err := a.madeByUs(ctx, a.TagReader, candidates)
	if err != nil {
		return nil, err
	}
	older, err := a.madeByUs(ctx, a.ClassicTagReader, byName)
	return slices.Concat(resources, network, older), err
}

// madeByUs picks candidates by their tags. Their keys are what the reader goes by.
func (a *account) madeByUs(ctx context.Context, tags *api.Reader[resource.Tags], candidates map[string]orphans.Resource) (resources []orphans.Resource, _ error) {
	// One batch at a time, so that a pass which shares one never waits for the whole scan.
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(candidates)), api.ELBBatch) {
		tagged, err := tags.Some(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for key, t := range tagged {
			found, ours := candidates[key], false
			found.Owner, ours = a.madeFor(t)
			found.Retained = t[resource.TagRetained] != ""
			if ours && (found.Kind != orphans.LoadBalancer || t[resource.TagOrigin] == string(model.Created)) {
				resources = append(resources, found)
			}
		}
	}
	return resources, nil
}

// targetGroupCandidates goes by name, so that most foreign groups cost no read of their tags.
func (a *account) targetGroupCandidates(ctx context.Context, only orphans.Owner, loadBalancers []elbtypes.LoadBalancer) (map[string]orphans.Resource, error) {
	prefix := ""
	// A group's may be named for its founder, and a Service's for its successor, whose name is longer.
	if only != (orphans.Owner{}) && !model.IsStandIn(only.Name) {
		prefix = strings.TrimSuffix(resource.NamePrefix(only.Service()), "-")
	}
	all, err := a.AllTargetGroups.Do(ctx)
	candidates := map[string]orphans.Resource{}
	for _, group := range all.Items {
		name := sdk.ToString(group.TargetGroupName)
		if sdk.ToString(group.VpcId) == a.VPC && resource.GeneratedName.MatchString(name) && strings.HasPrefix(name, prefix) {
			// A group goes on naming its load balancer for a moment after that is deleted.
			users := arnsWhere(loadBalancers, func(lb elbtypes.LoadBalancer) bool {
				return slices.Contains(group.LoadBalancerArns, *lb.LoadBalancerArn)
			})
			candidates[*group.TargetGroupArn] = orphans.Resource{Kind: orphans.TargetGroup, ID: *group.TargetGroupArn, Name: name, UsedBy: users}
		}
	}
	return candidates, err
}

func (a *account) frontendGroups(ctx context.Context, loadBalancers []elbtypes.LoadBalancer, classics []v1types.LoadBalancerDescription) ([]orphans.Resource, error) {
	groups, err := a.AllGroups.Do(ctx)
	var resources []orphans.Resource
	for _, group := range groups {
		if owner, ours := a.madeFor(group.Tags); ours && group.Tags[resource.TagRole] == resource.RoleFrontend {
			users := arnsWhere(loadBalancers, func(lb elbtypes.LoadBalancer) bool { return slices.Contains(lb.SecurityGroups, group.ID) })
			for _, lb := range classics {
				if slices.Contains(lb.SecurityGroups, group.ID) {
					users = append(users, classic.IDOf(lb))
				}
			}
			resources = append(resources, orphans.Resource{Kind: orphans.SecurityGroup, ID: group.ID, Name: group.Name, Owner: owner, UsedBy: users})
		}
	}
	return resources, err
}

func arnsWhere(loadBalancers []elbtypes.LoadBalancer, match func(elbtypes.LoadBalancer) bool) (arns []string) {
	for _, lb := range loadBalancers {
		if match(lb) {
			arns = append(arns, *lb.LoadBalancerArn)
		}
	}
	return arns
}

func (a *account) madeFor(t resource.Tags) (_ orphans.Owner, ours bool) {
	m := t.Mark()
	namespace, name, named := strings.Cut(m.Service, "/")
	return orphans.Owner{Namespace: namespace, Name: name, UID: types.UID(t[resource.TagUID])}, named && m.By == resource.Fairlead && a.IsOurCluster(m)
}

// ServesOthers guards against a second cluster with the same ID, whose tags look like ours.
func (a *account) ServesOthers(ctx context.Context, id string, recorded bool, nodes model.Nodes) (bool, error) {
	if !recorded {
		// Without a record, only the nodes show that the kubeconfig leads to the right cluster.
		if ours, err := a.hasOwnNode(ctx, nodes); !ours {
			return true, err
		}
	}
	registries, err := a.registriesOf(ctx, id)
	if err != nil {
		return false, err
	}
	var answering []string
	for _, registry := range registries {
		registered, err := registry.Registered(ctx)
		if err != nil {
			return false, err
		}
		for target, health := range registered {
			// An address may be a pod of ours, and an unhealthy instance a former node of
			// ours. With a record, it takes both signs; without, either.
			instance, healthy := strings.HasPrefix(target.ID, "i-"), health.MayServe()
			if !nodes.Has(target.ID) && (healthy && instance || !recorded && (healthy || instance)) {
				return true, nil
			}
			if _, err := netip.ParseAddr(target.ID); healthy && err == nil {
				answering = append(answering, target.ID)
			}
		}
	}
	return a.onOtherMachines(ctx, answering, nodes)
}

func (a *account) registriesOf(ctx context.Context, id string) (registries []targets.Registry, _ error) {
	if spec.KindOfID(id) == spec.KindClassic {
		lb, err := a.findClassic(ctx, id)
		return append(registries, api.ClassicRegistry{Account: a.Account, Name: sdk.ToString(lb.LoadBalancerName)}), err
	}
	groups, err := a.FindTargetGroups(ctx, elb.DescribeTargetGroupsInput{LoadBalancerArn: &id})
	for _, group := range groups.Items {
		registries = append(registries, a.NewRegistry(a.Client, group))
	}
	return registries, err
}

// onOtherMachines reports whether any of the addresses is on an instance that is no node.
func (a *account) onOtherMachines(ctx context.Context, addresses []string, nodes model.Nodes) (bool, error) {
	holders, err := a.AddressReader.Some(ctx, addresses...)
	for _, holder := range holders {
		if holder.Instance != "" && !nodes.Has(holder.Instance) {
			return true, nil
		}
	}
	return false, err
}

func (a *account) hasOwnNode(ctx context.Context, nodes model.Nodes) (bool, error) {
	return calls.Once(ctx, "has own node", func() (bool, error) {
		instances, err := a.InstanceReader.Some(ctx, nodes.MachineIDs()...)
		for _, instance := range instances {
			if slices.Contains(resource.EC2Tags(instance.Tags).Clusters(), a.ClusterID) {
				return true, nil
			}
		}
		return false, err
	})
}

// orphanDriver removes an orphan, for which no firewall writer need be running.
type orphanDriver struct {
	reconcile.Driver
	account *account
}

// Execute first revokes our rules that name a frontend group, since AWS keeps the group until they have gone.
// No load balancer has the group by then, so they admit nothing.
func (d orphanDriver) Execute(ctx context.Context, op plan.Op, outputs *plan.Outputs) plan.Outcome {
	if _, deletes := op.Request.(balancer.DeleteFrontend); deletes {
		if err := d.account.revokeRulesFrom(ctx, op.Request.ID()); err != nil {
			return op.Outcome(err)
		}
	}
	return d.Driver.Execute(ctx, op, outputs)
}

func (a *account) revokeRulesFrom(ctx context.Context, source string) error {
	groups, err := a.AllGroups.Do(ctx)
	for _, group := range groups {
		var rules []model.Rule
		for _, entry := range group.Entries {
			if entry.Ours && entry.Peer.ID == source {
				rules = append(rules, entry.Rule)
			}
		}
		if len(rules) > 0 {
			input := &ec2.RevokeSecurityGroupIngressInput{GroupId: &group.ID, IpPermissions: securitygroup.PermissionsOf(rules, nil)}
			err = errors.Join(err, calls.Ignore(api.Write(ctx, a.EC2.RevokeSecurityGroupIngress, input), calls.NotFound))
		}
	}
	return err
}
