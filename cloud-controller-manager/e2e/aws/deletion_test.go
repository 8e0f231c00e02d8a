package aws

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
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSDeletionAfterPartsWereDeletedByHand(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	noBalancer, noGroup := w.Serve("no-balancer", harness.OnPorts(80, 443)), w.Serve("no-group", harness.OnPorts(80, 443))
	ungrouped, reused := w.Serve("ungrouped", harness.AWSSet("disable-nlb-sg", "true")), w.Serve("reused")
	services := []*v1.Service{noBalancer, noGroup, ungrouped}

	// Its target group now serves someone else.
	group, other := w.AWSTargetGroup(reused, 80), w.ForeignLoadBalancer("other")
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, w.IDOf(reused)))
	harness.AWSCall(w, w.AWSELB().CreateListener, elb.CreateListenerInput{LoadBalancerArn: &other.ID, Port: new(int32(80)), Protocol: elbtypes.ProtocolEnumTcp,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &group}}})
	w.Remove(reused)
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, other.ID))
	harness.AWSCall(w, w.AWSELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})

	w.Controller.Kill()
	group = w.AWSTargetGroup(noGroup, 80)
	require.NoError(t, w.Cloud.RemovePort(w.Ctx, w.IDOf(noGroup), 80))
	harness.AWSCall(w, w.AWSELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, w.IDOf(noBalancer)))
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, w.IDOf(ungrouped)))
	for _, service := range services {
		w.StartDeleting(service)
	}
	w.Start()
	for _, service := range services {
		w.AwaitGone(service)
	}
	w.RequireNothingLeft()
}

func TestAWSCreationStopsHalfwayThenTheServiceIsDeleted(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	const groupsAtFirst = 2 // The VPC's default group and the nodes'.
	certificates := w.AWSAPI().AddCertificate() + "," + w.AWSAPI().AddCertificate() + "," + w.AWSAPI().AddCertificate()
	for _, c := range []struct {
		code    string
		quotas  localaws.Quotas
		edit    harness.Edit
		restart bool
	}{
		{"CertificateNotFound", localaws.Quotas{}, harness.AWSSet("ssl-cert", "arn:aws:acm:us-east-1:123456789012:certificate/gone", "ssl-ports", "443"), true},
		{"TooManyListeners", localaws.Quotas{ListenersPerLoadBalancer: 1}, harness.AWSSet(), true},
		{"TooManyLoadBalancers", localaws.Quotas{LoadBalancers: 1}, harness.AWSSet(), false},
		{"TooManyTargetGroups", localaws.Quotas{TargetGroups: 1}, harness.AWSSet(), false},
		{"TooManyTargets", localaws.Quotas{TargetsPerLoadBalancer: 1, TargetsPerGroup: 1}, harness.AWSSet(), false},
		{"TooManyCertificates", localaws.Quotas{CertificatesPerLoadBalancer: 1}, harness.AWSSet("ssl-cert", certificates), false},
		{"SecurityGroupLimitExceeded", localaws.Quotas{SecurityGroups: groupsAtFirst}, harness.AWSSet(), false},
		{"SecurityGroupLimitExceeded", localaws.Quotas{SecurityGroups: groupsAtFirst + 1}, harness.AWSSet(), false},
		{"RulesPerSecurityGroupLimitExceeded", localaws.Quotas{RulesPerGroup: 1}, harness.AWSSet(), false},
	} {
		t.Log(c.code)
		other := w.ForeignLoadBalancer("other")
		w.AWSQuotas(c.quotas)
		web := w.Create("web", harness.OnPorts(80, 443), c.edit)
		awsAwaitFailure(w, web, c.code)
		if c.restart {
			w.Controller.Kill()
			w.StartDeleting(web)
			w.Start()
			w.AwaitGone(web)
		} else {
			w.Remove(web)
		}
		w.AWSQuotas(localaws.Quotas{})
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.Ctx, other.ID))
		w.RequireNothingLeft()
	}
}

