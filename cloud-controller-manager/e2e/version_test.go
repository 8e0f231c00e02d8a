package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

func TestTheLogNamesFairleadsVersion(t *testing.T) {
	w := doWorld(t)
	w.start()
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	assert.Contains(t, w.log(), "Version: "+runToEnd(t, exec.CommandContext(w.ctx, binary, "version")).stdout)
	assert.NotContains(t, w.log(), "v0.0.0-master")
}
