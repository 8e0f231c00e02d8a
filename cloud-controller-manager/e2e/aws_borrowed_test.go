package e2e

import (
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"
)

func TestAWSBorrowedFrontendGroupStaysItsOwners(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	owner := w.serve("owner", withSourceRanges(someonesRange))
	frontend := w.awsFrontend(owner)
	borrow := awsSet("security-groups", frontend)

	check := func(name string, do func(t *testing.T, w *world)) {
		w.subtest(name, func(t *testing.T, w *world) {
			assert.Empty(t, awsWritesTo(w.callsDuring(func() { do(t, w) }), frontend))
			assert.Equal(t, frontend, w.awsFrontend(owner))
			w.requireRestricted(owner)
		})
	}
	check("the borrower is deleted", func(_ *testing.T, w *world) { w.remove(w.serve("deleted", borrow)) })
	check("the borrower drops the annotation", func(t *testing.T, w *world) {
		web := w.change(w.serve("dropped", borrow), awsUnset("security-groups"))
		assert.NotContains(t, w.awsLoadBalancer(w.idOf(web)).SecurityGroups, frontend)
		w.awaitTraffic(web, 80, "node-1", "node-2")
		w.remove(web)
	})
	check("an adopter drops the annotation", func(t *testing.T, w *world) {
		lb := w.awsAddNLB(elb.CreateLoadBalancerInput{Name: new("terraform"), SecurityGroups: []string{frontend}})
		web := w.serve("adopter", borrow, annotated(awsIDKey, *lb.LoadBalancerArn), annotated(policyKey, "Delete"))
		w.change(web, awsUnset("security-groups"))
		assert.NotEqual(t, frontend, w.awsFrontend(web))
		w.remove(web)
	})

	w.subtest("an heir gets the group that came with its load balancer", func(t *testing.T, w *world) {
		id := w.idOf(w.change(owner, awsRetained))
		w.remove(owner)
		heir := w.serve("heir", annotated(awsIDKey, id), annotated(policyKey, "Delete"))
		assert.Equal(t, frontend, w.awsFrontend(heir))
		w.remove(heir)
		w.requireNothingLeft()
	})
}
