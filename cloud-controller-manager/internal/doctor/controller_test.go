package doctor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckController(t *testing.T) {
	for name, c := range map[string]struct {
		installed []Installed
		claims    int
		want      Status
		says      string
	}{
		"before the first install": {want: Warning, says: "installed yet"},
		"uninstalled":              {claims: 1, want: Failed, says: "Found no controller"},
		"running":                  {installed: []Installed{{Lease: "l", Renewing: true}}, want: OK, says: "is running"},
		"stopped":                  {installed: []Installed{{Lease: "l", Silence: time.Hour}}, want: Failed, says: "60m ago"},
		"scaled to zero":           {installed: []Installed{{Lease: "l", Workload: "w"}}, want: Failed, says: "no ready pod"},
		"never started":            {installed: []Installed{{Workload: "w"}}, want: Failed, says: "no ready pod"},
		"only standbys":            {installed: []Installed{{Lease: "l", Workload: "w", ReadyPods: 2}}, want: Failed, says: "none has served as the leader"},
		"an earlier release":       {installed: []Installed{{Workload: "w", ReadyPods: 2}}, want: Unchecked, says: "Earlier releases"},
	} {
		t.Run(name, func(t *testing.T) {
			findings := CheckController(c.installed, c.claims)
			require.Len(t, findings, 1)
			assert.Equal(t, c.want, findings[0].Status)
			assert.Contains(t, findings[0].Message, c.says)
		})
	}
}

func TestALeaseFromBeforeARollbackIsToBeDeleted(t *testing.T) {
	findings := CheckController([]Installed{{Lease: "old", Workload: "w", ReadyPods: 2}}, 0)
	assert.Regexp(t, "rolled back.*delete lease old$", findings[0].Fix)
}
