// Package manifest reads Services, TargetGroupBindings and FirewallRules from manifests, and works out what the API
// server would store if they were applied.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

var extensions = []string{".yaml", ".yml", ".json"}

// Sources say where manifests are, as kubectl's -f and -R do.
type Sources struct {
	Paths     []string
	Recursive bool
	Stdin     io.Reader
}

// Objects are the manifests of the kinds that Fairlead serves, in order.
type Objects struct {
	Services  []Service
	Resources []Resource
	// Empty are the paths that hold no object of any kind.
	Empty []string

	hasAny bool
}

// Read goes on after a bad file, to name all of them.
func (s Sources) Read() (Objects, error) {
	var all Objects
	var errs []error
	for _, path := range s.Paths {
		files, err := s.filesIn(path)
		errs = append(errs, err)
		hasAny := false
		for _, file := range files {
			found, err := s.readFile(file)
			hasAny = hasAny || found.hasAny
			all.Services, all.Resources, errs = append(all.Services, found.Services...), append(all.Resources, found.Resources...), append(errs, err)
		}
		if !hasAny {
			all.Empty = append(all.Empty, path)
		}
	}
	return all, errors.Join(errs...)
}

func (s Sources) filesIn(path string) ([]string, error) {
	if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // Opening it gives the error.
	}
	var files []string
	// The separator makes the walk follow a path that is itself a link.
	root := filepath.Clean(path) + string(filepath.Separator)
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		// Hidden entries are .git, editors' locks and the ._ files of macOS.
		switch hidden := strings.HasPrefix(filepath.Base(file), "."); {
		case err != nil || file == root:
			return err
		case entry.IsDir() && (hidden || !s.Recursive):
			return fs.SkipDir
		case !entry.IsDir() && !hidden && slices.Contains(extensions, strings.ToLower(filepath.Ext(file))):
			files = append(files, file)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no file that ends in %s; -R includes subdirectories", path, strings.Join(extensions, ", "))
	}
	return files, err
}

func (s Sources) readFile(path string) (Objects, error) {
	if path == Stdin {
		return Parse("standard input", s.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return Objects{}, err
	}
	defer file.Close()
	return Parse(path, file)
}
