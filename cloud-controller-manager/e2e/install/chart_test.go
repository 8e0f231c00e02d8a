package install

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const chartImage = "--set=image.repository=localhost:5000/fairlead,image.tag=v1.2.3"

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		in := newInstallation(w, w.Namespace(nil))
		in.tool("kubectl", "create", "serviceaccount", "prometheus")
		release := []string{
			"upgrade", "--install", "fairlead", "charts/fairlead", chartImage, "--set=cloud=" + w.Cloud.Name(),
			"--set=loadBalancerClasses={" + harness.EdgeClass + "},adoptionNamespaceSelector=team in (edge),driftInterval=1s,securePort=10300",
			"--set=metrics.readers[0].name=prometheus,metrics.readers[0].namespace=" + in.kubelet.Namespace,
		}
		if w.Cloud.Name() == sandbox.AWSName {
			release = append(release, "--set-file=aws.cloudConfig="+in.setting("--cloud-config"), "--set=aws.roleARN="+harness.AWSRole)
		} else {
			in.tool("kubectl", "create", "secret", "generic", "cloud", "--from-literal=token="+in.setting("DO_ACCESS_TOKEN"))
			for name, value := range map[string]string{
				"tokenSecret.name": "cloud", "tokenSecret.key": "token", "region": localdo.Region, "clusterID": w.ID,
				"firewall.name": sandbox.FirewallName(w.ID), "firewall.tags[0]": sandbox.ClusterTag(w.ID),
			} {
				release = append(release, "--set=digitalocean."+name+"="+value)
			}
		}
		require.NoError(t, w.Plane.UninstallResources(w.Ctx))
		in.tool("helm", release...)
		t.Cleanup(func() { in.tool("helm", "uninstall", "fairlead", "--ignore-not-found") })
		runInstalled := func() replica {
			set, err := w.Kube.AppsV1().DaemonSets(in.kubelet.Namespace).Get(w.Ctx, "fairlead", metav1.GetOptions{})
			require.NoError(t, err)
			return in.runPod(set.Spec.Template.Spec)
		}

		// No pod has run, so the commands have only the DaemonSet to go by, and must not fall for a tenant's.
		w.Kubectl("", "create", "deployment", "fairlead", "--namespace="+w.Namespace(nil), "--image=localhost/fairlead:dev", "--", "fairlead", "--cluster-name=tenant")
		early := w.FromLaptop(nil, "doctor", "-v=1")
		assert.Regexp(t, "(?m)^Using the settings of DaemonSet "+in.kubelet.Namespace+"/fairlead .cloud "+w.Cloud.Name()+", cluster ID blue..\nTaken from .*team in .edge. .*(DO_CLUSTER_ID|KubernetesClusterID)=blue", early.Stderr)
		assert.NotContains(t, early.Stderr, "tenant")
		assert.Regexp(t, "(?s)rbac +ok +ServiceAccount "+in.kubelet.Namespace+"/fairlead .*controller +failed +The controller is not running", early.Stdout)
		assert.Equal(t, 1, early.Code)

		first := runInstalled()
		web := w.Serve("web", harness.OfClass(harness.EdgeClass))
		assert.Contains(t, web.Annotations["fairlead.dev/claim"], w.ID)
		require.NoError(t, w.Cloud.RemoveNodeRules(w.Ctx))
		w.AwaitEvent(web, "DriftRepaired")
		foreign := w.ForeignLoadBalancer("terraform")
		w.AwaitWarning(w.Create("adopter", harness.OnPorts(81), harness.Annotated(w.Words.IDAnnotation, foreign.ID)), "AdoptionRefused")
		in.requireMetricsAreFor("prometheus", first)

		harness.Terminate(first.Process)
		in.tool("helm", append(release, "--set=image.tag=v1.2.4,extraArgs={--leader-elect=false}")...)
		second := runInstalled()
		assert.Equal(t, "localhost:5000/fairlead:v1.2.4", second.container.Image)
		assert.Equal(t, harness.AddressOf(web), harness.AddressOf(w.Change(web, harness.WithPort(443, v1.ProtocolTCP))))
		harness.Terminate(second.Process)
		in.usedPermissions()
		if w.Cloud.Name() == sandbox.AWSName {
			signatures := w.AWSAPI().Signatures()
			assert.Equal(t, harness.AWSRole, signatures[len(signatures)-1].RoleARN)
			assert.Zero(t, w.AWSAPI().MetadataCalls())
		}

		third := runInstalled()
		in.readSecretsOnlyOnceGranted(harness.OfClass(harness.EdgeClass), func() {
			in.tool("helm", append(release, "--set=tlsSecrets.namespaces={default}")...)
		})
		harness.Terminate(third.Process)

		in.tool("helm", "uninstall", "fairlead")
		in.tool("kubectl", "get", "firewallrules,targetgroupbindings")
		w.AwaitTraffic(web, 443, "node-1", "node-2")
	})
}

