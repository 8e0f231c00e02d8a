package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

var _ reconcile.HealthReader = (*account)(nil)

// ReadHealth takes a target group's ARN, or a Classic load balancer's name.
func (a *account) ReadHealth(ctx context.Context, pool string) ([]model.TargetHealth, error) {
	if arn.IsARN(pool) {
		return a.NewRegistry(a.Client, elbtypes.TargetGroup{TargetGroupArn: &pool}).Health(ctx)
	}
	return api.ClassicRegistry{Account: a.Account, Name: pool}.Health(ctx)
}
