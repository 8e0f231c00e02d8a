// Bench measures Fairlead, and any peers given, on the same work in the sandbox.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

func main() {
	parseFlags()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	workloads, err := chosenWorkloads()
	if err != nil {
		return err
	}
	contenders, err := chosenContenders()
	if err != nil {
		return err
	}

	// The control plane inherits this, and so leaves more of the cores to the controller, which inherits nothing.
	if err := os.Setenv("GOGC", "400"); err != nil {
		return err
	}

	out := newReport()
	defer out.summarize()
	var errs []error
	for _, workload := range workloads {
		// Contenders take turns, so that a change in the machine's load meets them all.
		for range *runs {
			for _, contender := range contenders {
				if contender.Runs(workload) && ctx.Err() == nil {
					errs = append(errs, measure(ctx, workload, contender, out))
				}
			}
		}
	}
	return errors.Join(errs...)
}

// measure gives each run a control plane of its own.
func measure(ctx context.Context, workload bench.Workload, contender bench.Contender, out *report) (err error) {
	root, err := process.Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, ".sandbox", "bench", workload.Name+"-"+strings.NewReplacer(", ", "-", " ", "-").Replace(contender.Name))
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := contender.Evict(); err != nil {
		return err
	}
	plane, err := controlplane.Start(controlplane.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()

	run := &bench.Run{
		Workload: workload, Contender: contender, Plane: plane, Dir: dir, Quiet: *quiet, Repeat: *repeat,
		Sampled: func(s bench.Sample) { printSample(workload.Name, contender.Name, s) },
	}
	return run.Measure(ctx, func(r bench.Result) { out.add(workload, contender.Name, r) })
}
