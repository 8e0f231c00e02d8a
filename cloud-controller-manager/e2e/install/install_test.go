package install

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

const installedPods = "app.kubernetes.io/name=fairlead"

// What stands in for a node is listed at runPod.
func TestControlPlaneManifestsRunTheWholeLifecycle(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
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
			w.Cloud.StopMachine(w.Machines["control-1"].ID)
			w.LoseNode("control-1")
			w.Cloud.DeleteMachine(w.Machines["node-1"].ID)
			w.LoseNode("node-1")
			w.AwaitNodeGone("node-1")
			w.AwaitShutDown("control-1")
		})
	})
}

func TestManagedManifestsRunTheWholeLifecycle(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		// This one stands in for the cluster's own controller.
		w.Start("--controllers=cloud-node-controller", "--leader-elect=true")
		classless := w.Create("classless", harness.OnPorts(9000))
		in := newInstallation(w, metav1.NamespaceSystem)
		pods := in.applyManifests("managed")

		restricted := w.Namespace(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		_, err := w.Kube.CoreV1().Pods(restricted).Create(w.Ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "fairlead"}, Spec: pods[0].Spec},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)

		in.runLifecycle(pods, "fairlead-service-class-controller", harness.OfClass(harness.FairleadClass), func() {
			w.RequireUntouched(classless)
			w.Remove(classless) // It would hold open any rule that it could be using.
			w.DeleteNode("node-1")
		})

		for _, request := range in.usedPermissions() {
			if request.Resource == "nodes" || request.Resource == "nodes/status" {
				assert.Contains(t, []string{"list", "watch"}, request.Verb)
			}
		}

		// The manual's way to grant a single Secret.
		role, err := os.ReadFile("../../../manifests/tls-secrets.yaml")
		require.NoError(t, err)
		granted := w.Namespace(nil)
		w.Kubectl(strings.Replace(string(role), "# resourceNames", "resourceNames", 1), "apply", "--namespace="+granted, "--filename=-")
		issued := authority.Issue(authority.Request{})
		w.PutSecret(granted, "web-tls", issued.Certificates(), issued.PrivateKey())
		in.runPod(withoutElection(pods[0].Spec))
		secure := w.Serve("secure", harness.OfClass(harness.FairleadClass), harness.InNamespace(granted), harness.OnPorts(443), harness.WithTLSSecrets("web-tls"))
		w.AwaitLeaf(harness.TLSRouteTo(secure, 443), issued.Leaf)
	})
}

func withoutElection(pod v1.PodSpec) v1.PodSpec {
	pod = *pod.DeepCopy()
	pod.Containers[0].Args = append(pod.Containers[0].Args, "--leader-elect=false")
	return pod
}

// addBootingControlPlaneNode adds a node as kubeadm leaves it before any add-on runs.
func (in installation) addBootingControlPlaneNode(name string) {
	const role = "node-role.kubernetes.io/control-plane"
	in.JoinNode(name)
	in.EditNode(name, func(node *v1.Node) {
		node.Labels = map[string]string{role: "", v1.LabelNodeExcludeBalancers: ""}
		node.Spec.Taints = append(node.Spec.Taints,
			v1.Taint{Key: role, Effect: v1.TaintEffectNoSchedule}, v1.Taint{Key: v1.TaintNodeNotReady, Effect: v1.TaintEffectNoSchedule})
	})
}

// applyManifests follows docs/install.md, and returns the two pods that Kubernetes' own controllers then create.
func (in installation) applyManifests(mode string) (pods []v1.Pod) {
	in.T.Helper()
	for name := range in.Machines {
		in.EditNode(name, func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, v1.LabelOSStable, "linux") })
	}
	if in.Cloud.Name() == sandbox.AWSName {
		in.give("configmap", "fairlead-cloud-config", "--from-file=cloud.conf="+in.setting("--cloud-config"))
		in.AWSAPI().SetMetadataInstance(in.Machines["node-2"].ID) // Its instance profile has the credentials.
	} else {
		in.give("secret generic", "digitalocean", "--from-literal=access-token="+in.setting("DO_ACCESS_TOKEN"))
		in.give("configmap", "fairlead-env",
			"--from-literal=PUBLIC_ACCESS_FIREWALL_NAME="+sandbox.FirewallName(in.ID), "--from-literal=PUBLIC_ACCESS_FIREWALL_TAGS="+sandbox.ClusterTag(in.ID))
	}
	in.give("serviceaccount", "prometheus")
	in.give("clusterrolebinding", "prometheus", "--clusterrole=fairlead-metrics-reader", "--serviceaccount=kube-system:prometheus")

	file := fmt.Sprintf("--filename=manifests/%s/%s.yaml", in.Cloud.Name(), mode)
	in.tool("kubectl", "apply", "--warnings-as-errors", file)
	in.T.Cleanup(func() {
		in.tool("kubectl", "delete", file)
		in.tool("kubectl", "delete", "pods,replicasets,controllerrevisions", "--selector="+installedPods, "--ignore-not-found")
	})

	controllers, err := in.Plane.StartControllers("daemonset-controller", "deployment-controller", "replicaset-controller")
	require.NoError(in.T, err)
	defer controllers.Kill()
	in.Await("there are two pods", func() error {
		list, err := in.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(in.Ctx, metav1.ListOptions{LabelSelector: installedPods})
		require.NoError(in.T, err)
		pods = list.Items
		return harness.Same(2, len(pods))
	})

	metrics, err := in.Kube.CoreV1().Services(metav1.NamespaceSystem).Get(in.Ctx, "fairlead", metav1.GetOptions{})
	require.NoError(in.T, err)
	container := pods[0].Spec.Containers[0]
	assert.True(in.T, labels.SelectorFromSet(metrics.Spec.Selector).Matches(labels.Set(pods[0].Labels)))
	assert.Equal(in.T, container.Ports[0].Name, metrics.Spec.Ports[0].TargetPort.String())
	assert.True(in.T, *container.SecurityContext.ReadOnlyRootFilesystem)
	assert.Greater(in.T, *pods[0].Spec.Priority, int32(1e9), "a user's pod could preempt it")
	return pods
}

