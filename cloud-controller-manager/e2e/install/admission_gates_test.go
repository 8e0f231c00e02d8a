package install

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

var injecting = map[string]string{"fairlead.dev/readiness-gate-inject": "enabled"}

func selecting(app string) harness.Edit {
	return func(s *v1.Service) { s.Spec.Selector = map[string]string{"app": app} }
}

// gatesOf returns those that a new pod would have.
func gatesOf(w *harness.World, namespace, app string, own ...v1.PodConditionType) []v1.PodConditionType {
	w.T.Helper()
	gates, err := tryPod(w, namespace, app, own...)
	require.NoError(w.T, err)
	return gates
}

func tryPod(w *harness.World, namespace, app string, own ...v1.PodConditionType) (gates []v1.PodConditionType, _ error) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: v1.PodSpec{
		Containers: []v1.Container{{Name: "web", Image: "web", Ports: []v1.ContainerPort{{Name: "http", ContainerPort: 8080}}}},
	}}
	if app != "" {
		pod.Labels = map[string]string{"app": app, "version": "1"}
	}
	for _, gate := range own {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: gate})
	}
	pod, err := w.Kube.CoreV1().Pods(namespace).Create(w.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, err
	}
	for _, gate := range pod.Spec.ReadinessGates {
		gates = append(gates, gate.ConditionType)
	}
	return gates, nil
}

// awaitGated allows for the errors of a policy that has yet to list the Services.
func awaitGated(w *harness.World, namespace, app string) {
	w.T.Helper()
	w.Await("the pods of "+app+" get the gate", func() error {
		gates, err := tryPod(w, namespace, app)
		return cmp.Or(err, harness.Same(1, len(gates)))
	})
}

// awaitServicesSeen returns once the policy has seen every earlier change of a Service, and serves such a one.
func awaitServicesSeen(w *harness.World, namespace string, edits ...harness.Edit) {
	w.T.Helper()
	name := fmt.Sprint("marker-", harness.Serial.Add(1))
	w.Create(name, append(edits, harness.InNamespace(namespace), selecting(name), harness.PodTargets)...)
	awaitGated(w, namespace, name)
}

// applyChartPolicies returns the arguments that the same values give the controller.
func applyChartPolicies(w *harness.World, values ...string) (args []string) {
	w.T.Helper()
	out, err := renderChart(w.T, append(values, serving("v1beta1"), "--set=admission.checkAnnotations=true,admission.injectReadinessGates=true,aws.cloudConfigMap=a")...)
	require.NoError(w.T, err, out)
	var policies []string
	for _, document := range strings.Split(out, "\n---\n") {
		var object struct {
			Kind string
			Spec struct{ Template v1.PodTemplateSpec }
		}
		require.NoError(w.T, yaml.Unmarshal([]byte(document), &object))
		if containers := object.Spec.Template.Spec.Containers; len(containers) > 0 {
			args = containers[0].Args
		} else if strings.Contains(object.Kind, "AdmissionPolicy") && !strings.Contains(document, "name: fairlead-scheme") {
			policies = append(policies, document)
		}
	}
	applyStrictly(w, strings.Join(policies, "\n---\n"))
	return args
}

// controllerWith reads arguments as the controller does.
func controllerWith(t *testing.T, args []string) (reconcile.Scope, reconcile.Cloud) {
	t.Helper()
	var scope wiring.ScopeFlags
	var settings aws.Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	controllers := flags.StringSlice("controllers", []string{"*"}, "")
	scope.Register(flags)
	settings.Register(flags)
	require.NoError(t, flags.Parse(args))
	options, err := scope.Options(*controllers)
	require.NoError(t, err)
	cloud, err := aws.Offline("", settings)
	require.NoError(t, err)
	return options.Scope, cloud
}

