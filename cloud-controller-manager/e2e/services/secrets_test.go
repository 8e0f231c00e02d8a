package services

import (
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// keyParts returns pieces of a private key in each spelling that a log could give it. Each is from the key's secret half.
func keyParts(issued authority.Issued) (parts []string) {
	for _, text := range [][]byte{issued.PrivateKey(), issued.PKCS8()} {
		middle := len(text) / 2
		for _, line := range strings.Split(string(text[middle:middle+200]), "\n") {
			if len(line) == 64 {
				parts = append(parts, line[:32], line[32:], hex.EncodeToString([]byte(line[:32])))
			}
		}
		// An object's JSON has the PEM in base64 once more, and a hex dump has sixteen of its bytes on each line.
		parts = append(parts, base64.StdEncoding.EncodeToString(text)[middle:middle+32])
		for start := middle; start < middle+80; start++ {
			parts = append(parts, "|"+string(text[start:start+16])+"|")
		}
	}
	return parts
}

func TestThePrivateKeyAppearsNowhere(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		const loudest = "-v=10"
		kube := w.TapKubernetes()
		var keys []authority.Issued
		issue := func() authority.Issued {
			keys = append(keys, w.Issue("web-tls", authority.Request{}))
			return keys[len(keys)-1]
		}
		outputs := map[string]string{}
		runCommands := func(when string, commands ...string) {
			for _, command := range commands {
				run := w.Fairlead(append(strings.Fields(command), loudest)...)
				require.NotEmpty(t, run.Stdout, run.Stderr)
				outputs[command+" "+when] = run.Stdout + run.Stderr
			}
		}

		// The watch is refused at first, so that the Secret also comes by a list. kubectl apply leaves a second copy of the key in an annotation.
		first := issue()
		w.Kubectl(w.Kubectl("", "get", "secret", "web-tls", "--output=json"), "apply", "--filename=-")
		kube.Inject(tap.Fault{Times: 1, Refuse: &tap.Refusal{Status: http.StatusBadRequest}, Match: func(call tap.Call) bool { return strings.Contains(call.Op, "secrets") }})
		web := w.Create("web", harness.OnPorts(443), harness.WithTLSSecrets("web-tls"))
		runCommands("before the upload", "plan", "plan -o=json")

		quoting := w.Inject(tap.Fault{Match: w.Words.Upload, Refuse: &tap.Refusal{Status: http.StatusBadRequest, Code: "ValidationException", Message: "cannot use " + string(first.PKCS8()[800:850])}})
		w.Inject(tap.Fault{Match: w.Words.Upload, Times: 1, Refuse: harness.Denial})
		w.Start(loudest)
		w.AwaitWarning(web, "LoadBalancerFailed", "the reply is withheld")
		runCommands("while it is refused", "status -o=json")
		quoting()
		web = w.AwaitReady(web)
		route := harness.TLSRouteTo(web, 443)
		w.AwaitLeaf(route, first.Leaf)

		w.Inject(tap.Fault{Match: w.Words.Upload, Times: 1, LoseReply: true})
		second := issue()
		w.AwaitLeaf(route, second.Leaf)

		// The key is in the wrong entry, then damaged, and then another certificate's.
		damaged := slices.Delete(first.PrivateKey(), 100, 104)
		w.PutSecret(metav1.NamespaceDefault, "web-tls", first.PrivateKey(), first.Certificates())
		w.AwaitWarning(web, harness.CertificateUnavailable, "holds no certificate")
		w.PutSecret(metav1.NamespaceDefault, "web-tls", first.Certificates(), damaged)
		w.AwaitWarning(web, harness.CertificateUnavailable, "holds no private key")
		w.PutSecret(metav1.NamespaceDefault, "web-tls", first.Certificates(), second.PrivateKey())
		w.AwaitWarning(web, harness.CertificateUnavailable, "is not the key")
		runCommands("with a bad Secret", "plan", "status", "doctor", "orphans")
		require.NoError(t, w.Presents(route, second.Leaf))

		outputs["the cluster"] = w.Kubectl("", "get", "services,events,leases", "--all-namespaces", "--output=json")
		outputs["the log"] = w.Log()
		require.Contains(t, outputs["the log"], "Response Body", "the log is not at its loudest")
		require.Contains(t, outputs["the cluster"], "fairlead-certificate-")
		for _, issued := range keys {
			for where, output := range outputs {
				assert.False(t, slices.ContainsFunc(keyParts(issued), func(part string) bool { return strings.Contains(output, part) }), "the key is in %s", where)
			}
		}
		secret := w.Kubectl("", "get", "secret", "web-tls", "--output=json")
		assert.True(t, slices.ContainsFunc(keyParts(second), func(part string) bool { return strings.Contains(secret, part) }), "the search finds no key")
	})
}

