package install

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/admission"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
)

const doPrefix = "service.beta.kubernetes.io/do-loadbalancer-"

// Policies hold for a whole cluster, so these take turns on one of their own. Only "traffic" runs a controller.
func TestAdmission(t *testing.T) {
	w := harness.PrivateWorld(t, sandbox.AWSName, controlplane.Options{MutatingPolicies: true})
	typeChecker, err := w.Plane.StartControllers("validatingadmissionpolicy-status-controller")
	require.NoError(t, err)

	for _, cloud := range []string{sandbox.DigitalOceanName, sandbox.AWSName} {
		w.Subtest(cloud, func(_ *testing.T, w *harness.World) {
			awaitPolicies(w, false)
			invalid := w.Create("invalid-"+cloud, badEverywhere, harness.Annotated("fairlead.dev/unheard-of", "x"), harness.WithFinalizers("example.com/hold"))
			policies := readManifest(w, cloud+"/admission.yaml")
			applyStrictly(w, policies)
			awaitPolicies(w, true)

			w.Subtest("values", func(_ *testing.T, w *harness.World) { policyAgreesOnValues(w, admission.Clouds[cloud]) })
			w.Subtest("keys", func(_ *testing.T, w *harness.World) { policyAgreesOnKeys(w, admission.Clouds[cloud]) })
			w.Subtest("largest", func(_ *testing.T, w *harness.World) { policyStaysWithinItsCost(w, admission.Clouds[cloud]) })
			w.Subtest("messages", func(_ *testing.T, w *harness.World) { policySaysWhatIsWrong(w, cloud) })
			w.Subtest("examples", func(_ *testing.T, w *harness.World) { examplesAreAdmitted(w, cloud) })
			w.Subtest("already invalid", func(_ *testing.T, w *harness.World) { invalidServiceCanBeEditedAndDeleted(w, invalid) })
			w.Subtest("others", func(_ *testing.T, w *harness.World) { otherServicesAreLeftAlone(w, cloud) })
			requireWellTyped(w)
			w.Kubectl(policies, "delete", "--filename=-")
		})
	}
	typeChecker.Kill()
	w.Subtest("chart", chartPoliciesFollowTheController)
	w.Subtest("gated pods", onlyTargetsGetTheGate)
	w.Subtest("traffic", gatesOpenAndTrafficFlows)
	w.Subtest("helm", helmInstallsThePolicies)
}

func policySaysWhatIsWrong(w *harness.World, cloud string) {
	const overlap, action = "fairlead.dev/replacement-overlap", "service.beta.kubernetes.io/actions.TCP-80"
	for _, c := range []struct{ cloud, key, value, refusal, warning string }{
		{key: badKey, value: badValue, refusal: badKey + `: "Keep": want Delete or Retain`},
		{key: badKey, value: "\x1b[2J\u202e\"\n", refusal: `: "?[2J?\"\n": want`},
		{key: badKey, value: strings.Repeat("é", 5000), refusal: `éé...": want Delete`},
		{key: overlap, value: "-1000000000h", refusal: "want a duration such as 30m or 2h"},
		{key: overlap, value: "1000000000h"},
		{key: "fairlead.dev/tls-secrets", value: "web", warning: "fairlead.dev/tls-secrets (did you mean fairlead.dev/tls-secret?)"},
		{key: "farlead.dev/deletion-polcy", value: "Retain", warning: "(did you mean " + badKey + "?)"},
		{key: "service.beta.kubernetes.io/azure-load-balancer-internal", value: "true"},
		{key: "external-dns.alpha.kubernetes.io/hostname", value: "example.com"},

		{cloud: sandbox.DigitalOceanName, key: doPrefix + "protocol", value: "htps", refusal: `protocol: "htps": want tcp, http, https, http2 or http3`},
		{cloud: sandbox.DigitalOceanName, key: doPrefix + "tls-ports", value: "443, abc", refusal: `"443, abc": cannot use "abc"; want a comma-separated list, each a port number`},
		{cloud: sandbox.DigitalOceanName, key: doPrefix + "tls-passthrough", value: "yes", warning: `tls-passthrough: "yes": want true or false`},
		{cloud: sandbox.DigitalOceanName, key: "service.beta.kubernetes.io/do-loadbalancer-disown", value: "true", warning: "mean service.kubernetes.io/do-loadbalancer-disown?"},
		{cloud: sandbox.DigitalOceanName, key: "fairlead.dev/endpoint-service", value: "true", warning: "nothing like AWS PrivateLink"},

		{cloud: sandbox.AWSName, key: harness.AWSKey("name"), value: "internal-shop", refusal: `AWS allows no name that starts with "internal-"`},
		{cloud: sandbox.AWSName, key: harness.AWSKey("healthcheck-interval"), value: "4", refusal: "want a number from 5 to 300"},
		{cloud: sandbox.AWSName, key: action, value: `{"type":"redirect"}`, refusal: "want a forward action, in JSON"},
		{cloud: sandbox.AWSName, key: action, value: `{"type":"\u0066orward"}`},
	} {
		if c.cloud != "" && c.cloud != cloud {
			continue
		}
		v := tryCreating(w, harness.Annotated(c.key, c.value))
		assert.Equal(w.T, []bool{c.refusal != "", c.warning != ""}, []bool{v.refusal != "", v.warnings != ""}, "%s: %+v", c.key, v)
		assert.Contains(w.T, v.refusal, c.refusal)
		assert.Contains(w.T, v.warnings, c.warning)
	}

	allBad := map[string]string{}
	for _, d := range admission.Clouds[cloud].Declarations() {
		allBad[keyOf(d)] = "="
	}
	assert.Regexp(w.T, `(: "=": .*){5}; and \d\d more`, tryCreating(w, withAnnotations(allBad)).refusal)
}

