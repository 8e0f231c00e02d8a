package api

import (
	"context"
	"errors"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (a *Account) findGroups(ctx context.Context, filters ...ec2types.Filter) ([]resource.SecurityGroup, error) {
	all, err := ListAll(ctx, ec2.NewDescribeSecurityGroupsPaginator(a.EC2, &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: new(ec2Page)}),
		func(out *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return out.SecurityGroups })
	groups := make([]resource.SecurityGroup, len(all.Items))
	for i, item := range all.Items {
		groups[i] = a.SecurityGroupOf(item)
		a.Caches.Groups.Set(groups[i].ID, groups[i])
	}
	return groups, err
}

func (a *Account) listGroups(ctx context.Context) ([]resource.SecurityGroup, error) {
	return a.findGroups(ctx, Filter("vpc-id", a.VPC))
}

func (a *Account) describeGroups(ctx context.Context, ids []string) (map[string]resource.SecurityGroup, error) {
	groups, err := a.findGroups(ctx, Filter("group-id", ids...))
	return ByID(groups, func(group resource.SecurityGroup) string { return group.ID }), err
}

// KnownGroups returns the groups as last read, and reads only unknown ones. It
// is for names and tags; rules may be out of date.
func (a *Account) KnownGroups(ctx context.Context, ids []string) ([]resource.SecurityGroup, error) {
	unknown := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, ok := a.Caches.Groups.Get(id); return ok })
	_, err := a.GroupReader.Some(ctx, unknown...)
	var groups []resource.SecurityGroup
	for _, id := range ids {
		if group, ok := a.Caches.Groups.Get(id); ok {
			groups = append(groups, group)
		}
	}
	return groups, err
}

// AttachedGroups returns all of a load balancer's groups, or fails. Their rules are up to date only if asked for.
func (a *Account) AttachedGroups(ctx context.Context, ids []string, withRules bool) ([]resource.SecurityGroup, error) {
	if withRules {
		if _, err := a.GroupReader.Some(ctx, ids...); err != nil {
			return nil, err
		}
	}
	groups, err := a.KnownGroups(ctx, ids)
	if err == nil && len(groups) < len(ids) {
		err = errors.New("some of the load balancer's security groups are not visible")
	}
	return groups, err
}

func (a *Account) ForgetGroups(ids ...string) {
	for _, id := range ids {
		if group, ok := a.Caches.Groups.Get(id); ok {
			a.Caches.GroupIDs.Delete(group.Name)
		}
		a.Caches.Groups.Delete(id)
		a.Caches.Created.Delete(id)
	}
}

func (a *Account) SecurityGroupOf(item ec2types.SecurityGroup) resource.SecurityGroup {
	group := resource.SecurityGroup{ID: *item.GroupId, Name: sdk.ToString(item.GroupName), Tags: resource.EC2Tags(item.Tags)}
	for _, permission := range slices.Concat(item.IpPermissions, item.IpPermissionsEgress) {
		for _, pair := range permission.UserIdGroupPairs {
			group.RefersTo = append(group.RefersTo, sdk.ToString(pair.GroupId))
		}
	}
	for _, permission := range item.IpPermissions {
		rule := model.Rule{Protocol: model.Protocol(sdk.ToString(permission.IpProtocol))}
		if rule.Protocol == "58" {
			rule.Protocol = model.ICMPv6
		}
		if rule.Protocol != resource.AllProtocols {
			rule.Ports = model.Ports{From: int(sdk.ToInt32(permission.FromPort)), To: int(sdk.ToInt32(permission.ToPort))}
		}
		add := func(kind model.PeerKind, id, description *string) {
			rule.Peer = model.Peer{Kind: kind, ID: sdk.ToString(id)}
			text := sdk.ToString(description)
			group.Entries = append(group.Entries, model.RuleEntry{Rule: rule, Description: text, Ours: text == a.RuleDescription()})
		}
		for _, source := range permission.IpRanges {
			add(model.PeerRange, source.CidrIp, source.Description)
		}
		for _, source := range permission.Ipv6Ranges {
			add(model.PeerRange, source.CidrIpv6, source.Description)
		}
		for _, source := range permission.UserIdGroupPairs {
			add(model.PeerSecurityGroup, source.GroupId, source.Description)
		}
		for _, source := range permission.PrefixListIds {
			add(model.PeerPrefixList, source.PrefixListId, source.Description)
		}
	}
	return group
}

