package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/balancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/nlb"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// namedGroups resolves an annotation that lists IDs and Name tags, in its order.
func (a *account) namedGroups(ctx context.Context, key annotations.Named, names []string) ([]string, error) {
	var ids []string
	var all []resource.SecurityGroup
	for _, name := range names {
		if strings.HasPrefix(name, "sg-") {
			ids = append(ids, name)
			continue
		}
		if all == nil {
			var err error
			if all, err = a.AllGroups.Do(ctx); err != nil {
				return nil, err
			}
		}
		matches := slices.DeleteFunc(slices.Clone(all), func(group resource.SecurityGroup) bool { return group.Tags["Name"] != name })
		if len(matches) != 1 {
			return nil, fmt.Errorf("%s: %d security groups of the cluster's VPC have the Name tag %q, not one", key.Name(), len(matches), name)
		}
		ids = append(ids, matches[0].ID)
	}
	return ids, nil
}

// isForSecurityGroup reports whether sendToSecurityGroup takes the request.
func isForSecurityGroup(request plan.Request, outputs *plan.Outputs) bool {
	_, creates := request.(balancer.CreateSecurityGroup)
	return creates || strings.HasPrefix(outputs.Resolve(request.ID()), "sg-")
}

func (a *account) sendToSecurityGroup(ctx context.Context, request plan.Request, outputs *plan.Outputs) (err error) {
	id := outputs.Resolve(request.ID())
	switch r := request.(type) {
	case balancer.CreateSecurityGroup:
		outputs.IDs[r.ID()], err = a.EnsureGroup(ctx, r.Name, r.Description, r.Tags)
	case balancer.DeleteFrontend:
		uses, err := a.DeleteGroup(ctx, id)
		if len(uses.Foreign) > 0 {
			return fmt.Errorf("it is still used by %s; remove that use", calls.Summarize(uses.Foreign))
		}
		return err
	case nlb.ReleaseBackend:
		return a.ReleaseBackend(ctx, id)
	case balancer.AddTags:
		defer a.ForgetGroups(id)
		return api.Write(ctx, a.EC2.CreateTags, &ec2.CreateTagsInput{Resources: []string{id}, Tags: r.Tags.ForEC2()})
	case balancer.RemoveTags:
		defer a.ForgetGroups(id)
		// EC2 removes a tag only if it still has the given value.
		return api.Write(ctx, a.EC2.DeleteTags, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: r.Tags.ForEC2()})
	default:
		return fmt.Errorf("a security group takes no %T", request)
	}
	return err
}