func examplesAreAdmitted(w *harness.World, cloud string) {
	placeholders := strings.NewReplacer("REGION:ACCOUNT", "us-east-1:111122223333", "-FIRST", "-01", "-SECOND", "-02")
	nested, _ := filepath.Glob(manifestsDir + "/examples/*/*.yaml") // The patterns are well-formed.
	top, _ := filepath.Glob(manifestsDir + "/examples/*.yaml")
	services := 0
	for _, path := range slices.Concat(top, nested) {
		if dir := filepath.Base(filepath.Dir(path)); dir != cloud && slices.Contains(harness.Clouds, dir) {
			continue
		}
		for _, document := range regexp.MustCompile(`(?m)^---$`).Split(readManifest(w, strings.TrimPrefix(path, manifestsDir)), -1) {
			if !strings.Contains(document, "\nkind: Service\n") {
				continue
			}
			var service v1.Service
			require.NoError(w.T, yaml.Unmarshal([]byte(placeholders.Replace(document)), &service))
			assert.Zero(w.T, verdictOf(w, w.Kube.CoreV1().RESTClient().Post().Namespace("default").Body(&service)), path)
			services++
		}
	}
	assert.Greater(w.T, services, 10)
}

func invalidServiceCanBeEditedAndDeleted(w *harness.World, invalid *v1.Service) {
	for name, edit := range map[string]harness.Edit{
		"a label":            func(s *v1.Service) { s.Labels = map[string]string{"team": "shop"} },
		"a port":             harness.TogglePort(443),
		"a finalizer":        harness.WithFinalizers("example.com/hold", harness.FairleadClass),
		"another annotation": harness.Annotated("fairlead.dev/replacement-policy", "overlap"),
		"the correction":     harness.Annotated(badKey, "retain"),
		"the removal":        withAnnotations(nil),
		"another type":       harness.OfType(v1.ServiceTypeNodePort),
	} {
		assert.Zero(w.T, tryUpdating(w, invalid, edit), name)
	}
	assert.Contains(w.T, tryUpdating(w, invalid, harness.Annotated(badKey, "Kept")).refusal, `"Kept"`)
	second := tryUpdating(w, invalid, harness.Annotated("fairlead.dev/replacement-overlap", "soon")).refusal
	assert.Contains(w.T, second, `"soon"`)
	assert.NotContains(w.T, second, badKey)

	w.StartDeleting(invalid)
	w.Update(invalid, harness.Annotated(badKey, "Kept"), func(s *v1.Service) { s.Finalizers = nil })
	w.AwaitGone(invalid)
}

func otherServicesAreLeftAlone(w *harness.World, cloud string) {
	misspelt := harness.Annotated("fairlead.dev/tls-secrets", "web")
	assert.Zero(w.T, tryCreating(w, badEverywhere, misspelt, harness.OfClass("example.com/other")))
	assert.NotEmpty(w.T, tryCreating(w, badEverywhere, harness.OfClass(harness.FairleadClass)).refusal)
	assert.Zero(w.T, tryCreating(w))

	inner := w.Create("inner", badEverywhere, misspelt, harness.OfType(v1.ServiceTypeClusterIP))
	assert.Zero(w.T, tryUpdating(w, inner, harness.OfType(v1.ServiceTypeNodePort)))
	exposed := tryUpdating(w, inner, harness.OfType(v1.ServiceTypeLoadBalancer))
	assert.Contains(w.T, exposed.refusal, badKey)
	assert.Contains(w.T, exposed.warnings, "did you mean")
	w.Remove(inner)

	applyStrictly(w, readManifest(w, cloud+"/admission-managed.yaml"))
	awaitPolicies(w, false)
	awaitPolicies(w, true, harness.OfClass(harness.FairleadClass))
}

