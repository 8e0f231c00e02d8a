package model

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var (
	sweepAll    = flag.Bool("sweep.all", false, "try all faulty runs, not a sample")
	sweepSample = flag.Int("sweep.sample", 1, "how many faulty runs to try for each scenario and cloud; more than 1 adds scenarios")
)

// sweepCall names a call in a way that holds from one run to the next.
type sweepCall struct {
	phase       string
	kube, write bool
	op          string
	occurrence  int
}

// certain is false for calls that depend on timing: reads are shared, and passes merge.
func (c sweepCall) certain() bool {
	passing := c.kube && (strings.HasSuffix(c.op, "/status") || strings.HasSuffix(c.op, " nodes"))
	return c.write && c.occurrence == 1 && !passing
}

// sweepFault is one call going wrong in one way.
type sweepFault struct {
	sweepCall
	fault modelFault
}

func (f sweepFault) String() string {
	return fmt.Sprintf("%s,%s,%d,%s", f.phase, strings.ReplaceAll(f.op, "/", "."), f.occurrence, f.fault)
}

// sweepRun has at most one fault for each phase. They do not meet, since a phase ends at rest.
type sweepRun []sweepFault

func (r sweepRun) String() string { return strings.Join(lists.Map(r, sweepFault.String), ";") }

// TestSweep records each scenario's calls, and then runs it again with faults at those calls.
func TestSweep(t *testing.T) {
	t.Parallel()
	for _, scenario := range sweepScenarios {
		if scenario.extra && !*sweepAll && *sweepSample < 2 {
			continue
		}
		for _, cloud := range scenario.clouds {
			t.Run(cloud+"-"+scenario.name, func(t *testing.T) { scenario.sweep(t, cloud) })
		}
	}
}

func (s sweepScenario) sweep(t *testing.T, cloud string) {
	t.Parallel()
	var calls []sweepCall
	// The group makes this wait for these runs, which are parallel like every world.
	if !t.Run("record", func(t *testing.T) {
		t.Run("clean", func(t *testing.T) { calls = s.record(s.newRig(t, cloud)) })
		if s.isChange() {
			t.Run("stalled", func(t *testing.T) {
				m := s.newRig(t, cloud)
				for i, phase := range s.phases {
					if i == 0 || (s.lodges || s.focus != "") && *sweepAll {
						m.stall(phase.act)
					}
				}
			})
		}
	}) {
		return
	}
	require.NotEmpty(t, calls)

	runs := s.runs(calls)
	all := len(runs)
	if !*sweepAll {
		runs = runs[:min(all, *sweepSample)]
	}
	var fired, missed atomic.Int64
	t.Cleanup(func() {
		t.Logf("seed %d: %d calls make %d runs; %d faults were overcome, and %d never reached", *modelSeed, len(calls), all, fired.Load(), missed.Load())
	})
	for _, run := range runs {
		t.Run(run.String(), func(t *testing.T) {
			unreached := s.disturb(s.newRig(t, cloud), run)
			fired.Add(int64(len(run) - len(unreached)))
			missed.Add(int64(len(unreached)))
			for _, fault := range unreached {
				// One pass over a group can serve several members, so even a first write may not come.
				require.False(t, fault.certain() && !s.lodges, "the fault never fired: %s", fault)
			}
			if len(unreached) == len(run) {
				t.Skip("no fault fired: this run made fewer such calls than the clean one")
			}
		})
	}
}

// byRank shuffles by the seed and the name, so that a call more or less does not change the whole sample.
func byRank(a, b sweepFault) int {
	rank := func(f sweepFault) string {
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, *modelSeed, f.String())))
	}
	return cmp.Compare(rank(a), rank(b))
}

// faultsAt gives a life every fault at every call. A change repeats many of those calls, so it gets
// one fault, which the seed picks, at each write to the cloud or a Lease. Its reads are refused once each.
// Writes to a Service count too where they say which load balancer it uses.
func (s sweepScenario) faultsAt(call sweepCall) []sweepFault {
	all := lists.Map(modelFaults, func(fault modelFault) sweepFault { return sweepFault{call, fault} })
	switch {
	case !s.isChange(), s.focus != "" && call.write && strings.Contains(call.op, s.focus):
		return all
	case call.write && (!call.kube || strings.HasSuffix(call.op, " leases") || s.lodges):
		return []sweepFault{slices.MinFunc(all, byRank)}
	case !call.write && call.occurrence == 1:
		return []sweepFault{{call, modelRefused}}
	default:
		return nil
	}
}

// runs tries each fault once.
func (s sweepScenario) runs(calls []sweepCall) (runs []sweepRun) {
	for _, phase := range s.phases {
		var faults []sweepFault
		for _, call := range lists.Where(calls, func(call sweepCall) bool { return call.phase == phase.name }) {
			faults = append(faults, s.faultsAt(call)...)
		}
		slices.SortFunc(faults, byRank)
		for i, fault := range faults {
			if i == len(runs) {
				runs = append(runs, nil)
			}
			runs[i] = append(runs[i], fault)
		}
	}
	return runs
}

// newRig has no drift checks, which would hide a retry that is missing.
func (s sweepScenario) newRig(t *testing.T, cloud string) *modelRig {
	m := newModelRig(harness.NewWorld(t, cloud), harness.NoDriftChecks)
	if s.lodges {
		m.watchAddresses()
	}
	if s.prepare != nil {
		s.prepare(m)
	}
	return m
}

func (s sweepScenario) record(m *modelRig) (calls []sweepCall) {
	// A phase that ended late could record a call that the faulty runs do not wait for.
	m.longestPause = harness.PollInterval
	m.setWaits(initialTime, drainTime)
	for _, phase := range s.phases {
		m.kubeTap.Reset()
		cloudCalls := m.CallsDuring(func() {
			phase.act(m)
			// The passes at rest are alike in all scenarios, so only the whole lives sweep them.
			if s.isChange() {
				m.finishChanges()
			} else {
				m.converge()
			}
		})
		occurrences := map[string]int{}
		for i, call := range slices.Concat(cloudCalls, m.kubeTap.Calls().Where(modelKubeWrite)) {
			occurrences[call.Op]++
			calls = append(calls, sweepCall{phase.name, i >= len(cloudCalls), call.Write, call.Op, occurrences[call.Op]})
		}
		if s.isChange() {
			m.converge()
		}
		m.requireIdle()
	}
	return calls
}

// disturb returns the faults that never fired. A phase without one runs on an instant cloud.
func (s sweepScenario) disturb(m *modelRig, run sweepRun) (unreached []sweepFault) {
	for _, phase := range s.phases {
		i := slices.IndexFunc(run, func(f sweepFault) bool { return f.phase == phase.name })
		if i < 0 {
			m.setWaits(0, 0)
			phase.act(m)
			m.converge()
			continue
		}
		f, on, refusal := run[i], m.Cloud.Tap(), modelCloudRefusal
		if f.kube {
			on, refusal = m.kubeTap, modelKubeRefusal
		}
		m.setWaits(initialTime, drainTime)
		fired := m.arm(on, tap.Op(f.op), f.occurrence, f.fault, refusal)
		phase.act(m)
		m.converge()
		m.requireIdle()
		if !fired() {
			unreached = append(unreached, f)
		}
	}
	return unreached
}
