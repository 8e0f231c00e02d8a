package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	commitDate  = "2024-05-06T07:08:09Z"
	mainPackage = `package main; import _ "example.com/lib"`
)

// enterProject makes a tiny project without git, and goes into it.
func enterProject(t *testing.T) {
	t.Helper()
	script, err := os.ReadFile(versionScript)
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"go.mod":                   "module example.com/tiny\n\ngo 1.26.0\n\nrequire example.com/lib v0.0.0\n\nreplace example.com/lib => ./lib\n",
		"lib/go.mod":               "module example.com/lib\n",
		"lib/lib.go":               "package lib\n",
		"main.go":                  mainPackage,
		".gitignore":               "/bin/\n/dist/\n",
		"docs/install.md":          "# Install\n",
		"scripts/version.sh":       string(script),
		"bin/linux/arm64/fairlead": "binary",
		chartFile:                  "name: fairlead\nversion: 0.1.0\ntype: application\n",
	} {
		write(t, name, content)
	}
	require.NoError(t, os.Chmod("bin/linux/arm64/fairlead", 0o700))
}

var versionScript, _ = filepath.Abs("../../../scripts/version.sh")

func write(t *testing.T, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
}

func git(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	command.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_COMMITTER_DATE=" + commitDate}
	out, err := command.CombinedOutput()
	require.NoError(t, err, string(out))
	return strings.TrimSpace(string(out))
}

func commitAll(t *testing.T) (commit string) {
	t.Helper()
	git(t, "init")
	git(t, "add", "--all")
	git(t, "commit", "--message=test")
	return git(t, "rev-parse", "HEAD")
}

func versionOf(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("bash", append([]string{"scripts/version.sh"}, args...)...).CombinedOutput()
	require.NoError(t, err, string(out))
	return strings.Fields(string(out))
}

func pack(t *testing.T, what string) {
	t.Helper()
	require.NoError(t, run(slices.Concat([]string{what}, versionOf(t), []string{"linux/arm64"})))
}

// unpacked returns the files of an archive in dist, less its top directory.
func unpacked(t *testing.T, name string) map[string]string {
	t.Helper()
	compressed, err := os.ReadFile(filepath.Join(outputDir, name+".tar.gz"))
	require.NoError(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(compressed))
	require.NoError(t, err)
	files := map[string]string{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeLink {
			files[strings.TrimPrefix(header.Name, name+"/")] = files[strings.TrimPrefix(header.Linkname, name+"/")]
		}
		if header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			require.NoError(t, err)
			files[strings.TrimPrefix(header.Name, name+"/")] = string(content)
		}
	}
}

func published(t *testing.T) map[string]string {
	t.Helper()
	files, err := walk(outputDir)
	require.NoError(t, err)
	contents := map[string]string{}
	for name, f := range files {
		content, _, err := f.read()
		require.NoError(t, err)
		contents[name] = string(content)
	}
	return contents
}

func TestVersionFollowsGit(t *testing.T) {
	enterProject(t)
	assert.Equal(t, []string{"v0.0.0-unknown", "unknown", "0"}, versionOf(t))

	commit := commitAll(t)
	assert.Equal(t, []string{"v0.0.0-20240506070809-" + commit[:12], commit, "1714979289"}, versionOf(t))

	git(t, "tag", "v1.2.3")
	write(t, "cloud.conf", "no part of a build")
	assert.Equal(t, "v1.2.3", versionOf(t)[0])

	write(t, "new/new.go", "package new\n")
	assert.Equal(t, "v1.2.3-dirty", versionOf(t)[0])

	commit = commitAll(t)
	write(t, "docs/install.md", "edited")
	assert.Equal(t, "v1.2.3-1-g"+commit[:12]+"-dirty", versionOf(t)[0])
	assert.Equal(t, "v2.0.0-rc.1", versionOf(t, "v2.0.0-rc.1")[0])

	for _, bad := range []string{"1.2.3", "v1.2.3+build", "v1.2.3 beta", "v1.2.3-a/b"} {
		out, err := exec.Command("bash", "scripts/version.sh", bad).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), "the version is '"+bad+"'")
	}
}

func TestUncommittedWorkIsPackedButStrayFilesAreNot(t *testing.T) {
	enterProject(t)
	commitAll(t)
	git(t, "tag", "v1.2.3")
	require.NoError(t, os.Remove("main.go"))
	write(t, "moved.go", mainPackage)
	write(t, "docs/install.md", "edited")
	write(t, "docs/token", "secret")

	pack(t, "dist")

	assert.ElementsMatch(t, []string{
		".gitignore", ".release", chartFile, "docs/install.md", "go.mod", "lib/go.mod", "lib/lib.go", "moved.go", "scripts/version.sh",
		"vendor/modules.txt", "vendor/example.com/lib/lib.go",
	}, slices.Collect(maps.Keys(unpacked(t, "fairlead_v1.2.3-dirty_source"))))
	assert.Equal(t, map[string]string{
		"fairlead":         "binary",
		"kubectl-fairlead": "binary",
		"docs/install.md":  "edited",
		chartFile:          "name: fairlead\nversion: 1.2.3-dirty\nappVersion: v1.2.3-dirty\ntype: application\n",
	}, unpacked(t, "fairlead_v1.2.3-dirty_linux_arm64"))
}

func TestSourceArchiveGivesTheSameBytesInsideAnotherRepository(t *testing.T) {
	enterProject(t)
	commitAll(t)
	git(t, "tag", "v1.2.3")
	pack(t, "dist")
	pack(t, "image")
	first, source := published(t), unpacked(t, "fairlead_v1.2.3_source")
	require.Len(t, first, 4)

	git(t, "commit", "--allow-empty", "--message=later")
	for name, content := range source {
		write(t, filepath.Join("unpacked", name), content)
	}
	require.NoError(t, os.Rename("bin", "unpacked/bin"))
	t.Chdir("unpacked")
	require.NoError(t, os.Chtimes("bin/linux/arm64/fairlead", time.Time{}, time.Now().Add(time.Hour)))
	require.NoError(t, os.Chmod("bin/linux/arm64/fairlead", 0o777))
	pack(t, "dist")
	pack(t, "image")

	assert.Equal(t, first, published(t))
}

func TestFailureLeavesNoPartOfAnArchive(t *testing.T) {
	enterProject(t)
	require.ErrorContains(t, run([]string{"dist", "v1.2.3", "unknown", "0", "darwin/amd64"}), "bin/darwin/amd64/fairlead")
	assert.Empty(t, published(t))
}

func TestRootsIncludeTheUsualAuthorities(t *testing.T) {
	var names []string
	for block, rest := pem.Decode(caRoots()); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		names = append(names, certificate.Subject.CommonName)
	}
	assert.Subset(t, names, []string{"Amazon Root CA 1", "GTS Root R4", "ISRG Root X1"})
}
