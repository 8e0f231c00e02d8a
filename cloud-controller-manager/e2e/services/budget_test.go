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

// budget allows some calls for each Service and some for the whole burst. Services
// come and go one by one, at a pace that depends on the machine's load, so only
// restarts and node changes are held to sharing their reads.
type budget struct{ writesEach, sharedWrites, readsEach, sharedReads int }

func TestCallBudgets(t *testing.T) {
	t.Parallel()
	const services = 20
	for _, test := range []struct {
		work    bench.Workload
		budgets []budget
	}{
		{
			bench.Workload{Name: "digitalocean", Cloud: sandbox.DigitalOceanName, Foreign: 20,
				Phases: []bench.Phase{bench.Create, bench.Restart, bench.Join, bench.JoinByTag, bench.Delete}},
			[]budget{{1, 0, 2, 0}, {0, 0, 0, 6}, {1, 0, 0, 5}, {0, 1, 0, 4}, {1, 0, 0, 8}},
		},
	} {
		t.Run(test.work.Name, func(t *testing.T) {
			t.Parallel()
			own, err := bench.Fairlead()
			require.NoError(t, err)
			test.work.Services, test.work.Nodes = services, 3
			run := &bench.Run{Workload: test.work, Contender: own, Plane: harness.Planes.Borrow(t), Dir: t.TempDir(), Quiet: 2 * time.Second}

			var results []bench.Result
			require.NoError(t, run.Measure(t.Context(), func(result bench.Result) { results = append(results, result) }))
			require.Len(t, results, len(test.budgets))
			for i, b := range test.budgets {
				calls := results[i].Calls
				writes := len(calls.Writes())
				t.Logf("%s: %d calls, %d writes", results[i].Phase, len(calls), writes)
				assert.LessOrEqual(t, writes, b.writesEach*services+b.sharedWrites, "writes in %s: %v", results[i].Phase, calls.Writes().Ops())
				assert.LessOrEqual(t, len(calls)-writes, b.readsEach*services+b.sharedReads, "reads in %s: %v", results[i].Phase, calls.Ops())
			}
		})
	}
}
