package e2e

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// commandRun is what a subcommand printed, and its exit status.
type commandRun struct {
	stdout, stderr string
	code           int
}

// command prepares a subcommand, named by the first argument, with the world's cloud and cluster.
func (w *world) command(args ...string) *exec.Cmd {
	w.t.Helper()
	binary, err := sandbox.Binary()
	require.NoError(w.t, err)
	shared := slices.DeleteFunc(slices.Clone(w.Settings.Args), func(arg string) bool { return strings.HasPrefix(arg, "--bind-address") })
	cmd := exec.CommandContext(w.ctx, binary, slices.Concat(args[:1], shared, args[1:])...)
	cmd.Env = sandbox.Confined(w.Settings.Env, w.extra.Env)
	return cmd
}

// fairlead runs a subcommand to its end.
func (w *world) fairlead(args ...string) commandRun {
	w.t.Helper()
	return runToEnd(w.t, w.command(args...))
}

func runToEnd(t *testing.T, cmd *exec.Cmd) commandRun {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return commandRun{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// readOnlyCommand also shows that the subcommand wrote to neither the cloud nor
// the cluster. No controller may be running.
func (w *world) readOnlyCommand(args ...string) (run commandRun) {
	w.t.Helper()
	kube := &tap.Tap{}
	kubeconfig, _, err := w.Plane.Proxy(kube, "operator", "system:masters")
	require.NoError(w.t, err)
	calls := w.callsDuring(func() { run = w.fairlead(append(args, "--kubeconfig="+kubeconfig)...) })
	require.Empty(w.t, calls.Writes())
	require.NotEmpty(w.t, kube.Calls(), run.stderr)
	require.Empty(w.t, kube.Calls().Writes())
	return run
}

func decoded[T any](t *testing.T, run commandRun) (result T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(run.stdout), &result), run.stderr)
	return result
}
