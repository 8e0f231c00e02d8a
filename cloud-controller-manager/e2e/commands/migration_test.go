package commands

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const gatewayDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gateways.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for a test"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: Gateway, plural: gateways}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// lbcObjects is LBC with what it serves. Its webhooks have no rules, so nothing calls them.
const lbcObjects = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: lbc}
spec:
  selector: {matchLabels: {app: lbc}}
  template:
    metadata: {labels: {app: lbc}}
    spec:
      containers:
        - name: controller
          image: example.com/aws-load-balancer-controller:v3
          env: [{name: CLUSTER, value: prod}, {name: AWS_SECRET_ACCESS_KEY, value: hunter2}]
          args: [--cluster-name=$(CLUSTER), --ingress-class=alb, --default-target-type, instance, "--default-tags=team=web,env=prod", --external-managed-tags=owner]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: lbc}
webhooks:
  - {name: mservice.elbv2.k8s.aws, clientConfig: {service: {namespace: default, name: lbc}}, sideEffects: None, admissionReviewVersions: [v1]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: lbc}
webhooks:
  - {name: vingress.elbv2.k8s.aws, clientConfig: {service: {namespace: default, name: lbc}}, sideEffects: None, admissionReviewVersions: [v1]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: public}
spec: {controller: ingress.k8s.aws/alb}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site}
spec: {ingressClassName: public, defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, finalizers: [gateway.k8s.aws/nlb]}
---
apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: own, finalizers: [elbv2.k8s.aws/resources]}
spec: {targetGroupName: terraform, serviceRef: {name: web, port: 80}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations: {service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers: web}
spec:
  containers: [{name: web, image: web}]
  readinessGates: [{conditionType: target-health.elbv2.k8s.aws/own}]
`

type migrationFinding struct {
	Check, Status, Topic, Message, Fix string
	Objects                            []string
}

type migrationFindings []migrationFinding

// outline has "STATUS TOPIC [OBJECTS]" for each finding, without the test's namespace.
func (findings migrationFindings) outline(namespace string) (lines []string) {
	for _, f := range findings {
		lines = append(lines, strings.ReplaceAll(fmt.Sprint(f.Status, " ", f.Topic, " ", f.Objects), namespace, "NS"))
	}
	return lines
}

// fixFrom returns the words of the one fix that has the marker, from there on.
func (findings migrationFindings) fixFrom(t *testing.T, marker string) []string {
	i := slices.IndexFunc(findings, func(f migrationFinding) bool { return strings.Contains(f.Fix, marker) })
	require.GreaterOrEqual(t, i, 0, "no fix has %q", marker)
	_, rest, _ := strings.Cut(findings[i].Fix, marker)
	return strings.Fields(rest)
}

func TestPlanAndDoctorListWhatLeavingLBCAbandons(t *testing.T) {
	w := harness.AWSWorld(t)
	w.InitializeNodes()
	planned := func(wantCode int, args ...string) migrationFindings {
		t.Helper()
		run := w.ReadOnlyCommand(append([]string{"plan", "-o=json"}, args...)...)
		require.Equal(t, wantCode, run.Code, run.Stdout+run.Stderr)
		assert.NotContains(t, run.Stdout, "hunter2")
		return harness.Decoded[struct{ Migration migrationFindings }](t, run).Migration
	}
	w.Grant(rbacv1.Subject{Kind: rbacv1.UserKind, Name: "narrow"},
		rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io", "discovery.k8s.io", "fairlead.dev"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}})
	narrowCalls := &tap.Tap{}
	kubeconfig, _, err := w.Plane.Proxy(narrowCalls, "narrow")
	require.NoError(t, err)
	narrow := "--kubeconfig=" + kubeconfig

	t.Log("without a trace of LBC there is nothing to say, even of what cannot be read")
	w.Await("the role applies", func() error { return harness.Same(0, w.Fairlead("plan", narrow).Code) })
	assert.NotContains(t, w.Fairlead("plan", "-o=json", narrow).Stdout, "migration")
	assert.Contains(t, narrowCalls.Calls().Ops(), "GET namespaces")
	assert.NotContains(t, narrowCalls.Calls().Ops(), "GET pods")
	assert.NotContains(t, diagnose(w), "migration")

	namespace := w.Namespace(map[string]string{"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled"})
	defer w.Kubectl("", "label", "namespace", namespace, "elbv2.k8s.aws/pod-readiness-gate-inject-")
	w.InstallELBv2()
	w.Kubectl(gatewayDefinition, "create", "--validate=false", "-f=-")
	defer w.Kubectl(gatewayDefinition, "delete", "-f=-")
	w.Await("Gateways are defined", func() error {
		_, err := w.Kube.Discovery().ServerResourcesForGroupVersion("gateway.networking.k8s.io/v1")
		return err
	})
	w.Kubectl(lbcObjects, "create", "--validate=false", "-n", namespace, "-f=-")
	defer w.Kubectl("", "patch", "-n", namespace, "gateways.gateway.networking.k8s.io/edge", "--type=merge", `-p={"metadata":{"finalizers":null}}`)
	defer w.Kubectl(lbcObjects, "delete", "--ignore-not-found", "--wait=false", "-n", namespace, "-f=-")
	lbc := harness.AWSLBC{ClusterName: "prod"}
	external := harness.AWSSet("type", "external", "nlb-target-type", "instance")
	w.AWSServeAsLBC("stamped", lbc, harness.OfClass(harness.AWSLBCClass))
	w.AWSServeAsLBC("external", lbc, external)
	nodePort := w.Create("node-port", harness.OfType(v1.ServiceTypeNodePort), external, harness.WithFinalizers(harness.AWSLBCFinalizer))

	t.Log("beside EKS's controller, with no flag for LBC's work")
	beside := planned(0, harness.ClassOnly)
	assert.Equal(t, []string{
		"warning ingresses [NS/site]",
		"warning gateways [NS/edge]",
		"warning services [default/node-port]", "warning services [default/stamped]", "warning services [default/external]",
		"warning bindings [NS/own]",
		"warning readiness-gates [NS/web]", "warning readiness-gates [NS]",
		"warning quic [NS/web]",
		"warning webhooks [mservice.elbv2.k8s.aws vingress.elbv2.k8s.aws]", "warning webhooks [mservice.elbv2.k8s.aws]",
		"warning flags [--cluster-name=prod --default-load-balancer-scheme=internal --default-tags=env=prod,team=web --external-managed-tags=owner]",
	}, beside.outline(namespace))
	text := w.Fairlead("plan", harness.ClassOnly).Stdout
	assert.Regexp(t, `(?s)default/external\n  skipped: [^\n]*external-service-controller.*Leaving the AWS Load Balancer Controller.*warning \(bindings\): [^\n]*/own\n +Fix: Add elbv2-binding`, text)
	assert.Empty(t, planned(0, harness.ClassOnly, "stamped"), "a narrowed plan keeps to its Services")

	doctor := w.Fairlead("doctor", "-o=json", harness.ClassOnly, accountThatMay(w, "*"))
	assert.Equal(t, 0, doctor.Code, "LBC may be meant to stay: %s", doctor.Stdout)
	all := harness.Decoded[struct{ Findings migrationFindings }](t, doctor).Findings
	assert.Equal(t, beside, slices.DeleteFunc(all, func(f migrationFinding) bool { return f.Check != "migration" }))

	t.Log("what may not be read is named, and the rest is still found")
	partial := harness.Decoded[struct{ Migration migrationFindings }](t, w.Fairlead("plan", "-o=json", harness.ClassOnly, narrow)).Migration.outline(namespace)
	assert.Contains(t, partial, "warning services [default/node-port]")
	assert.Contains(t, partial, "unchecked access [deployments.apps gateways.gateway.networking.k8s.io ingressclasses.networking.k8s.io ingresses.networking.k8s.io "+
		"mutatingwebhookconfigurations.admissionregistration.k8s.io targetgroupbindings.elbv2.k8s.aws validatingwebhookconfigurations.admissionregistration.k8s.io]")

	t.Log("the fixes, as printed, clear their findings")
	replacing := append(beside.fixFrom(t, "and the controller: "),
		harness.ClassOnly+",external-service-controller,elbv2-binding-controller", "--load-balancer-class="+harness.AWSLBCClass)
	w.Kubectl("", beside.fixFrom(t, "run: kubectl ")...)
	w.Update(nodePort, harness.OfType(v1.ServiceTypeLoadBalancer))
	assert.Equal(t, []string{
		"warning ingresses [NS/site]", "warning gateways [NS/edge]", "ok readiness-gates [NS/web]", "warning readiness-gates [NS]", "warning quic [NS/web]",
	}, planned(2, replacing...).outline(namespace), "the binding is now planned, and its target group does not exist")

	t.Log("LBC is kept for all but Services")
	w.Kubectl("", "patch", "-n", namespace, "deployment/lbc", "--type=json",
		`-p=[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--feature-gates=EnableServiceController=false"}]`)
	defer runSystemPod(w, "example.com/aws-load-balancer-controller:v3", "--feature-gates=EnableServiceController=false")()
	kept := diagnose(w, append(replacing, accountThatMay(w, "", "coordination.k8s.io"))...)
	for _, want := range []string{
		"migration ok: LBC goes on serving these Ingresses", "migration warning: Both LBC and Fairlead would serve",
		"competitors failed: Another controller would serve the same TargetGroupBindings", "patch targetgroupbindings.elbv2.k8s.aws/status",
	} {
		assert.Contains(t, kept, want)
	}
	assert.NotContains(t, kept, "the same Services")
}
