package contract

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// runTag has the run's name as its value.
const runTag = "fairlead.dev/contract"

// AWS checks Elastic Load Balancing, EC2 and Certificate Manager. Fairlead's own IAM policy allows all that it does.
type AWS struct {
	Session
	// Subnets are two of one VPC, in different zones.
	Subnets []string
	Config  aws.Config

	elb     *elb.Client
	classic *elbv1.Client
	ec2     *ec2.Client
	acm     *acm.Client

	subnets       []ec2types.Subnet
	securityGroup string
	lb            elbtypes.LoadBalancer
	// group is behind the listener.
	group, listener string
	serial          int32
}

func (a *AWS) Notice() string {
	return fmt.Sprintf(`In %s, this creates an internal Network and an internal Classic Load Balancer in the subnets %s,
one security group that lets nothing in or out, an endpoint service that allows nobody, about 20 target groups, and
7 imported certificates. All are named %s* or
tagged %s. One running instance of the VPC is briefly registered with the Classic one, and gets no packet from it.
The run changes nothing else, and removes it all again, also when interrupted.
That takes about 15 minutes. AWS bills one hour of each load balancer: about USD 0.05.`, a.Config.Region, strings.Join(a.Subnets, " and "), a.Name, runTag)
}

func (a *AWS) connect() {
	if a.elb == nil {
		a.elb, a.classic, a.ec2 = elb.NewFromConfig(a.Config), elbv1.NewFromConfig(a.Config), ec2.NewFromConfig(a.Config)
		a.acm = acm.NewFromConfig(a.Config)
	}
}

func (a *AWS) assumptions() []assumption {
	return slices.Concat(a.ec2Assumptions(), a.targetGroupAssumptions(), a.certificateAssumptions(), a.loadBalancerAssumptions(), a.endpointServiceAssumptions(), a.classicAssumptions())
}

func (a *AWS) prepare() error {
	a.connect()
	found, err := a.ec2.DescribeSubnets(a.calls, &ec2.DescribeSubnetsInput{SubnetIds: a.Subnets})
	if err != nil {
		return err
	}
	a.subnets = found.Subnets
	group, err := a.createSecurityGroup()
	if err != nil {
		return err
	}
	a.securityGroup = *group.GroupId
	return inTurn(
		func() error { return a.await(a.closeOutbound) },
		a.prepareClassic,
		func() error {
			created, err := a.createLoadBalancer()
			if err == nil {
				a.lb = created.LoadBalancers[0]
			}
			return err
		},
		func() error {
			return a.await(func() error {
				return inTurn(a.reread, func() error { return same("the state", elbtypes.LoadBalancerStateEnumActive, a.lb.State.Code) })
			})
		},
		func() (err error) {
			if a.group, err = a.newGroup(nil); err == nil {
				a.listener, err = a.listen(80, elbtypes.ProtocolEnumTcp, a.group)
			}
			return err
		},
	)
}

func (a *AWS) createSecurityGroup() (*ec2.CreateSecurityGroupOutput, error) {
	return a.ec2.CreateSecurityGroup(a.calls, &ec2.CreateSecurityGroupInput{
		GroupName: &a.Name, Description: &a.Name, VpcId: a.subnets[0].VpcId,
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: []ec2types.Tag{{Key: new(runTag), Value: &a.Name}}}},
	})
}

func (a *AWS) readSecurityGroup() (ec2types.SecurityGroup, error) {
	found, err := a.ec2.DescribeSecurityGroups(a.calls, &ec2.DescribeSecurityGroupsInput{GroupIds: []string{a.securityGroup}})
	if err != nil {
		return ec2types.SecurityGroup{}, err
	}
	return found.SecurityGroups[0], nil
}

// closeOutbound keeps health checks from reaching whoever has a target's address.
func (a *AWS) closeOutbound() error {
	group, err := a.readSecurityGroup()
	if err != nil || len(group.IpPermissionsEgress) == 0 {
		return err
	}
	return errorOf(a.ec2.RevokeSecurityGroupEgress(a.calls, &ec2.RevokeSecurityGroupEgressInput{GroupId: &a.securityGroup, IpPermissions: group.IpPermissionsEgress}))
}

func (a *AWS) tags(further ...string) []elbtypes.Tag {
	return lists.Map(append(further, runTag), func(key string) elbtypes.Tag { return elbtypes.Tag{Key: &key, Value: &a.Name} })
}

func (a *AWS) createLoadBalancer(furtherTags ...string) (*elb.CreateLoadBalancerOutput, error) {
	return a.elb.CreateLoadBalancer(a.calls, &elb.CreateLoadBalancerInput{
		Name: &a.Name, Type: elbtypes.LoadBalancerTypeEnumNetwork, Scheme: elbtypes.LoadBalancerSchemeEnumInternal,
		Subnets: a.Subnets, SecurityGroups: []string{a.securityGroup}, Tags: a.tags(furtherTags...),
	})
}

func (a *AWS) reread() error {
	found, err := a.elb.DescribeLoadBalancers(a.calls, &elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{*a.lb.LoadBalancerArn}})
	if err == nil {
		a.lb = found.LoadBalancers[0]
	}
	return err
}

