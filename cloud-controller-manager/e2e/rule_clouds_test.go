package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestFirewallRulesOnAWS(t *testing.T) {
	w := ruleWorldOf(newWorld(t, sandbox.AWSName))
	var widened atomic.Int64
	w.Cloud.Tap().Observe(func(call tap.Call) {
		if !call.Write {
			return
		}
		groups, err := w.readGroups()
		if err != nil || slices.ContainsFunc(groups, func(group ruleGroup) bool {
			return len(group.machines) > 0 && strings.Contains(strings.Join(group.entries, ","), " to ")
		}) {
			widened.Add(1)
		}
	})
	w.start()

	w.scene("killed after creating the group", func(t *testing.T, w ruleWorld) {
		awaitKill := w.killAfter(tap.Op("CreateSecurityGroup"))
		w.add("game", ruleFor("node-1", 7000))
		awaitKill()
		require.Contains(t, w.groups()[0].entries, "-1/0 to 0.0.0.0/0")
		w.start()
		w.awaitPlaces("game", "node-1")
		w.requireEntries("node-1", ruleEntry(7000))
	})

	w.scene("other groups stay attached", func(t *testing.T, w ruleWorld) {
		attachAnother := func(name string) string {
			made, err := w.aws.API.EC2().CreateSecurityGroup(w.ctx, &ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: &w.aws.VPC})
			require.NoError(t, err)
			_, groups := w.interfaceOf("node-2")
			w.setGroups("node-2", append(groups, *made.GroupId)...)
			return *made.GroupId
		}
		_, theirs := w.interfaceOf("node-2")
		theirs = append(theirs, attachAnother("monitoring"))
		ours := w.open("game", ruleFor("node-2", 7000)).Status.Nodes[0].GroupID
		theirs = append(theirs, attachAnother("backup"))
		_, groups := w.interfaceOf("node-2")
		assert.ElementsMatch(t, append([]string{ours}, theirs...), groups)
		w.drop("game")
		_, groups = w.interfaceOf("node-2")
		assert.ElementsMatch(t, theirs, groups)
	})

	w.scene("a full interface holds up no deletion", func(t *testing.T, w ruleWorld) {
		w.aws.API.Configure(func(o *localaws.Options) { o.Quotas.GroupsPerInterface = 1 })
		defer w.aws.API.Configure(func(o *localaws.Options) { o.Quotas.GroupsPerInterface = 0 })
		w.add("game", ruleFor("node-1", 7000))
		w.add("voice", ruleFor("node-1", 7001))
		assert.Empty(t, w.awaitReason("game", "QuotaExceeded").Status.Nodes)
		w.awaitReason("voice", "QuotaExceeded")
		w.drop("game")
	})

	w.scene("load balancers keep to the shared group", func(_ *testing.T, w ruleWorld) {
		w.open("game", ruleFor("node-1", 7000))
		w.restart()
		web := w.serve("web")
		w.awaitTraffic(web, 80, "node-1", "node-2")
		w.requireEntries("node-1", ruleEntry(7000))
		w.drop("game")
		w.awaitTraffic(w.change(web), 80, "node-1", "node-2")
	})
	assert.Zero(t, widened.Load(), "calls after which a node's group let traffic out")
}

func TestFirewallRulesOnDigitalOcean(t *testing.T) {
	w := ruleWorldOf(newWorld(t, sandbox.DigitalOceanName))
	// Without the cluster's tag, the public-access firewall does not cover it.
	bare := w.do.API.AddDroplet(localdo.DropletSpec{Name: "bare"})
	w.machines["bare"] = sandbox.DropletMachine(bare)
	require.NoError(t, w.Join(w.ctx, "bare", w.machines["bare"]))
	uncut := func() error { return same(true, w.do.API.LetsOut(bare.ID, "tcp", 443, stranger)) }
	w.start()

	w.scene("a droplet without a firewall is refused", func(t *testing.T, w ruleWorld) {
		w.add("game", ruleFor("bare", 7000))
		assert.Contains(t, ruleCondition(w.awaitReason("game", "NodeHasNoFirewall")).Message, "would block everything unlisted")
		assert.Empty(t, w.groups())
		assert.NoError(t, uncut())
	})

	w.scene("an unsupported edit keeps the last good rule", func(_ *testing.T, w ruleWorld) {
		w.open("game", ruleFor("node-1", 7000))
		w.edit("game", func(spec *ruleSpec) { spec.Protocol = "47" })
		w.awaitReason("game", "Unsupported")
		w.open("voice", ruleFor("node-1", 7001))
		w.requireEntries("node-1", ruleEntry(7000), ruleEntry(7001))
	})

	w.scene("ours goes once it is the only one", func(t *testing.T, w ruleWorld) {
		console := w.do.API.Console().Firewalls
		base, _, err := console.Create(w.ctx, &godo.FirewallRequest{Name: "base", DropletIDs: []int{bare.ID}, OutboundRules: []godo.OutboundRule{
			{Protocol: "tcp", PortRange: "all", Destinations: &godo.Destinations{Addresses: []string{"0.0.0.0/0"}}},
		}})
		require.NoError(t, err)
		w.controller.Kill()
		w.start(quickDrift)
		w.open("game", ruleFor("bare", 7000))
		assert.True(t, w.do.API.Admits(bare.ID, "tcp", 7000, localdo.Source{Address: someone}))
		assert.False(t, w.do.API.Admits(bare.ID, "tcp", 7000, localdo.Source{Address: stranger}))

		_, err = console.Delete(w.ctx, base.ID)
		require.NoError(t, err)
		w.await("the droplet is no longer cut off", uncut)
		assert.Empty(t, w.awaitReason("game", "NodeHasNoFirewall").Status.Nodes)
	})
}
