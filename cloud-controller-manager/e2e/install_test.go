package e2e

import (
	"fmt"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

const installedPods = "app.kubernetes.io/name=fairlead"

// What stands in for a node is listed at runPod.
func TestControlPlaneManifestsRunTheWholeLifecycle(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		in := newInstallation(w, metav1.NamespaceSystem)
		in.addBootingControlPlaneNode("control-1")
		in.addBootingControlPlaneNode("control-2")
		pods := in.applyManifests("control-plane")

		var homes []string
		for _, pod := range pods {
			// The DaemonSet controller has weighed the taints, and pinned each pod to its node.
			homes = append(homes, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values...)
			assert.True(t, pod.Spec.HostNetwork)
			assert.Equal(t, v1.DNSDefault, pod.Spec.DNSPolicy)
		}
		require.ElementsMatch(t, []string{"control-1", "control-2"}, homes)

		in.runLifecycle(pods, "cloud-controller-manager", func(*v1.Service) {}, func() {
			w.Cloud.StopMachine(w.machines["control-1"].ID)
			w.loseNode("control-1")
			w.Cloud.DeleteMachine(w.machines["node-1"].ID)
			w.loseNode("node-1")
			w.awaitNodeGone("node-1")
			w.awaitShutDown("control-1")
		})
	})
}

func TestManagedManifestsRunTheWholeLifecycle(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		// This one stands in for the cluster's own controller.
		w.start("--controllers=cloud-node-controller", "--leader-elect=true")
		classless := w.create("classless", onPorts(9000))
		in := newInstallation(w, metav1.NamespaceSystem)
		pods := in.applyManifests("managed")

		restricted := w.namespace(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		_, err := w.kube.CoreV1().Pods(restricted).Create(w.ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "fairlead"}, Spec: pods[0].Spec},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)

		in.runLifecycle(pods, "fairlead-service-class-controller", ofClass(fairleadClass), func() {
			w.requireUntouched(classless)
			w.remove(classless) // It would hold open any rule that it could be using.
			w.deleteNode("node-1")
		})

		for _, request := range in.usedPermissions() {
			if request.Resource == "nodes" || request.Resource == "nodes/status" {
				assert.Contains(t, []string{"list", "watch"}, request.Verb)
			}
		}
	})
}

// addBootingControlPlaneNode adds a node as kubeadm leaves it before any add-on runs.
func (in installation) addBootingControlPlaneNode(name string) {
	const role = "node-role.kubernetes.io/control-plane"
	in.addNode(name)
	in.editNode(name, func(node *v1.Node) {
		node.Labels = map[string]string{role: "", v1.LabelNodeExcludeBalancers: ""}
		node.Spec.Taints = append(node.Spec.Taints,
			v1.Taint{Key: role, Effect: v1.TaintEffectNoSchedule}, v1.Taint{Key: v1.TaintNodeNotReady, Effect: v1.TaintEffectNoSchedule})
	})
}

// applyManifests follows docs/install.md, and returns the two pods that Kubernetes' own controllers then create.
func (in installation) applyManifests(mode string) (pods []v1.Pod) {
	in.t.Helper()
	for name := range in.machines {
		in.editNode(name, func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, v1.LabelOSStable, "linux") })
	}
	if in.Cloud.Name() == sandbox.AWSName {
		in.give("configmap", "fairlead-cloud-config", "--from-file=cloud.conf="+in.setting("--cloud-config"))
		in.awsAPI().SetMetadataInstance(in.machines["node-2"].ID) // Its instance profile has the credentials.
	} else {
		in.give("secret generic", "digitalocean", "--from-literal=access-token="+in.setting("DO_ACCESS_TOKEN"))
		in.give("configmap", "fairlead-env",
			"--from-literal=PUBLIC_ACCESS_FIREWALL_NAME="+sandbox.FirewallName(in.ID), "--from-literal=PUBLIC_ACCESS_FIREWALL_TAGS="+sandbox.ClusterTag(in.ID))
	}
	in.give("serviceaccount", "prometheus")
	in.give("clusterrolebinding", "prometheus", "--clusterrole=fairlead-metrics-reader", "--serviceaccount=kube-system:prometheus")

	file := fmt.Sprintf("--filename=manifests/%s/%s.yaml", in.Cloud.Name(), mode)
	in.tool("kubectl", "apply", "--warnings-as-errors", file)
	in.t.Cleanup(func() {
		in.tool("kubectl", "delete", file)
		in.tool("kubectl", "delete", "pods,replicasets,controllerrevisions", "--selector="+installedPods, "--ignore-not-found")
	})

	controllers, err := in.Plane.StartControllers("daemonset-controller", "deployment-controller", "replicaset-controller")
	require.NoError(in.t, err)
	defer controllers.Kill()
	in.await("there are two pods", func() error {
		list, err := in.kube.CoreV1().Pods(metav1.NamespaceSystem).List(in.ctx, metav1.ListOptions{LabelSelector: installedPods})
		require.NoError(in.t, err)
		pods = list.Items
		return same(2, len(pods))
	})

	metrics, err := in.kube.CoreV1().Services(metav1.NamespaceSystem).Get(in.ctx, "fairlead", metav1.GetOptions{})
	require.NoError(in.t, err)
	container := pods[0].Spec.Containers[0]
	assert.True(in.t, labels.SelectorFromSet(metrics.Spec.Selector).Matches(labels.Set(pods[0].Labels)))
	assert.Equal(in.t, container.Ports[0].Name, metrics.Spec.Ports[0].TargetPort.String())
	assert.True(in.t, *container.SecurityContext.ReadOnlyRootFilesystem)
	assert.Greater(in.t, *pods[0].Spec.Priority, int32(1e9), "a user's pod could preempt it")
	return pods
}

