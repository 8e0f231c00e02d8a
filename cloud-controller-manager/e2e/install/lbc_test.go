package install

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

const replaceLBC = "--set=aws.replaceLoadBalancerController=true"

func TestOneValueReplacesTheLoadBalancerController(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"managed", "control-plane"} {
		t.Run(mode, func(t *testing.T) {
			w := harness.AWSWorld(t)
			w.InitializeNodes()
			w.InstallResources()
			w.InstallELBv2()
			in := newInstallation(w, w.Namespace(nil))
			in.tool("helm", "install", "fairlead", "charts/fairlead", chartImage, replaceLBC, "--set=cloud=aws,mode="+mode,
				"--set-file=aws.cloudConfig="+in.setting("--cloud-config"), "--set=aws.roleARN="+harness.AWSRole, "--set-json="+lbcSettings)
			t.Cleanup(func() {
				in.tool("helm", "uninstall", "fairlead")
				w.Await("the policy is gone", func() error { return in.admits() })
			})

			// The class, the type, and no annotation at all must each give what they gave under LBC.
			internal := []harness.Edit{harness.OfClass(harness.AWSLBCClass), harness.AWSSet("type", "external")}
			var pod v1.PodSpec
			if mode == "managed" {
				deployment, err := w.Kube.AppsV1().Deployments(in.kubelet.Namespace).Get(w.Ctx, "fairlead", metav1.GetOptions{})
				require.NoError(t, err)
				pod = deployment.Spec.Template.Spec
				in.requireNothingTurnsPublicUnasked()
			} else {
				set, err := w.Kube.AppsV1().DaemonSets(in.kubelet.Namespace).Get(w.Ctx, "fairlead", metav1.GetOptions{})
				require.NoError(t, err)
				pod, internal = set.Spec.Template.Spec, append(internal, func(*v1.Service) {})
			}
			running := in.runPod(pod)
			for i, edit := range internal {
				service := w.Serve("internal-"+string(rune('a'+i)), edit)
				lb := harness.AWSCall(w, w.AWSELB().DescribeLoadBalancers, elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{w.IDOf(service)}}).LoadBalancers[0]
				assert.Equal(t, elbtypes.LoadBalancerSchemeEnumInternal, lb.Scheme)
				_, err := w.Fetch(service, harness.Someone, 80)
				require.Error(t, err)
			}

			app, group := w.PodApp(nil), w.NewTargetGroup("ip")
			web := w.Serve("web", app.Behind, harness.PodTargets)
			app.Run("a", harness.PodSpec{Gates: []v1.PodConditionType{"target-health.elbv2.k8s.aws/generated"}})
			app.AwaitReady("a")
			w.PodAwaitTraffic(harness.AddressOf(web), 80, "a:8080")
			binding := w.AwaitBinding(app.Bind("users", group, harness.AsELBv2(), func(b *harness.Binding) { b.Spec.MultiClusterTargetGroup = true }), "Synced")
			app.Run("b", harness.PodSpec{})
			app.AwaitTargets(group, "a:8080", "b:8080")
			w.RemoveBinding(binding)
			harness.Terminate(running.Process)

			// The lifecycle tests hold the rest of the role to the code.
			unused := in.unusedPermissions()
			assert.Empty(t, slices.DeleteFunc(unused, func(permission string) bool {
				return !strings.Contains(permission, "elbv2.k8s.aws") && !strings.HasSuffix(permission, " configmaps")
			}))
		})
	}
}

