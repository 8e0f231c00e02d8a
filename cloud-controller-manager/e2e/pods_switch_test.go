package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestTargetTypeSwitchesOnlyOnceThePortsAreOpen(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	app.run("a", podSpec{})
	w.podAwaitTraffic(addressOf(web), 80, "a:8080")
	ofPods := w.awsTargetGroup(web, 80)

	lift := w.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Refuse: denial})
	w.reconcile(web, awsSet("nlb-target-type", "instance"))
	w.awaitCondition(web, firewallSynced, "FirewallFailed")
	assert.Equal(t, ofPods, w.awsTargetGroup(web, 80))

	// The group that is still in service goes on following its pods.
	app.run("b", podSpec{})
	app.terminate("a")
	app.awaitTargets(ofPods, "b:8080")
	w.podAwaitTraffic(addressOf(web), 80, "b:8080")

	// Nor does a failed read close its ports.
	before := w.nodeRules()
	liftRead := w.inject(tap.Fault{Match: tap.Op("DescribeListeners"), Refuse: denial})
	w.reconcile(web)
	w.awaitCondition(web, loadBalancerReady, "LoadBalancerFailed")
	assert.Equal(t, before, w.nodeRules())
	liftRead()

	lift()
	w.awaitReady(w.reconcile(web))
	w.awaitTraffic(web, 80, "node-1", "node-2")
	w.remove(web)
	w.requireNothingLeft()
}

func TestPodTargetsStayUntilANodeCanTakeOver(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	app.run("a", podSpec{})
	w.podAwaitTraffic(addressOf(web), 80, "a:8080")
	ofPods := w.awsTargetGroup(web, 80)

	w.reconcile(web, awsSet("nlb-target-type", "instance", "target-node-labels", "pool=edge"))
	w.awaitCondition(web, targetsSynced, "NoHealthyNodes")
	require.Equal(t, ofPods, w.awsTargetGroup(web, 80))

	release := w.podHoldHealth()
	app.run("gated", podSpec{gated: true})
	app.awaitTargets(ofPods, "a:8080", "gated:8080")
	w.reconcile(web)
	assert.False(t, app.isReady("gated"), "the pod is still a target, and not yet healthy")

	w.editNode("node-2", func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, "pool", "edge") })
	app.awaitReady("gated")
	release()
	w.awaitTraffic(web, 80, "node-2")
}

func TestGatesOpenAfterACrashAtTheEndOfASwitchToNodes(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets)
	w.podHoldHealth()
	app.run("gated", podSpec{gated: true})
	app.awaitTargets(w.awsTargetGroup(web, 80), "gated:8080")

	w.interrupt(tap.Op("DeleteTargetGroup"), w.controller.Kill)
	w.update(web, awsSet("nlb-target-type", "instance"))
	w.awaitExit(w.controller)
	w.start()
	app.awaitReady("gated")
}

func TestTakeOverForPodsKeepsTheOldClustersNodesUntilTheSwitch(t *testing.T) {
	blue := awsWorld(t)
	green := blue.neighbour()
	blue.start(noDriftChecks)
	web := blue.serve("web")
	before := blue.loadBalancerOf(web)
	blue.controller.Kill()

	green.start(noDriftChecks)
	lift := green.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Refuse: denial})
	app := green.podApp(nil)
	moved := green.create("web", app.behind, podTargets, annotated(green.words.IDAnnotation, before.ID), annotated(takeOverKey, "blue"),
		func(s *v1.Service) { s.Spec.Ports[0].NodePort = awsFreeNodePort() })
	app.run("a", podSpec{node: "green-1"})
	green.awaitCondition(green.reconcile(moved), firewallSynced, "FirewallFailed")
	assert.Equal(t, before.Targets, blue.loadBalancer(before.ID).Targets, "green's nodes do not answer on blue's node port")

	lift()
	green.podAwaitTraffic(addressOf(green.change(moved)), 80, "a:8080")
}

func TestServiceWithNodeTargetsHoldsNoPodsPortOpen(t *testing.T) {
	const open = "tcp/8080 from 0.0.0.0/0"
	samePort := func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(8080) }
	w := awsWorld(t)
	w.publishAddress(w.create("another-controllers", samePort, ofClass("example.com/other")), "other.elb."+localaws.Region+".amazonaws.com")
	w.start(noDriftChecks)
	w.reconcile(w.serve("frozen", samePort), awsSet("healthcheck-interval", "soon"))

	app := w.podApp(nil)
	web := w.serve("web", app.behind, podTargets, awsSet("disable-nlb-sg", "true", "target-group-attributes", "preserve_client_ip.enabled=true"))
	app.run("a", podSpec{})
	w.podAwaitTraffic(addressOf(web), 80, "a:8080")
	require.Contains(t, w.nodeRules(), open)

	w.change(web, withSourceRanges(someonesRange))
	assert.NotContains(t, w.nodeRules(), open)
}

func TestFailingServiceOpensNoGateOfAnotherProcess(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	w.launch(sandbox.Settings{Args: []string{classOnly, "--load-balancer-class=" + edgeClass}})
	app := w.podApp(nil)
	toPods, toNodes := w.serve("pods", app.behind, podTargets, ofClass(edgeClass)), w.serve("nodes", app.behind)
	w.podHoldHealth()
	app.run("gated", podSpec{gated: true})
	app.awaitTargets(w.awsTargetGroup(toPods, 80), "gated:8080")

	w.inject(tap.Fault{Match: tap.Op("AuthorizeSecurityGroupIngress"), Refuse: denial})
	w.awaitCondition(w.reconcile(toNodes, withPort(443, v1.ProtocolTCP)), firewallSynced, "FirewallFailed")
	w.reconcile(toNodes)
	assert.False(t, app.isReady("gated"))
}
