package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestFirewallRules(t *testing.T) {
	onEveryCloud(t, func(_ *testing.T, base *world) {
		w := ruleWorldOf(base)
		kube := w.tapKubernetes()
		// No drift check runs before the last scenes, so none can cover for a pass.
		w.start(noDriftChecks)
		w.scene("example", ruleExample)
		w.scene("nodeName", ruleFollowsNodeName)
		w.scene("nodeSelector", ruleFollowsNodes)
		w.scene("identical and paused rules", ruleSharesAndPauses)
		w.scene("protocols", ruleProtocols)
		w.scene("quota", ruleQuota)
		w.scene("another controller's Service holds no port", func(_ *testing.T, w ruleWorld) {
			other := w.create("other", func(s *v1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") },
				annotated(w.words.IDAnnotation, "not-ours"))
			w.open("same-port", ruleFor("node-1", int(other.Spec.Ports[0].NodePort)))
		})
		w.scene("deleted just before its finalizer", func(t *testing.T, w ruleWorld) {
			before := len(kube.Calls())
			lift := kube.Inject(tap.Fault{Hang: true, Match: tap.Op("PATCH firewallrules")})
			defer lift()
			w.add("brief", ruleFor("node-1", 7000))
			w.await("a pass has read the rule", func() error { return same(true, len(kube.Calls()[before:].Where(tap.Op("GET firewallrules"))) > 0) })
			w.drop("brief")
			lift()
			w.open("next", ruleFor("node-2", 7001))
			w.awaitPlaces("next", "node-2")
		})
		w.scene("drift", ruleDrift)
		w.scene("a denial closes nothing", func(_ *testing.T, w ruleWorld) {
			w.open("game", ruleFor("node-1", 7000))
			lift := kube.Inject(tap.Fault{Refuse: denial, Match: tap.OpContains("firewallrules")})
			defer lift()
			w.restart()
			w.awaitSweeps(4)
			w.requireEntries("node-1", ruleEntry(7000))
		})
	})
}

func (w ruleWorld) label(node, pool string) {
	w.editNode(node, func(n *v1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, "example.com/pool", pool) })
}

func ruleExample(t *testing.T, w ruleWorld) {
	manifest, err := os.ReadFile("../../manifests/examples/firewall-rules/game-servers.yaml")
	require.NoError(t, err)
	w.label("node-1", "games")
	require.NoError(t, w.apply(string(manifest)))
	w.awaitPlaces("game-servers", "node-1")
	w.requireEntries("node-1", "udp/7000-7100 from 0.0.0.0/0", "udp/7000-7100 from ::/0")

	rule := w.awaitReason("game-servers", "Synced")
	assert.Equal(t, rule.Generation, rule.Status.ObservedGeneration)
	assert.NotZero(t, ruleCondition(rule).LastTransitionTime)

	body, err := w.kube.Discovery().RESTClient().Get().AbsPath("/apis/fairlead.dev/v1alpha1/firewallrules").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(w.ctx)
	require.NoError(t, err)
	var table metav1.Table
	require.NoError(t, json.Unmarshal(body, &table))
	assert.Equal(t, fmt.Sprintf("[game-servers Ingress udp 7000 7100 1 True Synced %s]", w.groups()[0].id), fmt.Sprint(table.Rows[0].Cells[:9]))
}

func ruleFollowsNodeName(_ *testing.T, w ruleWorld) {
	move := func(node string) { w.edit("game", func(spec *ruleSpec) { spec.NodeName = node }) }
	w.open("game", ruleFor("node-1", 7000))
	move("node-2")
	w.awaitPlaces("game", "node-2")
	move("")
	w.awaitReason("game", "NothingToOpen")
	w.awaitPlaces("game")
	move("node-1")
	w.awaitPlaces("game", "node-1")

	w.controller.Kill()
	w.edit("game", func(spec *ruleSpec) { spec.NodeName, spec.FromPort = "node-2", 7001 })
	w.start()
	w.awaitPlaces("game", "node-2")
	w.requireEntries("node-2", ruleEntry(7001))

	w.controller.Kill()
	move("")
	w.start()
	w.awaitPlaces("game")
}

