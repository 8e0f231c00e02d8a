package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

// Account is one VPC of an AWS account, with the reads that all passes share.
type Account struct {
	Config
	*Client
	Credentials sdk.Config

	LoadBalancerReader *Reader[elbtypes.LoadBalancer]
	targetGroupReader  *Reader[elbtypes.TargetGroup]
	TagReader          *Reader[resource.Tags]
	// ClassicTagReader goes by load balancers' names.
	ClassicTagReader *Reader[resource.Tags]
	InstanceReader   *Reader[ec2types.Instance]
	GroupReader      *Reader[resource.SecurityGroup]
	// AddressReader gives the interface that holds an address.
	AddressReader *Reader[Interface]

	allEndpointServices *calls.Shared[calls.Listing[resource.EndpointService]]

	AllLoadBalancers *calls.Shared[calls.Listing[elbtypes.LoadBalancer]]
	AllClassics      *calls.Shared[calls.Listing[v1types.LoadBalancerDescription]]
	AllTargetGroups  *calls.Shared[calls.Listing[elbtypes.TargetGroup]]
	AllGroups        *calls.Shared[[]resource.SecurityGroup]
	Subnets          *calls.Cached[[]resource.Subnet]
	Zones            *calls.Cached[map[string]ec2types.AvailabilityZone]

	// Searches and ClassicSearches look for the load balancers of Services that have no ID.
	Searches        calls.Searches[elbtypes.LoadBalancer]
	ClassicSearches calls.Searches[v1types.LoadBalancerDescription]

	// Imports are the certificates in ACM.
	Imports *Certificates

	Caches    *Caches
	ahead     calls.Ahead[string, sighting]
	podGroups expiring.Map[podKey, []string]
	roles     roleCache
	// BackendUse is held for reading while a load balancer is given the backend
	// group, and for writing while that group is deleted.
	BackendUse sync.RWMutex
	// backendCreation keeps a burst of new Services to one attempt at creating it.
	backendCreation sync.Mutex
	// backendRemoval lets a burst of deletions share one attempt at deleting it.
	backendRemoval *calls.Batch[string, backendAttempt]
}

func newAccount(cfg Config, base sdk.Config) *Account {
	if cfg.roleARN != "" {
		base = cfg.assume(base, cfg.roleARN, "")
	}
	a := &Account{Config: cfg, Client: cfg.newClient(base), Credentials: base, Caches: newCaches()}
	a.LoadBalancerReader = newReader("load balancer", ELBBatch, a.describeLoadBalancers)
	a.targetGroupReader = newReader("target group", ELBBatch, a.describeTargetGroups)
	a.TagReader = newReader("resource", ELBBatch, a.describeTags)
	a.ClassicTagReader = newReader("load balancer", ELBBatch, a.describeClassicTags)
	a.InstanceReader = newReader("instance", ec2Batch, a.describeInstances)
	a.GroupReader = newReader("security group", ec2Batch, a.describeGroups)
	a.AddressReader = newReader("address", addressBatch, a.describeAddresses)
	a.podGroups = expiring.New[podKey, []string](podGroupsKeptFor)
	a.backendRemoval = calls.NewBatch(a.deleteUnusedBackends)
	a.AllLoadBalancers = calls.NewShared(a.listLoadBalancers)
	a.AllClassics = calls.NewShared(a.listClassics)
	a.AllTargetGroups = calls.NewShared(a.listTargetGroups)
	a.allEndpointServices = calls.NewShared(a.listEndpointServices)
	a.AllGroups = calls.NewShared(a.listGroups)
	a.Subnets = calls.NewCached(subnetsFreshFor, a.listSubnets)
	a.Zones = calls.NewCached(time.Hour, a.listZones)
	a.Imports = newCertificates(a)
	return a
}

// roleCache holds what bindings need that hardly ever changes.
type roleCache struct {
	mu     sync.Mutex
	access map[Role]*RoleAccess
	vpcs   map[string]*calls.Cached[[]netip.Prefix]
}

type Role struct{ ARN, ExternalID string }

// RoleAccess reads and writes target groups with one set of credentials.
type RoleAccess struct {
	Client *Client
	Groups *Reader[elbtypes.TargetGroup]
	Tags   *Reader[resource.Tags]
}

func (a *Account) AccessAs(r Role) *RoleAccess {
	if r.ARN == "" {
		return &RoleAccess{a.Client, a.targetGroupReader, a.TagReader}
	}
	a.roles.mu.Lock()
	defer a.roles.mu.Unlock()
	if a.roles.access[r] == nil {
		c := a.newClient(a.assume(a.Credentials, r.ARN, r.ExternalID))
		if a.roles.access == nil {
			a.roles.access = map[Role]*RoleAccess{}
		}
		a.roles.access[r] = &RoleAccess{c, newReader("target group", ELBBatch, c.describeTargetGroups), newReader("resource", ELBBatch, c.describeTags)}
	}
	return a.roles.access[r]
}

// rangesOfAny uses the controller's own credentials. A VPC that those cannot see
// has no ranges: it is another account's, and every pod is outside it.
func (a *Account) rangesOfAny(ctx context.Context, vpc string) ([]netip.Prefix, error) {
	a.roles.mu.Lock()
	if a.roles.vpcs == nil {
		a.roles.vpcs = map[string]*calls.Cached[[]netip.Prefix]{}
	}
	if a.roles.vpcs[vpc] == nil {
		a.roles.vpcs[vpc] = calls.NewCached(DriftInterval, func(ctx context.Context) ([]netip.Prefix, error) {
			ranges, err := a.rangesOf(ctx, vpc)
			return ranges, calls.Ignore(err, calls.NotFound)
		})
	}
	ranges := a.roles.vpcs[vpc]
	a.roles.mu.Unlock()
	return ranges.Get(ctx)
}

