package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// awsFrontend returns the attached frontend group that is tagged as the Service's.
func (w *world) awsFrontend(service *v1.Service) string {
	w.t.Helper()
	ids := slices.DeleteFunc(w.awsLoadBalancer(w.idOf(service)).SecurityGroups, func(id string) bool {
		return !slices.ContainsFunc(w.awsGroup(id).Tags, func(tag ec2types.Tag) bool { return *tag.Value == string(service.UID) })
	})
	require.Len(w.t, ids, 1, "frontend groups of %s", service.Name)
	return ids[0]
}

func awsWritesTo(calls tap.Calls, id string) tap.Calls {
	return calls.Writes().Where(func(call tap.Call) bool {
		return call.Resource == id || strings.Contains(call.Body, "ResourceId.1="+id)
	})
}

func TestAWSOldClusterLeavesATakenFrontendGroupAlone(t *testing.T) {
	blue := awsWorld(t)
	green := blue.neighbour()
	blue.start(quickDrift)
	web := blue.serve("web")
	frontend := blue.awsFrontend(web)
	green.start(noDriftChecks)

	// Blue's next look at the group comes after the whole take-over.
	require.NoError(t, syscall.Kill(blue.controller.Pid(), syscall.SIGSTOP))
	restored := green.serve("web", exportOf(web), annotated(takeOverKey, "blue"), withSourceRanges(someonesRange), onPorts(80, 443))
	require.Equal(t, frontend, green.awsFrontend(restored))

	calls := blue.callsDuring(func() {
		// Its drift checks cannot learn of the new owner from the load balancer first.
		lift := blue.inject(tap.Fault{Match: tap.Op("DescribeTags"), Refuse: denial})
		require.NoError(t, syscall.Kill(blue.controller.Pid(), syscall.SIGCONT))
		blue.awaitSweeps(2)
		lift()
		blue.awaitWarning(web, "OwnershipConflict", `held by cluster "green"`)
		blue.remove(web)
	})
	assert.Empty(t, awsWritesTo(calls, frontend))
	assert.ElementsMatch(t, []string{"icmp/3-4 from " + someonesRange, "tcp/80 from " + someonesRange, "tcp/443 from " + someonesRange},
		sandbox.InboundRules(green.awsGroup(frontend)))
	green.awaitTraffic(restored, 443, "green-1", "green-2")
}