// The policies fail on an error here, so a request that is admitted was within the limits.
func policyStaysWithinItsCost(w *harness.World, cloud admission.Cloud) {
	const room = 250_000 // A Service's annotations may have 256 KiB.
	requireJudged := func(values map[string]string) verdict {
		w.T.Helper()
		values[badKey] = badValue
		v := tryCreating(w, withAnnotations(values))
		require.Contains(w.T, v.refusal, "Correct it: ")
		require.NotContains(w.T, v.warnings, "cost")
		return v
	}
	// Keys of one format share a cost limit, so they are filled together.
	byFormat := map[string][]string{}
	for _, d := range cloud.Declarations() {
		format := fmt.Sprint(d.Syntax)
		if byFormat[format] = append(byFormat[format], keyOf(d)); d.Family {
			for i := range room / admission.LongestValue {
				byFormat[format] = append(byFormat[format], fmt.Sprint(d.Name, ".", i))
			}
		}
	}
	// Good items cost the most, since every check runs on them.
	for _, item := range []string{"cidr:1111:2222::255.255.2.1/128", "1111:2222:3333::255.255.255.255", strings.Repeat("0", admission.LongestValue-1)} {
		longest := strings.Repeat(item+",", min(admission.MostItems-1, admission.LongestValue/(len(item)+1)))
		fitting, values := room/len(longest), map[string]string{}
		for _, format := range slices.Sorted(maps.Keys(byFormat)) {
			keys := byFormat[format][:min(fitting, len(byFormat[format]))]
			if len(values)+len(keys) > fitting {
				requireJudged(values)
				clear(values)
			}
			for _, key := range keys {
				values[key] = longest
			}
		}
		requireJudged(values)
	}

	const namespaces = "fairlead.dev/allowed-namespaces"
	assert.Contains(w.T, tryCreating(w, harness.Annotated(namespaces, strings.Repeat("a,", admission.MostItems-1)+"B")).refusal, `cannot use "B"`)
	assert.Contains(w.T, requireJudged(map[string]string{namespaces: strings.Repeat("a,", room/2)}).warnings, "too long to be checked here")

	// Short names are alike, so each of these has the most names to be compared with.
	misspelt := map[string]string{}
	for i := range admission.MostAnnotations - 1 {
		misspelt[fmt.Sprintf("%sty%c%c", cloud[0].Prefixes[0], 'a'+i/26, 'a'+i%26)] = "x"
	}
	assert.Contains(w.T, requireJudged(misspelt).warnings, "did you mean")

	many := map[string]string{}
	for i := range room / 6 {
		many[fmt.Sprint(i)] = ""
	}
	assert.Zero(w.T, tryCreating(w, withAnnotations(many)))
}

func TestChartOffersPoliciesOnlyWhereTheyWork(t *testing.T) {
	t.Parallel()
	const check, inject = "--set=admission.checkAnnotations=true", "--set=admission.injectReadinessGates=true"
	for want, args := range map[string][]string{
		"needs Kubernetes 1.30":         {check, "--kube-version=1.29.4"},
		"set loadBalancerClasses":       {check, "--set=extraArgs={--load-balancer-class=a}"},
		"needs MutatingAdmissionPolicy": {inject},
		"On 1.34 and 1.35, start the":   {inject, "--kube-version=1.35.0"},
		"needs cloud: aws":              {inject, serving("v1"), "--set=cloud=digitalocean"},
		"set aws.defaultTargetType":     {inject, serving("v1"), "--set=extraArgs={--default-target-type=ip}"},
	} {
		out, err := renderChart(t, args...)
		require.Error(t, err, want)
		assert.Contains(t, out, want)
	}
	out, err := renderChart(t, inject, serving("v1beta1"), serving("v1"))
	require.NoError(t, err, out)
	assert.Contains(t, out, "/v1\nkind: MutatingAdmissionPolicy\n")
	out, err = renderChart(t, "--set=admission=null")
	require.NoError(t, err, out)
	assert.NotContains(t, out, "AdmissionPolicy")
}

func serving(version string) string {
	return "--api-versions=admissionregistration.k8s.io/" + version + "/MutatingAdmissionPolicy"
}
