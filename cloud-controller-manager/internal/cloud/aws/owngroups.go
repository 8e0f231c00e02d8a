package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// Each load balancer has two groups of ours. Its frontend group holds the source
// ranges. The backend group has no rules and is on all of the cluster's load
// balancers, so that one rule on the nodes admits them all.

func (r *request) frontendName() string {
	return namePrefix(r.service) + digest(r.clusterID, string(r.service.UID))
}

func (c *config) backendName() string {
	readable := notAlphanumeric.ReplaceAllString(c.clusterID, "")
	return "k8s-fairlead-" + readable[:min(len(readable), 64)] + "-" + digest(c.clusterID)
}

// groupMaker returns the ID of the security group with a name, which need not exist yet.
type groupMaker func(ctx context.Context, name, description string, t tags) (string, error)

func (r *request) ensureFrontend(ctx context.Context, ensure groupMaker) (string, error) {
	return ensure(ctx, r.frontendName(), "Sources admitted by the load balancer of Service "+serviceName(r.service),
		r.creationTags().with(tags{tagRole: roleFrontend}))
}

// ensureBackend leaves out the common cluster tag: other controllers take a group
// that bears it for the nodes' own.
func (a *account) ensureBackend(ctx context.Context, ensure groupMaker) (string, error) {
	a.backendCreation.Lock()
	defer a.backendCreation.Unlock()
	return ensure(ctx, a.backendName(), "Stands for all load balancers of one cluster in the rules of its nodes",
		tags{tagCluster: a.clusterID, tagRole: roleBackend})
}

// ensureGroup creates first and asks only on a duplicate, which also finds a
// group whose creation went unanswered.
func (a *account) ensureGroup(ctx context.Context, name, description string, t tags) (string, error) {
	if id, ok := a.memory.groupIDs.Get(name); ok {
		return id, nil
	}
	out, err := call(ctx, a.client, a.ec2.CreateSecurityGroup, &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: &description, VpcId: &a.vpc,
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: t.forEC2()}},
	})
	var id string
	switch {
	case err == nil:
		id = *out.GroupId
		a.memory.noteCreated(id)
		a.memory.groups.Set(id, securityGroup{id: id, name: name, tags: t})
	case calls.Is(err, calls.Duplicate):
		groups, err := a.findGroups(ctx, filter("vpc-id", a.vpc), filter("group-name", name))
		if err != nil {
			return "", err
		}
		if len(groups) == 0 {
			return "", notYetVisible("security group " + name)
		}
		id = groups[0].id
	default:
		return "", fmt.Errorf("create security group %s: %w", name, err)
	}
	a.memory.groupIDs.Set(name, id)
	return id, nil
}

// groupsAtCreation needs only one group to succeed, since the rest can be added
// later. With none, the load balancer could never have any.
func (r *request) groupsAtCreation(ctx context.Context, ensure groupMaker) ([]string, error) {
	access := r.spec.access
	if access.noGroup {
		return nil, nil
	}
	ids, err := r.namedGroups(ctx)
	if err != nil {
		return nil, err
	}
	var errs []error
	add := func(id string, err error) {
		if errs = append(errs, err); err == nil {
			ids = append(ids, id)
		}
	}
	if len(access.groups) == 0 {
		add(r.ensureFrontend(ctx, ensure))
	}
	if len(access.groups) == 0 || !access.leaveTargets {
		add(r.ensureBackend(ctx, ensure))
	}
	if len(ids) == 0 {
		return nil, errors.Join(errs...)
	}
	return ids, nil
}

// namedGroups resolves the security-groups annotation.
func (r *request) namedGroups(ctx context.Context) ([]string, error) {
	var ids []string
	var all []securityGroup
	for _, name := range r.spec.access.groups {
		if strings.HasPrefix(name, "sg-") {
			ids = append(ids, name)
			continue
		}
		if all == nil {
			var err error
			if all, err = r.allGroups.Do(ctx); err != nil {
				return nil, err
			}
		}
		matches := slices.DeleteFunc(slices.Clone(all), func(group securityGroup) bool { return group.tags["Name"] != name })
		if len(matches) != 1 {
			return nil, fmt.Errorf("%s: %d security groups of the cluster's VPC have the Name tag %q, not one", keyGroups.Name(), len(matches), name)
		}
		ids = append(ids, matches[0].id)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

// isFrontendOf reports whether a group was made for this very Service.
func (r *request) isFrontendOf(group securityGroup) bool {
	s := r.service
	switch group.tags.mark().by {
	case fairlead:
		return r.holds(group.tags)
	case lbc:
		// Its tags would also match the group of an earlier Service of this name.
		return group.name == namePrefix(s)+digest(group.tags[lbcClusterTag], s.Name, s.Namespace, string(s.UID))
	default:
		return group.name == r.frontendName() || group.name == namePrefix(s)+digest(r.clusterName, s.Name, s.Namespace, string(s.UID))
	}
}

// frontendAmong returns the load balancer's own frontend group, or the zero value. That
// may be one that an earlier owner left, but never one borrowed from another Service.
func (l *loadBalancer) frontendAmong(ctx context.Context, attached []securityGroup) (securityGroup, error) {
	if i := slices.IndexFunc(attached, l.isFrontendOf); i >= 0 {
		return attached[i], nil
	}
	for _, group := range attached {
		if inherited, err := l.cameWith(ctx, group); err != nil {
			return securityGroup{}, err
		} else if inherited {
			return group, nil
		}
	}
	return securityGroup{}, nil
}

// cameWith reports whether an attached group is the frontend of an earlier owner.
func (l *loadBalancer) cameWith(ctx context.Context, group securityGroup) (bool, error) {
	m := group.tags.mark()
	switch {
	case group.name == l.frontendName():
		return true, nil
	case slices.Contains(l.spec.access.groups, group.id), slices.Contains(l.spec.access.groups, group.tags["Name"]):
		return false, nil
	case group.tags[tagRole] != roleFrontend && group.tags[lbcResourceTag] != "ManagedLBSecurityGroup":
		return l.tags.mark().by == cpa && len(group.name) == len(l.frontendName()) &&
			strings.HasPrefix(group.name, namePrefix(l.service)) && group.tags[clusterTagPrefix+l.clusterID] == "owned", nil
	case m.by == fairlead && group.tags[tagUID] == l.tags[tagUID]:
		return true, nil
	case l.name() == converge.DefaultName(l.service) && m.service != serviceName(l.service):
		// The load balancer was made for this Service, so it had no earlier owner.
		return false, nil
	}
	// A released load balancer has no tags to compare. A borrowed group is on its owner's too.
	users, err := l.loadBalancersWith(ctx, group.id)
	return !slices.ContainsFunc(users, func(name string) bool { return name != l.name() }), err
}

func (c *config) isBackend(group securityGroup) bool { return group.name == c.backendName() }

// isLBCBackend finds the group that LBC shares with its Application Load Balancers.
func isLBCBackend(group securityGroup) bool { return group.tags[lbcSharedTag] == "backend-sg" }