// readSecretsOnlyOnceGranted shows that a Service is told what to grant, and that grant then opens the default namespace alone.
func (in installation) readSecretsOnlyOnceGranted(class harness.Edit, grant func()) {
	issued, closed := in.Issue("web-tls", authority.Request{}), in.Namespace(nil)
	secure := in.Create("secure", class, harness.OnPorts(443), harness.WithTLSSecrets("web-tls"))
	in.AwaitWarning(secure, harness.CertificateUnavailable, "list and watch on secrets in namespace default")
	account := "--service-account=" + in.kubelet.Namespace + "/fairlead"
	assert.Contains(in.T, in.Fairlead("doctor", account, "--load-balancer-class="+harness.EdgeClass).Stdout, "list, watch secrets web-tls in default")

	grant()
	in.AwaitLeaf(harness.TLSRouteTo(in.AwaitReady(secure), 443), issued.Leaf)
	in.PutSecret(closed, "web-tls", issued.Certificates(), issued.PrivateKey())
	other := in.Create("secure", class, harness.InNamespace(closed), harness.OnPorts(443), harness.WithTLSSecrets("web-tls"))
	in.AwaitWarning(other, harness.CertificateUnavailable, "in namespace "+closed)
}

// renderChart needs no cluster. The values come after those that make a valid release.
func renderChart(t *testing.T, args ...string) (string, error) {
	t.Helper()
	helm, err := process.Tool("helm")
	require.NoError(t, err)
	command := exec.Command(helm, append([]string{"template", "fairlead", "../../../charts/fairlead", chartImage, "--set=cloud=aws"}, args...)...)
	command.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	out, err := command.CombinedOutput()
	return string(out), err
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"cloud=":                             "/cloud",
		"serviceAccount.create=false":        "set serviceAccount.name",
		"digitalocean.defaultType=regional":  "/digitalocean/defaultType",
		"tlsSecrets.namespaces={Shop}":       "/tlsSecrets/namespaces",
		"mode=beside":                        "/mode",
		"clusterID=blue":                     "clusterID",
		"image.repository=":                  "set image.repository",
		"image.repository=fairlead:v1":       "/image/repository",
		"image.tag=":                         "set image.tag or image.digest",
		"driftInterval=5 minutes":            "/driftInterval",
		"apiServer.host=https://example.com": "/apiServer/host",
		"apiServer.host=example.com:6443":    "/apiServer/host",
		"aws.roleARN=admin":                  "/aws/roleARN",
		"metrics.readers[0].name=prometheus": "namespace",
		"mode=managed":                       "needs aws.cloudConfig or aws.cloudConfigMap",

		"cloud=digitalocean,aws.replaceLoadBalancerController=true": "needs cloud: aws",
		"aws.defaultTargetType=pod":                                 "/aws/defaultTargetType",
		`aws.defaultTags.team=a\,owner=b`:                           "/aws/defaultTags",
		"aws.cloudConfig=a,aws.cloudConfigMap=b":                    "not both",
		"cloud=digitalocean,digitalocean.firewall.name=public":      "digitalocean.firewall.tags",
	} {
		out, err := renderChart(t, "--set="+values)
		require.Error(t, err, values)
		assert.Contains(t, out, want, values)
	}
}

func chartPod(t *testing.T, args ...string) v1.PodTemplateSpec {
	t.Helper()
	out, err := renderChart(t, append(args, "--show-only=templates/daemonset.yaml")...)
	require.NoError(t, err, out)
	var set struct {
		Spec struct{ Template v1.PodTemplateSpec }
	}
	require.NoError(t, yaml.Unmarshal([]byte(out), &set))
	return set.Spec.Template
}