func ruleFollowsNodes(_ *testing.T, w ruleWorld) {
	spec := ruleFor("", 7000)
	spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"example.com/pool": "media"}}
	join := func(node string) { w.addNode(node); w.label(node, "media") }
	w.label("node-1", "media")
	join("node-3")
	w.add("ingest", spec)
	w.awaitPlaces("ingest", "node-1", "node-3")

	w.label("node-1", "none")
	w.deleteNode("node-3")
	w.Cloud.DeleteMachine(w.machines["node-3"].ID)
	join("node-3")
	join("node-4")
	w.awaitPlaces("ingest", "node-3", "node-4")
	w.requireEntries("node-3", ruleEntry(7000))

	// A machine that outlives its node loses the rule too.
	w.deleteNode("node-4")
	w.awaitPlaces("ingest", "node-3")

	w.controller.Kill()
	w.deleteNode("node-3")
	w.Cloud.DeleteMachine(w.machines["node-3"].ID)
	w.label("node-2", "media")
	w.start()
	w.awaitPlaces("ingest", "node-2")
}

func ruleSharesAndPauses(t *testing.T, w ruleWorld) {
	w.open("first", ruleFor("node-1", 7000))
	assert.Empty(t, w.callsDuring(func() {
		w.open("twin", ruleFor("node-1", 7000))
		w.drop("first")
		w.edit("twin", func(spec *ruleSpec) { spec.Description = "Only the words change" })
		w.awaitReason("twin", "Synced")
	}).Writes())
	w.requireEntries("node-1", ruleEntry(7000))

	w.edit("twin", func(spec *ruleSpec) { spec.DisableReconciliation, spec.FromPort = true, 7001 })
	w.awaitReason("twin", "Paused")
	w.restart()
	w.open("sibling", ruleFor("node-1", 7002))
	w.requireEntries("node-1", ruleEntry(7000), ruleEntry(7002))

	// A paused rule holds its port on its own node alone.
	w.open("elsewhere", ruleFor("node-2", 7000))
	w.drop("elsewhere")
	w.awaitPlaces("sibling", "node-1")

	w.edit("twin", func(spec *ruleSpec) { spec.DisableReconciliation, spec.NodeName = false, "node-2" })
	w.awaitReason("twin", "Synced")
	w.requireEntries("node-1", ruleEntry(7002))
	w.requireEntries("node-2", ruleEntry(7001))

	w.edit("twin", func(spec *ruleSpec) { spec.DisableReconciliation = true })
	w.awaitReason("twin", "Paused")
}

// ruleProtocols spells entries as each cloud does. Without any, the cloud has no such rule.
func ruleProtocols(t *testing.T, w ruleWorld) {
	const in, out = v1alpha1.DirectionIngress, v1alpha1.DirectionEgress
	cases := []struct {
		direction      v1alpha1.Direction
		protocol       string
		from           int32
		to             *int32
		cidr           string
		onAWS, onOcean string
	}{
		{in, "TCP", 80, new(int32(90)), "192.0.2.0/24", "tcp/80-90", "tcp/80-90"},
		{in, "17", 53, nil, "2001:db8::/32", "udp/53", "udp/53"},
		{in, "tcp", 0, new(int32(65535)), "10.1.0.0/16", "tcp/0-65535", "tcp/0"},
		{out, "6", 443, nil, "192.0.2.0/24", "tcp/443", "tcp/443"},
		{in, "icmp", -1, nil, "10.2.0.0/16", "icmp/-1", "icmp/0"},
		{in, "1", 8, nil, "10.3.0.0/16", "icmp/8--1", ""},
		{in, "58", -1, nil, "2001:db8::/32", "icmpv6/-1", ""},
		{in, "47", -1, nil, "10.4.0.0/16", "47/0", ""},
		{out, "-1", -1, nil, "0.0.0.0/0", "-1/0", "tcp/0 udp/0 icmp/0"},
	}
	var want []string
	reasons := map[string]string{}
	for i, c := range cases {
		name, entries := fmt.Sprint("case-", i), c.onAWS
		if w.do != nil {
			entries = c.onOcean
		}
		w.add(name, ruleSpec{NodeName: "node-1", Direction: c.direction, Protocol: c.protocol, FromPort: c.from, ToPort: c.to, IPRanges: ruleRanges(c.cidr)})
		reasons[name] = "Unsupported"
		for entry := range strings.FieldsSeq(entries) {
			want, reasons[name] = append(want, entry+map[v1alpha1.Direction]string{in: " from ", out: " to "}[c.direction]+c.cidr), "Synced"
		}
	}
	for name, reason := range reasons {
		w.awaitReason(name, reason)
	}
	w.requireEntries("node-1", want...)

	// A new process knows only what it reads back.
	assert.Empty(t, w.callsDuring(func() {
		w.restart()
		for name, reason := range reasons {
			w.edit(name, func(spec *ruleSpec) { spec.Description = "Only the words change" })
			w.awaitReason(name, reason)
		}
	}).Writes())
}