// runLifecycle has the pods do all that Fairlead does. Services are made with
// class, and loseNode1 takes node-1 out of the cluster.
func (in installation) runLifecycle(pods []v1.Pod, lease string, class edit, loseNode1 func()) {
	rules := ruleWorldOf(in.world)
	leader := in.runPod(pods[0].Spec)
	in.awaitInitialized()
	web := in.serve("web", class)
	first := in.leaderUnder(lease)
	standby := in.runPod(pods[1].Spec)

	in.awaitTraffic(web, 80, "node-1", "node-2")
	in.addNode("node-3")
	in.awaitTraffic(web, 80, "node-1", "node-2", "node-3")
	in.awaitTraffic(in.change(web, withPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2", "node-3")
	assert.NotEmpty(in.t, in.nodeRules())

	copied := in.create("copy", class, onPorts(81), annotated(in.words.IDAnnotation, in.idOf(web)))
	in.await("the Warning has been repeated", func() error { return same(true, in.awaitEvent(copied, "OwnershipConflict").Count > 1) })
	in.remove(copied)

	rules.open("game", ruleFor("node-2", 7000))
	rules.requireEntries("node-2", ruleEntry(7000))
	if in.Cloud.Name() == sandbox.AWSName {
		in.servePods(class)
	}
	in.requireMetricsAreFor("prometheus", leader)
	require.Equal(in.t, first, in.leaderUnder(lease))

	leader.Kill()
	late := in.create("late", class, onPorts(8080))
	loseNode1()
	in.awaitTraffic(in.awaitReady(late), 8080, "node-2", "node-3")
	in.awaitTargets(web, "node-2", "node-3")
	assert.NotEqual(in.t, first, in.leaderUnder(lease))
	assert.Equal(in.t, addressOf(web), addressOf(in.get(web)))
	assert.ElementsMatch(in.t, []string{in.idOf(web), in.idOf(late)}, in.loadBalancerIDs())
	in.awaitProbes(standby)

	rules.drop("game")
	in.remove(web, late)
	rules.requireNoTrace()
	in.requireNoTrace()
	standby.Stop()
	assert.Zero(in.t, standby.ExitCode())

	var spare []string
	if in.Cloud.Name() == sandbox.AWSName {
		spare = []string{"get namespaces"} // For --adoption-namespace-selector.
	}
	assert.Equal(in.t, spare, in.unusedPermissions())
}

// servePods makes a gated pod the target of a Service and of a binding, and removes both again.
func (in installation) servePods(class edit) {
	app, group := in.podApp(nil), in.tgbGroup("ip")
	binding := in.tgbAwait(app.bind("web", group), "ServiceNotFound")
	web := in.serve("web", class, app.behind, podTargets)
	app.run("a", podSpec{node: "node-2"})
	app.awaitTargets(group, "a:8080")
	in.tgbRemove(binding)
	awsCall(in.world, in.awsELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})

	app.run("b", podSpec{node: "node-2", gated: true})
	app.awaitReady("b")
	in.podAwaitTraffic(addressOf(web), 80, "a:8080", "b:8080")
	in.remove(web)
}

func (in installation) leaderUnder(name string) string {
	in.t.Helper()
	lease, err := in.kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(in.ctx, name, metav1.GetOptions{})
	require.NoError(in.t, err)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
