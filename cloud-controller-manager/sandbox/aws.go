package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

// AWS is the Cloud of a local AWS, with a VPC laid out as cluster installers do.
type AWS struct {
	API *localaws.Cloud
	VPC string
	// PublicSubnets and PrivateSubnets have one subnet in each of two zones.
	PublicSubnets, PrivateSubnets []string

	mu         sync.Mutex
	nodeGroups map[string]string
	machines   int
}

// StartAWS starts an account with a VPC and nothing in it. Controllers get the
// published IAM policy and no more.
func StartAWS() *AWS { return NewAWS(localaws.Start) }

// NewAWS is StartAWS with a choice of how the account is served.
func NewAWS(start func(localaws.Options) *localaws.Cloud) *AWS {
	a := &AWS{nodeGroups: map[string]string{}}
	a.API = start(localaws.Options{
		AllowedActions: manifests.AllowedActions(), RequiredTags: manifests.RequiredTags(), ChecksGroupsAsCaller: true,
		Quotas: localaws.Quotas{LoadBalancers: 1000, ClassicLoadBalancers: 1000}, // Raised, as in any large account.
	})
	a.VPC = a.API.AddVPC(localaws.VPCSpec{IPv6CIDR: "2001:db8:0:100::/56"})
	for i, zone := range []string{localaws.Region + "a", localaws.Region + "b"} {
		a.PublicSubnets = append(a.PublicSubnets, a.API.AddSubnet(localaws.SubnetSpec{
			VPC: a.VPC, Zone: zone, Public: true, IPv6CIDR: fmt.Sprintf("2001:db8:0:10%d::/64", i),
			Tags: localaws.Tags{"kubernetes.io/role/elb": "1", "Name": "public-" + zone},
		}))
		a.PrivateSubnets = append(a.PrivateSubnets, a.API.AddSubnet(localaws.SubnetSpec{
			VPC: a.VPC, Zone: zone, IPv6CIDR: fmt.Sprintf("2001:db8:0:11%d::/64", i),
			Tags: localaws.Tags{"kubernetes.io/role/internal-elb": "1", "Name": "private-" + zone},
		}))
	}
	return a
}

func (*AWS) Name() string                { return AWSName }
func (a *AWS) Network() *network.Network { return a.API.Network() }
func (a *AWS) Tap() *tap.Tap             { return a.API.Tap() }
func (a *AWS) Close()                    { a.API.Close() }

func (a *AWS) Vocabulary() Vocabulary {
	return Vocabulary{
		IDAnnotation:   "fairlead.dev/load-balancer-id",
		NameAnnotation: "service.beta.kubernetes.io/aws-load-balancer-name",
		Create:         tap.Op("CreateLoadBalancer", localaws.ClassicOp+"CreateLoadBalancer"),
		Register:       tap.Op("RegisterTargets", localaws.ClassicOp+"RegisterInstancesWithLoadBalancer"),
		Upload:         tap.Op("ImportCertificate"),
		Firewall:       tap.Op("DescribeSecurityGroups", "AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"),
	}
}

func (a *AWS) Configure(clusterID, dir string) (Settings, error) {
	file := filepath.Join(dir, "cloud.conf")
	config := fmt.Sprintf("[Global]\nRegion = %s\nVPC = %s\nKubernetesClusterID = %s\n", localaws.Region, a.VPC, clusterID)
	return Settings{
		Args: []string{"--cloud-provider=" + AWSName, "--cloud-config=" + file},
		Env: []string{
			"AWS_ENDPOINT_URL=" + a.API.URL(),
			"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + a.API.MetadataURL(),
			"AWS_ACCESS_KEY_ID=sandbox",
			"AWS_SECRET_ACCESS_KEY=sandbox-secret",
			"AWS_CONFIG_FILE=" + os.DevNull,
			"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		},
	}, os.WriteFile(file, []byte(config), 0o600)
}

// ClusterTagKey is the tag on a cluster's instances and security groups.
func ClusterTagKey(clusterID string) string { return "kubernetes.io/cluster/" + clusterID }

// NodeGroup returns the security group of a cluster's nodes, made on first use.
func (a *AWS) NodeGroup(ctx context.Context, clusterID string) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if id, ok := a.nodeGroups[clusterID]; ok {
		return id, nil
	}
	created, err := a.API.EC2().CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: new(nodeGroupPrefix + clusterID), Description: new("Nodes"), VpcId: &a.VPC,
		TagSpecifications: []ec2types.TagSpecification{{
			ResourceType: ec2types.ResourceTypeSecurityGroup,
			Tags:         []ec2types.Tag{{Key: new(ClusterTagKey(clusterID)), Value: new("owned")}},
		}},
	})
	if err != nil {
		return "", err
	}
	a.nodeGroups[clusterID] = *created.GroupId
	return *created.GroupId, nil
}

// nodeGroupPrefix starts the name of every security group that belongs to nodes.
const nodeGroupPrefix = "nodes."

func isNodeGroup(group ec2types.SecurityGroup) bool {
	return strings.HasPrefix(*group.GroupName, nodeGroupPrefix)
}

func (a *AWS) AddMachine(ctx context.Context, clusterID, _ string, host network.Host) (Machine, error) {
	group, err := a.NodeGroup(ctx, clusterID)
	if err != nil {
		return Machine{}, err
	}
	a.mu.Lock()
	subnet := a.PrivateSubnets[a.machines%len(a.PrivateSubnets)]
	a.machines++
	a.mu.Unlock()
	return InstanceMachine(a.API.AddInstance(localaws.InstanceSpec{
		Subnet: subnet, SecurityGroups: []string{group}, Tags: localaws.Tags{ClusterTagKey(clusterID): "owned"}, IPv6: true, Host: host,
	})), nil
}

// InstanceMachine describes an instance as a Machine.
func InstanceMachine(instance ec2types.Instance) Machine {
	return Machine{ID: *instance.InstanceId, ProviderID: "aws:///" + *instance.Placement.AvailabilityZone + "/" + *instance.InstanceId}
}

func (a *AWS) StopMachine(id string) { a.API.SetInstanceState(id, ec2types.InstanceStateNameStopped) }

func (a *AWS) DeleteMachine(id string) {
	a.API.SetInstanceState(id, ec2types.InstanceStateNameTerminated)
}
