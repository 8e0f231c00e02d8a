package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

func TestPlanOfWarningsHandOversAndResources(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		rules := harness.RuleWorldOf(w)
		w.InitializeNodes()
		planIgnoredValuesAndHandOver(t, w)
		planFirewallRules(t, rules)
		if w.Cloud.Name() == sandbox.AWSName {
			planBindings(t, w)
		}
	})
}

// whileRunning leaves no controller behind, so that the next plan has the cloud to itself.
func whileRunning(w *harness.World, do func()) {
	w.Start(harness.NoDriftChecks)
	do()
	w.Controller.Kill()
}

func planIgnoredValuesAndHandOver(t *testing.T, w *harness.World) {
	onAWS := w.Cloud.Name() == sandbox.AWSName
	ignored, value := harness.DOSet("protocol", "htps"), `"htps"`
	if onAWS {
		ignored, value = harness.AWSSet("connection-idle-timeout", "never"), `"never"`
	}
	retained := harness.Annotated("fairlead.dev/deletion-policy", "Retain")
	restricted := harness.WithSourceRanges(harness.SomeonesRange, "10.0.0.0/8")

	t.Log("a bad value without effect is served, with a warning that only --strict minds")
	old := harness.NewService("old", ignored, retained)
	file := manifestFile(t, old)
	kubectlApply(w, file)
	whileRunning(w, func() {
		old = w.AwaitReady(w.Get(old))
		w.AwaitTraffic(old, 80, "node-1", "node-2")
		w.AwaitWarning(old, "AnnotationIgnored", value, "correct or remove it")
		old = w.Change(old, restricted)
	})
	assert.Contains(t, w.Plan(0).Of("old").String(), value)
	assert.Empty(t, w.Plan(2, "--strict").Of("old").Errors)
	w.Plan(1, "--strict", "-f", manifestFile(t, harness.NewService("tidy", harness.OnPorts(81))))

	old = w.Update(old, harness.WithSourceRanges())
	if !onAWS {
		assert.Contains(t, w.ReadOnlyCommand("plan").Stdout, "allowed sources  10.0.0.0/8, "+harness.SomeonesRange+" -> everyone")
	}
	whileRunning(w, func() { w.AwaitTraffic(w.Reconcile(old), 80, "node-1", "node-2") })

	t.Log("a hand-over is no conflict")
	id := w.IDOf(old)
	heir := harness.NewService("heir", harness.Annotated(w.Words.IDAnnotation, id), harness.Annotated("fairlead.dev/deletion-policy", "Delete"))
	assert.Contains(t, w.Plan(2, "-f", manifestFile(t, heir)).Of("heir").String(), "owned by Service default/old")
	if !onAWS {
		disowning := harness.NewService("old", harness.Annotated("service.kubernetes.io/do-loadbalancer-disown", "true"))
		assert.Contains(t, w.Plan(1, "-f", manifestFile(t, disowning, heir)).Of("heir").String(), "adopt load balancer")
	}
	deleting := harness.NewService("old", harness.OfType(v1.ServiceTypeClusterIP))
	assert.Contains(t, w.Plan(2, "-f", manifestFile(t, deleting, heir)).Of("heir").String(), "OwnershipConflict", "without Retain, it is deleted")
	file = manifestFile(t, harness.NewService("old", retained, harness.OfType(v1.ServiceTypeClusterIP)), heir)
	plan := w.Plan(1, "-f", file)
	assert.Contains(t, plan.Of("old").String(), "release the load balancer")
	assert.Contains(t, plan.Of("heir").String(), "adopt load balancer")
	kubectlApply(w, file)
	whileRunning(w, func() {
		heir = w.AwaitReady(w.Get(heir))
		w.AwaitTraffic(heir, 80, "node-1", "node-2")
		w.AwaitFinalizers(old)
	})
	assert.Equal(t, id, w.IDOf(heir))

	t.Log("a deletion only removes")
	w.StartDeleting(heir)
	text := w.ReadOnlyCommand("plan").Stdout
	assert.Contains(t, text, "  - delete load balancer")
	assert.Equal(t, onAWS, strings.Contains(text, "  - let go of the shared security group"), text)
	assert.NotContains(t, text, "  ~ ")
	whileRunning(w, func() { w.AwaitGone(heir) })
}

func yamlFile(t *testing.T, format string, args ...any) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "resources.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, format, args...), 0o600))
	return file
}

// changesOf has "ACTION SUMMARY" for each change of the only entry.
func changesOf(t *testing.T, entries []harness.PlannedService) (changes []string) {
	t.Helper()
	require.Len(t, entries, 1)
	for _, change := range entries[0].Changes {
		changes = append(changes, change.Action+" "+change.Summary)
	}
	return changes
}

