package resources

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func TestAPodInADelegatedPrefixGetsTheRuleOnItsOwnInterface(t *testing.T) {
	w := harness.AWSWorld(t)
	app, group := w.PodApp(nil), w.AWSAddGroup("pods", nil)
	subnet := w.AWSAPI().AddSubnet(localaws.SubnetSpec{VPC: w.AWSCloud().VPC, CIDR: "10.0.200.0/24"})
	w.AWSAPI().AddInterface(localaws.InterfaceSpec{
		Instance: w.Machines["node-1"].ID, Device: 1, Subnet: subnet, SecurityGroups: []string{group}, Prefixes: []string{"10.0.200.32/28"},
	})
	w.Start()
	web := w.Create("web", app.Behind, harness.PodTargets)
	app.Run("a", harness.PodSpec{Address: netip.MustParseAddr("10.0.200.33")})
	w.PodAwaitTraffic(harness.AddressOf(w.AwaitReady(web)), 80, "a:8080")
	assert.Empty(t, w.NodeRules())

	assert.Empty(t, w.CallsDuring(func() {
		app.Run("b", harness.PodSpec{Address: netip.MustParseAddr("10.0.200.34")})
		w.PodAwaitTraffic(harness.AddressOf(w.Get(web)), 80, "a:8080", "b:8080")
	}).Where(tap.Op("DescribeNetworkInterfaces")), "the prefix is known")
}

func TestAPodOutsideTheVPCNeedsARoute(t *testing.T) {
	w := harness.AWSWorld(t)
	app := w.PodApp(nil)
	w.AWSAPI().RouteToInstance("100.96.1.0/24", w.Machines["node-1"].ID)
	w.Start()
	web := w.Create("web", app.Behind, harness.PodTargets)
	app.Run("routed", harness.PodSpec{Address: netip.MustParseAddr("100.96.1.7")})
	w.PodAwaitTraffic(harness.AddressOf(w.AwaitReady(web)), 80, "routed:8080")

	app.Run("overlaid", harness.PodSpec{Node: "node-2", Address: netip.MustParseAddr("100.96.2.7"), Deaf: true})
	assert.Contains(t, w.AwaitCondition(web, harness.FirewallSynced, "FirewallFailed").Message, "pod overlaid (100.96.2.7)")
	w.PodAwaitTraffic(harness.AddressOf(w.Get(web)), 80, "routed:8080")
}

func TestAGateStaysShutWhileELBCannotTellATargetsHealth(t *testing.T) {
	w := harness.AWSWorld(t)
	app := w.PodApp(nil)
	w.Start()
	web := w.Serve("web", app.Behind, harness.PodTargets)
	w.AWSAPI().Configure(func(o *localaws.Options) { o.HealthUnavailable = true })
	app.Run("a", harness.PodSpec{Gated: true})
	app.AwaitTargets(w.AWSTargetGroup(web, 80), "a:8080")
	w.Reconcile(web)
	w.Reconcile(web)
	require.False(t, app.IsReady("a"))

	w.AWSAPI().Configure(func(o *localaws.Options) { o.HealthUnavailable = false })
	app.AwaitReady("a")
}

func TestTCPAndUDPOnOnePortNeedOneTargetPort(t *testing.T) {
	w := harness.AWSWorld(t)
	app := w.PodApp(nil)
	w.Start()
	udpTo := func(port int32) harness.Edit {
		return func(s *v1.Service) { s.Spec.Ports[1].TargetPort = intstr.FromInt32(port) }
	}
	web := w.Create("web", harness.WithPort(80, v1.ProtocolUDP), app.Behind, harness.PodTargets, udpTo(9443))
	w.AwaitCondition(web, harness.TargetsSynced, "Synced") // Only the pod can show the difference.
	app.Run("a", harness.PodSpec{})
	assert.Contains(t, w.AwaitCondition(web, harness.TargetsSynced, "InvalidConfiguration").Message, "give both the same targetPort")
	w.PodAwaitTraffic(harness.AddressOf(w.Get(web)), 80, "a:8080")

	w.Update(web, udpTo(8080))
	app.SyncSlices()
	w.AwaitReady(web)
}
