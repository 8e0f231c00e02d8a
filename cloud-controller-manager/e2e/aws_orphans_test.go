package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSOrphansSpareWhatTheirNameOrRecordMerelySuggests(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web")
	w.awsAwaitHealth(web, "healthy")
	group := w.awsTargetGroup(web, 80)
	w.abandon(web)

	// As when the Leases were restored into a standby: the targets that answer are not its nodes.
	w.create("standing-in", ofType(v1.ServiceTypeNodePort), func(s *v1.Service) { s.Spec.Ports[0].NodePort = nodePortOf[int32](web, 80) })
	w.await("the targets are healthy", func() error { return same("healthy", w.awsHealth(group)["node-2"]) })
	w.deleteNode("node-2")
	assert.Equal(t, []string{"web ServesOthers"}, w.orphans(0, anyAge, "--delete", "--yes").states())
	require.NoError(t, w.Join(w.ctx, "node-2", w.machines["node-2"]))

	successors := awsCall(w, w.awsELB().CreateTargetGroup, elb.CreateTargetGroupInput{
		Name: new("k8s-default-web-0123456789"), Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)), VpcId: &w.awsCloud().VPC,
		Tags: awsTags(localaws.Tags{"elbv2.k8s.aws/cluster": w.ID, "service.k8s.aws/stack": "default/web"}),
	}).TargetGroups
	w.start()
	assert.Equal(t, []string{"web deleted"}, w.orphans(0, anyAge, "--delete", "--yes").states())
	left, err := w.awsCloud().TargetGroups(w.ctx)
	require.NoError(t, err)
	assert.Equal(t, successors, left, "another controller made it for a later Service of that name")
}

func TestAWSOrphansSpareAnotherClustersPods(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	app.run("a", podSpec{node: "node-2"})
	group := w.awsTargetGroup(web, 80)
	w.await("the pod is healthy", func() error { return same("healthy", w.awsHealth(group)[app.addresses["a"].String()]) })
	w.abandon(web)
	assert.Equal(t, []string{"web"}, w.orphans(1, anyAge).states(), "its own pods may outlive a Service")

	// As when the Leases were restored into a standby: the pod is on none of its nodes.
	w.deleteNode("node-2")
	assert.Equal(t, []string{"web ServesOthers"}, w.orphans(0, anyAge, "--delete", "--yes").states())
}

func TestAWSOrphansGoInOrderAndLeaveNothing(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	services := w.serveMany("web", 3)
	guarded, halfGone := w.idOf(services[0]), w.idOf(services[1])
	protect := func(on string) {
		awsCall(w, w.awsELB().ModifyLoadBalancerAttributes, elb.ModifyLoadBalancerAttributesInput{
			LoadBalancerArn: &guarded, Attributes: []elbtypes.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: &on}},
		})
	}
	w.abandon(services...)
	protect("true")
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, halfGone))
	common := localaws.Tags{sandbox.ClusterTagKey(w.ID): "owned", "kubernetes.io/service-name": "default/gone"}
	foreignLB, foreignGroup := w.foreignLoadBalancer("another-controllers").ID, w.awsAddGroup("k8s-default-gone-0123456789", common)
	awsCall(w, w.awsELB().AddTags, elb.AddTagsInput{ResourceArns: []string{foreignLB}, Tags: awsTags(common)})
	// What a create leaves that fails for good.
	w.awsAddGroup("k8s-default-undated-0123456789", localaws.Tags{
		"fairlead.dev/cluster": w.ID, "fairlead.dev/service": "default/undated", "fairlead.dev/service-uid": "1", "fairlead.dev/role": "frontend",
	})

	list := w.orphans(0)
	assert.Equal(t, []string{"undated AgeUnknown", "web-0 TooYoung", "web-1 TooYoung", "web-2 TooYoung"}, list.states())
	assert.Equal(t, []string{"target_group", "security_group"}, list.kinds(2))

	tagReads := func() tap.Calls { return w.callsDuring(func() { w.orphans(0) }).Where(tap.Op("DescribeTags")) }
	alone := len(tagReads())
	w.awsAddForeignTargetGroups(500)
	assert.Len(t, tagReads(), alone, "foreign target groups cost no read of their tags")

	// The controller closes the ports, and deletes nothing.
	w.start()
	w.await("the nodes' rules are gone", func() error { return same(0, len(w.nodeRules())) })
	w.awsAPI().Configure(func(o *localaws.Options) { o.ReleaseTime = time.Second })
	calls := w.callsDuring(func() {
		assert.Equal(t, []string{"undated AgeUnknown", "web-0 it has deletion protection, which Fairlead never lifts", "web-1 deleted", "web-2 deleted"},
			w.orphans(2, "--min-age=1ms", "--delete", "--yes").states())
	})
	assert.Equal(t, []string{"DeleteLoadBalancer", "DeleteSecurityGroup", "DeleteTargetGroup"}, slices.Compact(slices.Sorted(slices.Values(calls.Writes().Ops()))))
	assert.Equal(t, []string{"load_balancer", "target_group", "security_group"}, w.orphans(1, anyAge).kinds(1))

	protect("false")
	assert.Equal(t, []string{"undated deleted", "web-0 deleted"}, w.orphans(0, anyAge, "--delete", "--yes").states())
	assert.Equal(t, []string{foreignLB}, w.loadBalancerIDs())
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, foreignLB))
	awsCall(w, w.awsEC2().DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &foreignGroup})
	left := w.leftovers()
	assert.Len(t, left, 500)
	assert.Empty(t, slices.DeleteFunc(left, func(name string) bool { return strings.HasPrefix(name, "target group foreign-") }))
	assert.Empty(t, w.claimHolders())
}
