package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

// planner builds one plan. A read that fails becomes a problem, and the parts
// that do not depend on it are planned all the same.
type planner struct {
	*loadBalancer
	converge.Situation
	plan converge.Plan
	// leaving are the routes that carry traffic until the plan's Finish ends them.
	leaving []*route
	// routesUnread is set if other routes than the planned ones may carry traffic.
	routesUnread bool
}

func (l *loadBalancer) Plan(ctx context.Context, situation converge.Situation) converge.Plan {
	p := &planner{loadBalancer: l, Situation: situation}
	routes, remembered := l.memory.routes.Get(l.service.UID)
	if !situation.TargetsOnly || !remembered {
		p.failed(p.findLooseEnds(ctx))
		if !situation.Frozen {
			p.planTags(ctx)
			p.planAttributes(ctx)
		}
		routes = p.planRoutes(ctx)
	}
	if !situation.Frozen {
		p.planPlacement(ctx)
	}
	for _, route := range routes {
		p.planPool(route)
	}
	p.planAccess(ctx, routes)
	return p.plan
}

// created reports whether the load balancer was made for the Service. Only then
// does the absence of an annotation reset a setting.
func (p *planner) created() bool { return p.Claim.Origin == ledger.Created }

func (p *planner) change(changes ...converge.Change) {
	p.plan.Changes = append(p.plan.Changes, changes...)
}
func (p *planner) finish(changes ...converge.Change) {
	p.plan.Finish = append(p.plan.Finish, changes...)
}

// failed records err, if any, and reports whether there was one.
func (p *planner) failed(err error) bool {
	if err != nil {
		p.plan.Problems = append(p.plan.Problems, err)
	}
	return err != nil
}

func (p *planner) caveat(format string, args ...any) {
	notice := converge.Notice{Reason: converge.Caveat, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(p.plan.Notices, notice) {
		p.plan.Notices = append(p.plan.Notices, notice)
	}
}

// planTags leaves a previous controller's own tags to say whose it is, so that
// taking over writes nothing and going back works.
func (p *planner) planTags(ctx context.Context) {
	var wanted tags
	var unwanted []string
	if m := p.tags.mark(); m.by == fairlead || m.by == noController || !p.created() || p.TakenFrom != "" {
		owner := p.ownerTags()
		if p.created() {
			if owner = owner.with(p.commonTags()); p.Claim.Retained {
				owner[tagRetained] = "true"
			}
		}
		wanted = owner.with(tags{tagOrigin: string(p.Claim.Origin)})
		unwanted = p.tags.ownersKeys()
	}
	if first, err := p.dropListenersTags(ctx); !p.failed(err) {
		p.change(append(first, p.retagListed("the load balancer", p.arn, p.tags, wanted, unwanted)...)...)
	}

	if name := p.spec.name; name != "" && name != p.name() {
		p.plan.Notices = append(p.plan.Notices, converge.Notice{Reason: converge.AnnotationIgnored,
			Message: fmt.Sprintf("%s has no effect: AWS cannot rename load balancer %s", keyName.Name(), p.name())})
	}
	if p.created() && p.spec.scheme == "" && p.spec.defaults == cpa && p.state.Scheme == internal {
		p.caveat("the load balancer stays internal although the Service no longer says so: its scheme is fixed at creation")
	}
}

func (p *planner) planAttributes(ctx context.Context) {
	wanted := attributes{}
	if p.created() && p.spec.defaults == cpa && !p.pristine {
		wanted = attributes{attributeCrossZone: "false", attributeAccessLog: "false"}
	}
	if maps.Copy(wanted, p.spec.attributes); len(wanted) == 0 {
		return
	}
	actual := attributes{}
	if !p.pristine {
		out, err := call(ctx, p.client, p.elb.DescribeLoadBalancerAttributes, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &p.arn})
		if p.failed(err) {
			return
		}
		for _, attribute := range out.Attributes {
			actual[sdk.ToString(attribute.Key)] = sdk.ToString(attribute.Value)
		}
	}
	p.change(p.attributeChange("the load balancer", "", actual, wanted, func(ctx context.Context, changed attributes) error {
		input := &elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &p.arn}
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			input.Attributes = append(input.Attributes, elbtypes.LoadBalancerAttribute{Key: &key, Value: new(changed[key])})
		}
		return p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.ModifyLoadBalancerAttributes, input) }, p.arn)
	})...)
}

// attributeChange plans to send the attributes that differ, if any do.
func (*planner) attributeChange(noun, chain string, actual, wanted attributes, send func(context.Context, attributes) error) []converge.Change {
	changed := lacking(actual, wanted)
	// An attribute that is off or empty may be left out of a reply.
	maps.DeleteFunc(changed, func(key, value string) bool {
		_, reported := actual[key]
		return !reported && len(actual) > 0 && (value == "" || value == "false")
	})
	if len(changed) == 0 {
		return nil
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, changed[key]))
	}
	return []converge.Change{{Summary: "set " + strings.Join(pairs, ", ") + " on " + noun, Chain: chain,
		Detail: converge.Detail{Title: "set attributes of " + noun, Settings: settingsFrom(actual, changed)},
		Apply:  func(ctx context.Context) error { return send(ctx, changed) }}}
}
