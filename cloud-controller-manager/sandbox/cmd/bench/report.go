package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

const mebibyte = 1 << 20

// column is one figure of a result.
type column struct {
	title    string
	decimals int
	// optional figures are left out at zero.
	optional bool
	of       func(bench.Result) float64
}

var columns = []column{
	{"CALLS", 0, false, func(r bench.Result) float64 { return float64(len(r.Calls)) }},
	{"WRITES", 0, false, func(r bench.Result) float64 { return float64(len(r.Calls.Writes())) }},
	{"MOST TO ONE", 0, true, func(r bench.Result) float64 { return float64(r.MostWrites()) }},
	{"REFUSALS", 0, false, func(r bench.Result) float64 { return float64(r.Refusals) }},
	{"SECONDS", 2, false, func(r bench.Result) float64 { return r.Time.Seconds() }},
	{"FIRST", 2, true, func(r bench.Result) float64 { return r.First.Seconds() }},
	{"LAST", 2, true, func(r bench.Result) float64 { return r.Last.Seconds() }},
	{"PEAK MIB", 0, false, func(r bench.Result) float64 { return float64(r.PeakMemory) / mebibyte }},
	{"CPU SECS", 1, false, func(r bench.Result) float64 { return r.CPU.Seconds() }},
	{"SANDBOX CPU", 1, false, func(r bench.Result) float64 { return r.SandboxCPU.Seconds() }},
}

// cell gives the range of the results.
func (c column) cell(results []bench.Result) string {
	values := lists.Map(results, c.of)
	low, high := fmt.Sprintf("%.*f", c.decimals, slices.Min(values)), fmt.Sprintf("%.*f", c.decimals, slices.Max(values))
	switch {
	case c.optional && slices.Max(values) == 0:
		return "-"
	case low == high:
		return low
	}
	return low + "-" + high
}

type row struct{ work, controller, phase string }

func (r row) print(cell func(column) string) {
	fmt.Printf("%-12s  %-49s  %-22s", r.work, r.controller, r.phase)
	for _, c := range columns {
		fmt.Printf("  %*s", max(len(c.title), 9), cell(c))
	}
	fmt.Println()
}

// report prints results as they come, and keeps them for the summary.
type report struct {
	rows      []row
	results   map[row][]bench.Result
	baselines map[string]string
}

func newReport() *report {
	row{"WORK", "CONTROLLER", "PHASE"}.print(func(c column) string { return c.title })
	return &report{results: map[row][]bench.Result{}, baselines: map[string]string{}}
}

func (p *report) add(workload bench.Workload, controller string, result bench.Result) {
	r := row{workload.Name, controller, result.Phase}
	p.rows, p.results[r], p.baselines[workload.Name] = lists.With(p.rows, r), append(p.results[r], result), workload.Baseline
	r.print(func(c column) string { return c.cell([]bench.Result{result}) })
	if !*verbose {
		return
	}
	counts := map[string]int{}
	for _, op := range result.Calls.Ops() {
		counts[op]++
	}
	for _, op := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%16d  %s\n", counts[op], op)
	}
}

// summarize prints the range of each repeated phase, and how times grow with the work.
func (p *report) summarize() {
	for i, r := range lists.Where(p.rows, func(r row) bool { return len(p.results[r]) > 1 }) {
		if i == 0 {
			fmt.Println("\nRanges:")
		}
		r.print(func(c column) string { return c.cell(p.results[r]) })
	}
	for _, r := range p.rows {
		baseline := row{p.baselines[r.work], r.controller, r.phase}
		if smaller := p.results[baseline]; len(smaller) > 0 {
			fmt.Printf("%s, %s: %s takes %.1f times as long as %s\n", r.controller, r.phase, r.work, medianTime(p.results[r]).Seconds()/medianTime(smaller).Seconds(), baseline.work)
		}
	}
}

func medianTime(results []bench.Result) time.Duration {
	times := lists.Map(results, func(r bench.Result) time.Duration { return r.Time })
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}

func printSample(work, controller string, s bench.Sample) {
	fmt.Printf("%-12s  %s after %5d cycles: heap %.1f MiB, peak %d MiB, %d goroutines, %d series, %d records of %d bytes\n",
		work, controller, s.Cycles, float64(s.Heap)/mebibyte, s.Resident/mebibyte, s.Goroutines, s.Series, s.Records, s.RecordBytes)
}
