package aws

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

const (
	driftInterval = 5 * time.Minute
	// lbcFinalizer is the AWS Load Balancer Controller's.
	lbcFinalizer = "service.k8s.aws/resources"
)

// account implements cloud.Account and converge.Cloud.
type account struct {
	config
	*client
	credentials sdk.Config
	vpcRanges   []netip.Prefix

	loadBalancerReader *reader[elbtypes.LoadBalancer]
	targetGroupReader  *reader[elbtypes.TargetGroup]
	tagReader          *reader[tags]
	instanceReader     *reader[ec2types.Instance]
	groupReader        *reader[securityGroup]
	// addressReader gives the security groups of the interface that holds an address.
	addressReader *reader[[]string]

	allLoadBalancers *calls.Shared[calls.Listing[elbtypes.LoadBalancer]]
	allTargetGroups  *calls.Shared[calls.Listing[elbtypes.TargetGroup]]
	allGroups        *calls.Shared[[]securityGroup]
	subnets          *calls.Recalled[[]subnet]
	zones            *calls.Recalled[map[string]ec2types.AvailabilityZone]

	memory    *memory
	podGroups expiring.Map[podKey, []string]
	bindings  bindingMemory
	// backendUse is held for reading while a load balancer is given the backend
	// group, and for writing while that group is deleted.
	backendUse sync.RWMutex
	// backendCreation keeps a burst of new Services to one attempt at creating it.
	backendCreation sync.Mutex
	// backendRemoval lets a burst of deletions share one attempt at deleting it.
	backendRemoval *calls.Batch[string, struct{}]
}

func newAccount(cfg config, base sdk.Config) *account {
	if cfg.roleARN != "" {
		base = cfg.assume(base, cfg.roleARN, "")
	}
	a := &account{config: cfg, client: cfg.newClient(base), credentials: base, memory: newMemory()}
	a.loadBalancerReader = newReader("load balancer", elbBatch, a.describeLoadBalancers)
	a.targetGroupReader = newReader("target group", elbBatch, a.describeTargetGroups)
	a.tagReader = newReader("resource", elbBatch, a.describeTags)
	a.instanceReader = newReader("instance", ec2Batch, a.describeInstances)
	a.groupReader = newReader("security group", ec2Batch, a.describeGroups)
	a.addressReader = newReader("address", addressBatch, a.describeAddresses)
	a.podGroups = expiring.New[podKey, []string](podGroupsKeptFor)
	a.backendRemoval = calls.NewBatch(func(ctx context.Context, ids []string) (none struct{}, err error) {
		for _, id := range ids {
			err = errors.Join(err, a.deleteBackendIfUnused(ctx, id))
		}
		return none, err
	})
	a.allLoadBalancers = calls.NewShared(a.listLoadBalancers)
	a.allTargetGroups = calls.NewShared(a.listTargetGroups)
	a.allGroups = calls.NewShared(a.listGroups)
	a.subnets = calls.NewRecalled(subnetsFreshFor, a.listSubnets)
	a.zones = calls.NewRecalled(time.Hour, a.listZones)
	return a
}

func (a *account) Profile() cloud.Profile {
	return cloud.Profile{ClusterID: a.clusterID, DriftInterval: driftInterval}
}

// LoadBalancers ignores its argument, which is the ID that Profile gave.
func (a *account) LoadBalancers(string) converge.Cloud { return a }

func (*account) Conventions() converge.Conventions {
	return converge.Conventions{ID: keyID, Annotations: Annotations, Finalizers: []string{lbcFinalizer}, TellsHealth: true}
}

func (a *account) Parse(service *v1.Service, reader *annotations.Reader) converge.Request {
	return &request{account: a, service: service, spec: parseSpec(service, reader, a.sharedProbe)}
}
