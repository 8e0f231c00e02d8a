package install

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// installChart follows docs/clusters.md, and starts the first pod. A further call upgrades the release.
func (in installation) installChart(managed bool, values ...string) replica {
	in.T.Helper()
	release := []string{"upgrade", "--install", "fairlead", "charts/fairlead", chartImage, "--set=cloud=" + in.Cloud.Name()}
	if in.Cloud.Name() == sandbox.AWSName {
		release = append(release, "--set-file=aws.cloudConfig="+in.setting("--cloud-config"), "--set=aws.roleARN="+harness.AWSRole)
	} else if _, err := in.Kube.CoreV1().Secrets(in.kubelet.Namespace).Get(in.Ctx, "digitalocean", metav1.GetOptions{}); err != nil {
		in.tool("kubectl", "create", "secret", "generic", "digitalocean", "--from-literal=access-token="+in.setting("DO_ACCESS_TOKEN"))
	}
	if managed {
		release = append(release, "--set=mode=managed")
	} else if in.Cloud.Name() == sandbox.DigitalOceanName {
		release = append(release, "--set=digitalocean.firewall.name="+sandbox.FirewallName(in.ID)+",digitalocean.firewall.tags[0]="+sandbox.ClusterTag(in.ID))
	}
	// A second pod would otherwise wait for the Lease of the first.
	in.tool("helm", slices.Concat(release, []string{"--set=extraArgs={--leader-elect=false}"}, values)...)
	in.T.Cleanup(func() { in.tool("helm", "uninstall", "fairlead", "--ignore-not-found") })

	apps := in.Kube.AppsV1()
	if managed {
		deployment, err := apps.Deployments(in.kubelet.Namespace).Get(in.Ctx, "fairlead", metav1.GetOptions{})
		require.NoError(in.T, err)
		return in.runPod(deployment.Spec.Template.Spec)
	}
	set, err := apps.DaemonSets(in.kubelet.Namespace).Get(in.Ctx, "fairlead", metav1.GetOptions{})
	require.NoError(in.T, err)
	return in.runPod(set.Spec.Template.Spec)
}

func TestEveryShapeServesTraffic(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/clusters.md")
	require.NoError(t, err)
	for _, shape := range sandbox.Shapes {
		t.Run(shape.Name, func(t *testing.T) {
			assert.Contains(t, string(manual), "| `"+shape.Name+"` |")
			w, layout := harness.ShapedWorld(t, shape)
			in := newInstallation(w, w.Namespace(nil))
			controller := in.installChart(shape.Managed)
			w.AwaitInitialized()
			class := func(*v1.Service) {}
			if shape.Managed {
				class = harness.OfClass(harness.FairleadClass)
			}

			web := w.Create("web", class)
			switch {
			case shape.OnlyPods:
				in.requireAdvice(web, "NoHealthyNodes", "aws-load-balancer-nlb-target-type: ip")
			case shape.NoHealthPort:
				in.requireAdvice(web, "InvalidConfiguration", "DEFAULT_LB_HEALTH_CHECK=node-port")
				controller.Kill()
				in.installChart(shape.Managed, "--set=digitalocean.defaultHealthCheck=node-port")
				fallthrough
			default:
				w.AwaitTraffic(w.AwaitReady(web), 80, layout.Nodes...)
			}

			if layout.PodAddress.IsValid() {
				app := w.PodApp(nil)
				pods := w.Create("pods", class, app.Behind, harness.PodTargets)
				app.Run("a", harness.PodSpec{Node: layout.Nodes[0], Address: layout.PodAddress, Gated: true})
				app.AwaitReady("a")
				w.PodAwaitTraffic(harness.AddressOf(w.AwaitReady(pods)), 80, "a:8080")
				in.requireNodesKeepTheirGroups()
				w.Remove(pods)
			}
			w.Remove(web)
			assert.Empty(t, w.LoadBalancers())
			in.usedPermissions()
		})
	}
}

// requireAdvice shows that no request gets through, and that a condition and the doctor name the setting that would help.
func (in installation) requireAdvice(service *v1.Service, reason, setting string) {
	in.T.Helper()
	in.Await("a condition names "+setting, func() error {
		return harness.Same(true, strings.Contains(in.AwaitCondition(service, harness.TargetsSynced, reason).Message, setting))
	})
	in.AwaitCondition(service, harness.LoadBalancerReady, "Synced")
	_, err := in.Fetch(in.Get(service), harness.Someone, 80)
	require.Error(in.T, err)
	assert.Contains(in.T, in.Fairlead("doctor").Stdout, setting)
}

// requireNodesKeepTheirGroups plays Karpenter, which selects security groups by the cluster's tag and replaces a node that lacks one.
func (in installation) requireNodesKeepTheirGroups() {
	in.T.Helper()
	selected := harness.AWSCall(in.World, in.AWSEC2().DescribeSecurityGroups, ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{{Name: new("tag:" + sandbox.ClusterTagKey(in.ID)), Values: []string{"owned"}}},
	}).SecurityGroups
	assert.Empty(in.T, lists.Without(lists.Map(selected, func(group ec2types.SecurityGroup) string { return *group.GroupId }), in.AWSNodeGroup()))
}

func TestTheMainJobOnTheOldestKubernetes(t *testing.T) {
	t.Parallel()
	for _, cloud := range harness.Clouds {
		t.Run(cloud, func(t *testing.T) {
			w := harness.OldestWorld(t, cloud)
			version, err := w.Kube.Discovery().ServerVersion()
			require.NoError(t, err)
			chart, err := os.ReadFile("../../../charts/fairlead/Chart.yaml")
			require.NoError(t, err)
			require.Contains(t, string(chart), fmt.Sprintf(`kubeVersion: ">=%s.%s.0-0"`, version.Major, version.Minor))

			in := newInstallation(w, metav1.NamespaceSystem)
			in.installChart(false, "--set=driftInterval=1s,digitalocean.clusterID="+w.ID)
			rules := harness.RuleWorldOf(w)
			web := w.Serve("web", harness.WithSourceRanges(harness.SomeonesRange))
			w.RequireRestricted(web)
			w.JoinNode("node-3")
			w.AwaitTraffic(w.Change(web, harness.WithPort(443, v1.ProtocolTCP)), 443, "node-1", "node-2", "node-3")
			require.NoError(t, w.Cloud.RemoveNodeRules(w.Ctx))
			w.AwaitEvent(web, "DriftRepaired")
			w.AwaitTraffic(web, 80, "node-1", "node-2", "node-3")
			w.RequireSettled(web)
			plan := w.Fairlead("plan")
			assert.Zero(t, plan.Code, plan.Stdout+plan.Stderr)

			rules.Open("game", harness.RuleFor("node-2", 7000))
			rules.RequireEntries("node-2", harness.RuleEntry(7000))
			if cloud == sandbox.AWSName {
				in.servePods(func(*v1.Service) {})
			}
			rules.Drop("game")
			w.Remove(web)
			w.RequireNothingLeft()
			in.usedPermissions()
		})
	}
}
