package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// sources returns the project's files as they are now, committed or not. Of those
// that git does not track it takes only Go files, which a build has used: any
// other could be a credential.
func sources() (tree, error) {
	if !exists(".git") {
		return walk(".", "bin", outputDir, "vendor", ".tools", ".sandbox")
	}
	files := tree{}
	for _, selection := range [][]string{{"--cached"}, {"--others", "--exclude-standard", "--", "*.go"}} {
		names, err := output("git", append([]string{"ls-files", "-z"}, selection...)...)
		if err != nil {
			return nil, err
		}
		for name := range strings.SplitSeq(names, "\x00") {
			if exists(name) {
				files[name] = file{source: name}
			}
		}
	}
	return files, nil
}

// dependencies returns the content of vendor/, for which it may use scratch.
// A checkout's own vendor/ may be stale. A source archive's is all there is offline.
func dependencies(scratch string) (tree, error) {
	if !exists(".git") && exists("vendor") {
		return walk("vendor")
	}
	if _, err := output("go", "mod", "vendor", "-o", scratch); err != nil {
		return nil, err
	}
	return walk(scratch)
}

func walk(root string, except ...string) (tree, error) {
	files := tree{}
	return files, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch excepted := slices.Contains(except, name); {
		case err != nil:
			return err
		case excepted && entry.IsDir():
			return fs.SkipDir
		case !excepted && !entry.IsDir():
			files[name] = file{source: filepath.Join(root, name)}
		}
		return nil
	})
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

func output(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, strings.Join(args, " "), err)
	}
	return string(out), nil
}