// For each set of values, the policies choose the Services and the pods that the controller's own code does.
func chartPoliciesFollowTheController(t *testing.T, w *harness.World) {
	namespace := w.Namespace(injecting)
	var services []*v1.Service
	for _, class := range []string{"", harness.FairleadClass, "service.k8s.aws/nlb"} {
		for _, kind := range []string{"", "nlb", "external", " External", "nlb-ip", "elb"} {
			for _, rest := range [][]string{{}, {"nlb-target-type", "\u00a0IP"}, {"nlb-target-type", "instance"}, {"backend-protocol", "http"}} {
				name := fmt.Sprint("case-", len(services))
				edits := []harness.Edit{harness.InNamespace(namespace), selecting(name), harness.AWSSet("type", kind), harness.AWSSet(rest...)}
				if class != "" {
					edits = append(edits, harness.OfClass(class))
				}
				services = append(services, w.Create(name, edits...))
			}
		}
	}
	for i, values := range []string{
		"controllers={*,-service}",
		"aws.defaultTargetType=ip",
		"aws.defaultTargetType=ip,aws.defaultLoadBalancerKind=classic,aws.replaceLoadBalancerController=true",
		"mode=managed,aws.replaceLoadBalancerController=true",
	} {
		marker := harness.OfClass(fmt.Sprint("example.com/values-", i))
		scope, cloud := controllerWith(t, applyChartPolicies(w, "--set="+values, fmt.Sprintf("--set=loadBalancerClasses={%s,example.com/values-%d}", harness.FairleadClass, i)))
		awaitServicesSeen(w, namespace, marker)
		awaitPolicies(w, true, marker)
		for _, service := range services {
			reader := annotations.NewReader(service.Annotations)
			pods := cloud.Parse(service, reader).Options().PodTargets && reader.Err() == nil
			about := fmt.Sprint(values, " class=", ptr.Deref(service.Spec.LoadBalancerClass, ""), " ", service.Annotations)
			assert.Equal(t, scope.Serves(service) && pods, len(gatesOf(w, namespace, service.Name)) > 0, about)
			if len(service.Annotations) == 1 {
				assert.Equal(t, scope.Serves(service), tryUpdating(w, service, badEverywhere).refusal != "", about)
			}
		}
	}
	removeServices(w, namespace)
}

func removeServices(w *harness.World, namespace string) {
	w.T.Helper()
	w.Kubectl("", "delete", "--raw=/api/v1/namespaces/"+namespace+"/services")
}

// claiming writes what Fairlead would on a Service that has a load balancer.
func claiming(claim model.Claim) harness.Edit {
	return func(s *v1.Service) {
		if claim.UID == "" {
			claim.UID = s.UID
		}
		encoded, _ := json.Marshal(claim) // Strings always marshal.
		harness.Annotated(model.ClaimKey, string(encoded))(s)
	}
}

