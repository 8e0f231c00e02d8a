package aws

import (
	"context"
	"fmt"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/securitygroup"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controller/binding"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// lbcFinalizer is the AWS Load Balancer Controller's.
const lbcFinalizer = "service.k8s.aws/resources"

// account implements cloud.Account and reconcile.Cloud.
type account struct{ *api.Account }

// Settings are the flags that hold for all of a cluster's Services.
type Settings = spec.Settings

// Connect checks the cloud config and the credentials, and returns the account.
func Connect(ctx context.Context, configPath, clusterName string, settings Settings, access calls.Access) (cloud.Account, error) {
	connected, err := api.Connect(ctx, configPath, clusterName, settings, access)
	return &account{connected}, err
}

func (a *account) Profile() cloud.Profile {
	return cloud.Profile{ClusterID: a.ClusterID, DriftInterval: api.DriftInterval, Portable: a.Portable()}
}

// LoadBalancers ignores its argument, which is the ID that Profile gave.
func (a *account) LoadBalancers(string) reconcile.Cloud { return a }

func (*account) Conventions() reconcile.Conventions {
	return reconcile.Conventions{
		ID: spec.KeyID, Name: spec.KeyName, Protections: []model.Protection{spec.Sources, spec.Encryption}, Annotations: spec.Annotations,
		Finalizers: []string{lbcFinalizer}, TellsHealth: true, VisibleWithin: resource.VisibilityTime, AddonCondition: endpointServiceCondition,
	}
}

// Offline returns a cloud that can only parse Services.
func Offline(configPath string, settings Settings) (cloud.Offline, error) {
	cfg, err := api.ReadConfig(configPath, settings)
	return &account{&api.Account{Config: cfg}}, err
}

// NodeRules accepts every rule as it is.
func (*account) NodeRules(rule model.Rule) ([]model.Rule, error) {
	return []model.Rule{rule}, nil
}

// RefusesFirewall spares the nodes whose security groups another program keeps.
func (*account) RefusesFirewall(node *v1.Node) error {
	const instead = "open the ports in a security group that their %s selects"
	switch {
	case node.Labels["eks.amazonaws.com/compute-type"] == "auto":
		return fmt.Errorf("EKS Auto Mode lets nobody change its nodes' security groups; "+instead, "NodeClass")
	case node.Labels["karpenter.sh/nodepool"] != "" && !model.DoNotDisrupt(node):
		return fmt.Errorf("a further security group would make Karpenter replace them; "+instead+`, or annotate them %s: "true"`, "EC2NodeClass", model.DoNotDisruptKey)
	default:
		return nil
	}
}

func (a *account) ReadGroup(ctx context.Context, id string) (firewall.Group, error) {
	return securitygroup.Cloud{Account: a.Account}.ReadGroup(ctx, id)
}

func (a *account) Assume(service *v1.Service) firewall.Assumed {
	return classic.Assume(service, nlb.Assume(service, a.Region))
}

var (
	_ binding.Cloud         = (*account)(nil)
	_ reconcile.AheadReader = (*account)(nil)
)

func (a *account) TargetGroup(ctx context.Context, bound v1alpha1.TargetGroupBindingSpec) (binding.TargetGroup, error) {
	access := a.AccessAs(api.Role{ARN: bound.IAMRoleARNToAssume, ExternalID: bound.AssumeRoleExternalID})
	state, err := access.TargetGroup(ctx, bound)
	if err != nil {
		return binding.TargetGroup{}, err
	}
	group := &nlb.TargetGroup{TargetGroup: state}
	if group.Tags, err = access.Tags.Get(ctx, group.ARN()); err != nil {
		return binding.TargetGroup{}, err
	}
	mark := group.Tags.Mark()
	return binding.TargetGroup{
		Registry: a.NewRegistry(access.Client, state),
		ARN:      group.ARN(), Name: group.Name(), VPC: sdk.ToString(group.VpcId), Protocol: string(group.Protocol),
		Type: v1alpha1.TargetType(group.TargetType), Family: v1alpha1.IPAddressType(group.Family()),
		ServerIDs: spec.ServerIDsFor(group.Protocol), Service: mark.Service, InCluster: a.IsOurCluster(mark),
	}, nil
}

func (*account) Excludes(node model.Node) bool { return balancer.ExcludedByLBC(node) }

func (a *account) NodeFirewalls(ctx context.Context, nodes []model.Node) ([]string, error) {
	groups, err := a.GroupsOfNodes(ctx, nodes)
	return resource.IDsOf(groups), err
}

func (a *account) PodFirewalls(ctx context.Context, pods []model.Endpoint, nodes model.Nodes) ([]string, error) {
	groups, err := a.GroupsOfPods(ctx, pods, nodes)
	return resource.IDsOf(groups), err
}
