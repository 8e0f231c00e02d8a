package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestTargetsFollowTheNodes(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.start()
		web := w.serve("web")

		w.addNode("node-3")
		w.addNode("node-4")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3", "node-4")

		w.deleteNode("node-1")
		w.editNode("node-2", exclude)
		w.awaitTargets(web, "node-3", "node-4")

		// The stock controller does not react to this taint.
		w.editNode("node-3", func(node *v1.Node) {
			node.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: v1.TaintEffectNoSchedule}}
		})
		w.awaitTargets(web, "node-4")
	})
}

func TestTargetsOutlastAnEmptyOrUnreadyCluster(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, w *world) {
		w.addNode("node-3")
		w.start()
		web := w.serve("web")

		for node := range w.machines {
			w.loseNode(node)
		}
		w.awaitWarning(web, "NoHealthyNodes", "no node is ready")
		w.awaitTargets(web, "node-1", "node-2", "node-3")

		w.controller.Kill()
		w.deleteNode("node-1")
		w.deleteNode("node-2")
		w.editNode("node-3", exclude)
		w.start()
		w.awaitWarning(web, "NoHealthyNodes", "no node is eligible")
		w.awaitTargets(web, "node-1", "node-2")
	})
}

func TestOneRefusedNodeBlocksNoOther(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web")

		w.controller.Kill()
		w.addNode("node-3")
		bad := w.addNode("node-4")
		w.addNode("node-5")
		lift := w.inject(tap.Fault{
			Match:  func(call tap.Call) bool { return w.words.Register(call) && strings.Contains(call.Body, bad.ID) },
			Refuse: &tap.Refusal{Status: http.StatusBadRequest, Code: "InvalidTarget", Message: "shutting down"},
		})
		w.start()
		w.awaitTargets(web, "node-1", "node-2", "node-3", "node-5")
		w.awaitWarning(web, "TargetsFailed", "node-4", "shutting down")
		assert.NotContains(t, w.awaitCondition(web, targetsSynced, "TargetsFailed").Message, "node-3")
		w.awaitCondition(web, loadBalancerReady, "Synced")

		lift()
		w.awaitTargets(web, "node-1", "node-2", "node-3", "node-4", "node-5")
		w.awaitReady(web)
	})
}

func TestTargetsFollowTheNodesDespiteABadAnnotation(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		web := w.serve("web", withSourceRanges(someonesRange))
		rules := w.nodeRules()

		w.update(web, annotated(w.words.NameAnnotation, "not a name"), withPort(443, v1.ProtocolTCP))
		w.awaitWarning(web, "InvalidConfiguration", w.words.NameAnnotation, `"not a name"`)
		w.restart()
		w.addNode("node-3")
		w.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
		assert.Equal(t, []int{80}, w.loadBalancerOf(web).Ports)
		assert.Equal(t, rules, w.nodeRules())

		w.remove(web)
		w.requireNothingLeft()
	})
}

func TestFullTargetQuota(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		reason := "QuotaExceeded"
		if w.Cloud.Name() == sandbox.AWSName {
			w.awsQuotas(localaws.Quotas{TargetsPerGroup: 2})
		} else {
			reason = "TargetsFailed" // DigitalOcean has no code for it.
			w.doAPI().Configure(func(o *localdo.Options) { o.MaxDropletsPerLoadBalancer = 2 })
		}
		w.start(noDriftChecks)
		web := w.serve("web")

		w.controller.Kill()
		w.deleteNode("node-1")
		w.addNode("node-3")
		w.start()
		w.awaitTargets(web, "node-2", "node-3")
		w.awaitReady(web)

		w.addNode("node-4")
		assert.Contains(t, w.awaitCondition(web, targetsSynced, reason).Message, "node-4")
		w.awaitTraffic(web, 80, "node-2", "node-3")
	})
}