func planFirewallRules(t *testing.T, w harness.RuleWorld) {
	rule := func(node string, port int) string {
		return yamlFile(t, "{apiVersion: fairlead.dev/v1alpha1, kind: FirewallRule, metadata: {name: game}, "+
			"spec: {nodeName: %s, direction: Ingress, protocol: tcp, fromPort: %d, ipRanges: [{cidr: %s}]}}", node, port, harness.SomeonesRange)
	}
	firewall := "firewall machine/" + w.Machines["node-1"].ID

	t.Log("a new FirewallRule")
	file := rule("node-1", 7000)
	assert.Equal(t, []string{"add create " + firewall, "add open " + harness.RuleEntry(7000) + " in " + firewall}, changesOf(t, w.Plan(1, "-f", file).FirewallRules))
	assert.Contains(t, w.Plan(2, "--strict", "-f", rule("node-9", 7000)).FirewallRules[0].String(), "matches no node")
	kubectlApply(w.World, file)
	assert.Contains(t, w.ReadOnlyCommand("plan", "game").Stdout, "1 FirewallRule: 1 with changes in the cloud.")
	whileRunning(w.World, func() { w.AwaitReason("game", "Synced") })
	w.RequireEntries("node-1", harness.RuleEntry(7000))
	assert.Empty(t, changesOf(t, w.Plan(0).FirewallRules))

	t.Log("its edit, and its deletion")
	assert.Equal(t, []string{"add open " + harness.RuleEntry(7001) + " in " + firewall, "remove close " + harness.RuleEntry(7000) + " in " + firewall},
		changesOf(t, w.Plan(1, "-f", rule("node-1", 7001)).FirewallRules))
	w.Kubectl("", "delete", "--wait=false", "-f", file)
	assert.Equal(t, []string{"remove close " + harness.RuleEntry(7000) + " in " + firewall, "remove delete " + firewall}, changesOf(t, w.Plan(1).FirewallRules))
	whileRunning(w.World, func() { w.Await("the rule is gone", func() error { return harness.Same(0, len(w.Rules())) }) })
	w.RequireEntries("node-1")
}

func planBindings(t *testing.T, w *harness.World) {
	app, arn := w.PodApp(nil), w.NewTargetGroup(elbtypes.TargetTypeEnumIp)
	group := "target group " + strings.Split(arn, "/")[1]
	binding := func(name, service string, port int) string {
		return yamlFile(t, "{apiVersion: fairlead.dev/v1alpha1, kind: TargetGroupBinding, metadata: {name: %s, namespace: %s}, spec: {targetGroupARN: %q, "+
			"serviceRef: {name: %s, port: 80}, networking: {ingress: [{from: [{ipBlock: {cidr: %s}}], ports: [{port: %d}]}]}}}",
			name, app.Namespace, arn, service, harness.SomeonesRange, port)
	}
	rule := func(port int) string { return harness.RuleEntry(port) + " in firewall " + w.AWSNodeGroup() }
	pod := func(name string) string { return name + " (" + app.Addresses[name].String() + ")" }
	app.Service()
	app.Run("a", harness.PodSpec{})

	t.Log("a new binding")
	file := binding("bound", "web", 8080)
	assert.Equal(t, []string{"add bind " + group, "add register " + pod("a") + " with " + group, "add open " + rule(8080)}, changesOf(t, w.Plan(1, "-f", file).TargetGroupBindings))
	assert.Contains(t, w.Plan(2, "-f", binding("bound", "wbe", 8080)).TargetGroupBindings[0].String(), "Service wbe does not exist")
	require.Empty(t, app.Targets(arn))
	kubectlApply(w, file)
	whileRunning(w, func() { w.AwaitBinding(app.Binding("bound", arn), "Synced") })
	assert.Empty(t, changesOf(t, w.Plan(0).TargetGroupBindings))
	assert.Contains(t, w.Plan(2, "-f", binding("rival", "web", 8080)).TargetGroupBindings[0].String(), "owned by TargetGroupBinding "+app.Namespace+"/bound")

	t.Log("other pods, and another port")
	app.Run("b", harness.PodSpec{})
	app.Terminate("a")
	assert.Equal(t, []string{"add register " + pod("b") + " with " + group, "remove deregister " + app.Addresses["a"].String() + " from " + group,
		"add open " + rule(8081), "remove close " + rule(8080)}, changesOf(t, w.Plan(1, "-f", binding("bound", "web", 8081)).TargetGroupBindings))
	assert.Len(t, changesOf(t, w.Plan(1, app.Namespace+"/web").TargetGroupBindings), 2, "its Service's name selects it")

	t.Log("its deletion")
	w.Kubectl("", "delete", "--wait=false", "-f", file)
	assert.Equal(t, []string{"remove deregister " + app.Addresses["a"].String() + " from " + group, "remove close " + rule(8080)}, changesOf(t, w.Plan(1).TargetGroupBindings))
	whileRunning(w, func() { w.AwaitBindingGone(app.Binding("bound", arn)) })
	w.Plan(0)
}