func onlyTargetsGetTheGate(t *testing.T, w *harness.World) {
	const nlb, classic = "arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/net/web/0a1b", "web-1.us-east-1.elb.amazonaws.com"
	// As the manual has it for Kubernetes 1.34.
	applyStrictly(w, strings.ReplaceAll(readManifest(w, "aws/readiness-gates.yaml"), "k8s.io/v1\n", "k8s.io/v1beta1\n"))
	namespace, unlabelled := w.Namespace(injecting), w.Namespace(nil)
	create := func(name string, edits ...harness.Edit) *v1.Service {
		return w.Create(name, slices.Concat([]harness.Edit{harness.InNamespace(namespace), selecting(name), harness.AWSSet("nlb-target-type", "ip")}, edits)...)
	}
	toPort := func(name string) harness.Edit {
		return func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromString(name) }
	}
	create("web")
	create("twin", selecting("web"))
	create("web", harness.InNamespace(unlabelled))
	create("named-port", toPort("http"))
	create("other-port", toPort("admin"))
	create("no-selector", func(s *v1.Service) { s.Spec.Selector = nil })
	create("narrower", func(s *v1.Service) { s.Spec.Selector["tier"] = "" })
	create("node-port", harness.OfType(v1.ServiceTypeNodePort))
	create("other-class", harness.OfClass("example.com/other"))
	create("adopting", harness.Annotated(w.Words.IDAnnotation, classic))
	w.PublishAddress(create("inherited"), classic)
	leaving := create("leaving", harness.WithFinalizers("example.com/hold"))
	w.StartDeleting(leaving)
	w.Update(create("claimed"), claiming(model.Claim{ID: nlb}))
	w.Update(create("classic"), claiming(model.Claim{ID: classic}))
	w.Update(create("dormant"), claiming(model.Claim{ID: nlb, Ignored: []model.Annotation{{Key: harness.AWSKey("nlb-target-type"), Value: "ip"}}}))
	w.Update(create("copy", harness.AWSUnset("nlb-target-type")), claiming(model.Claim{ID: nlb, UID: "another", UnstatedPods: true}))
	for _, refused := range []*v1.Service{create("refused"), w.Update(create("refused-edit"), claiming(model.Claim{ID: nlb}))} {
		refused.Status.Conditions = []metav1.Condition{{
			Type: harness.LoadBalancerReady, Status: metav1.ConditionFalse, Reason: string(model.InvalidConfiguration), LastTransitionTime: metav1.Now(),
		}}
		_, err := w.Kube.CoreV1().Services(namespace).UpdateStatus(w.Ctx, refused, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	awaitGated(w, namespace, "web")
	awaitServicesSeen(w, namespace)

	const other v1.PodConditionType = "example.com/warm"
	for _, app := range []string{"web", "named-port", "claimed"} {
		assert.Equal(t, []v1.PodConditionType{endpoints.Gate}, gatesOf(w, namespace, app), app)
	}
	assert.Equal(t, []v1.PodConditionType{other, endpoints.Gate}, gatesOf(w, namespace, "web", other))
	assert.Equal(t, []v1.PodConditionType{endpoints.Gate, other}, gatesOf(w, namespace, "web", endpoints.Gate, other))
	assert.Empty(t, gatesOf(w, unlabelled, "web"))
	assert.Empty(t, gatesOf(w, w.Namespace(injecting), "web"), "a namespace without Services")
	for _, app := range []string{
		"", "unselected", "other-port", "no-selector", "narrower", "node-port", "other-class", "adopting", "inherited", "leaving", "classic", "dormant", "copy", "refused", "refused-edit",
	} {
		assert.Empty(t, gatesOf(w, namespace, app), app)
	}
	w.Update(leaving, func(s *v1.Service) { s.Finalizers = nil })
	removeServices(w, namespace)
	removeServices(w, unlabelled)
}

// The controller runs under all three policies, with Services from before and after a change of the default target type.
func gatesOpenAndTrafficFlows(t *testing.T, w *harness.World) {
	w.Kubectl("", "delete", "validatingadmissionpolicybindings", "--all")
	awaitPolicies(w, false, harness.OfClass(harness.FairleadClass))
	old, stated, fresh, member := w.PodApp(injecting), w.PodApp(injecting), w.PodApp(injecting), w.PodApp(injecting)
	onNodes := w.Create("web", old.Behind)
	invalid := w.Create("invalid", harness.AWSSet("healthcheck-path", "ignored-by-a-tcp-check"))
	applyChartPolicies(w)
	awaitPolicies(w, true)
	w.Start(harness.NoDriftChecks)
	w.AwaitTraffic(w.AwaitReady(invalid), 80, "node-1", "node-2")
	w.Remove(invalid)

	rollOut := func(app *harness.PodApp, service *v1.Service) {
		t.Helper()
		app.SyncSlices()
		service = w.AwaitReady(service)
		awaitServicesSeen(w, app.Namespace, harness.OfClass(harness.FairleadClass))
		require.Equal(t, []v1.PodConditionType{endpoints.Gate}, gatesOf(w, app.Namespace, "web"))
		app.Run("a", harness.PodSpec{})
		app.AwaitReady("a")
		require.True(t, app.HasCondition("a", endpoints.Gate))
		w.PodAwaitTraffic(harness.AddressOf(service), 80, "a:8080")
	}
	rollOut(stated, w.Create("web", stated.Behind, harness.PodTargets))
	w.AwaitReady(onNodes)

	w.Controller.Kill()
	// This Service comes and goes unseen, so only the policy's label leads to its pod.
	brief := w.PodApp(injecting)
	unseen := w.Create("web", brief.Behind, harness.PodTargets)
	awaitGated(w, brief.Namespace, "web")
	brief.StartPod("pending", harness.PodSpec{Pending: true})
	w.Remove(unseen)

	applyChartPolicies(w, "--set=aws.defaultTargetType=ip")
	byDefault := w.Create("web", fresh.Behind)
	awaitGated(w, fresh.Namespace, "web")
	w.Start("--default-target-type=ip")
	brief.AwaitOpenGate("pending")
	rollOut(fresh, byDefault)
	rollOut(member, w.Create("web", member.Behind, harness.InGroup("edge")))

	assert.Empty(t, gatesOf(w, old.Namespace, "web"), "its load balancer keeps the nodes as targets")
	w.AwaitTraffic(w.Reconcile(onNodes), 80, "node-1", "node-2")
	assert.Empty(t, gatesOf(w, old.Namespace, "web"))
}

// Helm asks the API server which version it serves.
func helmInstallsThePolicies(_ *testing.T, w *harness.World) {
	in := newInstallation(w, w.Namespace(injecting))
	in.tool("helm", "install", "edge", "charts/fairlead", chartImage, "--set=cloud=aws,loadBalancerClasses={"+harness.EdgeClass+"}",
		"--set=admission.checkAnnotations=true,admission.injectReadinessGates=true")
	awaitPolicies(w, true, harness.OfClass(harness.EdgeClass))
	awaitServicesSeen(w, in.kubelet.Namespace, harness.OfClass(harness.EdgeClass))
	in.tool("helm", "uninstall", "edge")
	awaitPolicies(w, false, harness.OfClass(harness.EdgeClass))
}