func TestChartPassesValuesToThePod(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0", 64)
	pod := chartPod(t, "--set=cloud=digitalocean,digitalocean.region=nyc3,apiServer.host=2001:db8::1,image.tag=,image.digest="+digest,
		"--set=env[0].name=REGION,env[0].value=ams3,tolerations[0].key=edge,podLabels.team=edge,podLabels.app\\.kubernetes\\.io/name=other",
		"--set=extraVolumes[0].name=roots,extraVolumes[0].configMap.name=roots,extraVolumeMounts[0].name=roots,extraVolumeMounts[0].mountPath=/roots")
	container := pod.Spec.Containers[0]
	assert.Equal(t, "localhost:5000/fairlead@"+digest, container.Image)
	assert.Equal(t, []v1.EnvVar{
		{Name: "DO_ACCESS_TOKEN_FILE", Value: "/etc/fairlead/access-token"},
		{Name: "KUBERNETES_SERVICE_HOST", Value: "2001:db8::1"}, {Name: "KUBERNETES_SERVICE_PORT", Value: "6443"},
		{Name: "REGION", Value: "ams3"},
	}, container.Env)
	assert.Subset(t, pod.Spec.Tolerations, []v1.Toleration{{Key: "edge"}, {Key: v1.TaintNodeNotReady, Operator: v1.TolerationOpExists}})
	assert.Subset(t, pod.Labels, map[string]string{"team": "edge", "app.kubernetes.io/name": "fairlead"})
	assert.Len(t, pod.Spec.Volumes, 2)
	assert.Len(t, container.VolumeMounts, 2)

	assert.Contains(t, chartPod(t, "--set=controllers={*,-firewall-rule-controller}").Spec.Containers[0].Args, "--controllers=*,-firewall-rule-controller")
	assert.Empty(t, chartPod(t).Spec.Volumes, "instance metadata needs no file")
	assert.NotEqual(t, chartPod(t, "--set=aws.cloudConfig=a").Annotations, chartPod(t, "--set=aws.cloudConfig=b").Annotations)
}

func TestChartServiceMonitorFindsTheService(t *testing.T) {
	t.Parallel()
	out, err := renderChart(t, "--show-only=templates/metrics.yaml", "--set=metrics.serviceMonitor.enabled=true,metrics.serviceMonitor.labels.release=prometheus")
	require.NoError(t, err, out)
	objects := strings.Split(out, "\n---\n")
	document := func(kind string) []byte {
		i := slices.IndexFunc(objects, func(object string) bool { return strings.Contains(object, "\nkind: "+kind+"\n") })
		require.GreaterOrEqual(t, i, 0, "there is no %s", kind)
		return []byte(objects[i])
	}
	var service v1.Service
	var monitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			JobLabel  string
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}
	require.NoError(t, yaml.Unmarshal(document("Service"), &service))
	require.NoError(t, yaml.Unmarshal(document("ServiceMonitor"), &monitor))

	assert.Equal(t, service.Labels, monitor.Spec.Selector.MatchLabels)
	assert.Equal(t, "fairlead", service.Labels[monitor.Spec.JobLabel])
	assert.Equal(t, service.Spec.Ports[0].Name, monitor.Spec.Endpoints[0].Port)
	assert.Equal(t, "prometheus", monitor.Metadata.Labels["release"])
}

func TestChartTakesAnExistingServiceAccountSpreadAndDefaults(t *testing.T) {
	t.Parallel()
	out, err := renderChart(t, "--set=cloud=digitalocean,mode=managed,serviceAccount.create=false,serviceAccount.name=platform",
		"--set=digitalocean.defaultType=REGIONAL,digitalocean.defaultHealthCheck=node-port",
		"--set=topologySpreadConstraints[0].topologyKey=topology.kubernetes.io/zone,topologySpreadConstraints[0].maxSkew=1")
	require.NoError(t, err, out)
	var pod v1.PodTemplateSpec
	var subjects []string
	for _, document := range strings.Split(out, "\n---\n") {
		var object struct {
			Kind     string
			Subjects []struct{ Name string }
			Spec     struct{ Template v1.PodTemplateSpec }
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		if assert.NotEqual(t, "ServiceAccount", object.Kind); object.Kind == "Deployment" {
			pod = object.Spec.Template
		}
		for _, subject := range object.Subjects {
			subjects = append(subjects, subject.Name)
		}
	}
	assert.Equal(t, []string{"platform", "platform", "platform"}, append(subjects, pod.Spec.ServiceAccountName))
	assert.Equal(t, pod.Labels, pod.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels)
	assert.Subset(t, pod.Spec.Containers[0].Env, []v1.EnvVar{{Name: "DEFAULT_LB_TYPE", Value: "REGIONAL"}, {Name: "DEFAULT_LB_HEALTH_CHECK", Value: "node-port"}})

	out, err = renderChart(t, "--kube-version=1.28.9")
	require.Error(t, err)
	assert.Contains(t, out, "kubeVersion")
	out, err = renderChart(t, "--kube-version=1.29.15-eks-0123abc")
	require.NoError(t, err, out)
}
