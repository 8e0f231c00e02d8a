package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const outputDir = "dist"

// publish writes a file in dist, and returns its line for sha256sum. A failure
// leaves no part of a file under that name.
func publish(name string, write func(io.Writer) error) (checksum string, _ error) {
	if err := os.MkdirAll(outputDir, 0o755); err != nil {
		return "", err
	}
	target := filepath.Join(outputDir, name)
	partial, err := os.Create(target + ".partial")
	if err != nil {
		return "", err
	}
	defer os.Remove(partial.Name())

	hash, buffered := sha256.New(), bufio.NewWriter(partial)
	if err := errors.Join(write(io.MultiWriter(buffered, hash)), buffered.Flush(), partial.Close()); err != nil {
		return "", fmt.Errorf("write %s: %w", target, err)
	}
	if err := os.Rename(partial.Name(), target); err != nil {
		return "", err
	}
	fmt.Println(target)
	return fmt.Sprintf("%x  %s\n", hash.Sum(nil), name), nil
}