func ruleQuota(t *testing.T, w ruleWorld) {
	room := 50
	if w.aws != nil {
		room = 3
		w.aws.API.Configure(func(o *localaws.Options) { o.Quotas.RulesPerGroup = room })
		defer w.aws.API.Configure(func(o *localaws.Options) { o.Quotas.RulesPerGroup = 0 })
	}
	var full []string
	for i := range room {
		w.add(fmt.Sprint("fits-", i), ruleFor("node-1", 7000+i))
		full = append(full, ruleEntry(7000+i))
	}
	w.await("the group is full", func() error { return same(full, w.entriesOn("node-1")) })

	late := ruleFor("node-1", 7000)
	late.ToPort = new(int32(7001))
	late.IPRanges = ruleRanges("192.0.2.0/24")
	w.add("late", late)
	ready := ruleCondition(w.awaitReason("late", "QuotaExceeded"))
	assert.Contains(t, ready.Message, "tcp/7000-7001 from 192.0.2.0/24")
	assert.Regexp(t, "maximum number of rules|allows 50 rules", ready.Message)

	w.edit("fits-1", func(spec *ruleSpec) { spec.Description = "Still fits" })
	w.awaitReason("fits-1", "Synced")
	w.open("other-node", ruleFor("node-2", 7000))
	w.requireEntries("node-1", full...)

	w.drop("fits-0")
	w.awaitReason("late", "Synced")
	w.requireEntries("node-1", append(full[1:], "tcp/7000-7001 from 192.0.2.0/24")...)
}

func ruleDrift(t *testing.T, w ruleWorld) {
	w.open("game", ruleFor("node-1", 7000))
	id := w.open("voice", ruleFor("node-1", 7001)).Status.Nodes[0].GroupID
	w.controller.Kill()
	assert.Empty(t, w.callsDuring(func() {
		w.start(quickDrift)
		for _, name := range []string{"game", "voice"} {
			w.edit(name, func(spec *ruleSpec) { spec.Description = "Only the words change" })
			w.awaitReason(name, "Synced")
		}
		w.awaitSweeps(4)
	}).Writes())

	var revoke, detach, destroy func() error
	if w.aws != nil {
		api := w.aws.API.EC2()
		shared, err := w.aws.NodeGroup(w.ctx, w.ID)
		require.NoError(t, err)
		revoke = func() error {
			_, err := api.RevokeSecurityGroupIngress(w.ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &id, IpPermissions: []ec2types.IpPermission{
				{IpProtocol: new("tcp"), FromPort: new(int32(7000)), ToPort: new(int32(7000)), IpRanges: []ec2types.IpRange{{CidrIp: new(someonesRange)}}},
			}})
			return err
		}
		detach = func() error { w.setGroups("node-1", shared); return nil }
		destroy = func() error {
			w.setGroups("node-1", shared)
			_, err := api.DeleteSecurityGroup(w.ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
			return err
		}
	} else {
		api, errorOf := w.do.API.Console().Firewalls, func(_ *godo.Response, err error) error { return err }
		revoke = func() error {
			return errorOf(api.RemoveRules(w.ctx, id, &godo.FirewallRulesRequest{InboundRules: []godo.InboundRule{
				{Protocol: "tcp", PortRange: "7000", Sources: &godo.Sources{Addresses: []string{someonesRange}}},
			}}))
		}
		detach = func() error {
			return errorOf(api.RemoveDroplets(w.ctx, id, sandbox.DropletID(w.machines["node-1"].ID)))
		}
		destroy = func() error { return errorOf(api.Delete(w.ctx, id)) }
	}
	for _, drift := range []struct {
		cause       func() error
		rule, event string
	}{{revoke, "game", "open " + ruleEntry(7000)}, {detach, "game", "attach"}, {destroy, "voice", "open " + ruleEntry(7001)}} {
		// A check that is held at its first read cannot meet the drift half done.
		held := w.hold(w.Cloud.Tap(), w.words.Firewall)
		held.await()
		require.NoError(t, drift.cause())
		held.release()
		w.awaitRepair(drift.rule, drift.event)
		w.awaitPlaces("game", "node-1")
		w.awaitPlaces("voice", "node-1")
		w.requireEntries("node-1", ruleEntry(7000), ruleEntry(7001))
	}
	assert.NotEqual(t, id, w.groups()[0].id)
}