func TestCertManagerExample(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		manual, err := os.ReadFile("../../../docs/tls.md")
		require.NoError(t, err)
		var secretName string
		for _, file := range harness.ExamplesIn(t, "cert-manager") {
			example, err := os.ReadFile("../../../manifests/examples/cert-manager/" + file)
			require.NoError(t, err)
			assert.Contains(t, string(manual), string(example))
			if match := regexp.MustCompile(`secretName: (\S+)`).FindSubmatch(example); match != nil {
				secretName = string(match[1])
			}
		}

		w.Start(harness.NoDriftChecks)
		web := w.ApplyExample("cert-manager/service.yaml")
		w.AwaitWarning(web, harness.CertificateUnavailable, "does not exist")
		w.Await("the Service has an address", func() error { web = w.Get(web); return harness.Same(1, min(1, len(web.Status.LoadBalancer.Ingress))) })
		w.AwaitTraffic(web, 80, "node-1", "node-2")
		route := harness.TLSRouteTo(web, 443)
		w.RequireClosed(route)

		issued := w.Issue(secretName, authority.Request{})
		w.AwaitLeaf(route, issued.Leaf)
		w.AwaitReady(web)

		w.Subtest("another namespace cannot name the upload", func(t *testing.T, w *harness.World) {
			id := strings.TrimPrefix(w.AwaitUploads(1)[0], "certificate ")
			thief := w.Create("thief", harness.InNamespace(w.Namespace(nil)), harness.OnPorts(443), harness.DOSet("certificate-id", id), harness.AWSSet("ssl-cert", id))
			w.AwaitWarning(thief, "InvalidConfiguration", "comes from a Secret in another namespace")
			assert.Len(t, w.LoadBalancers(), 1)
			w.Remove(thief)
		})

		w.Subtest("plan tells of a renewal, and status of what is served", func(t *testing.T, w *harness.World) {
			w.Controller.Kill()
			renewed := w.Issue(secretName, authority.Request{})
			planned := w.Plan(1)
			assert.Contains(t, planned.Of("web").String(), "upload the certificate of Secret default/web-tls\nkey type:  -> RSA 2048")
			assert.Contains(t, harness.Unwrapped(w.Fairlead("status").Stdout), "default/web: serves the certificate of Secret web-tls, valid until "+issued.Leaf.NotAfter.Format("2006-01-02T15:04:05Z"))
			w.HoldToPlan(planned)
			require.NoError(t, w.Presents(route, renewed.Leaf))
		})

		w.Subtest("orphans finds the upload that no controller removed", func(t *testing.T, w *harness.World) {
			assert.NotContains(t, w.Fairlead("orphans", "--min-age=0").Stdout, "Secret")
			w.ForceOut(web)
			listed := w.Fairlead("orphans", "--min-age=0", "--delete", "--yes")
			assert.Regexp(t, `Secret default/web-tls +\S+ +spared: a load balancer has it +certificate`, listed.Stdout)
			w.Await("the upload is deleted too", func() error {
				w.Fairlead("orphans", "--min-age=0", "--delete", "--yes")
				return harness.Same(0, len(w.Uploads()))
			})
		})
	})
}
