// Bench measures Fairlead, and any peers given, on the same work in the sandbox.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const (
	// quiet is longer than any controller's interval between polls of a load balancer's state.
	quiet     = 6 * time.Second
	rowFormat = "%-10s  %-50s  %-20s  %6v  %6v  %8v  %8v  %8v  %8v\n"
)

var (
	work        = flag.String("work", "", "the workloads to run, separated by spaces; all if empty")
	peers       = flag.String("peer", "", "binaries of other controllers, separated by spaces")
	definitions = flag.String("peer-crds", "", "the AWS Load Balancer Controller's custom resource definitions")
	verbose     = flag.Bool("v", false, "also list each phase's calls by operation")
)

func main() {
	flag.Parse()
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
	own, err := bench.Fairlead()
	if err != nil {
		return err
	}
	contenders := []bench.Contender{own}
	for _, binary := range strings.Fields(*peers) {
		peer, err := bench.Peer(binary, *definitions)
		if err != nil {
			return err
		}
		contenders = append(contenders, peer...)
	}

	fmt.Printf(rowFormat, "WORK", "CONTROLLER", "PHASE", "CALLS", "WRITES", "REFUSALS", "SECONDS", "PEAK MIB", "CPU SECS")
	var errs []error
	for _, workload := range workloads {
		for i, contender := range contenders {
			if contender.Runs(workload) && ctx.Err() == nil {
				errs = append(errs, measure(ctx, workload, contender, fmt.Sprint(workload.Name, "-", i)))
			}
		}
	}
	return errors.Join(errs...)
}

func chosenWorkloads() ([]bench.Workload, error) {
	all := bench.Workloads()
	var chosen []bench.Workload
	for _, name := range strings.Fields(*work) {
		i := slices.IndexFunc(all, func(w bench.Workload) bool { return w.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown workload %q: docs/performance.md lists them", name)
		}
		chosen = append(chosen, all[i])
	}
	if len(chosen) == 0 {
		return all, nil
	}
	return chosen, nil
}

// measure gives each run a control plane of its own.
func measure(ctx context.Context, workload bench.Workload, contender bench.Contender, dirName string) (err error) {
	root, err := process.Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, ".sandbox", "bench", dirName)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	plane, err := controlplane.Start(controlplane.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()

	run := &bench.Run{Workload: workload, Contender: contender, Plane: plane, Dir: dir, Quiet: quiet}
	return run.Measure(ctx, func(r bench.Result) {
		fmt.Printf(rowFormat, workload.Name, contender.Name, r.Phase, len(r.Calls), len(r.Calls.Writes()), r.Refusals(),
			fmt.Sprintf("%.1f", r.Time.Seconds()), r.PeakMemory>>20, fmt.Sprintf("%.1f", r.CPU.Seconds()))
		counts := map[string]int{}
		for _, op := range r.Calls.Ops() {
			counts[op]++
		}
		for _, op := range slices.Sorted(maps.Keys(counts)) {
			if *verbose {
				fmt.Printf("%16d  %s\n", counts[op], op)
			}
		}
	})
}
