package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestDigitalOceanKindsOfNode(t *testing.T) {
	w := doWorld(t)
	w.deleteNode("node-1")
	w.deleteNode("node-2")
	w.doAPI().AddDroplet(localdo.DropletSpec{Name: "private", Region: "fra1"})
	private := w.doAddNode(localdo.DropletSpec{Name: "private", Private: true})
	w.start()

	assert.Equal(t, w.machines["private"].ProviderID, w.node("private").Spec.ProviderID, "its namesake is in another region")
	assert.Equal(t, []v1.NodeAddress{
		{Type: v1.NodeHostName, Address: "private"}, {Type: v1.NodeInternalIP, Address: private.Networks.V4[0].IPAddress},
	}, w.node("private").Status.Addresses)
	proxied, internal, passed := w.serve("proxied", doRegional), w.serve("internal", doSet("network", "INTERNAL")), w.create("passed")
	w.awaitTraffic(proxied, 80, "private")
	w.awaitTargets(internal, "private")
	w.awaitWarning(passed, "Caveat", "no node has a public IPv4 address")
	w.awaitCondition(passed, targetsSynced, "NoHealthyNodes")

	gpu := w.doAddNode(localdo.DropletSpec{Name: "gpu", GPU: true, IPv6: true})
	w.awaitTraffic(w.awaitReady(passed), 80, "gpu")
	w.awaitTargets(passed, "gpu")
	w.awaitTraffic(proxied, 80, "gpu", "private")
	w.awaitInitialized()
	assert.Equal(t, []v1.NodeAddress{
		{Type: v1.NodeHostName, Address: "gpu"}, {Type: v1.NodeInternalIP, Address: gpu.Networks.V4[0].IPAddress},
		{Type: v1.NodeExternalIP, Address: gpu.Networks.V4[1].IPAddress}, {Type: v1.NodeExternalIP, Address: gpu.Networks.V6[0].IPAddress},
	}, w.node("gpu").Status.Addresses)
	assert.Equal(t, map[string]string{
		v1.LabelInstanceTypeStable: gpu.SizeSlug, v1.LabelInstanceType: gpu.SizeSlug,
		v1.LabelTopologyRegion: localdo.Region, v1.LabelFailureDomainBetaRegion: localdo.Region,
	}, w.node("gpu").Labels)

	dual := w.serve("dual")
	assert.Len(t, dual.Status.LoadBalancer.Ingress, 2, "every node that can serve it has IPv6")
	w.addNode("ipv4-only")
	w.awaitTargets(dual, "gpu", "ipv4-only")
	w.awaitWarning(dual, "Caveat", "node ipv4-only has no public IPv6")
	w.awaitWarning(w.create("forced", doSet("network-stack", "DUALSTACK")), "LoadBalancerFailed", "node ipv4-only has no public IPv6")
	assert.Len(t, w.loadBalancers(), 4)
}

func TestNodeOutlivesADropletThatOnlyHadItsName(t *testing.T) {
	w := doWorld(t)
	w.start(quickNodeChecks)
	namesake := w.doAPI().AddDroplet(localdo.DropletSpec{Name: "worker"})
	_, err := w.kube.CoreV1().Nodes().Create(w.ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.loseNode("worker")
	w.machines["worker"] = sandbox.DropletMachine(namesake)
	w.awaitTargets(w.serve("web"), "node-1", "node-2", "worker")

	w.Cloud.DeleteMachine(w.machines["worker"].ID)
	w.await("the droplet is seen to be gone", func() error {
		return same(true, slices.ContainsFunc(w.Cloud.Tap().Calls(), func(call tap.Call) bool { return call.Status == http.StatusNotFound }))
	})
	// By the time that another node has gone, this one has had its turn.
	w.Cloud.DeleteMachine(w.machines["node-2"].ID)
	w.loseNode("node-2")
	w.awaitNodeGone("node-2")
	assert.Nil(t, w.node("worker").DeletionTimestamp)
}
