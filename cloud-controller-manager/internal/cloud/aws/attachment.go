package aws

import (
	"cmp"
	"context"
	"errors"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

const groupsChain = "security groups"

// attachment is the security groups of one load balancer, by their role.
type attachment struct {
	// frontend holds the source ranges. It is empty if the user's groups do.
	frontend string
	// source is what the targets' rules name. If empty, they name addresses.
	source string
	// sourceIsShared allows one rule for a whole block of ports.
	sourceIsShared bool
	// others are neither ours nor to be removed.
	others []string

	// addFrontend and addBackend are groups that get their IDs when the plan is applied.
	addFrontend, addBackend bool
	// replacing is set if the frontend takes the place of groups that admit clients now.
	replacing bool
}

func (a *attachment) ids() []string {
	ids := slices.DeleteFunc(append([]string{a.frontend, a.source}, a.others...), func(id string) bool { return id == "" })
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// planAttachment plans which security groups the load balancer has.
func (p *planner) planAttachment(ctx context.Context) (*attachment, error) {
	if len(p.state.SecurityGroups) == 0 {
		return &attachment{}, nil
	}
	attached, err := p.knownGroups(ctx, p.state.SecurityGroups)
	if err == nil && len(attached) < len(p.state.SecurityGroups) {
		err = errors.New("some of the load balancer's security groups are not visible")
	}
	if err != nil {
		return &attachment{}, err
	}
	named, err := p.namedGroups(ctx)
	if err != nil {
		return &attachment{}, err
	}
	frontend, err := p.frontendAmong(ctx, slices.DeleteFunc(slices.Clone(attached), func(group securityGroup) bool { return slices.Contains(named, group.id) }))
	if err != nil {
		return &attachment{}, err
	}

	a := p.rolesOf(attached, named, frontend.id)
	if !p.Frozen {
		p.claimFrontend(frontend)
		p.dropFrontendsTags(frontend)
		p.applySpec(a, named)
		p.planSetGroups(a)
		if len(named) > 0 {
			p.retireFrontend(frontend)
		}
	}
	if ids := a.ids(); a.source == "" && p.tags.mark().by == lbc && len(ids) > 0 {
		// LBC was run without its backend group, or with one of the user's.
		a.source = cmp.Or(a.frontend, ids[0])
	}
	return a, nil
}

// rolesOf sorts out the groups that are attached now. It leaves out the backend
// group of another cluster, from which the load balancer was taken over.
func (p *planner) rolesOf(attached []securityGroup, named []string, frontend string) *attachment {
	a := &attachment{frontend: frontend}
	for _, group := range attached {
		switch {
		case slices.Contains(named, group.id):
			a.others = append(a.others, group.id)
		case group.id == frontend:
		case p.isBackend(group), isLBCBackend(group) && p.tags.mark().by == lbc:
			a.source, a.sourceIsShared = group.id, true
		case group.tags[tagRole] != roleBackend:
			a.others = append(a.others, group.id)
		}
	}
	return a
}

// applySpec turns the groups that are attached into those that should be.
func (p *planner) applySpec(a *attachment, named []string) {
	if len(named) > 0 {
		a.frontend, a.others = "", named
	} else if a.addFrontend = a.frontend == ""; a.addFrontend && p.created() {
		// These were named by an annotation that has since been removed.
		a.others, a.replacing = nil, len(a.others) > 0
	}

	// A previous controller's load balancer keeps the kind of rules that it has.
	switch maker := p.tags.mark().by; {
	case maker == cpa, maker == lbc:
	case len(named) > 0 && p.spec.access.leaveTargets:
		a.source = ""
	default:
		a.addBackend = a.source == ""
	}
}

func (p *planner) planSetGroups(a *attachment) {
	privateLink := p.spec.access.privateLink
	samePrivateLink := privateLink == "" || string(privateLink) == cmp.Or(sdk.ToString(p.state.EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic), "on")
	sameGroups := !a.addFrontend && !a.addBackend && slices.Equal(a.ids(), slices.Sorted(slices.Values(p.state.SecurityGroups)))
	if samePrivateLink && sameGroups {
		return
	}
	pretend := func(ctx context.Context) error { return p.createMissingGroups(ctx, a, p.draftGroup) }
	set := converge.Change{Summary: "set the load balancer's security groups", Chain: groupsChain, Firewall: true, Detail: p.groupsDetail(a), Pretend: pretend}
	set.Apply = func(ctx context.Context) error {
		p.backendUse.RLock()
		defer p.backendUse.RUnlock()
		if err := p.createMissingGroups(ctx, a, p.ensureGroup); err != nil {
			return err
		}
		input := &elb.SetSecurityGroupsInput{LoadBalancerArn: &p.arn, SecurityGroups: a.ids(), EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic: privateLink}
		err := p.onceVisible(ctx, func() error { return write(ctx, p.client, p.elb.SetSecurityGroups, input) }, append(a.ids(), p.arn)...)
		if hasCode(err, "InvalidSecurityGroup") {
			p.forgetGroups(a.ids()...)
		}
		return err
	}
	if !a.replacing {
		p.change(set)
		return
	}
	// The new frontend gets its rules first, or the load balancer would be closed for a moment.
	p.change(converge.Change{Summary: "create security group " + p.frontendName(), Firewall: true, Pretend: pretend,
		Apply: func(ctx context.Context) error { return p.createMissingGroups(ctx, a, p.ensureGroup) }})
	set.Chain, p.plan.LooseEnds = converge.RulesChain, true
	p.finish(set)
}

func (p *planner) createMissingGroups(ctx context.Context, a *attachment, ensure groupMaker) (err error) {
	if a.addFrontend {
		if a.frontend, err = p.ensureFrontend(ctx, ensure); err != nil {
			return err
		}
	}
	if a.addBackend {
		a.source, err = p.ensureBackend(ctx, ensure)
		a.sourceIsShared = true
	}
	return err
}

// claimFrontend tags a frontend group that an earlier owner left, so that it is
// found again once the load balancer is gone.
func (p *planner) claimFrontend(group securityGroup) {
	if group.id == "" || p.isFrontendOf(group) || p.tags.mark().by == cpa {
		return
	}
	input := &ec2.CreateTagsInput{Resources: []string{group.id}, Tags: p.ownerTags().with(tags{tagRole: roleFrontend}).forEC2()}
	p.change(converge.Change{Summary: "tag security group " + group.id + " as the Service's", Chain: groupsChain, Firewall: true, Apply: func(ctx context.Context) error {
		defer p.forgetGroups(group.id)
		return write(ctx, p.client, p.ec2.CreateTags, input)
	}})
}

// retireFrontend deletes the group that the user's own replace. AWS may hold on
// to it for a while, and later passes no longer see it on the load balancer.
func (p *planner) retireFrontend(group securityGroup) {
	if group.id != "" {
		p.memory.retiring.Set(p.service.UID, group)
	}
	if group, ok := p.memory.retiring.Get(p.service.UID); ok {
		p.plan.LooseEnds = true
		p.finish(p.deleteFrontend(group, groupsChain))
	}
}
