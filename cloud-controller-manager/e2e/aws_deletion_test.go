package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSDeletionAfterPartsWereDeletedByHand(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	noBalancer, noGroup := w.serve("no-balancer", onPorts(80, 443)), w.serve("no-group", onPorts(80, 443))
	ungrouped, reused := w.serve("ungrouped", awsSet("disable-nlb-sg", "true")), w.serve("reused")
	services := []*v1.Service{noBalancer, noGroup, ungrouped}

	// Its target group now serves someone else.
	group, other := w.awsTargetGroup(reused, 80), w.foreignLoadBalancer("other")
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(reused)))
	awsCall(w, w.awsELB().CreateListener, elb.CreateListenerInput{LoadBalancerArn: &other.ID, Port: new(int32(80)), Protocol: elbtypes.ProtocolEnumTcp,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &group}}})
	w.remove(reused)
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, other.ID))
	awsCall(w, w.awsELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})

	w.controller.Kill()
	group = w.awsTargetGroup(noGroup, 80)
	require.NoError(t, w.Cloud.RemovePort(w.ctx, w.idOf(noGroup), 80))
	awsCall(w, w.awsELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(noBalancer)))
	require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, w.idOf(ungrouped)))
	for _, service := range services {
		w.startDeleting(service)
	}
	w.start()
	for _, service := range services {
		w.awaitGone(service)
	}
	w.requireNothingLeft()
}

func TestAWSCreationStopsHalfwayThenTheServiceIsDeleted(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	const groupsAtFirst = 2 // The VPC's default group and the nodes'.
	certificates := w.awsAPI().AddCertificate() + "," + w.awsAPI().AddCertificate() + "," + w.awsAPI().AddCertificate()
	for _, c := range []struct {
		code    string
		quotas  localaws.Quotas
		edit    edit
		restart bool
	}{
		{"CertificateNotFound", localaws.Quotas{}, awsSet("ssl-cert", "arn:aws:acm:us-east-1:123456789012:certificate/gone", "ssl-ports", "443"), true},
		{"TooManyListeners", localaws.Quotas{ListenersPerLoadBalancer: 1}, awsSet(), true},
		{"TooManyLoadBalancers", localaws.Quotas{LoadBalancers: 1}, awsSet(), false},
		{"TooManyTargetGroups", localaws.Quotas{TargetGroups: 1}, awsSet(), false},
		{"TooManyTargets", localaws.Quotas{TargetsPerLoadBalancer: 1, TargetsPerGroup: 1}, awsSet(), false},
		{"TooManyCertificates", localaws.Quotas{CertificatesPerLoadBalancer: 1}, awsSet("ssl-cert", certificates), false},
		{"SecurityGroupLimitExceeded", localaws.Quotas{SecurityGroups: groupsAtFirst}, awsSet(), false},
		{"SecurityGroupLimitExceeded", localaws.Quotas{SecurityGroups: groupsAtFirst + 1}, awsSet(), false},
		{"RulesPerSecurityGroupLimitExceeded", localaws.Quotas{RulesPerGroup: 1}, awsSet(), false},
	} {
		t.Log(c.code)
		other := w.foreignLoadBalancer("other")
		w.awsQuotas(c.quotas)
		web := w.create("web", onPorts(80, 443), c.edit)
		w.awsAwaitFailure(web, c.code)
		if c.restart {
			w.controller.Kill()
			w.startDeleting(web)
			w.start()
			w.awaitGone(web)
		} else {
			w.remove(web)
		}
		w.awsQuotas(localaws.Quotas{})
		require.NoError(t, w.Cloud.DeleteLoadBalancer(w.ctx, other.ID))
		w.requireNothingLeft()
	}
}

