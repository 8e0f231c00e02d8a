package services

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// budget is for 20 Services, and within a tenth of what they take when they come or go in one burst.
// On a loaded machine they come apart, and each further burst needs reads of its own.
type budget struct {
	calls, perBurst int
	bursts          func(bench.Result) int
}

func (b budget) allowed(result bench.Result) int {
	// This keeps the allowance below what passes that share nothing would take.
	const mostBursts = 9
	if b.bursts == nil {
		return b.calls
	}
	return b.calls + b.perBurst*min(max(b.bursts(result)-1, 0), mostBursts)
}

// begunBy counts the bursts by the listing with which each begins.
func begunBy(listing string) func(bench.Result) int {
	return func(result bench.Result) int { return len(result.Calls.Where(tap.Op(listing))) }
}

// spreadOut counts them by how far apart the writes were, where one listing serves all purposes.
func spreadOut(result bench.Result) int { return 1 + int(result.Spread/(400*time.Millisecond)) }

func TestCallBudgets(t *testing.T) {
	t.Parallel()
	searches, groups := begunBy("classic:DescribeLoadBalancers"), begunBy("DescribeSecurityGroups")
	// Creations that share a search can still end on different polls.
	creations := func(result bench.Result) int { return searches(result) + spreadOut(result) - 1 }
	lifecycle := []bench.Phase{bench.Create, bench.Restart, bench.Join, bench.Delete}
	// Creation ends with the first poll of the pods' health, which comes when they can have passed their checks.
	quickChecks := harness.AWSSet("healthcheck-interval", "5", "healthcheck-timeout", "4", "healthcheck-healthy-threshold", "2")
	for _, test := range []struct {
		work    bench.Workload
		budgets []budget
	}{
		{
			bench.Workload{Name: "digitalocean", Cloud: sandbox.DigitalOceanName, Foreign: 20,
				Phases: []bench.Phase{bench.Create, bench.Restart, bench.Join, bench.JoinByTag, bench.Delete}},
			[]budget{{25, 2, spreadOut}, {calls: 4}, {calls: 25}, {calls: 4}, {23, 2, spreadOut}},
		},
		{bench.Workload{Name: "nlb", Cloud: sandbox.AWSName, Phases: lifecycle}, []budget{{142, 5, creations}, {calls: 96}, {calls: 48}, {89, 10, groups}}},
		{bench.Workload{Name: "classic", Cloud: sandbox.AWSName, Classic: true, Phases: lifecycle}, []budget{{119, 5, creations}, {calls: 49}, {calls: 48}, {45, 4, groups}}},
		{
			bench.Workload{Name: "pods", Cloud: sandbox.AWSName, PodsPerService: 3, Edit: quickChecks, Phases: []bench.Phase{bench.Create, bench.ReplacePod}},
			[]budget{{169, 6, creations}, {calls: 4}},
		},
	} {
		t.Run(test.work.Name, func(t *testing.T) {
			t.Parallel()
			own, err := bench.Fairlead()
			require.NoError(t, err)
			test.work.Services, test.work.Nodes = 20, 3
			run := &bench.Run{Workload: test.work, Contender: own, Plane: harness.Planes.Borrow(t), Dir: t.TempDir(), Quiet: 2 * time.Second, CountPasses: true}

			var results []bench.Result
			require.NoError(t, run.Measure(t.Context(), func(result bench.Result) { results = append(results, result) }))
			require.Len(t, results, len(test.budgets))
			for i, result := range results {
				counts, allowed := map[string]int{}, test.budgets[i].allowed(result)
				for _, op := range result.Calls.Ops() {
					counts[op]++
				}
				t.Logf("%s: %d calls of %d allowed: %v", result.Phase, len(result.Calls), allowed, counts)
				assert.LessOrEqual(t, len(result.Calls), allowed, result.Phase)
				if test.work.Phases[i].Key == bench.Restart.Key {
					assert.Empty(t, result.Calls.Writes().Ops(), "a restart writes nothing")
				}
				if test.work.Cloud == sandbox.DigitalOceanName {
					most := test.work.Services
					if test.work.Phases[i].Key == bench.JoinByTag.Key {
						most = 1
					}
					assert.LessOrEqual(t, len(result.Calls.Writes()), most, "writes in %s", result.Phase)
				}
			}
		})
	}
}
