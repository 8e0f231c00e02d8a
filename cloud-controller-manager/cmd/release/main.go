// Release packs the binaries in bin/OS/ARCH into dist. `make dist` and `make image` run it.
// The same sources and Go version give the same bytes.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	usage := errors.New("usage: release dist|image VERSION COMMIT SECONDS OS/ARCH [OS/ARCH...]")
	if len(args) < 5 {
		return usage
	}
	seconds, err := strconv.ParseInt(args[3], 10, 64)
	if err != nil {
		return usage
	}
	r := release{version: args[1], commit: args[2], time: time.Unix(seconds, 0).UTC()}
	for _, text := range args[4:] {
		system, arch, ok := strings.Cut(text, "/")
		if !ok {
			return usage
		}
		r.platforms = append(r.platforms, platform{system, arch})
	}
	switch args[0] {
	case "dist":
		return r.writeDist()
	case "image":
		return r.writeImages()
	default:
		return usage
	}
}

type release struct {
	version, commit string
	// time is the commit's, and dates every file.
	time      time.Time
	platforms []platform
}

// name is that of one of the release's files, less its extension.
func (r release) name(parts ...string) string {
	return strings.Join(append([]string{"fairlead", r.version}, parts...), "_")
}

type platform struct{ os, arch string }

func (p platform) binary() string { return filepath.Join("bin", p.os, p.arch, "fairlead") }
