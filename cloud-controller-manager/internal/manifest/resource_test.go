package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
)

const (
	ruleYAML = `apiVersion: fairlead.dev/v1alpha1
kind: FirewallRule
metadata: {name: game}
spec: {nodeName: a, direction: Ingress, protocol: udp, fromPort: 7000, toPort: 7100, ipRanges: [{cidr: 10.0.0.0/8}]}
`
	bindingYAML = `apiVersion: fairlead.dev/v1alpha1
kind: TargetGroupBinding
metadata: {name: web, namespace: shop}
spec:
  targetGroupARN: arn:a
  serviceRef: {name: web, port: 80}
  networking: {ingress: [{from: [{ipBlock: {cidr: "::/0"}}], ports: [{port: http}]}]}
`
)

func applyResource(live client.Object, text string, pairs ...string) (client.Object, error) {
	found, err := Parse("file", strings.NewReader(strings.NewReplacer(pairs...).Replace(text)))
	if err != nil || len(found.Resources) == 0 {
		return nil, err
	}
	return found.Resources[0].Apply(live)
}

func TestResourcesAreHeldToTheirDefinitions(t *testing.T) {
	const valid = ""
	for _, c := range []struct{ text, from, to, want string }{
		{ruleYAML, "udp", "UDP", valid},
		{ruleYAML, "7100", "null", valid},
		{ruleYAML, "udp", `"50"`, valid},
		{ruleYAML, "udp", "upd", `spec.protocol: Invalid value: "upd": want tcp, udp`},
		{ruleYAML, "udp", "17", "spec.protocol is of type number: want string"},
		{ruleYAML, "Ingress", "ingress", `supported values: "Ingress", "Egress"`},
		{ruleYAML, "7100", "6000", "a range from fromPort up to toPort"},
		{ruleYAML, "7100", "70000", "spec.toPort: Invalid value: 70000"},
		{ruleYAML, "fromPort: 7000,", "", "spec.fromPort: Required"},
		{ruleYAML, "/8", "", `spec.ipRanges[0].cidr: Invalid value: "10.0.0.0": want a CIDR range`},
		{ruleYAML, "10.0.0.0", "10.0.0.256", "spec.ipRanges[0].cidr"},
		{ruleYAML, "{cidr: 10.0.0.0/8}", "10.0.0.0/8", "spec.ipRanges is of type string: want an object"},
		{ruleYAML, "nodeName: a", "nodeName: a, nodeSelector: {}", "not both"},
		{ruleYAML, "nodeName", "node", `file:1: FirewallRule "game": unknown field "spec.node"`},
		{ruleYAML, "name: game", "name: Game", "metadata.name"},
		{ruleYAML, "FirewallRule", "FirewallRules", `not "fairlead.dev/v1alpha1" and "FirewallRules"`},
		{ruleYAML, "v1alpha1", "v1", `not "fairlead.dev/v1" and`},
		{ruleYAML, "fairlead.dev", "fairlead.io", "want apiVersion"},
		{bindingYAML, "port: http", "port: 8080", valid},
		{bindingYAML, "port: http", "port: 0", "want a port from 1 to 65535"},
		{bindingYAML, "targetGroupARN: arn:a", "targetType: ip", "set targetGroupARN or targetGroupName"},
		{bindingYAML, `{ipBlock: {cidr: "::/0"}}`, "{}", "set either ipBlock or securityGroup"},
		{bindingYAML, ", port: 80", "", "spec.serviceRef.port: Required"},
	} {
		applied, err := applyResource(nil, c.text, c.from, c.to)
		if c.want == valid {
			require.NoError(t, err, c.to)
			assert.NotEmpty(t, applied.GetUID())
		} else {
			require.ErrorContains(t, err, c.want)
		}
	}
}

func TestOtherProgramsKindsStopNothing(t *testing.T) {
	found, err := Parse("file", strings.NewReader(strings.Replace(ruleYAML, "fairlead.dev", "example.com", 1)+"---\n"+
		strings.NewReplacer("fairlead.dev/v1alpha1", "elbv2.k8s.aws/v1beta1", "serviceRef", "service").Replace(bindingYAML)))
	require.NoError(t, err)
	require.Len(t, found.Resources, 1)
	_, err = found.Resources[0].Apply(nil)
	require.ErrorContains(t, err, `unknown field "spec.service"`)
}

func TestAnEditOfAResource(t *testing.T) {
	live, err := applyResource(nil, ruleYAML)
	require.NoError(t, err)
	live.(*v1alpha1.FirewallRule).Spec.Description = "set by hand"
	edited := func() *v1alpha1.FirewallRule {
		applied, err := applyResource(live, ruleYAML, "toPort: 7100,", "", "7000", "7001")
		require.NoError(t, err)
		assert.Equal(t, live.GetUID(), applied.GetUID())
		assert.Greater(t, applied.GetGeneration(), live.GetGeneration())
		return applied.(*v1alpha1.FirewallRule)
	}
	assert.NotNil(t, edited().Spec.ToPort, "no manifest has had it")
	live.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "helm"}})
	assert.Nil(t, edited().Spec.ToPort)
	live.SetAnnotations(map[string]string{v1.LastAppliedConfigAnnotation: `{"spec":{"toPort":7100}}`})
	assert.Nil(t, edited().Spec.ToPort)
	assert.Equal(t, "set by hand", edited().Spec.Description)

	bound, err := applyResource(nil, bindingYAML)
	require.NoError(t, err)
	_, err = applyResource(bound, bindingYAML, "arn:a", "arn:b")
	require.ErrorContains(t, err, "targetGroupARN cannot change once set")
}
