package aws

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

// A stray is a part of a Service's that is not on its load balancer: a target group
// without a listener, or a frontend group that was taken off. A process remembers
// those that it makes. Finding the rest takes a listing.

// readWithStrays reads the listed target groups and the Service's strays. unseen
// are strays that may exist although AWS does not show them.
func (r *request) readWithStrays(ctx context.Context, arns []string) (groups map[string]*targetGroup, unseen []string, _ error) {
	strays, _ := r.memory.strays.Get(r.service.UID)
	groups, err := r.readTargetGroups(ctx, slices.Concat(arns, strays))
	if err != nil {
		return nil, nil, err
	}
	for _, arn := range strays {
		switch {
		case groups[arn] != nil:
		case r.memory.isNew(arn):
			unseen = append(unseen, arn)
		default:
			r.memory.forgetStray(r.service.UID, arn)
		}
	}
	return groups, unseen, nil
}

// findStrays notes the target groups that could be the Service's without serving a load balancer.
func (r *request) findStrays(ctx context.Context) error {
	_, err := r.searchDetached(ctx)
	return err
}

// findAllStrays also notes those that came with the load balancer. They are named
// for its earlier owner, so that only their tags tell.
func (r *request) findAllStrays(ctx context.Context) error {
	others, err := r.searchDetached(ctx)
	if err != nil {
		return err
	}
	tagged, err := r.tagReader.some(ctx, others...)
	for arn, t := range tagged {
		if r.holds(t) {
			r.memory.noteStray(r.service.UID, arn)
		}
	}
	return err
}

// searchDetached notes the unused target groups that are named for the Service, and
// returns the ARNs of those that are named for others.
func (r *request) searchDetached(ctx context.Context) (others []string, _ error) {
	prefix := namePrefix(r.service)
	ownName := func(g elbtypes.TargetGroup) bool { return strings.HasPrefix(sdk.ToString(g.TargetGroupName), prefix) }
	candidates, err := calls.SearchAll(ctx, r.allTargetGroups.Do,
		func(g elbtypes.TargetGroup) bool {
			return len(g.LoadBalancerArns) == 0 && (ownName(g) || sdk.ToString(g.VpcId) == r.vpc && generatedName.MatchString(sdk.ToString(g.TargetGroupName)))
		},
		func(g elbtypes.TargetGroup) string { return *g.TargetGroupArn })
	for _, candidate := range candidates {
		if ownName(candidate) {
			r.memory.noteStray(r.service.UID, *candidate.TargetGroupArn)
		} else {
			others = append(others, *candidate.TargetGroupArn)
		}
	}
	return others, err
}

// recallDetached notes the groups of wanted ports that have lost their listener. It
// reports false if only a search can tell those ports from new ones.
func (r *request) recallDetached(f forwarding, wanted []portSpec) bool {
	routes, remembered := r.memory.routes.Get(r.service.UID)
	for _, port := range wanted {
		if f.listenerOn(port.port.Port) != nil {
			continue
		}
		if !remembered {
			return false
		}
		for _, route := range routes {
			if route.port.port.Port == port.port.Port && route.group.arn() != "" {
				r.memory.noteStray(r.service.UID, route.group.arn())
			}
		}
	}
	return true
}

// findLooseEnds searches once for the strays of a change that was cut short.
func (p *planner) findLooseEnds(ctx context.Context) error {
	uid := p.service.UID
	if _, known := p.memory.accountedFor.Get(uid); p.Claim.LooseEnds && !known {
		if err := p.findAllStrays(ctx); err != nil {
			return err
		}
		if err := p.findRetiringFrontend(ctx); err != nil {
			return err
		}
	}
	p.memory.accountedFor.Set(uid, struct{}{})
	return nil
}

func (p *planner) findRetiringFrontend(ctx context.Context) error {
	if len(p.spec.access.groups) == 0 {
		return nil
	}
	groups, err := p.allGroups.Do(ctx)
	if i := slices.IndexFunc(groups, p.isFrontendOf); i >= 0 && !slices.Contains(p.state.SecurityGroups, groups[i].id) {
		p.memory.retiring.Set(p.service.UID, groups[i])
	}
	return err
}