func (r *RoleAccess) TargetGroup(ctx context.Context, spec v1alpha1.TargetGroupBindingSpec) (elbtypes.TargetGroup, error) {
	if spec.TargetGroupARN != "" {
		return r.Groups.Get(ctx, spec.TargetGroupARN)
	}
	all, err := r.Client.FindTargetGroups(ctx, elb.DescribeTargetGroupsInput{Names: []string{spec.TargetGroupName}})
	if err == nil && len(all.Items) == 0 || HasCode(err, "ValidationError") {
		err = &calls.Error{Op: "DescribeTargetGroups", Kind: calls.NotFound, Message: "no target group has that name"}
	}
	if err != nil {
		return elbtypes.TargetGroup{}, err
	}
	return all.Items[0], nil
}

const metadataTimeout = 5 * time.Second

// Connect asks the instance metadata service only for what the config leaves out.
func Connect(ctx context.Context, configPath, clusterName string, settings spec.Settings, access calls.Access) (*Account, error) {
	cfg, err := ReadConfig(configPath, settings)
	if err != nil {
		return nil, err
	}
	cfg.ClusterName, cfg.access = clusterName, access

	base, err := cfg.loadSDK(ctx, requestTimeout)
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's configuration: %w", err)
	}
	host := sync.OnceValues(func() (*imds.GetInstanceIdentityDocumentOutput, error) {
		ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
		defer cancel()
		return imds.NewFromConfig(base).GetInstanceIdentityDocument(ctx, nil)
	})
	if cfg.Region = base.Region; cfg.Region == "" {
		identity, err := host()
		if err != nil {
			return nil, fmt.Errorf("no region: set Region in the cloud config; instance metadata did not give one: %w", err)
		}
		cfg.Region, base.Region = identity.Region, identity.Region
	}
	// Credential sources need the region too.
	if base, err = cfg.loadSDK(ctx, requestTimeout, cfg.credentialEndpoints(base)...); err != nil {
		return nil, fmt.Errorf("load the AWS SDK's configuration: %w", err)
	}
	if transport, ok := ctx.Value(calls.TransportKey{}).(http.RoundTripper); ok {
		base.HTTPClient = &http.Client{Transport: transport}
	}

	if _, err := base.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials: %w", withoutSecrets(err))
	}
	a := newAccount(cfg, base)
	calls.ExportHeadroom(a.headroom)
	if cfg.roleARN != "" {
		if _, err := a.Credentials.Credentials.Retrieve(ctx); err != nil {
			return nil, fmt.Errorf("cannot assume RoleARN %s: %w", cfg.roleARN, Classify("AssumeRole", err))
		}
	}
	hostInstance := func() (ec2types.Instance, error) {
		identity, err := host()
		if err != nil {
			return ec2types.Instance{}, err
		}
		return a.InstanceReader.Get(ctx, identity.InstanceID)
	}
	if err := a.findCluster(hostInstance); err != nil {
		return nil, err
	}
	if err := a.findVPC(ctx, hostInstance); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Account) findCluster(hostInstance func() (ec2types.Instance, error)) error {
	if a.ClusterID != "" {
		return nil
	}
	const advice = "no cluster ID: set KubernetesClusterID in the cloud config"
	instance, err := hostInstance()
	if err != nil {
		return fmt.Errorf("%s; this instance's tags are unreadable: %w", advice, err)
	}
	clusters := resource.EC2Tags(instance.Tags).Clusters()
	if len(clusters) != 1 {
		return fmt.Errorf("%s; instance %s has %d cluster tags, not one", advice, *instance.InstanceId, len(clusters))
	}
	a.ClusterID = clusters[0]
	return nil
}

func (a *Account) findVPC(ctx context.Context, hostInstance func() (ec2types.Instance, error)) error {
	const advice = "no VPC: set VPC in the cloud config"
	switch {
	case a.VPC != "":
	case a.FallbackSubnet != "":
		out, err := Call(ctx, a.EC2.DescribeSubnets, &ec2.DescribeSubnetsInput{SubnetIds: []string{a.FallbackSubnet}})
		if err == nil && len(out.Subnets) == 0 {
			err = errors.New("it does not exist")
		}
		if err != nil {
			return fmt.Errorf("%s; SubnetID %s is unreadable: %w", advice, a.FallbackSubnet, err)
		}
		a.VPC = sdk.ToString(out.Subnets[0].VpcId)
	default:
		instance, err := hostInstance()
		if err != nil {
			return fmt.Errorf("%s; this instance's is unreadable: %w", advice, err)
		}
		a.VPC = sdk.ToString(instance.VpcId)
	}

	var err error
	switch a.VPCRanges, err = a.rangesOf(ctx, a.VPC); calls.KindOf(err) {
	case "":
		return nil
	case calls.NotFound:
		return fmt.Errorf("VPC %s does not exist in %s", a.VPC, a.Region)
	case calls.Rejected:
		return fmt.Errorf("cannot read VPC %q: %w", a.VPC, err)
	case calls.Denied:
		return fmt.Errorf("AWS refused the credentials: %w", err)
	default:
		return fmt.Errorf("cannot reach AWS in %s: %w", a.Region, err)
	}
}
