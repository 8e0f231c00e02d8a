package localaws

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// Tags maps a resource's tag keys to their values.
type Tags map[string]string

// Unconfirmed [tag-limit] for ELBv2, which gets EC2's limit.
const maxTags = 50

var elbTagText = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]*$`)

func validTag(key, value string) bool {
	return key != "" && utf8.RuneCountInString(key) <= 128 && utf8.RuneCountInString(value) <= 256 &&
		!strings.HasPrefix(strings.ToLower(key), "aws:")
}

func (t Tags) copy() Tags {
	copied := Tags{}
	maps.Copy(copied, t)
	return copied
}

func (t Tags) forELB() []elbtypes.Tag {
	return lists.Map(slices.Sorted(maps.Keys(t)), func(key string) elbtypes.Tag { return elbtypes.Tag{Key: &key, Value: new(t[key])} })
}

func (t Tags) forEC2() []ec2types.Tag {
	return lists.Map(slices.Sorted(maps.Keys(t)), func(key string) ec2types.Tag { return ec2types.Tag{Key: &key, Value: new(t[key])} })
}

func (t Tags) withELB(added []elbtypes.Tag) (Tags, error) {
	merged, seen := t.copy(), map[string]bool{}
	for _, tag := range added {
		key, value := aws.ToString(tag.Key), aws.ToString(tag.Value)
		if !validTag(key, value) || !elbTagText.MatchString(key+value) {
			return nil, invalid("The tag '%s' with the value '%s' is not valid", key, value)
		}
		if seen[key] {
			return nil, refuse("DuplicateTagKeys", "The tag key '%s' is given more than once", key)
		}
		merged[key], seen[key] = value, true
	}
	if len(merged) > maxTags {
		return nil, refuse("TooManyTags", "A resource may have at most %d tags", maxTags)
	}
	return merged, nil
}

func (t Tags) withEC2(added []ec2types.Tag) (Tags, error) {
	merged, seen := t.copy(), map[string]bool{}
	for _, tag := range added {
		key, value := aws.ToString(tag.Key), aws.ToString(tag.Value)
		if !validTag(key, value) || seen[key] {
			return nil, invalidParameter("The tag '%s' with the value '%s' is not valid, or is repeated", key, value)
		}
		merged[key], seen[key] = value, true
	}
	if len(merged) > maxTags {
		return nil, refuse("TagLimitExceeded", "A resource may have at most %d tags", maxTags)
	}
	return merged, nil
}

func specifiedTags(specifications []ec2types.TagSpecification, created ec2types.ResourceType) (Tags, error) {
	var tags []ec2types.Tag
	for _, specification := range specifications {
		if specification.ResourceType != created {
			return nil, invalidParameter("'%s' is not a resource type that this call can tag", specification.ResourceType)
		}
		if len(specification.Tags) == 0 {
			return nil, invalidParameter("A tag specification must have at least one tag")
		}
		tags = append(tags, specification.Tags...)
	}
	return Tags{}.withEC2(tags)
}

func (s *session) findTaggableELB(arn string) (record, error) {
	if listener, ok := strings.CutSuffix(arn, defaultRuleSuffix); ok {
		_, err := s.findListener(listener)
		return &resource{id: arn}, err
	}
	switch {
	case strings.Contains(arn, ":targetgroup/"):
		return s.findTargetGroup(arn)
	case strings.Contains(arn, ":listener/"):
		return s.findListener(arn)
	}
	return s.findLoadBalancer(arn)
}

// findTagged finds what AddTags or RemoveTags changes. Unconfirmed [tags-one-resource]: they take
// one ARN, although the parameter is a list.
func (s *session) findTagged(arns []string) (record, error) {
	if len(arns) != 1 {
		return nil, invalid("Tags can be changed on only one resource at a time")
	}
	return s.findTaggableELB(arns[0])
}

func (s *session) describeTags(in *elb.DescribeTagsInput) (*elb.DescribeTagsOutput, error) {
	if len(in.ResourceArns) == 0 {
		return nil, invalid("At least one resource ARN must be specified")
	}
	records, err := resolveBatch(in.ResourceArns, s.findTaggableELB)
	return &elb.DescribeTagsOutput{TagDescriptions: lists.Map(records, func(r record) elbtypes.TagDescription {
		return elbtypes.TagDescription{ResourceArn: new(r.base().id), Tags: r.base().tags.forELB()}
	})}, err
}

func (s *session) addTags(in *elb.AddTagsInput) (*elb.AddTagsOutput, error) {
	if len(in.Tags) == 0 {
		return nil, invalid("At least one tag must be specified")
	}
	r, err := s.findTagged(in.ResourceArns)
	if err != nil {
		return nil, err
	}
	tags, err := r.base().tags.withELB(in.Tags)
	if err != nil {
		return nil, err
	}
	r.base().tags = tags
	return &elb.AddTagsOutput{}, nil
}

func (s *session) removeTags(in *elb.RemoveTagsInput) (*elb.RemoveTagsOutput, error) {
	if len(in.TagKeys) == 0 {
		return nil, invalid("At least one tag key must be specified")
	}
	r, err := s.findTagged(in.ResourceArns)
	if err != nil {
		return nil, err
	}
	for _, key := range in.TagKeys {
		delete(r.base().tags, key)
	}
	return &elb.RemoveTagsOutput{}, nil
}

func (s *session) findTaggableEC2(id string) (record, error) {
	switch prefix, _, _ := strings.Cut(id, "-"); prefix + "-" {
	case vpcKind.prefix:
		return findEC2(s, &s.vpcs, vpcKind, id)
	case subnetKind.prefix:
		return findEC2(s, &s.subnets, subnetKind, id)
	case routeTableKind.prefix:
		return findEC2(s, &s.routeTables, routeTableKind, id)
	case instanceKind.prefix:
		return findEC2(s, &s.instances, instanceKind, id)
	case interfaceKind.prefix:
		return findEC2(s, &s.interfaces, interfaceKind, id)
	case groupKind.prefix:
		return s.findSecurityGroup(id)
	case endpointKind.prefix:
		return s.findEndpointService(&id)
	}
	return nil, refuse("InvalidID", "The ID '%s' is not valid", id)
}

func (s *session) createTags(in *ec2.CreateTagsInput) (*ec2.CreateTagsOutput, error) {
	if len(in.Resources) == 0 || len(in.Tags) == 0 {
		return nil, refuse("MissingParameter", "The request must contain resources and tags")
	}
	records, err := resolve(in.Resources, s.findTaggableEC2)
	if err != nil {
		return nil, err
	}
	merged := make([]Tags, len(records))
	for i, r := range records {
		if merged[i], err = r.base().tags.withEC2(in.Tags); err != nil {
			return nil, err
		}
	}
	for i, r := range records {
		r.base().tags = merged[i]
	}
	return &ec2.CreateTagsOutput{}, nil
}

// deleteTags removes every tag if none is named, and a tag named with a value
// only if it has that value.
func (s *session) deleteTags(in *ec2.DeleteTagsInput) (*ec2.DeleteTagsOutput, error) {
	records, err := resolve(in.Resources, s.findTaggableEC2)
	for _, r := range records {
		maps.DeleteFunc(r.base().tags, func(key, value string) bool {
			return len(in.Tags) == 0 || slices.ContainsFunc(in.Tags, func(tag ec2types.Tag) bool {
				return aws.ToString(tag.Key) == key && valueOr(tag.Value, value) == value
			})
		})
	}
	return &ec2.DeleteTagsOutput{}, err
}