// newGroup creates a TCP group of addresses, unless edit says otherwise.
func (a *AWS) newGroup(edit func(*elb.CreateTargetGroupInput)) (string, error) {
	a.serial++
	input := &elb.CreateTargetGroupInput{
		Name: new(fmt.Sprint(a.Name, "-", a.serial)), Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)), VpcId: a.subnets[0].VpcId,
		TargetType: elbtypes.TargetTypeEnumIp, Tags: a.tags(),
	}
	if edit != nil {
		edit(input)
	}
	created, err := a.elb.CreateTargetGroup(a.calls, input)
	if err != nil {
		return "", err
	}
	arn := *created.TargetGroups[0].TargetGroupArn
	return arn, a.await(func() error { return a.describeGroups(arn) })
}

// withGroup is for a check that needs a target group of its own.
func (a *AWS) withGroup(edit func(*elb.CreateTargetGroupInput), check func(arn string) error) func() error {
	return func() error {
		arn, err := a.newGroup(edit)
		if err != nil {
			return err
		}
		return check(arn)
	}
}

func (a *AWS) describeGroups(arns ...string) error {
	return errorOf(a.elb.DescribeTargetGroups(a.calls, &elb.DescribeTargetGroupsInput{TargetGroupArns: arns}))
}

// absent returns an ARN like one of the run's own, which nothing has.
func absent(arn string, serial int) string { return fmt.Sprintf("%s/%016x", path.Dir(arn), serial) }

// forward gives the first group all connections, and the others the weight 0.
func forward(groups ...string) []elbtypes.Action {
	config := &elbtypes.ForwardActionConfig{}
	for i, arn := range groups {
		config.TargetGroups = append(config.TargetGroups, elbtypes.TargetGroupTuple{TargetGroupArn: &arn, Weight: new(int32(1 - min(i, 1)))})
	}
	return []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, ForwardConfig: config}}
}

func (a *AWS) listen(port int32, protocol elbtypes.ProtocolEnum, group string) (string, error) {
	created, err := a.elb.CreateListener(a.calls, &elb.CreateListenerInput{
		LoadBalancerArn: a.lb.LoadBalancerArn, Port: &port, Protocol: protocol, DefaultActions: forward(group), Tags: a.tags(),
	})
	if err != nil {
		return "", err
	}
	return *created.Listeners[0].ListenerArn, nil
}

// attach leaves the listener with its own group, and these at weight 0.
func (a *AWS) attach(groups ...string) error {
	return errorOf(a.elb.ModifyListener(a.calls, &elb.ModifyListenerInput{ListenerArn: &a.listener, DefaultActions: forward(append([]string{a.group}, groups...)...)}))
}

func (a *AWS) countTags(arn string) (int, error) {
	found, err := a.elb.DescribeTags(a.calls, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
	if err != nil {
		return 0, err
	}
	return len(found.TagDescriptions[0].Tags), nil
}

func errorOf[T any](_ T, err error) error { return err }

// refusedWith wants AWS's own refusal: under one of the codes or, without any, for a cause in the request.
func refusedWith(err error, codes ...string) error {
	refusal, ok := errors.AsType[smithy.APIError](err)
	switch {
	case err == nil:
		return errors.New("AWS accepted it")
	case ok && slices.Contains(codes, refusal.ErrorCode()), ok && len(codes) == 0 && !unrelatedRefusal.MatchString(refusal.ErrorCode()):
		return nil
	default:
		return err
	}
}

var unrelatedRefusal = regexp.MustCompile(`Denied|Unauthorized|Throttl|RequestLimit|Internal|Unavailable`)

func (a *AWS) removeOnce() (found bool, _ error) {
	a.connect()
	var errs []error
	if found, err := a.removeEndpointServices(); found {
		errs = append(errs, err)
	}
	if found, err := a.removeClassic(); found {
		errs = append(errs, err)
	}
	ours := func(name *string) bool { return strings.HasPrefix(aws.ToString(name), a.Name) }
	for pages := elb.NewDescribeLoadBalancersPaginator(a.elb, &elb.DescribeLoadBalancersInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(a.calls)
		if err != nil {
			return false, err
		}
		for _, lb := range lists.Where(page.LoadBalancers, func(lb elbtypes.LoadBalancer) bool { return ours(lb.LoadBalancerName) }) {
			errs = append(errs, errorOf(a.elb.DeleteLoadBalancer(a.calls, &elb.DeleteLoadBalancerInput{LoadBalancerArn: lb.LoadBalancerArn})))
		}
	}
	for pages := elb.NewDescribeTargetGroupsPaginator(a.elb, &elb.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(a.calls)
		if err != nil {
			return false, err
		}
		for _, group := range lists.Where(page.TargetGroups, func(group elbtypes.TargetGroup) bool { return ours(group.TargetGroupName) }) {
			errs = append(errs, errorOf(a.elb.DeleteTargetGroup(a.calls, &elb.DeleteTargetGroupInput{TargetGroupArn: group.TargetGroupArn})))
		}
	}
	removals, err := a.removeCertificates()
	if errs = append(errs, removals...); err != nil {
		return false, err
	}
	groups, err := a.ec2.DescribeSecurityGroups(a.calls, &ec2.DescribeSecurityGroupsInput{Filters: filter("tag:"+runTag, a.Name)})
	if err != nil {
		return false, err
	}
	for _, group := range groups.SecurityGroups {
		errs = append(errs, errorOf(a.ec2.DeleteSecurityGroup(a.calls, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId})))
	}
	return len(errs) > 0, errors.Join(errs...)
}

func filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}