// runLifecycle has the pods do all that Fairlead does. Services are made with
// class, and loseNode1 takes node-1 out of the cluster.
func (in installation) runLifecycle(pods []v1.Pod, lease string, class harness.Edit, loseNode1 func()) {
	rules := harness.RuleWorldOf(in.World)
	if in.Cloud.Name() == sandbox.AWSName {
		in.InstallELBv2()
	}
	leader := in.runPod(pods[0].Spec)
	in.AwaitInitialized()
	web := in.Serve("web", class)
	first := in.leaderUnder(lease)
	standby := in.runPod(pods[1].Spec)
	in.Await("the doctor passes without a flag", func() error {
		if run := in.FromLaptop(nil, "doctor"); run.Code != 0 {
			return errors.New(run.Stdout + run.Stderr)
		}
		return nil
	})

	in.AwaitTraffic(web, 80, "node-1", "node-2")
	in.JoinNode("node-3")
	in.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
	in.AwaitTraffic(in.Change(web, harness.WithPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2", "node-3")
	assert.NotEmpty(in.T, in.NodeRules())

	copied := in.Create("copy", class, harness.OnPorts(81), harness.Annotated(in.Words.IDAnnotation, in.IDOf(web)))
	in.Await("the Warning has been repeated", func() error { return harness.Same(true, in.AwaitEvent(copied, "OwnershipConflict").Count > 1) })
	in.Remove(copied)

	rules.Open("game", harness.RuleFor("node-2", 7000))
	rules.RequireEntries("node-2", harness.RuleEntry(7000))
	if in.Cloud.Name() == sandbox.AWSName {
		in.servePods(class)
	}
	in.requireMetricsAreFor("prometheus", leader)
	require.Equal(in.T, first, in.leaderUnder(lease))

	leader.Kill()
	late := in.Create("late", class, harness.OnPorts(8080))
	loseNode1()
	in.AwaitTraffic(in.AwaitReady(late), 8080, "node-2", "node-3")
	in.AwaitTargets(web, "node-2", "node-3")
	assert.NotEqual(in.T, first, in.leaderUnder(lease))
	assert.Equal(in.T, harness.AddressOf(web), harness.AddressOf(in.Get(web)))
	assert.ElementsMatch(in.T, []string{in.IDOf(web), in.IDOf(late)}, in.LoadBalancerIDs())
	in.awaitProbes(standby)

	rules.Drop("game")
	in.Remove(web, late)
	rules.RequireNoTrace()
	in.RequireNoTrace()
	assert.Zero(in.T, harness.Terminate(standby.Process))

	var spare []string
	if in.Cloud.Name() == sandbox.AWSName {
		spare = []string{"get namespaces"} // For --adoption-namespace-selector.
	}
	assert.Equal(in.T, spare, in.unusedPermissions())
}

// servePods makes a gated pod the target of a Service and of a binding, and removes both again.
func (in installation) servePods(class harness.Edit) {
	app, group := in.PodApp(nil), in.NewTargetGroup("ip")
	binding := in.AwaitBinding(app.Bind("web", group), "ServiceNotFound")
	web := in.Serve("web", class, app.Behind, harness.PodTargets)
	app.Run("a", harness.PodSpec{Node: "node-2"})
	app.AwaitTargets(group, "a:8080")
	in.RemoveBinding(binding)
	harness.AWSCall(in.World, in.AWSELB().DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: &group})

	app.Run("b", harness.PodSpec{Node: "node-2", Gated: true, Gates: []v1.PodConditionType{"target-health.elbv2.k8s.aws/gone"}})
	app.AwaitReady("b")
	in.PodAwaitTraffic(harness.AddressOf(web), 80, "a:8080", "b:8080")
	in.Remove(web)
}

func (in installation) leaderUnder(name string) string {
	in.T.Helper()
	lease, err := in.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(in.Ctx, name, metav1.GetOptions{})
	require.NoError(in.T, err)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
