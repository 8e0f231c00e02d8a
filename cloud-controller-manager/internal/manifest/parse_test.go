package manifest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	webYAML = `apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    example.com/since: 2024-01-02
    example.com/url: "a/b 😀"
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - port: 80
`
	webJSON = `{
	"apiVersion": "v1", "kind": "Service",
	"metadata": {"name": "web", "annotations": {"example.com/since": "2024-01-02", "example.com/url": "a\/b \ud83d\ude00"}},
	"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]}
}
`
	otherKind = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, annotations: {replicas: 3}}\n"
)

func webWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(webYAML) }

func asItem(object string) string { return "- " + strings.ReplaceAll(object, "\n", "\n  ") + "\n" }

func parseText(text string) ([]Service, error) {
	found, err := Parse("web.yaml", strings.NewReader(text))
	return found.Services, err
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(webWith("\n", "\r\n"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":                  webYAML,
		"CRLF":                   webWith("\n", "\r\n"),
		"CR":                     webWith("\n", "\r"),
		"byte-order mark":        "\ufeff" + webYAML,
		"marks of joined files":  "\ufeff" + otherKind + "---\n\ufeff" + webYAML,
		"UTF-16":                 utf16,
		"no final line end":      strings.TrimSpace(webYAML),
		"empty documents":        "---\n---\n# nothing\n--- # nor here\nnull\n---\n{}\n---\n" + webYAML + "...\n---\n",
		"other kinds":            otherKind + "---\n" + webYAML + "---\napiVersion: serving.knative.dev/v1\nkind: Service\nspec: {template: {}}\n",
		"a kind that ends so":    "apiVersion: example.com/v1\nkind: AllowList\n---\n" + webYAML,
		"List":                   "apiVersion: v1\nkind: List\nitems:\n" + asItem(otherKind) + asItem(webYAML),
		"List in a List":         "kind: List\nitems:\n" + asItem("kind: List\nitems:\n"+asItem(webYAML)),
		"ServiceList":            "apiVersion: v1\nkind: ServiceList\nitems:\n" + asItem(webWith("apiVersion: v1\nkind: Service\n", "")),
		"comments and folding":   webWith(`"a/b 😀"`, ">- # why\n      a/b\n      😀", "spec:\n", "# above\nspec: # beside\n"),
		"YAML 1.1 boolean":       webWith("false", "no"),
		"anchors and merge keys": "kind: List\nbase: &base {type: LoadBalancer, ports: []}\nitems:\n" + asItem(webWith("type: LoadBalancer", "<<: *base")),
		"an export": webWith("  name: web\n", "  name: web\n  uid: 1-2\n  resourceVersion: \"7\"\n  creationTimestamp: 2024-01-02T03:04:05Z\n") +
			"status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}\n",
		"JSON":                 webJSON,
		"JSON from Windows":    "\ufeff" + strings.ReplaceAll(webJSON, "\n", "\r\n"),
		"JSON List":            `{"apiVersion": "v1", "kind": "List", "items": [` + webJSON + `]}`,
		"JSON array":           "[" + webJSON + "]",
		"JSON stream":          `{"kind": "ConfigMap"}` + webJSON + "{}",
		"JSON with a long key": `{"kind": "ConfigMap", "` + strings.Repeat("k", 2000) + "\"\n: 1}" + webJSON,
		"JSON between dashes":  `{"kind": "ConfigMap"}` + "\n---\n" + webYAML,
	} {
		t.Run(name, func(t *testing.T) {
			services, err := parseText(text)
			require.NoError(t, err)
			require.Len(t, services, 1)
			services[0].Source = ""
			assert.Equal(t, Service{
				Name: "web", annotations: map[string]string{"example.com/since": "2024-01-02", "example.com/url": "a/b 😀"},
				spec: []byte(`{"allocateLoadBalancerNodePorts":false,"ports":[{"port":80}],"type":"LoadBalancer"}`),
			}, services[0])
		})
	}
}

func TestBadManifestsNameTheirCause(t *testing.T) {
	laughs := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := 1; i < 60; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%[3]d]\n", i, i, i-1)
	}
	const since = `web.yaml:6: Service "web": annotation example.com/since must be a string`
	for name, c := range map[string]struct{ text, want string }{
		"unquoted true":      {webWith("2024-01-02", "true"), since + `: write "true"`},
		"unquoted number":    {webWith("2024-01-02", "80"), since + `: write "80"`},
		"unquoted on":        {webWith("2024-01-02", "on"), since + `: write "on"`},
		"unquoted list":      {webWith("2024-01-02", "[80, 443]"), since},
		"in a later object":  {otherKind + "---\n" + webWith("2024-01-02", "1.5"), "web.yaml:10: "},
		"in JSON":            {strings.Replace(webJSON, `"2024-01-02"`, "false", 1), `web.yaml:3: Service "web": annotation example.com/since`},
		"misspelt field":     {webWith("type:", "typ:"), `web.yaml:1: Service "web": unknown field "spec.typ"`},
		"quoted port":        {webWith("port: 80", `port: "80"`), "spec.ports.port is of type string: want int32"},
		"misspelt kind":      {webWith("Service", "Servce"), `not "v1" and "Servce"`},
		"Markdown fence":     {"```yaml\n" + webYAML + "```\n", "web.yaml: invalid YAML: found character that cannot start any token"},
		"comment in JSON":    {"// web\n" + webJSON, "web.yaml: invalid YAML: line "},
		"infinite port":      {webWith("port: 80", "port: .inf"), "web.yaml:1: invalid YAML: json: unsupported value: +Inf"},
		"no name":            {webWith("  name: web\n", ""), "no metadata.name"},
		"no kind":            {webWith("kind: Service\n", ""), "has no kind"},
		"lower-case kind":    {webWith("Service", "service"), `not "v1" and "service"`},
		"no apiVersion":      {webWith("apiVersion: v1\n", ""), `not "" and "Service"`},
		"no dashes between":  {webYAML + webYAML, `web.yaml:13: "apiVersion" is there twice`},
		"tabs":               {webWith("  name", "\tname"), "line 4 is indented with a tab"},
		"no-break spaces":    {webWith("  ", "\u00a0\u00a0"), "no-break space"},
		"a template":         {webWith("name: web", "name: {{ .Name }}"), "render it first"},
		"plain text":         {"error: not logged in\n---\nhello", "web.yaml:3: want a Kubernetes object"},
		"cut-off JSON":       {webJSON[:80], "invalid JSON: it ends too early"},
		"broken JSON":        {webJSON + strings.Replace(webJSON, `"web",`, `"web"`, 1), "web.yaml:8: invalid JSON"},
		"a nested key twice": {webWith("- port: 80", "- port: 80\n      port: 81"), `web.yaml:13: "port" is there twice`},
		"binary":             {"\x7fELF\x00\x01", "not text"},
		"too large":          {webYAML + "#" + strings.Repeat("x", maxFileMiB<<20), "larger than the limit of 16 MiB"},
		"deep JSON":          {strings.Repeat("[", 1<<19), "limit of 200 levels"},
		"deep YAML":          {"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "limit of 200 levels"},
		"very deep YAML":     {"a: " + strings.Repeat("[", 1<<19), "limit of 200 levels"},
		"an alias in itself": {"a: &a [*a]", "limit of 200 levels"},
		"multiplied aliases": {laughs, "aliases expand"},
		"dense YAML":         {"a: [" + strings.Repeat("a,", 1<<20) + "]", "limit of 1000000 entries"},
		"dense JSON":         {"[" + strings.Repeat("{},", 1<<19) + "{}]", "limit of 1000000 entries"},
		"dense list":         {strings.Repeat("-\n", 1<<20), "limit of 1000000 entries"},
		"dense keys":         {"a:\n" + strings.Repeat(" ?\n", 1<<20), "limit of 1000000 entries"},
		"dense documents":    {strings.Repeat("---\n", 1<<20), "limit of 1000000 entries"},
		"dense comments":     {strings.Repeat("#\n\n", 1<<20), "limit of 1000000 entries"},
		"dense aliases":      {"a: &a [" + strings.Repeat("a,", 2000) + "]\nb: [" + strings.Repeat("*a,", 2000) + "]", "aliases expand"},
		"many problems":      {strings.Repeat("a: b\n---\n", 100), "web.yaml:39: the object has no kind\nweb.yaml: there are further problems"},
	} {
		t.Run(name, func(t *testing.T) {
			services, err := parseText(c.text)
			require.ErrorContains(t, err, c.want)
			assert.Empty(t, services)
		})
	}
}

