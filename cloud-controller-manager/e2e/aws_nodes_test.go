package e2e

import (
	"maps"
	"slices"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAWSNodes(t *testing.T) {
	w := awsWorld(t)
	join := func(name, providerID string) {
		require.NoError(t, w.Join(w.ctx, name, sandbox.Machine{ProviderID: providerID}))
	}
	add := func(spec localaws.InstanceSpec) ec2types.Instance { return w.awsAddInstance("unused", spec) }
	for name, prefix := range map[string]string{"no-zone": "aws:////", "short": "aws:///", "bare": ""} {
		join(name, prefix+*w.awsAddInstance(name, localaws.InstanceSpec{}).InstanceId)
	}
	byDNS, byID, byHostname := add(localaws.InstanceSpec{}), add(localaws.InstanceSpec{}), add(localaws.InstanceSpec{})
	named := map[string]ec2types.Instance{*byDNS.PrivateDnsName: byDNS, *byID.InstanceId: byID, *byHostname.InstanceId + ".ec2.internal": byHostname}
	for name, instance := range named {
		w.machines[name] = sandbox.InstanceMachine(instance)
		join(name, "")
	}
	big := add(localaws.InstanceSpec{Public: true, IPv6: true, Type: "p5.48xlarge", NetworkNodes: []string{"nn-1", "nn-2", "nn-3"}})
	w.machines["big"] = sandbox.InstanceMachine(big)
	secondary := w.awsAPI().AddAddress(*big.InstanceId, nil)
	join("big", w.machines["big"].ProviderID)
	delete(w.machines, "unused")

	w.start(w.awsConfigWith("NodeIPFamilies = ipv6", "NodeIPFamilies = ipv4"), quickNodeChecks)
	for name := range named {
		assert.Equal(t, w.machines[name].ProviderID, w.node(name).Spec.ProviderID)
	}
	assert.Equal(t, []v1.NodeAddress{
		{Type: v1.NodeInternalIP, Address: *big.NetworkInterfaces[0].Ipv6Addresses[0].Ipv6Address},
		{Type: v1.NodeInternalIP, Address: *big.PrivateIpAddress},
		{Type: v1.NodeInternalIP, Address: secondary.String()},
		{Type: v1.NodeExternalIP, Address: *big.PublicIpAddress},
		{Type: v1.NodeInternalDNS, Address: *big.PrivateDnsName},
		{Type: v1.NodeHostName, Address: *big.PrivateDnsName},
		{Type: v1.NodeExternalDNS, Address: *big.PublicDnsName},
	}, w.node("big").Status.Addresses)
	assert.Subset(t, w.node("big").Labels, map[string]string{
		v1.LabelInstanceTypeStable: "p5.48xlarge", v1.LabelTopologyRegion: "us-east-1", v1.LabelTopologyZone: "us-east-1a", "topology.k8s.aws/zone-id": "use1-az1",
		"topology.k8s.aws/network-node-layer-1": "nn-1", "topology.k8s.aws/network-node-layer-3": "nn-3",
	})
	assert.Empty(t, w.Cloud.Tap().Calls().Where(tap.Op("DescribeInstanceTopology")).Where(func(call tap.Call) bool { return call.Resource != *big.InstanceId }))

	// A Fargate node is no instance: it is neither a target nor deleted.
	join("fargate", "aws:///us-east-1a/0123456789/fargate-ip-10-0-16-99.ec2.internal")
	w.loseNode("fargate")
	web := w.serve("web")
	w.awaitTargets(web, slices.Collect(maps.Keys(w.machines))...)
	w.Cloud.DeleteMachine(w.machines["bare"].ID)
	w.loseNode("bare")
	w.awaitNodeGone("bare")
	assert.Nil(t, w.node("fargate").DeletionTimestamp)
	assert.Zero(t, w.awsAPI().MetadataCalls())
}

func TestAWSTerminatedInstanceAmongTheNodes(t *testing.T) {
	w := awsWorld(t)
	w.addNode("terminated")
	w.addNode("leaving")
	w.start(noDriftChecks)
	// After a restart, nothing is remembered about them.
	w.controller.Kill()
	w.Cloud.DeleteMachine(w.machines["terminated"].ID)
	w.awsAPI().SetInstanceState(w.machines["leaving"].ID, ec2types.InstanceStateNameShuttingDown)
	w.start()

	web := w.create("web")
	w.awaitCondition(web, loadBalancerReady, "Synced")
	w.awaitCondition(web, firewallSynced, "Synced")
	w.awaitTraffic(web, 80, "node-1", "node-2")
	w.awsAwaitFailure(web, "leaving ("+w.machines["leaving"].ID+")")
	w.addNode("node-3")
	w.awaitTargets(web, "node-1", "node-2", "node-3")

	w.deleteNode("terminated")
	w.deleteNode("leaving")
	w.awaitReady(web)
}

func TestAWSTargetsFollowKarpentersTaint(t *testing.T) {
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web", awsSet("type", "external", "nlb-target-type", "instance", "scheme", "internet-facing"))
	// No pass is left that could see the taint by chance.
	w.requireSettled(web)

	w.editNode("node-1", func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "karpenter.sh/disrupted", Effect: v1.TaintEffectNoSchedule}}
	})
	w.awaitTargets(web, "node-2")
	w.editNode("node-1", func(node *v1.Node) { node.Spec.Taints = nil })
	w.awaitTargets(web, "node-1", "node-2")
}
