package main

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"time"
)

// tree is the content of an archive, by slash-separated path.
type tree map[string]file

// file is read from source when it is written, unless source is empty.
type file struct {
	source  string
	content []byte
	// sameAs makes it a hard link to the file of that name beside it, which must come earlier in the alphabet.
	sameAs string
}

func (f file) read() (content []byte, executable bool, _ error) {
	if f.source == "" {
		return f.content, false, nil
	}
	info, err := os.Stat(f.source)
	if err != nil {
		return nil, false, err
	}
	content, err = os.ReadFile(f.source)
	return content, info.Mode()&0o100 != 0, err
}

func (t tree) under(dir string) tree {
	moved := tree{}
	for name, f := range t {
		moved[path.Join(dir, name)] = f
	}
	return moved
}

// writeTar keeps nothing of the files but their content and whether they are executable.
func (t tree) writeTar(w io.Writer, modified time.Time) error {
	names := map[string]bool{}
	for name := range t {
		names[name] = true
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			names[dir+"/"] = true
		}
	}
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		f, isFile := t[name]
		content, executable, err := f.read()
		if err != nil {
			return err
		}
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content)), ModTime: modified}
		if !isFile {
			header.Typeflag = tar.TypeDir
		}
		if f.sameAs != "" {
			header.Typeflag, header.Linkname, executable = tar.TypeLink, path.Join(path.Dir(name), f.sameAs), true
		}
		if !isFile || executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (t tree) writeTarGz(w io.Writer, modified time.Time) error {
	compressor := gzip.NewWriter(w)
	if err := t.writeTar(compressor, modified); err != nil {
		return err
	}
	return compressor.Close()
}
