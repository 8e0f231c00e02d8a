package localaws

import (
	"strconv"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// describeAccountLimits lists those of the documented limits that the account enforces.
func (s *session) describeAccountLimits(in *elb.DescribeAccountLimitsInput) (*elb.DescribeAccountLimitsOutput, error) {
	quotas := s.quotas()
	limit := func(name string, most int) elbtypes.Limit {
		return elbtypes.Limit{Name: &name, Max: new(strconv.Itoa(most))}
	}
	limits, next, err := elbPage([]elbtypes.Limit{
		limit("application-load-balancers", quotas.LoadBalancers),
		limit("network-load-balancers", quotas.LoadBalancers),
		limit("target-groups", quotas.TargetGroups),
		limit("listeners-per-network-load-balancer", quotas.ListenersPerLoadBalancer),
		limit("targets-per-network-load-balancer", quotas.TargetsPerLoadBalancer),
		limit("targets-per-availability-zone-per-network-load-balancer", quotas.TargetsPerZone),
	}, in.Marker, in.PageSize)
	return &elb.DescribeAccountLimitsOutput{Limits: limits, NextMarker: next}, err
}
