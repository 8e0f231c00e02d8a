package aws

import (
	"context"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// forwarding is a load balancer's listeners, and the Service's target groups.
type forwarding struct {
	listeners []elbtypes.Listener
	groups    map[string]*targetGroup
	// unseen are ARNs of further groups, too new to be visible.
	unseen []string
}

// readForwarding takes any group behind a listener that a controller made as the
// Service's: a load balancer has one owner, who inherits from those before. It
// also finds the groups that the wanted ports had, if their listeners are gone.
func (l *loadBalancer) readForwarding(ctx context.Context, wanted []portSpec) (forwarding, error) {
	var f forwarding
	if !l.pristine {
		err := l.onceVisible(ctx, func() (err error) {
			f.listeners, err = l.listListeners(ctx, l.arn)
			return err
		}, l.arn)
		if err != nil {
			return f, err
		}
	}
	if calls.Surveying(ctx) || !l.pristine && !l.recallDetached(f, wanted) {
		if err := l.findStrays(ctx); err != nil {
			return f, err
		}
	}
	var attached []string
	for _, listener := range f.listeners {
		attached = append(attached, groupsBehind(listener)...)
	}
	var err error
	f.groups, f.unseen, err = l.readWithStrays(ctx, attached)
	maps.DeleteFunc(f.groups, func(arn string, group *targetGroup) bool {
		if slices.Contains(attached, arn) {
			// Our names tell a group whose tags were stripped.
			return group.tags.mark().by == noController && !l.namedForService(group)
		}
		return !l.holds(group.tags) || slices.ContainsFunc(group.LoadBalancerArns, func(other string) bool { return other != l.arn })
	})
	return f, err
}

func groupsBehind(listener elbtypes.Listener) []string {
	var arns []string
	for _, action := range listener.DefaultActions {
		if action.TargetGroupArn != nil {
			arns = append(arns, *action.TargetGroupArn)
		} else if action.ForwardConfig != nil {
			for _, tuple := range action.ForwardConfig.TargetGroups {
				arns = append(arns, sdk.ToString(tuple.TargetGroupArn))
			}
		}
	}
	return arns
}

func (f forwarding) listenerOn(port int32) *elbtypes.Listener {
	if i := slices.IndexFunc(f.listeners, func(l elbtypes.Listener) bool { return sdk.ToInt32(l.Port) == port }); i >= 0 {
		return &f.listeners[i]
	}
	return nil
}

// owns reports whether a listener leads to the Service's target groups alone.
func (f forwarding) owns(listener elbtypes.Listener) bool {
	behind := groupsBehind(listener)
	return len(behind) > 0 && !slices.ContainsFunc(behind, func(arn string) bool { return f.groups[arn] == nil })
}
