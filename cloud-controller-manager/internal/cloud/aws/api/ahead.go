package api

import (
	"context"
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
)

// mostAhead is where reading ahead stops paying. More passes than that fill their
// batches by themselves, and under the rate limit the last would find the read too old.
const mostAhead = 5 * ELBBatch

// sighting is a load balancer as read ahead. tags is nil if they were not.
type sighting struct {
	began time.Time
	state elbtypes.LoadBalancer
	tags  resource.Tags
}

// ReadAhead implements reconcile.AheadReader for Network Load Balancers.
func (a *Account) ReadAhead(ctx context.Context, ids []string) {
	arns := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return spec.KindOfID(id) != spec.KindNLB || a.Caches.wasAbsent(id) })
	if len(arns) < 2 || len(arns) > mostAhead {
		return
	}
	// One that is being provisioned is most likely due for a poll, which needs no tags.
	provisioned := slices.DeleteFunc(slices.Clone(arns), func(arn string) bool { _, is := a.Caches.Provisioning.Get(arn); return is })
	began := time.Now()
	a.ahead.Start(ctx, arns, func(ctx context.Context) map[string]sighting {
		var states map[string]elbtypes.LoadBalancer
		var tagged map[string]resource.Tags
		calls.Together(ctx,
			func() { states = a.LoadBalancerReader.atOnce(ctx, arns) },
			func() { tagged = a.TagReader.atOnce(ctx, provisioned) })
		found := map[string]sighting{}
		for arn, state := range states {
			found[arn] = sighting{began, state, tagged[arn]}
		}
		return found
	})
}

// ReadTogether implements reconcile.AheadReader. It offers no quicker polls: AWS provisions for minutes.
func (*Account) ReadTogether() int { return 0 }

// sighted reports false unless a read ahead is new enough for ctx, and shows all our own writes.
func (a *Account) sighted(ctx context.Context, arn string) (sighting, bool) {
	seen, found := a.ahead.Get(ctx, arn)
	written, _ := a.Caches.written.Get(arn)
	return seen, found && seen.began.After(written)
}

// ReadLoadBalancer returns nil for tags that are yet to be read.
func (a *Account) ReadLoadBalancer(ctx context.Context, arn string) (elbtypes.LoadBalancer, resource.Tags, error) {
	if seen, found := a.sighted(ctx, arn); found {
		return seen.state, seen.tags, nil
	}
	states, tagged, err := readWithTags(ctx, a, a.LoadBalancerReader, []string{arn})
	state, exists := states[arn]
	if err == nil && !exists {
		err = a.LoadBalancerReader.notFound(arn)
	}
	return state, tagged[arn], err
}

// TagsReadAhead returns nil if there are none for the load balancer.
func (a *Account) TagsReadAhead(ctx context.Context, arn string) resource.Tags {
	if seen, found := a.sighted(ctx, arn); found {
		return seen.tags
	}
	return nil
}

// PollLoadBalancer is ReadLoadBalancer, but trusts the tags that one was created with until it has been provisioned.
func (a *Account) PollLoadBalancer(ctx context.Context, arn string) (_ elbtypes.LoadBalancer, _ resource.Tags, err error) {
	tags, trusted := a.Caches.Provisioning.Get(arn)
	if !trusted {
		return a.ReadLoadBalancer(ctx, arn)
	}
	seen, found := a.sighted(ctx, arn)
	if !found {
		seen.state, err = a.LoadBalancerReader.Get(ctx, arn)
	}
	if !IsProvisioning(seen.state) {
		tags = nil
	}
	return seen.state, tags, err
}

func IsProvisioning(lb elbtypes.LoadBalancer) bool {
	return lb.State != nil && lb.State.Code == elbtypes.LoadBalancerStateEnumProvisioning
}
