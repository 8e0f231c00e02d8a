package services

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/bench"
)

// awsBudget is for 20 Services, and within a tenth of what they take when they come or go in one burst. On a
// loaded machine they come apart, and each further burst needs reads of its own. One listing begins each.
type awsBudget struct {
	calls    int
	listing  string
	perBurst int
}

// mostBursts keeps the allowance below what passes that share nothing would take.
const mostBursts = 9

// firstHealthPoll is the default health check's interval times its healthy threshold.
const firstHealthPoll = 30 * time.Second

func TestCallBudgetsOnAWS(t *testing.T) {
	t.Parallel()
	const services, classics, groups = 20, "classic:DescribeLoadBalancers", "DescribeSecurityGroups"
	lifecycle := []bench.Phase{bench.Create, bench.Restart, bench.Join, bench.Delete}
	for _, test := range []struct {
		work    bench.Workload
		budgets []awsBudget
	}{
		{bench.Workload{Name: "nodes", Phases: lifecycle}, []awsBudget{{142, classics, 5}, {calls: 96}, {calls: 48}, {89, groups, 10}}},
		{bench.Workload{Name: "classic", Classic: true, Phases: lifecycle}, []awsBudget{{119, classics, 5}, {calls: 49}, {calls: 48}, {45, groups, 4}}},
		{bench.Workload{Name: "pods", PodsPerService: 3, Phases: []bench.Phase{bench.Create, bench.ReplacePod}}, []awsBudget{{173, classics, 6}, {calls: 4}}},
	} {
		t.Run(test.work.Name, func(t *testing.T) {
			t.Parallel()
			own, err := bench.Fairlead()
			require.NoError(t, err)
			test.work.Cloud, test.work.Services, test.work.Nodes = sandbox.AWSName, services, 3
			run := &bench.Run{Workload: test.work, Contender: own, Plane: harness.Planes.Borrow(t), Dir: t.TempDir(), Quiet: 2 * time.Second}

			var results []bench.Result
			began := time.Now()
			require.NoError(t, run.Measure(t.Context(), func(result bench.Result) { results = append(results, result) }))
			require.Len(t, results, len(test.budgets))
			for i, b := range test.budgets {
				calls, counts := results[i].Calls, map[string]int{}
				for _, op := range calls.Ops() {
					counts[op]++
				}
				// Only the pods' Services have endpoints, and so wait for first health. A slow run lasts into those polls.
				polls := 0
				for at := firstHealthPoll; test.work.PodsPerService > 0 && at <= time.Since(began); at = 2*at + firstHealthPoll {
					polls += services
				}
				bursts := counts[b.listing]
				t.Logf("%s: %d calls: %v", results[i].Phase, len(calls), counts)
				assert.LessOrEqual(t, len(calls)-min(polls, counts["DescribeTargetHealth"]), b.calls+b.perBurst*min(max(bursts-1, 0), mostBursts), results[i].Phase)
			}
		})
	}
}