// EnsureGroup creates first and asks only on a duplicate, which also finds a
// group whose creation went unanswered.
func (a *Account) EnsureGroup(ctx context.Context, name, description string, t resource.Tags) (string, error) {
	if name == a.BackendName() {
		a.backendCreation.Lock()
		defer a.backendCreation.Unlock()
	}
	if id, ok := a.Caches.GroupIDs.Get(name); ok {
		return id, nil
	}
	out, err := Call(ctx, a.EC2.CreateSecurityGroup, &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: &description, VpcId: &a.VPC,
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: t.ForEC2()}},
	})
	var id string
	switch {
	case err == nil:
		id = *out.GroupId
		a.Caches.NoteCreated(id)
		a.Caches.unwritten.Set(id, struct{}{})
		a.Caches.Groups.Set(id, resource.SecurityGroup{ID: id, Name: name, Tags: t})
	case calls.Is(err, calls.Duplicate):
		groups, err := a.findGroups(ctx, Filter("vpc-id", a.VPC), Filter("group-name", name))
		if err != nil {
			return "", err
		}
		if len(groups) == 0 {
			return "", resource.NotYetVisible("security group " + name)
		}
		if id = groups[0].ID; hasPassedOn(groups[0], t) {
			if id, err = a.EnsureGroup(ctx, name+".2", description, t); err != nil {
				return "", err
			}
		}
	default:
		return "", err
	}
	a.Caches.GroupIDs.Set(name, id)
	return id, nil
}

// hasPassedOn reports whether a group that is named for the owner in the tags is another's by now, as a founder's is its group's.
func hasPassedOn(group resource.SecurityGroup, t resource.Tags) bool {
	return group.Tags[resource.TagUID] != t[resource.TagUID] && model.IsStandIn(group.Tags[resource.TagService])
}

// GroupIDsByName returns the IDs of those of our own groups that are known to exist. It lists
// only if the first is unknown, and needs no more certainty: creating a group finds one that exists.
func (a *Account) GroupIDsByName(ctx context.Context, wanted ...resource.SecurityGroup) map[string]string {
	if _, known := a.Caches.GroupIDs.Get(wanted[0].Name); !known || calls.InSnapshot(ctx) {
		all, _ := a.AllGroups.Do(ctx)
		for _, group := range all {
			if slices.ContainsFunc(wanted, func(w resource.SecurityGroup) bool { return w.Name == group.Name && !hasPassedOn(group, w.Tags) }) {
				a.Caches.GroupIDs.Set(group.Name, group.ID)
			}
		}
	}
	ids := map[string]string{}
	for _, group := range wanted {
		ids[group.Name], _ = a.Caches.GroupIDs.Get(group.Name)
	}
	return ids
}

// GroupUses is what keeps a security group from being deleted.
type GroupUses struct {
	Foreign []string
	OwnRule bool
	// Interfaces may be those of a deleted load balancer, which AWS releases within minutes.
	Interfaces int
}

// DeleteGroup returns a Busy error, and the uses, if the group is still in use.
func (a *Account) DeleteGroup(ctx context.Context, id string) (GroupUses, error) {
	err := calls.Ignore(Write(ctx, a.EC2.DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{GroupId: &id}), calls.NotFound)
	if err == nil {
		a.ForgetGroups(id)
	}
	if !calls.Is(err, calls.InUse) {
		return GroupUses{}, err
	}
	uses, err := a.usesOf(ctx, id)
	if err != nil {
		return GroupUses{}, err
	}
	return uses, &calls.Error{Op: "DeleteSecurityGroup", Kind: calls.Busy, Message: "it is still in use"}
}

// usesOf works out what AWS does not say.
func (a *Account) usesOf(ctx context.Context, id string) (uses GroupUses, _ error) {
	groups, err := a.AllGroups.Do(ctx)
	if err != nil {
		return uses, err
	}
	for _, other := range groups {
		ours := Count(other.Entries, func(e model.RuleEntry) bool { return e.Ours && e.Peer.ID == id })
		uses.OwnRule = uses.OwnRule || ours > 0
		if other.ID != id && Count(other.RefersTo, func(peer string) bool { return peer == id }) > ours {
			uses.Foreign = append(uses.Foreign, "a rule in security group "+other.ID)
		}
	}

	interfaces, err := a.FindInterfaces(ctx, Filter("group-id", id))
	if err != nil {
		return uses, err
	}
	uses.Interfaces = len(interfaces)
	listers := []func(context.Context, string) ([]string, error){a.LoadBalancersWith}
	for _, eni := range interfaces {
		// The name of any other kind of load balancer follows its type and a slash.
		if name, ofELB := strings.CutPrefix(sdk.ToString(eni.Description), "ELB "); !ofELB {
			uses.Foreign = append(uses.Foreign, "network interface "+sdk.ToString(eni.NetworkInterfaceId))
		} else if !strings.Contains(name, "/") {
			listers = append(listers[:1], a.classicsWith)
		}
	}
	var names []string
	for _, list := range listers {
		more, err := list(ctx, id)
		if err != nil {
			return uses, err
		}
		names = append(names, more...)
	}
	for _, name := range names {
		uses.Foreign = append(uses.Foreign, "load balancer "+name)
	}
	return uses, nil
}

// LoadBalancersWith names those that have the security group.
func (a *Account) LoadBalancersWith(ctx context.Context, group string) ([]string, error) {
	all, err := a.AllLoadBalancers.Do(ctx)
	var names []string
	for _, lb := range all.Items {
		if slices.Contains(lb.SecurityGroups, group) {
			names = append(names, sdk.ToString(lb.LoadBalancerName))
		}
	}
	return names, err
}

func Count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
