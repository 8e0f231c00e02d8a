package install

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

const releaseTag = "v1.2.3"

// The builds run before any parallel test does, which they would starve.
func TestEveryWayOfGettingTheBinaryWorksOutsideTheCheckout(t *testing.T) {
	clone, commit := cloneWorkingTree(t)
	platform := runtime.GOOS + "/" + runtime.GOARCH
	runIn(t, clone, nil, "make", "build", "dist", "PLATFORMS="+platform)
	dist := func(suffix string) string { return filepath.Join(clone, "dist", "fairlead_"+releaseTag+"_"+suffix) }
	archive, source := dist(runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"), dist("source.tar.gz")
	assert.ElementsMatch(t, []string{checksumLine(t, archive), checksumLine(t, source)}, slices.Collect(strings.Lines(string(contentOf(t, dist("checksums.txt"))))))

	unpacked := untar(t, archive, "--strip-components=1")
	assert.FileExists(t, filepath.Join(unpacked, "manifests/aws/control-plane.yaml"))
	assert.Contains(t, string(contentOf(t, filepath.Join(unpacked, "charts/fairlead/Chart.yaml"))), "appVersion: "+releaseTag)
	assert.Contains(t, runIn(t, t.TempDir(), nil, filepath.Join(unpacked, "kubectl-fairlead")), "kubectl fairlead COMMAND")
	binaries := map[string]string{"clone": filepath.Join(clone, "bin/fairlead"), "archive": filepath.Join(unpacked, "fairlead")}
	// No other system could run what is in it.
	if runtime.GOOS == "linux" {
		runIn(t, clone, nil, "make", "image")
		binaries["image"] = entrypointOf(t, dist("image_"+runtime.GOARCH+".tar"))
	}

	t.Run("source archive", func(t *testing.T) {
		t.Parallel()
		dir := untar(t, source, "--strip-components=1")
		offline := []string{"GOPROXY=off", "GOFLAGS=", "GOMODCACHE=" + t.TempDir(), "GOTOOLCHAIN=local"}
		assert.Contains(t, runIn(t, dir, offline, "go", "list", "-deps", "./cloud-controller-manager/cmd/..."), "k8s.io/cloud-provider\n")
		assert.Equal(t, []string{releaseTag, commit}, strings.Fields(runIn(t, dir, nil, "scripts/version.sh"))[:2])
	})
	for origin, cloud := range map[string]string{"clone": sandbox.DigitalOceanName, "archive": sandbox.AWSName, "image": sandbox.DigitalOceanName} {
		binary, built := binaries[origin]
		if !built {
			continue
		}
		t.Run(origin, func(t *testing.T) {
			w := harness.NewWorld(t, cloud)
			var info version.Info
			require.NoError(t, json.Unmarshal([]byte(runIn(t, t.TempDir(), nil, binary, "version", "-o", "json")), &info))
			assert.Equal(t, []string{releaseTag, commit, platform}, []string{info.Version, info.Commit, info.Platform})
			for _, arg := range []string{"version", "--version"} {
				assert.Equal(t, fmt.Sprintf("fairlead %s (commit %s, %s, %s)\n", releaseTag, commit, info.GoVersion, platform), runIn(t, t.TempDir(), nil, binary, arg))
			}

			controller, err := w.StartBinary(binary, sandbox.Settings{Args: []string{"--secure-port=0"}})
			require.NoError(t, err)
			t.Cleanup(controller.Kill)
			web := w.Serve("web")
			w.AwaitTraffic(web, 80, "node-1", "node-2")
			w.Remove(web)
			w.RequireNoTrace()
		})
	}
}

// cloneWorkingTree commits the files as they are now to a repository elsewhere, tags
// that and clones it. So the test covers uncommitted work, and needs no .git here.
func cloneWorkingTree(t *testing.T) (clone, commit string) {
	t.Helper()
	origin, clone := t.TempDir(), t.TempDir()
	git := func(args ...string) string {
		return strings.TrimSpace(runIn(t, "../../..", []string{"GIT_DIR=" + origin, "GIT_WORK_TREE=."},
			"git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...))
	}
	git("init")
	git("add", "--all")
	git("commit", "--message=test")
	git("tag", releaseTag)
	runIn(t, clone, nil, "git", "clone", "file://"+origin, ".")
	return clone, git("rev-parse", "HEAD")
}

// entrypointOf unpacks an image as a runtime would, and returns the program that it would start.
func entrypointOf(t *testing.T, archive string) string {
	t.Helper()
	layout := untar(t, archive)
	blob := func(wanted oci.Descriptor) string {
		path := filepath.Join(layout, oci.ImageBlobsDir, "sha256", wanted.Digest.Encoded())
		content := contentOf(t, path)
		require.Equal(t, wanted.Digest, digest.FromBytes(content))
		require.Len(t, content, int(wanted.Size))
		return path
	}
	index := jsonIn[oci.Index](t, filepath.Join(layout, oci.ImageIndexFile))
	manifest := jsonIn[oci.Manifest](t, blob(index.Manifests[0]))
	image := jsonIn[oci.Image](t, blob(manifest.Config))
	require.Len(t, manifest.Layers, 1)
	layer := blob(manifest.Layers[0])
	assert.Equal(t, []digest.Digest{digest.FromString(runIn(t, layout, nil, "gzip", "--decompress", "--stdout", layer))}, image.RootFS.DiffIDs)
	assert.Equal(t, oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, image.Platform)
	assert.Equal(t, "65532:65532", image.Config.User)

	type dockerEntry struct {
		Config           string
		RepoTags, Layers []string
	}
	docker := jsonIn[[]dockerEntry](t, filepath.Join(layout, "manifest.json"))[0]
	assert.Equal(t, []string{blob(manifest.Config), layer}, []string{filepath.Join(layout, docker.Config), filepath.Join(layout, docker.Layers[0])})
	assert.Equal(t, []string{"localhost/fairlead:" + releaseTag}, docker.RepoTags)

	root := untar(t, layer)
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(contentOf(t, filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))))
	return filepath.Join(root, image.Config.Entrypoint[0])
}

// runIn returns a program's output. It passes on nothing of the make or the git that may have started the test.
func runIn(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MAKE") || strings.HasPrefix(v, "GIT_") })
	var problems strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = dir, &problems
	command.Env = slices.Concat(inherited, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, env)
	out, err := command.Output()
	require.NoError(t, err, "%s %s: %s", program, args, problems.String())
	return string(out)
}

func untar(t *testing.T, archive string, args ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	runIn(t, dir, nil, "tar", append([]string{"-xf", archive}, args...)...)
	return dir
}

func checksumLine(t *testing.T, path string) string {
	t.Helper()
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(contentOf(t, path)), filepath.Base(path))
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func jsonIn[T any](t *testing.T, path string) (document T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(contentOf(t, path), &document))
	return document
}
