package localaws

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// defaultRuleSuffix makes a rule's ARN of its listener's.
const defaultRuleSuffix = "/default"

// describeRules knows only the default rule, which is all that a network listener has.
func (s *session) describeRules(in *elb.DescribeRulesInput) (*elb.DescribeRulesOutput, error) {
	l, err := s.findListener(aws.ToString(in.ListenerArn))
	if err != nil {
		return nil, err
	}
	listener := l.describe()
	return &elb.DescribeRulesOutput{Rules: []elbtypes.Rule{{
		RuleArn: new(*listener.ListenerArn + defaultRuleSuffix), Priority: new("default"), IsDefault: new(true), Actions: listener.DefaultActions,
	}}}, nil
}
