// Package harness runs the real binary against a real API server and local clouds, for the test
// packages beside it. Each calls Main from its TestMain, and each test gets a World.
package harness

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

// parallelTests is the default of -parallel, which counts for one package. Tests mostly wait, so
// two cores carry eight of them, and on two cores go test runs two packages at a time.
const parallelTests = "4"

// Main builds the controller, runs a package's tests and stops their control planes.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", parallelTests); err != nil {
		panic(err)
	}
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	// A stale binary would test nothing.
	err := buildController()
	if err != nil {
		return fmt.Errorf("build the controller: %w", err)
	}
	// The API servers inherit this, and the controllers do not. They take half of the tests' CPU.
	if err := os.Setenv("GOGC", "300"); err != nil {
		return err
	}
	if Planes.dir, err = os.MkdirTemp("", "fairlead-e2e-"); err != nil {
		return err
	}
	defer os.RemoveAll(Planes.dir)
	m.Run()
	return Planes.stop()
}
