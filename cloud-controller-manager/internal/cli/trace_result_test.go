package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

func TestVerdictNamesEveryBrokenHop(t *testing.T) {
	path := trace.Path{Port: 80, Protocol: v1.ProtocolTCP, BrokenAt: trace.HopSourceRanges, Hops: []trace.Hop{
		{Name: trace.HopSourceRanges, Status: trace.Broken},
		{Name: trace.HopTargets, Status: trace.Warning},
		{Name: trace.HopEndpoints, Status: trace.Broken},
	}}
	result := traceResult{Paths: []tracedPath{{Path: path}}}
	assert.Equal(t, "Traffic to 80/TCP stops at the source ranges. Also broken: endpoints.", result.verdict())
}
