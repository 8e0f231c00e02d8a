// Package version says which build of Fairlead is running.
//
// It leaves k8s.io/component-base/version alone: the framework takes that for a
// Kubernetes version, and chooses its feature gates by it.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// The Makefile sets these when it links.
var version, commit string

// Info describes a build.
type Info struct {
	Version   string `json:"version"`
	Commit    string `json:"commit"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

// Get describes this build. After a plain `go build` it has only what Go recorded.
func Get() Info {
	var recorded Info
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		recorded.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				recorded.Commit = setting.Value
			}
		}
	}
	return Info{
		Version:   cmp.Or(version, recorded.Version, "v0.0.0-unknown"),
		Commit:    cmp.Or(commit, recorded.Commit, "unknown"),
		GoVersion: runtime.Version(),
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
	}
}

func (i Info) String() string {
	return fmt.Sprintf("fairlead %s (commit %s, %s, %s)", i.Version, i.Commit, i.GoVersion, i.Platform)
}
