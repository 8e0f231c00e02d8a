package aws

import (
	"context"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// tags are a resource's tags.
type tags map[string]string

func elbTags(list []elbtypes.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return t
}

func ec2Tags(list []ec2types.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return t
}

func (t tags) keys() []string { return slices.Sorted(maps.Keys(t)) }

func (t tags) forELB() []elbtypes.Tag {
	var list []elbtypes.Tag
	for _, key := range t.keys() {
		list = append(list, elbtypes.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}

func (t tags) forEC2() []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range t.keys() {
		list = append(list, ec2types.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}

// with returns t overlaid with more.
func (t tags) with(more tags) tags {
	all := tags{}
	maps.Copy(all, t)
	maps.Copy(all, more)
	return all
}

// lacking returns the entries of wanted that actual does not hold.
func lacking[M ~map[string]string](actual, wanted M) M {
	missing := maps.Clone(wanted)
	maps.DeleteFunc(missing, func(key, value string) bool {
		has, ok := actual[key]
		return ok && has == value
	})
	return missing
}

// retag plans to give a load balancer or target group the wanted tags, and then
// to take off the unwanted ones.
func (a *account) retag(noun, arn string, actual, wanted tags, unwanted []string) []converge.Change {
	var changes []converge.Change
	if missing := lacking(actual, wanted); len(missing) > 0 {
		changes = append(changes, converge.Change{Summary: "tag " + noun + " with " + calls.Summarize(missing.keys()), Chain: arn,
			Detail: converge.Detail{Title: "tag " + noun, Settings: settingsFrom(actual, missing)},
			Apply: func(ctx context.Context) error {
				return write(ctx, a.client, a.elb.AddTags, &elb.AddTagsInput{ResourceArns: []string{arn}, Tags: missing.forELB()})
			}})
	}
	unwanted = slices.DeleteFunc(unwanted, func(key string) bool { _, ok := wanted[key]; return ok })
	if len(unwanted) > 0 {
		changes = append(changes, converge.Change{Summary: "remove tags " + calls.Summarize(unwanted) + " from " + noun, Chain: arn,
			Apply: func(ctx context.Context) error {
				err := write(ctx, a.client, a.elb.RemoveTags, &elb.RemoveTagsInput{ResourceArns: []string{arn}, TagKeys: unwanted})
				return calls.Ignore(err, calls.NotFound)
			}})
	}
	return changes
}
