// Package e2e tests the real binary against a real API server and local clouds.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

// parallelTests is more than most machines have cores, since tests mostly wait.
const parallelTests = "8"

func TestMain(m *testing.M) {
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
	binary, err := sandbox.Binary()
	if err != nil {
		return err
	}
	// A stale binary would test nothing.
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/fairlead").CombinedOutput(); err != nil {
		return fmt.Errorf("build the controller: %w\n%s", err, out)
	}
	if planes.dir, err = os.MkdirTemp("", "fairlead-e2e-"); err != nil {
		return err
	}
	defer os.RemoveAll(planes.dir)
	m.Run()
	return planes.stop()
}
