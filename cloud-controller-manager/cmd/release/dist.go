package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const chartFile = "charts/fairlead/Chart.yaml"

// shipped goes into each archive beside the binary.
var shipped = []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "charts", "docs", "manifests"}

func (r release) writeDist() error {
	scratch, err := os.MkdirTemp("", "fairlead-vendor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	archives, err := r.archives(scratch)
	if err != nil {
		return err
	}

	var checksums strings.Builder
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		checksum, err := publish(name+".tar.gz", func(w io.Writer) error { return archives[name].under(name).writeTarGz(w, r.time) })
		if err != nil {
			return err
		}
		checksums.WriteString(checksum)
	}
	_, err = publish(r.name("checksums")+".txt", func(w io.Writer) error {
		_, err := io.WriteString(w, checksums.String())
		return err
	})
	return err
}

// archives returns the content of each archive, by name.
func (r release) archives(scratch string) (map[string]tree, error) {
	source, err := sources()
	if err != nil {
		return nil, err
	}
	extraFiles, err := r.extraFiles(source)
	if err != nil {
		return nil, err
	}
	vendored, err := dependencies(scratch)
	if err != nil {
		return nil, err
	}
	maps.Copy(source, vendored.under("vendor"))
	// scripts/version.sh reads this where there is no git.
	source[".release"] = file{content: fmt.Appendln(nil, r.version, r.commit, r.time.Unix())}

	archives := map[string]tree{r.name("source"): source}
	for _, p := range r.platforms {
		archive := maps.Clone(extraFiles)
		archive["fairlead"] = file{source: p.binary()}
		// Unlike a symbolic link, it still works once it is moved onto the PATH alone.
		archive["kubectl-fairlead"] = file{sameAs: "fairlead"}
		archives[r.name(p.os, p.arch)] = archive
	}
	return archives, nil
}

// extraFiles picks the files that ship with a binary, and gives the chart its version.
func (r release) extraFiles(source tree) (tree, error) {
	picked := maps.Clone(source)
	maps.DeleteFunc(picked, func(name string, _ file) bool {
		top, _, _ := strings.Cut(name, "/")
		return !slices.Contains(shipped, top) || strings.HasSuffix(name, ".go")
	})
	chart, err := os.ReadFile(chartFile)
	if err != nil {
		return nil, err
	}
	versions := fmt.Appendf(nil, "version: %s\nappVersion: %s", strings.TrimPrefix(r.version, "v"), r.version)
	picked[chartFile] = file{content: regexp.MustCompile(`(?m)^version: .*$`).ReplaceAllLiteral(chart, versions)}
	return picked, nil
}