func TestAWSDeletionThatMustWait(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	frontendOf := func(service *v1.Service) string {
		groups := w.awsLoadBalancer(w.idOf(service)).SecurityGroups
		return groups[slices.IndexFunc(groups, func(id string) bool { return len(w.awsGroup(id).IpPermissions) > 0 })]
	}

	w.subtest("for interfaces that linger", func(t *testing.T, w *world) {
		web := w.serve("lingering")
		w.awsAPI().Configure(func(o *localaws.Options) { o.ReleaseTime = time.Hour })
		w.startDeleting(web)
		w.await("the groups have been refused twice", func() error {
			return same(true, len(w.Cloud.Tap().Calls().Where(tap.Op("DeleteSecurityGroup"))) >= 4)
		})
		assert.Len(t, w.leftovers(), 2)
		assert.Equal(t, "Provisioning", meta.FindStatusCondition(w.get(web).Status.Conditions, loadBalancerReady).Reason)
		w.awsAPI().Configure(func(o *localaws.Options) { o.ReleaseTime = 0 })
		w.awaitGone(web)
		w.requireNothingLeft()
	})

	w.subtest("for someone's rule, which is named", func(_ *testing.T, w *world) {
		web := w.serve("blocked")
		database, rule := w.awsAddGroup("database", nil), awsTCP(5432, frontendOf(web), "by hand")
		w.awsAllow(database, rule)
		w.startDeleting(web)
		w.awsAwaitFailure(web, "a rule in security group "+database)
		awsCall(w, w.awsEC2().DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &database})
		w.awaitGone(web)
		w.requireNothingLeft()
	})

	w.subtest("but not for a Service that is in doubt about its rules", func(_ *testing.T, w *world) {
		web, doubtful := w.serve("web"), w.serve("doubtful", awsSet("disable-nlb-sg", "true"))
		w.reconcile(doubtful, awsSet("healthcheck-interval", "soon"))
		w.remove(web)
		w.awaitTraffic(doubtful, 80, "node-1", "node-2")
		w.remove(doubtful)
		w.requireNothingLeft()
	})

	w.subtest("for deletion protection, until it is lifted or the Service lets go", func(t *testing.T, w *world) {
		protect := awsSet("attributes", "deletion_protection.enabled=true")
		lifted, retained := w.serve("lifted", protect), w.serve("retained", protect)
		liftedID, retainedID, before := w.idOf(lifted), w.idOf(retained), w.awsSettings(retained)
		for _, service := range []*v1.Service{lifted, retained} {
			w.startDeleting(service)
			assert.Contains(t, w.awaitCondition(service, loadBalancerReady, "DeletionProtected").Message, "deletion-policy: Retain")
			w.awaitEvent(service, "SyncLoadBalancerFailed", "deletion protection")
			w.awaitTraffic(service, 80, "node-1", "node-2")
		}

		awsCall(w, w.awsELB().ModifyLoadBalancerAttributes, elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &liftedID,
			Attributes: []elbtypes.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: new("false")}}})
		w.update(retained, awsRetained)
		w.awaitGone(lifted)
		w.awaitGone(retained)
		assert.Equal(t, []string{retainedID}, w.loadBalancerIDs())
		assert.Empty(t, w.awsTagsOf(retainedID))
		assert.Empty(t, w.nodeRules())

		heir := w.serve("heir", annotated(awsIDKey, retainedID))
		w.awaitTraffic(heir, 80, "node-1", "node-2")
		before.Ports[80].NodePort = nodePortOf[int32](heir, 80)
		assert.Equal(t, before, w.awsSettings(heir))
		assert.Len(t, w.leftovers(), 5, "a load balancer, a target group, two security groups and a rule")
	})
}

// Nothing on a load balancer leads to a part that has just been taken off it.
func TestAWSPartsDetachedJustBeforeACrashAreDeleted(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web", onPorts(80, 443))
	own := w.awsAddGroup("own", nil)

	for deletion, change := range map[string]edit{"DeleteTargetGroup": togglePort(443), "DeleteSecurityGroup": awsSet("security-groups", own)} {
		before := len(w.leftovers())
		lift := w.inject(tap.Fault{Match: tap.Op(deletion), Refuse: outage})
		w.update(web, change)
		w.await(deletion+" is refused", func() error { return same(true, len(w.Cloud.Tap().Calls().Where(tap.Op(deletion))) > 0) })
		w.controller.Kill()
		lift()
		w.start()
		w.await(deletion+" is repeated", func() error { return same(before-1, len(w.leftovers())) })
		w.awaitReady(web)
	}
}

func TestAWSFailedCreateLeavesNothingAfterARefusedAdoption(t *testing.T) {
	w := awsWorld(t)
	foreign := w.foreignLoadBalancer("terraform")
	before := w.leftovers()
	w.awsQuotas(localaws.Quotas{LoadBalancers: 1})
	w.start(noDriftChecks)
	web := w.create("web")
	w.awaitCondition(web, loadBalancerReady, "QuotaExceeded")
	require.NotEqual(t, before, w.leftovers(), "the create left nothing to clean up")

	w.update(web, annotated(w.words.IDAnnotation, foreign.ID), awsSet("internal", "true"))
	w.awaitCondition(web, loadBalancerReady, "ReplacementRefused")
	w.remove(web)
	assert.Equal(t, before, w.leftovers())
}
