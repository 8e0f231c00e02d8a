package main

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
)

var (
	work   = flag.String("work", "", "the workloads to run, separated by spaces; all if empty")
	phases = flag.String("phases", "", "the phases to measure, of: create restart join tag burst failover pod restart-pod idle delete cycles. Without create, the Services are made on an instant cloud")
	repeat = flag.Int("repeat", 1, "how often in a row to measure each phase but create, idle, delete and cycles")
	runs   = flag.Int("runs", 1, "how often to run each workload, from a new cluster")
	// The default is longer than any controller's interval between polls of a load balancer's state.
	quiet        = flag.Duration("quiet", 6*time.Second, "how long the cloud must go without a call for a phase to end; a short one misses late calls")
	provisioning = flag.Duration("provisioning", 0, "how long a load balancer takes to provision, if not the workload's own time")
	services     = flag.Int("services", 0, "how many Services there are at once, if not the workload's own number")
	cycles       = flag.Int("cycles", 0, "how many Services to create and delete in the phase cycles, if not 10,000")

	builds      = flag.String("fairlead", "", "builds of Fairlead, separated by spaces, in place of bin/fairlead; or none")
	peers       = flag.String("peer", "", "binaries of other controllers, separated by spaces")
	peerWorkers = flag.String("peer-workers", "0 32", "the numbers of workers to run each peer with; 0 is its default")
	definitions = flag.String("peer-crds", "", "the AWS Load Balancer Controller's custom resource definitions")
	verbose     = flag.Bool("v", false, "also list each phase's calls by operation")

	given = map[string]bool{}
)

func parseFlags() {
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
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
		chosen = all
	}
	keys, found := strings.Fields(*phases), map[string]bool{}
	for i := range chosen {
		w := &chosen[i]
		w.Phases = slices.DeleteFunc(slices.Clone(w.Phases), func(p bench.Phase) bool {
			found[p.Key] = true
			return len(keys) > 0 && !slices.Contains(keys, p.Key)
		})
		if given["provisioning"] {
			w.Provisioning = *provisioning
		}
		if *services > 0 {
			w.Services = *services
		}
		if *cycles > 0 {
			w.Cycles = *cycles
		}
	}
	for _, key := range keys {
		if !found[key] {
			return nil, fmt.Errorf("none of these workloads has the phase %q", key)
		}
	}
	return slices.DeleteFunc(chosen, func(w bench.Workload) bool { return len(w.Phases) == 0 }), nil
}

func chosenContenders() ([]bench.Contender, error) {
	contenders, err := chosenBuilds()
	if err != nil {
		return nil, err
	}
	var workers []int
	for _, text := range strings.Fields(*peerWorkers) {
		count, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("--peer-workers: %w", err)
		}
		workers = append(workers, count)
	}
	for _, binary := range strings.Fields(*peers) {
		settings, err := bench.Peer(binary, *definitions, workers)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, settings...)
	}
	return contenders, nil
}

func chosenBuilds() (all []bench.Contender, err error) {
	switch *builds {
	case "none":
		return nil, nil
	case "":
		own, err := bench.Fairlead()
		return []bench.Contender{own}, err
	}
	for _, binary := range strings.Fields(*builds) {
		build, err := bench.FairleadAt(binary)
		if err != nil {
			return nil, err
		}
		all = append(all, build)
	}
	return all, nil
}