// admits asks whether a Service could be created.
func (in installation) admits(edits ...harness.Edit) error {
	service := harness.NewService("asking", edits...)
	_, err := in.Kube.CoreV1().Services(service.Namespace).Create(context.Background(), service, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (in installation) requireNothingTurnsPublicUnasked() {
	in.Await("the policy is in force", func() error { return harness.Same(true, in.admits() != nil) })
	for _, refused := range []harness.Edit{func(*v1.Service) {}, harness.AWSSet("type", "nlb"), harness.AWSSet("scheme", "internal")} {
		require.ErrorContains(in.T, in.admits(refused), "would give this Service a public load balancer")
	}
	for _, admitted := range []harness.Edit{
		harness.OfType(v1.ServiceTypeClusterIP), harness.OfClass(harness.EdgeClass), harness.AWSSet("type", "nlb-ip"),
		harness.AWSSet("internal", "true"), harness.AWSSet("scheme", "internet-facing"),
	} {
		require.NoError(in.T, in.admits(admitted))
	}
}

// lbcSettings are those that need nothing to exist in the cloud.
const lbcSettings = `aws.clusterName="prod",aws.defaultLoadBalancerKind="nlb",aws.defaultTargetType="instance",aws.defaultSSLPolicy="ELBSecurityPolicy-2016-08",` +
	`aws.defaultTags={"team":"edge","cost center":"7"},aws.externalManagedTags=["owner","ticket"],aws.enableBackendSecurityGroup=true,` +
	`aws.enableManageBackendSecurityGroupRules=false,aws.disableRestrictedSecurityGroupRules=false,aws.maxTargetsPerTargetGroup=100`

func TestChartPassesTheLoadBalancerControllersSettings(t *testing.T) {
	t.Parallel()
	argsOf := func(values ...string) []string { return chartPod(t, values...).Spec.Containers[0].Args }
	plain := argsOf()
	added := func(values ...string) []string {
		return slices.DeleteFunc(argsOf(values...), func(arg string) bool { return slices.Contains(plain, arg) })
	}
	assert.ElementsMatch(t, []string{
		"--controllers=*,external-service-controller,elbv2-binding-controller", "--default-load-balancer-scheme=internal",
		"--load-balancer-class=fairlead.dev/load-balancer", "--load-balancer-class=service.k8s.aws/nlb",
	}, added(replaceLBC))

	keepBindings := "--set=controllers={*,-elbv2-binding-controller}"
	assert.ElementsMatch(t, []string{
		"--controllers=*,-elbv2-binding-controller,external-service-controller", "--default-load-balancer-scheme=internet-facing", "--load-balancer-class=service.k8s.aws/nlb",
	}, added(replaceLBC, keepBindings, "--set=aws.defaultLoadBalancerScheme=internet-facing,loadBalancerClasses={service.k8s.aws/nlb}"))

	all := added("--set-json="+lbcSettings, "--set=aws.backendSecurityGroup=sg-0123abcd,aws.serviceTargetENISGTags=tier=web")
	assert.ElementsMatch(t, []string{
		"--cluster-name=prod", "--default-load-balancer-kind=nlb", "--default-target-type=instance", "--default-ssl-policy=ELBSecurityPolicy-2016-08",
		"--default-tags=cost center=7,team=edge", "--external-managed-tags=owner,ticket", "--backend-security-group=sg-0123abcd", "--enable-backend-security-group=true",
		"--enable-manage-backend-security-group-rules=false", "--disable-restricted-sg-rules=false", "--max-targets-per-target-group=100",
		"--service-target-eni-security-group-tags=tier=web",
	}, all)
	// The binary reads its flags before it answers --version.
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	run := harness.RunToEnd(t, exec.Command(binary, append(all, "--version")...))
	assert.Zero(t, run.Code, run.Stderr)

	rendered := func(values ...string) string {
		out, err := renderChart(t, values...)
		require.NoError(t, err, out)
		return out
	}
	const patchesBindings = "[elbv2.k8s.aws]\n    resources: [targetgroupbindings]\n    verbs: [get, patch]"
	assert.NotContains(t, rendered(), patchesBindings)
	for _, values := range [][]string{{replaceLBC, keepBindings}, {"--api-versions=elbv2.k8s.aws/v1beta1"}} {
		out := rendered(values...)
		assert.Contains(t, out, patchesBindings, "a superseded one must lose its finalizer")
		assert.NotContains(t, out, "[configmaps]")
	}
	for _, without := range []string{"--set=aws.refuseUnstatedScheme=false", "--kube-version=1.29.15"} {
		assert.NotContains(t, rendered(replaceLBC, "--set=mode=managed,aws.cloudConfig=a", without), "ValidatingAdmissionPolicy")
	}
}