func TestDirectories(t *testing.T) {
	dir := t.TempDir()
	for file, content := range map[string]string{
		"a.yaml": webYAML, "b.JSON": webJSON, "sub/c.yml": webYAML, "README.md": "text", "._a.yaml": "\x00", ".git/d.yaml": "text", "empty/notes.txt": "",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}
	t.Chdir(dir)
	for recursive, want := range map[bool]string{false: "a.yaml:1 b.JSON:1 standard input:1", true: "a.yaml:1 b.JSON:1 sub/c.yml:1 standard input:1"} {
		found, err := Sources{Paths: []string{".", Stdin}, Recursive: recursive, Stdin: strings.NewReader(webYAML)}.Read()
		require.NoError(t, err)
		var sources []string
		for _, service := range found.Services {
			sources = append(sources, service.Source)
		}
		assert.Equal(t, want, strings.Join(sources, " "))
	}
	_, err := Sources{Paths: []string{"empty", "absent.yaml"}}.Read()
	require.ErrorContains(t, err, "empty has no file that ends in")
	require.ErrorContains(t, err, "absent.yaml: no such file")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{webYAML, webJSON, ruleYAML, bindingYAML, "kind: List\nitems: &a\n" + asItem(webYAML) + "- {<<: *a}\n", "\xff\xfe[\x00", "? [a]\n: !!binary YQ==\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		found, err := Parse("file", bytes.NewReader(content))
		if err != nil {
			assert.True(t, strings.HasPrefix(err.Error(), "file:"), err)
		}
		for _, resource := range found.Resources {
			if first, err := resource.Apply(nil); err == nil {
				assert.Equal(t, resource.Name, first.GetName())
				_, _ = resource.Apply(first) // Only a panic would be wrong.
			}
		}
		for _, service := range found.Services {
			service.Namespace = "default"
			first, err := service.Apply(nil, NodePortsOf(nil))
			if err != nil {
				continue
			}
			assert.Equal(t, service.Name, first.Name)
			if again, err := service.Apply(first.Service, NodePortsOf(nil)); err == nil {
				assert.False(t, again.StandIns.UID)
				assert.Equal(t, first.Spec.Type, again.Spec.Type)
			}
		}
	})
}
