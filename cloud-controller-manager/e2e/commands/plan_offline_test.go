package commands

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

func TestCommandsWithoutClusterOrCloud(t *testing.T) {
	t.Parallel()
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	service := func(annotation string) string {
		return "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations:\n    " + annotation + "\nspec:\n  type: LoadBalancer\n  ports: [{port: 80}]\n"
	}
	member := func(namespace, name, group string) string {
		return strings.Replace(service(harness.GroupKey+": "+group), "name: web", "name: "+name+"\n  namespace: "+namespace, 1) + "---\n"
	}
	type list = []string
	offline := func(cloud, path string) list {
		return list{"plan", "--offline", "--cloud-provider=" + cloud, "-f", path}
	}
	strictly := func(args list) list { return append(args, "--strict") }
	do := func(pairs ...string) string { return service(annotationLines(harness.DOKey, pairs)) }
	aws := func(pairs ...string) string { return service(annotationLines(harness.AWSKey, pairs)) }
	const bindingExample, ruleExample = "../../../manifests/examples/bindings/cross-vpc.yaml", "../../../manifests/examples/firewall-rules/game-servers.yaml"
	edited := func(file string, pairs ...string) string {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		return strings.NewReplacer(pairs...).Replace(string(content))
	}
	_, onlyBinding, _ := strings.Cut(edited(bindingExample), "---\n")
	for name, c := range map[string]struct {
		args           list
		stdin          string
		status         int
		stdout, stderr string
	}{
		"the DigitalOcean examples": {args: offline("digitalocean", "../../../manifests/examples/digitalocean"), stdout: " valid"},
		"an AWS example":            {args: offline("aws", "../../../manifests/examples/aws/tcp-and-udp.yaml"), stdout: " valid"},
		"the example of a group":    {args: offline("aws", "../../../manifests/examples/group.yaml"), stdout: "2 Services: 2 valid"},
		"one port in two groups":    {args: offline("aws", "-"), stdin: member("shop", "a", "edge") + member("blog", "b", "edge"), stdout: "2 Services: 2 valid"},
		"one port twice in a group": {args: offline("digitalocean", "-"), stdin: member("shop", "a", "edge") + member("shop", "b", "shop/edge"), status: 2,
			stdout: "error (SharingConflict): cannot share the load balancer of group shop/edge: port 80 belongs to Service shop/a"},
		"a group elsewhere":   {args: offline("aws", "-"), stdin: member("blog", "b", "shop/edge"), stdout: "only if a member there lists namespace blog"},
		"a Classic member":    {args: offline("aws", "-"), stdin: service(harness.GroupKey + ": edge\n    " + harness.AWSKey("type") + ": elb"), status: 2, stdout: "cannot be shared"},
		"a bad value":         {args: offline("aws", "-"), stdin: service(harness.AWSKey("scheme") + ": public"), status: 2, stdout: `"public": want`},
		"a misspelt key":      {args: offline("digitalocean", "-"), stdin: service(harness.DOKey("protocols") + ": http"), stdout: "the nearest is " + harness.DOKey("protocol")},
		"a control character": {args: offline("aws", "-"), stdin: service(`"` + harness.AWSKey(`\e[2J`) + `": x`), status: 2, stdout: `\x1b[2J`},
		"an unquoted value": {args: offline("aws", "-"), stdin: service(harness.AWSKey("internal") + ": true"), status: 2,
			stderr: `standard input:6: Service "web": annotation ` + harness.AWSKey("internal") + ` must be a string: write "true"`},

		"a misspelt protocol":         {args: offline("digitalocean", "-"), stdin: do("protocol", "htps"), status: 2, stdout: `protocol: "htps": want tcp, http,`},
		"ports that are none":         {args: offline("digitalocean", "-"), stdin: do("tls-ports", "abc"), status: 2, stdout: `tls-ports: "abc": cannot use "abc"`},
		"TLS in two ways":             {args: offline("digitalocean", "-"), stdin: do("protocol", "https", "certificate-id", "c", "tls-passthrough", "true"), status: 2, stdout: "and not both"},
		"a good value without effect": {args: offline("digitalocean", "-"), stdin: do("type", "REGIONAL_NETWORK", "protocol", "http"), stdout: "1 Service: 1 with warnings."},
		"a timeout above the interval": {args: offline("aws", "-"), stdin: aws("healthcheck-timeout", "20", "healthcheck-interval", "10"), status: 2,
			stdout: "healthcheck-timeout: 20 seconds is longer than the interval of 10"},
		"a timeout of the interval": {args: offline("aws", "-"), stdin: aws("healthcheck-timeout", "10", "healthcheck-interval", "10"), stdout: "1 valid"},
		"a misspelt attribute": {args: offline("aws", "-"), stdin: aws("target-group-attributes", "deregistration_delay.timeout_second=30"), status: 2,
			stdout: "the nearest is deregistration_delay.timeout_seconds"},
		"one of a listener": {args: offline("aws", "-"), stdin: aws("listener-attributes.TCP-80", "tcp.idle_timeout_seconds=90"), status: 2, stdout: "the nearest is tcp.idle_timeout.seconds"},
		"one that Classic ignores": {args: offline("aws", "-"), stdin: aws("type", "elb", "attributes", "deletion_protection.enable=true"), status: 2,
			stdout: "the nearest is deletion_protection.enabled"},
		"a misplaced attribute": {args: offline("aws", "-"), stdin: aws("attributes", "stickiness.enabled=true"), status: 2, stdout: "move it to " + harness.AWSKey("target-group-attributes")},
		"an attribute's value":  {args: offline("aws", "-"), stdin: aws("target-group-attributes.80", "deregistration_delay.timeout_seconds=30s"), status: 2, stdout: "want a number from 0 to 3600"},
		"a new attribute":       {args: offline("aws", "-"), stdin: aws("attributes", "teleport.enabled=true"), stdout: "1 Service: 1 with warnings."},
		"a warning in CI":       {args: strictly(offline("aws", "-")), stdin: aws("attributes", "teleport.enabled=true"), status: 2, stdout: "fails because of 1 warning."},
		"no warning in CI":      {args: strictly(offline("aws", "-")), stdin: aws("attributes", "deletion_protection.enabled=True"), stdout: "1 Service: 1 valid."},

		"the example of a binding":  {args: strictly(offline("aws", bindingExample)), stdout: "1 TargetGroupBinding: 1 valid."},
		"only a binding":            {args: offline("aws", "-"), stdin: onlyBinding, stdout: "1 TargetGroupBinding: 1 valid."},
		"a binding on DigitalOcean": {args: offline("digitalocean", bindingExample), stdout: "skipped: only AWS has target groups"},
		"a binding of another port": {args: offline("aws", "-"), stdin: edited(bindingExample, "    port: 80", "    port: 81"), status: 2, stdout: "Service web has no port 81"},
		"a load balancer's ARN":     {args: offline("aws", "-"), stdin: edited(bindingExample, ":targetgroup/", ":loadbalancer/net/"), status: 2, stdout: "is not a target group's ARN"},
		"a port name for nodes":     {args: offline("aws", "-"), stdin: strings.Replace(onlyBinding, "spec:", "spec:\n  targetType: instance", 1), status: 2, stdout: `"http" needs ip targets`},
		"a target group twice": {args: offline("aws", "-"), stdin: onlyBinding + "---\n" + strings.Replace(onlyBinding, "name: web", "name: web2", 1), status: 2,
			stdout: "owned by TargetGroupBinding default/web;"},
		"another controller's binding": {args: offline("aws", "-"), stdin: edited(bindingExample, "fairlead.dev/v1alpha1", "elbv2.k8s.aws/v1beta1", "/16", ""), stdout: "1 skipped"},
		"that binding, taken over": {args: append(offline("aws", "-"), "--controllers=*,elbv2-binding-controller"),
			stdin: edited(bindingExample, "fairlead.dev/v1alpha1", "elbv2.k8s.aws/v1beta1", "/16", ""), status: 2, stdout: `with a CIDR range, not "10.1.0.0"`},
		"the example of a rule":        {args: strictly(offline("digitalocean", ruleExample)), stdout: "1 FirewallRule: 1 valid."},
		"a rule's ports reversed":      {args: offline("aws", "-"), stdin: edited(ruleExample, "7100", "700"), status: 2, stdout: "a range from fromPort up to toPort"},
		"a rule the cloud cannot have": {args: offline("digitalocean", "-"), stdin: edited(ruleExample, "udp", `"50"`), status: 2, stdout: "error (Unsupported)"},
		"a rule for no node":           {args: offline("aws", "-"), stdin: edited(ruleExample, "    matchLabels:\n      example.com/pool: games\n", ""), stdout: "warning (NothingToOpen)"},

		"two versions":         {args: offline("aws", "-"), stdin: service("a: b") + "---\n" + service("a: c"), status: 2, stderr: "also at standard input:1"},
		"no Service":           {args: offline("aws", "-"), stdin: "---\n", stdout: "Found no LoadBalancer Service"},
		"an empty input in CI": {args: strictly(offline("aws", "-")), stdin: "---\n# nothing\n", status: 2, stdout: "warning: -f - holds no object"},
		"other kinds in CI":    {args: strictly(offline("aws", "-")), stdin: "apiVersion: v1\nkind: ConfigMap\n", stdout: "Found no LoadBalancer Service"},
		"an endless file":      {args: offline("aws", "/dev/zero"), status: 2, stderr: "limit of 16 MiB"},
		"a missing file":       {args: offline("aws", "absent.yaml"), status: 2, stderr: "absent.yaml: no such file"},
		"no cloud":             {args: offline("", "-"), status: 2, stderr: "--cloud-provider is not set"},
		"no manifests":         {args: list{"plan", "--offline"}, status: 2, stderr: "name them with -f"},
		"no cluster":           {args: list{"status", "--cloud-provider=aws"}, status: 2, stderr: "set KUBECONFIG"},
		"a bad flag":           {args: list{"plan", "-o", "yaml"}, status: 2, stderr: "want text or json; see 'fairlead plan --help'"},
		"a misspelt command":   {args: list{"plna"}, status: 2, stderr: `did you mean "plan"?`},
		"the commands' list":   {args: list{"--help"}, stdout: "Commands:\n  plan "},
		"a command's help":     {args: list{"plan", "--help"}, stdout: "Examples:\n"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), binary, c.args...)
			cmd.Env, cmd.Stdin = list{"HOME=" + t.TempDir()}, strings.NewReader(c.stdin)
			out := harness.RunToEnd(t, cmd)
			assert.Equal(t, c.status, out.Code, out)
			assert.Contains(t, out.Stdout, c.stdout)
			assert.Contains(t, out.Stderr, c.stderr)
			assert.Equal(t, c.stderr == "", out.Stderr == "", out.Stderr)
			assert.NotContains(t, out.Stdout+out.Stderr, "\x1b")
		})
	}
}

