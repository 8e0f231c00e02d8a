package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

// manifestFile writes Services as a stream of JSON objects.
func manifestFile(t *testing.T, services ...*v1.Service) string {
	t.Helper()
	var content []byte
	for _, service := range services {
		service.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
		encoded, err := json.Marshal(service)
		require.NoError(t, err)
		// Nobody writes these zero values, and kubectl would send them.
		content = append(content, strings.NewReplacer(`,"targetPort":0`, "", `,"status":{"loadBalancer":{}}`, "").Replace(string(encoded))+"\n"...)
	}
	file := filepath.Join(t.TempDir(), "services.json")
	require.NoError(t, os.WriteFile(file, content, 0o600))
	return file
}

func (w *world) kubectlApply(file string, flags ...string) {
	w.t.Helper()
	w.kubectl("", append([]string{"apply", "--validate=false", "-f", file}, flags...)...)
}

const examplesDir = "../../manifests/examples"

// applyExample applies a Service with kubectl, after replacing pairs of placeholders and values.
func (w *world) applyExample(path string, replacements ...string) *v1.Service {
	w.t.Helper()
	manifest, err := os.ReadFile(filepath.Join(examplesDir, path))
	require.NoError(w.t, err)
	name := w.kubectl(strings.NewReplacer(replacements...).Replace(string(manifest)), "apply", "--filename=-", "--output=jsonpath={.metadata.name}")
	return w.get(newService(name))
}

func examplesIn(t *testing.T, dir string) (files []string) {
	entries, err := os.ReadDir(filepath.Join(examplesDir, dir))
	require.NoError(t, err)
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	return files
}

// kubectl runs as the administrator, and returns what it prints.
func (w *world) kubectl(input string, args ...string) string {
	w.t.Helper()
	kubectl, err := process.Tool("kubectl")
	require.NoError(w.t, err)
	cmd := exec.CommandContext(w.ctx, kubectl, append([]string{"--kubeconfig", w.Plane.Kubeconfig, "--cache-dir", filepath.Dir(w.LogFile())}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	run := runToEnd(w.t, cmd)
	require.Zero(w.t, run.code, run.stderr)
	return run.stdout
}
