package e2e

import (
	"errors"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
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
	cmd.Env = slices.Concat(w.Settings.Env, w.extra.Env)
	return cmd
}

// fairlead runs a subcommand to its end.
func (w *world) fairlead(args ...string) commandRun {
	w.t.Helper()
	var stdout, stderr strings.Builder
	cmd := w.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(w.t, err)
	}
	return commandRun{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