func TestAWSDeletionThatMustWait(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	frontendOf := func(service *v1.Service) string {
		groups := awsLoadBalancer(w, w.IDOf(service)).SecurityGroups
		return groups[slices.IndexFunc(groups, func(id string) bool { return len(w.AWSGroup(id).IpPermissions) > 0 })]
	}

	w.Subtest("for interfaces that linger", func(t *testing.T, w *harness.World) {
		web := w.Serve("lingering")
		w.AWSAPI().Configure(func(o *localaws.Options) { o.ReleaseTime = time.Hour })
		w.StartDeleting(web)
		w.Await("the groups have been refused twice", func() error {
			return harness.Same(true, len(w.Cloud.Tap().Calls().Where(tap.Op("DeleteSecurityGroup"))) >= 4)
		})
		assert.Len(t, w.Leftovers(), 2)
		assert.Equal(t, "Provisioning", meta.FindStatusCondition(w.Get(web).Status.Conditions, harness.LoadBalancerReady).Reason)
		w.AWSAPI().Configure(func(o *localaws.Options) { o.ReleaseTime = 0 })
		w.AwaitGone(web)
		w.RequireNothingLeft()
	})

	w.Subtest("for someone's rule, which is named", func(_ *testing.T, w *harness.World) {
		web := w.Serve("blocked")
		database, rule := w.AWSAddGroup("database", nil), harness.AWSTCP(5432, frontendOf(web), "by hand")
		w.AWSAllow(database, rule)
		w.StartDeleting(web)
		awsAwaitFailure(w, web, "a rule in security group "+database)
		harness.AWSCall(w, w.AWSEC2().DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &database})
		w.AwaitGone(web)
		w.RequireNothingLeft()
	})

	w.Subtest("but not for a Service that is in doubt about its rules", func(_ *testing.T, w *harness.World) {
		web, doubtful := w.Serve("web"), w.Serve("doubtful", harness.AWSSet("disable-nlb-sg", "true"))
		w.Reconcile(doubtful, harness.AWSSet("healthcheck-interval", "soon"))
		w.Remove(web)
		w.AwaitTraffic(doubtful, 80, "node-1", "node-2")
		w.Remove(doubtful)
		w.RequireNothingLeft()
	})

	w.Subtest("for deletion protection, until it is lifted or the Service lets go", func(t *testing.T, w *harness.World) {
		protect := harness.AWSSet("attributes", "deletion_protection.enabled=true")
		lifted, retained := w.Serve("lifted", protect), w.Serve("retained", protect, harness.AWSQuickDrain)
		liftedID, retainedID, before := w.IDOf(lifted), w.IDOf(retained), readSettings(w, retained)
		for _, service := range []*v1.Service{lifted, retained} {
			w.StartDeleting(service)
			assert.Contains(t, w.AwaitCondition(service, harness.LoadBalancerReady, "DeletionProtected").Message, "deletion-policy: Retain")
			w.AwaitEvent(service, "SyncLoadBalancerFailed", "deletion protection")
			w.AwaitTraffic(service, 80, "node-1", "node-2")
		}

		harness.AWSCall(w, w.AWSELB().ModifyLoadBalancerAttributes, elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &liftedID,
			Attributes: []elbtypes.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: new("false")}}})
		w.Update(retained, harness.AWSRetained)
		w.AwaitGone(lifted)
		w.AwaitGone(retained)
		assert.Equal(t, []string{retainedID}, w.LoadBalancerIDs())
		assert.Empty(t, awsTagsOf(w, retainedID))
		assert.Empty(t, w.NodeRules())

		heir := w.Serve("heir", harness.Annotated(harness.AWSIDKey, retainedID), harness.AWSQuickDrain)
		w.AwaitDrained(heir)
		w.AwaitTraffic(heir, 80, "node-1", "node-2")
		before.Ports[80].NodePort = harness.NodePortOf[int32](heir, 80)
		assert.Equal(t, before, readSettings(w, heir))
		assert.Len(t, w.Leftovers(), 5, "a load balancer, a target group, two security groups and a rule")
	})
}

// Nothing on a load balancer leads to a part that has just been taken off it.
func TestAWSPartsDetachedJustBeforeACrashAreDeleted(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	web := w.Serve("web", harness.OnPorts(80, 443))
	own := w.AWSAddGroup("own", nil)

	for deletion, change := range map[string]harness.Edit{"DeleteTargetGroup": harness.TogglePort(443), "DeleteSecurityGroup": harness.AWSSet("security-groups", own)} {
		before := len(w.Leftovers())
		lift := w.Inject(tap.Fault{Match: tap.Op(deletion), Refuse: harness.Outage})
		w.Update(web, change)
		w.Await(deletion+" is refused", func() error { return harness.Same(true, len(w.Cloud.Tap().Calls().Where(tap.Op(deletion))) > 0) })
		w.Controller.Kill()
		lift()
		w.Start()
		w.Await(deletion+" is repeated", func() error { return harness.Same(before-1, len(w.Leftovers())) })
		w.AwaitReady(web)
	}
}

func TestAWSDeletionReadsNoTargetGroupThatAnotherIsDeleting(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)
	first, second := w.Serve("first"), w.Serve("second")
	arn := w.AWSTargetGroup(first, 80)
	held := w.Hold(w.Cloud.Tap(), func(call tap.Call) bool { return call.Op == "DeleteTargetGroup" && call.Resource == arn })
	w.StartDeleting(first)
	held.Await()

	reads := func() int {
		return len(w.Cloud.Tap().Calls().Where(func(call tap.Call) bool {
			return call.Op == "DescribeTags" && strings.Contains(call.Body, arn[strings.LastIndex(arn, "/")+1:])
		}))
	}
	before := reads()
	require.NotZero(t, before, "its own deletion has read it")
	w.Remove(second)
	assert.Equal(t, before, reads())

	held.Release()
	w.AwaitGone(first)
	assert.Empty(t, w.Leftovers())
}

func TestAWSFailedCreateLeavesNothingAfterARefusedAdoption(t *testing.T) {
	w := harness.AWSWorld(t)
	foreign := w.ForeignLoadBalancer("terraform")
	before := w.Leftovers()
	w.AWSQuotas(localaws.Quotas{LoadBalancers: 1})
	w.Start(harness.NoDriftChecks)
	web := w.Create("web")
	w.AwaitCondition(web, harness.LoadBalancerReady, "QuotaExceeded")
	require.NotEqual(t, before, w.Leftovers(), "the create left nothing to clean up")

	w.Update(web, harness.Annotated(w.Words.IDAnnotation, foreign.ID), harness.AWSSet("internal", "true"))
	w.AwaitCondition(web, harness.LoadBalancerReady, "ReplacementRefused")
	w.Remove(web)
	assert.Equal(t, before, w.Leftovers())
}
