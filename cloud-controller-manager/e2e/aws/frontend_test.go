package aws

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// awsFrontend returns the attached frontend group that is tagged as the Service's.
func awsFrontend(w *harness.World, service *v1.Service) string {
	w.T.Helper()
	ids := slices.DeleteFunc(awsLoadBalancer(w, w.IDOf(service)).SecurityGroups, func(id string) bool {
		return !slices.ContainsFunc(w.AWSGroup(id).Tags, func(tag ec2types.Tag) bool { return *tag.Value == string(service.UID) })
	})
	require.Len(w.T, ids, 1, "frontend groups of %s", service.Name)
	return ids[0]
}

func awsWritesTo(calls tap.Calls, id string) tap.Calls {
	return calls.Writes().Where(func(call tap.Call) bool {
		return call.Resource == id || strings.Contains(call.Body, "ResourceId.1="+id)
	})
}

func TestAWSOldClusterLeavesATakenFrontendGroupAlone(t *testing.T) {
	blue := harness.AWSWorld(t)
	green := blue.Neighbour()
	blue.Start(harness.QuickDrift)
	web := blue.Serve("web")
	frontend := awsFrontend(blue, web)
	green.Start(harness.NoDriftChecks)

	// Blue's next look at the group comes after the whole take-over.
	require.NoError(t, syscall.Kill(blue.Controller.Pid(), syscall.SIGSTOP))
	restored := green.Serve("web", harness.ExportOf(web), harness.Annotated(harness.TakeOverKey, "blue"), harness.WithSourceRanges(harness.SomeonesRange), harness.OnPorts(80, 443))
	require.Equal(t, frontend, awsFrontend(green, restored))

	calls := blue.CallsDuring(func() {
		// Its drift checks cannot learn of the new owner from the load balancer first.
		lift := blue.Inject(tap.Fault{Match: tap.Op("DescribeTags"), Refuse: harness.Denial})
		require.NoError(t, syscall.Kill(blue.Controller.Pid(), syscall.SIGCONT))
		blue.AwaitSweeps(2)
		lift()
		blue.AwaitWarning(web, "OwnershipConflict", `owned by cluster "green"`)
		blue.Remove(web)
	})
	assert.Empty(t, awsWritesTo(calls, frontend))
	assert.ElementsMatch(t, []string{"icmp/3-4 from " + harness.SomeonesRange, "tcp/80 from " + harness.SomeonesRange, "tcp/443 from " + harness.SomeonesRange},
		sandbox.InboundRules(green.AWSGroup(frontend)))
	green.AwaitTraffic(restored, 443, "green-1", "green-2")
}
