package aws

import (
	"context"
	"net/netip"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/controllers/binding"
)

var _ binding.Cloud = (*account)(nil)

// bindingMemory holds what bindings need that hardly ever changes.
type bindingMemory struct {
	mu    sync.Mutex
	roles map[role]*roleAccess
	vpcs  map[string]*calls.Recalled[[]netip.Prefix]
}

type role struct{ arn, externalID string }

// roleAccess reads and writes target groups with one set of credentials.
type roleAccess struct {
	client *client
	groups *reader[elbtypes.TargetGroup]
	tags   *reader[tags]
}

func (a *account) accessAs(r role) *roleAccess {
	if r.arn == "" {
		return &roleAccess{a.client, a.targetGroupReader, a.tagReader}
	}
	a.bindings.mu.Lock()
	defer a.bindings.mu.Unlock()
	if a.bindings.roles[r] == nil {
		c := a.newClient(a.assume(a.credentials, r.arn, r.externalID))
		if a.bindings.roles == nil {
			a.bindings.roles = map[role]*roleAccess{}
		}
		a.bindings.roles[r] = &roleAccess{c, newReader("target group", elbBatch, c.describeTargetGroups), newReader("resource", elbBatch, c.describeTags)}
	}
	return a.bindings.roles[r]
}

// rangesOfAny uses the controller's own credentials. A VPC that those cannot see
// has no ranges: it is another account's, and every pod is outside it.
func (a *account) rangesOfAny(ctx context.Context, vpc string) ([]netip.Prefix, error) {
	a.bindings.mu.Lock()
	if a.bindings.vpcs == nil {
		a.bindings.vpcs = map[string]*calls.Recalled[[]netip.Prefix]{}
	}
	if a.bindings.vpcs[vpc] == nil {
		a.bindings.vpcs[vpc] = calls.NewRecalled(driftInterval, func(ctx context.Context) ([]netip.Prefix, error) {
			ranges, err := a.rangesOf(ctx, vpc)
			return ranges, calls.Ignore(err, calls.NotFound)
		})
	}
	ranges := a.bindings.vpcs[vpc]
	a.bindings.mu.Unlock()
	return ranges.Get(ctx)
}

func (a *account) TargetGroup(ctx context.Context, spec v1alpha1.TargetGroupBindingSpec) (binding.TargetGroup, error) {
	access := a.accessAs(role{spec.IAMRoleARNToAssume, spec.AssumeRoleExternalID})
	state, err := access.targetGroup(ctx, spec)
	if err != nil {
		return binding.TargetGroup{}, err
	}
	group := &targetGroup{TargetGroup: state}
	if group.tags, err = access.tags.get(ctx, group.arn()); err != nil {
		return binding.TargetGroup{}, err
	}
	mark := group.tags.mark()
	return binding.TargetGroup{
		Registry: &registry{account: a, via: access.client, group: group},
		ARN:      group.arn(), Name: group.name(), VPC: sdk.ToString(group.VpcId), Protocol: string(group.Protocol),
		Type: v1alpha1.TargetType(group.TargetType), Family: v1alpha1.IPAddressType(group.family()),
		Service: mark.service, InCluster: a.isOurCluster(mark),
	}, nil
}

func (r *roleAccess) targetGroup(ctx context.Context, spec v1alpha1.TargetGroupBindingSpec) (elbtypes.TargetGroup, error) {
	if spec.TargetGroupARN != "" {
		return r.groups.get(ctx, spec.TargetGroupARN)
	}
	all, err := r.client.findTargetGroups(ctx, elb.DescribeTargetGroupsInput{Names: []string{spec.TargetGroupName}})
	if err == nil && len(all.Items) == 0 || hasCode(err, "ValidationError") {
		err = &calls.Error{Op: "DescribeTargetGroups", Kind: calls.NotFound, Message: "no target group has that name"}
	}
	if err != nil {
		return elbtypes.TargetGroup{}, err
	}
	return all.Items[0], nil
}
