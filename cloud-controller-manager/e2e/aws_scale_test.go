package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSHundredServicesFitOneSecurityGroup(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	services := append(w.serveMany("web", 90), w.serveMany("dns", 10, withPort(53, v1.ProtocolUDP), withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))...)

	assert.Len(t, w.nodeRules(), 2, "one for TCP and one for UDP")
	for _, service := range services {
		w.awaitTraffic(service, 80, "node-1", "node-2")
	}
}

func TestAWSForeignTargetGroupsCostNoCalls(t *testing.T) {
	w := awsWorld(t)
	w.awsQuotas(localaws.Quotas{TargetGroups: 6000})
	w.start(noDriftChecks)
	web := w.serve("web")
	alone := w.costOfAPass(web)
	require.NotEmpty(t, alone)
	w.awsAddForeignTargetGroups(5000)
	assert.ElementsMatch(t, alone, w.costOfAPass(web))
	listings := w.callsDuring(func() { w.restart(); w.reconcile(web) }).Where(func(call tap.Call) bool { return call.Op == "DescribeTargetGroups" && call.Resource == "" })
	assert.Empty(t, listings, "nor does a restart list them")
}

func TestAWSLifecycleOnASlowCloud(t *testing.T) {
	w := awsWorld(t)
	w.awsAPI().Configure(func(o *localaws.Options) {
		o.VisibilityDelay, o.ProvisionTime, o.InitialTime, o.DrainTime, o.ReleaseTime = time.Second, time.Hour, time.Second, time.Hour, time.Second
	})
	w.start(noDriftChecks)
	web := w.create("web", awsSet("name", "web", "cross-zone-load-balancing-enabled", "true", "listener-attributes.TCP-80", "tcp.idle_timeout.seconds=600"))
	brief := w.create("brief")
	w.await("it has a load balancer", func() error { return same(true, w.idOf(brief) != "") })
	w.startDeleting(brief)

	w.awaitCondition(web, firewallSynced, "Synced")
	w.awaitCondition(web, loadBalancerReady, "Provisioning")
	w.awsAPI().FinishProvisioning()
	w.awaitTraffic(w.awaitReady(web), 80, "node-1", "node-2")
	w.awaitGone(brief)

	w.editNode("node-1", func(node *v1.Node) { node.Labels[v1.LabelNodeExcludeBalancers] = "true" })
	w.awaitTraffic(web, 80, "node-2")
	assert.Equal(t, "draining", w.awsHealth(w.awsTargetGroup(web, 80))["node-1"])
	w.requireSettled(web)
	w.editNode("node-1", func(node *v1.Node) { delete(node.Labels, v1.LabelNodeExcludeBalancers) })
	w.awaitTraffic(web, 80, "node-1", "node-2")

	w.change(web, func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() })
	w.awaitTraffic(web, 80, "node-1", "node-2")
	assert.Empty(t, w.warnings(web))
	w.remove(web)
	w.requireNothingLeft()
	created := w.Cloud.Tap().Calls().Where(func(call tap.Call) bool { return w.words.Create(call) && call.Status == http.StatusOK })
	assert.Len(t, created, 2)
}

func TestAWSStaysWithinTheRealTokenBuckets(t *testing.T) {
	w := awsWorld(t)
	w.awsAPI().Configure(func(o *localaws.Options) { o.Buckets = localaws.RealBuckets() })
	w.start(noDriftChecks)
	// One more than the burst of CreateLoadBalancer.
	services := w.serveMany("web", 11)
	w.addNode("node-3")
	for _, service := range services {
		w.awaitTargets(service, "node-1", "node-2", "node-3")
	}
	w.remove(services...)
	w.requireNothingLeft()

	calls := w.Cloud.Tap().Calls()
	refused := calls.Where(func(call tap.Call) bool {
		return call.Status != http.StatusOK && !strings.Contains(call.Op, "SecurityGroup") && call.Write
	})
	assert.LessOrEqual(t, len(refused), 8, "each bucket takes a refusal or two to confirm: %v", refused.Ops())
}
