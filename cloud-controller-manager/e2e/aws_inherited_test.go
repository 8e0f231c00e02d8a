package e2e

import (
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSFindsAnInheritedTargetGroupAfterACrash(t *testing.T) {
	w := awsWorld(t)
	for _, next := range []string{"pass", "deletion"} {
		w.subtest(next, func(t *testing.T, w *world) {
			w.start(noDriftChecks)
			first := w.serve("first", awsRetained)
			id, inherited := w.idOf(first), w.awsTargetGroup(first, 80)
			w.remove(first)

			lift := w.inject(tap.Fault{Match: tap.Op("DeleteTargetGroup"), Refuse: outage})
			heir := w.create("heir", annotated(awsIDKey, id), annotated(policyKey, "Delete"))
			w.awsAwaitFailure(heir, "delete target group")
			w.controller.Kill()
			lift()
			assert.NotEqual(t, inherited, w.awsTargetGroup(heir, 80))

			if next == "pass" {
				w.start()
				w.change(heir)
				assert.Len(t, awsCall(w, w.awsELB().DescribeTargetGroups, elb.DescribeTargetGroupsInput{}).TargetGroups, 1)
				w.remove(heir)
			} else {
				w.startDeleting(heir)
				w.start()
				w.awaitGone(heir)
			}
			w.requireNothingLeft()
		})
	}
}
