package e2e

import (
	"maps"
	"os"
	"path/filepath"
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

func TestAWSProfileAssumesItsRoleAtTheConfiguredEndpoint(t *testing.T) {
	w := awsWorld(t)
	profiles := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(profiles, []byte("[default]\nrole_arn = "+awsRole+"\nsource_profile = keys\n"+
		"[profile keys]\naws_access_key_id = sandbox\naws_secret_access_key = sandbox-secret\n"), 0o600))
	w.setenv(append([]string{"AWS_CONFIG_FILE=" + profiles}, awsNoKeys...)...)
	w.start()
	assert.Len(t, w.awsAPI().RoleSessions(), 1)
}

func TestAWSCloudConfig(t *testing.T) {
	w := awsWorld(t)
	const source = "arn:aws:eks:us-east-1:111122223333:cluster/blue"
	// Whatever misses its override arrives here.
	fallback := sandbox.StartAWS()
	t.Cleanup(fallback.Close)
	w.setenv("AWS_ENDPOINT_URL=" + fallback.API.URL())
	config := []string{"RoleARN = " + awsRole, "SourceARN = " + source, "DisableSecurityGroupIngress = true", "ClusterServiceLoadBalancerHealthProbeMode = Shared"}
	for _, service := range []string{"EC2", "Elastic Load Balancing v2", "STS"} {
		config = append(config, `[ServiceOverride "`+service+`"]`, "Service = "+service, "Region = us-east-1", "URL = "+w.awsAPI().URL(), "SigningRegion = us-east-1")
	}
	w.start(w.awsConfigWith(config...))
	web := w.serve("web", awsSet("healthcheck-path", "/ready"))
	local := w.serve("local", withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))

	assert.Empty(t, fallback.Tap().Calls())
	assert.Zero(t, w.awsAPI().MetadataCalls())

	sessions := w.awsAPI().RoleSessions()
	require.Len(t, sessions, 1)
	assert.Equal(t, []string{source, "111122223333"}, []string{sessions[0].SourceARN, sessions[0].SourceAccount})
	for _, signature := range w.awsAPI().Signatures()[1:] {
		assert.Equal(t, awsRole, signature.RoleARN, signature.Op)
	}

	assert.Equal(t, awsCheck{"HTTP", "10256", "/healthz", "200-399", 30, 6, 3, 3}, w.awsSettings(web).Ports[80].Check)
	assert.NotEqual(t, "10256", w.awsSettings(local).Ports[80].Check.Port)
	w.awaitWarning(web, "AnnotationIgnored", "healthcheck-path", "shared health probe")

	assert.Empty(t, w.nodeRules())
	assert.Contains(t, w.awsSettings(web).Admits, "tcp/80 from 0.0.0.0/0")
	w.remove(web, local)
	w.requireNothingLeft()
}

func TestAWSAsksInstanceMetadataForWhatIsMissing(t *testing.T) {
	w := awsWorld(t)
	w.awsAPI().SetMetadataInstance(w.machines["node-1"].ID)
	w.setenv(awsNoKeys...)
	w.start(awsConfigFlag(t, "ClusterServiceLoadBalancerHealthProbeMode = Shared"))
	web := w.serve("web")

	w.awsAwaitHealth(web, "healthy")
	assert.Equal(t, "blue", w.awsTagsOf(w.idOf(web))["fairlead.dev/cluster"])
	assert.Equal(t, localaws.Region, w.node("node-1").Labels[v1.LabelTopologyRegion])
	assert.Equal(t, localaws.InstanceProfileAccessKey, w.awsAPI().Signatures()[0].AccessKey)
}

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