func annotationLines(key func(string) string, pairs []string) string {
	var lines []string
	for pair := range slices.Chunk(pairs, 2) {
		lines = append(lines, fmt.Sprintf("%s: %q", key(pair[0]), pair[1]))
	}
	return strings.Join(lines, "\n    ")
}

func TestOfflinePlanRefusesABadValueOfEveryAnnotationOnEveryType(t *testing.T) {
	t.Parallel()
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	for cloud, c := range map[string]struct {
		registry *annotations.Registry
		types    []string
	}{
		sandbox.DigitalOceanName: {loadbalancer.Annotations, []string{"", "REGIONAL", "REGIONAL_NETWORK"}},
		sandbox.AWSName:          {spec.Annotations, []string{"", "nlb", "external", "nlb-ip", "elb"}},
	} {
		var services []*v1.Service
		keys, candidates := map[string]string{}, []string{"no such value", ",", "="}
		for _, declared := range slices.Concat(c.registry.Declarations(), annotations.EveryCloud.Declarations()) {
			i := slices.IndexFunc(candidates, func(value string) bool { return declared.Check(value) != "" })
			if i < 0 {
				require.Contains(t, []annotations.Syntax{annotations.Anything{}, annotations.Lowered{Of: annotations.Anything{}}}, declared.Syntax, "%s has bad values", declared.Name)
				continue
			}
			// The second names no port of the Service.
			for _, suffix := range map[bool][]string{false: {""}, true: {".TCP-80", ".81"}}[declared.Family] {
				for _, kind := range c.types {
					name, key := fmt.Sprint("web-", len(services)), declared.Name+suffix
					keys[name], services = key, append(services, harness.NewService(name, harness.Annotated(c.registry.Prefixes[0]+"type", kind), harness.Annotated(key, candidates[i])))
				}
			}
		}
		cmd := exec.CommandContext(t.Context(), binary, "plan", "--offline", "--cloud-provider="+cloud, "-o=json", "-f", manifestFile(t, services...))
		cmd.Env = []string{"HOME=" + t.TempDir()}
		planned := harness.Decoded[harness.Planned](t, harness.RunToEnd(t, cmd))
		require.Len(t, planned.Services, len(services))
		for _, service := range planned.Services {
			assert.Equal(t, 1, strings.Count(fmt.Sprint(service.Errors), keys[service.Name]+`: "`), "%s: %s", keys[service.Name], service)
		}
	}
}
