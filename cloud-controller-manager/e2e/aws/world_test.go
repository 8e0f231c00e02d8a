package aws

import (
	"fmt"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

// awsConfigWith is the usual cloud config and more.
func awsConfigWith(w *harness.World, lines ...string) string {
	return harness.AWSConfigFlag(w.T, append([]string{"Region = " + localaws.Region, "VPC = " + w.AWSCloud().VPC, "KubernetesClusterID = " + w.ID}, lines...)...)
}

func awsTagsOf(w *harness.World, arn string) map[string]string {
	w.T.Helper()
	tags, err := w.AWSCloud().Tags(w.Ctx, arn)
	require.NoError(w.T, err)
	return tags
}

func awsLoadBalancer(w *harness.World, arn string) elbtypes.LoadBalancer {
	w.T.Helper()
	return harness.AWSCall(w, w.AWSELB().DescribeLoadBalancers, elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{arn}}).LoadBalancers[0]
}

// awsAwaitFailure waits for any condition to be false over the text.
func awsAwaitFailure(w *harness.World, service *v1.Service, text string) {
	w.T.Helper()
	w.Await(fmt.Sprintf("a condition of %s says %q", service.Name, text), func() error {
		conditions := w.Get(service).Status.Conditions
		for _, condition := range conditions {
			if condition.Status == "False" && condition.Type != harness.LoadBalancerServing && strings.Contains(condition.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("it has %+v", conditions)
	})
}
