package harness

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// CommandRun is what a subcommand printed, and its exit status.
type CommandRun struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a subcommand, named by the first argument, with the world's cloud and cluster.
// It takes nothing from the installed controller; FromLaptop does.
func (w *World) Command(args ...string) *exec.Cmd {
	w.T.Helper()
	binary, err := sandbox.Binary()
	require.NoError(w.T, err)
	shared := slices.DeleteFunc(slices.Clone(w.Settings.Args), func(arg string) bool { return strings.HasPrefix(arg, "--bind-address") })
	cmd := exec.CommandContext(w.Ctx, binary, slices.Concat(args[:1], shared, []string{"--installation=none"}, args[1:])...)
	cmd.Env = sandbox.Confined(w.Settings.Env, w.Extra.Env)
	return cmd
}

// LaptopEnv has the credentials and the way to the local cloud, and none of the controller's settings.
func (w *World) LaptopEnv() []string {
	return sandbox.Confined(slices.DeleteFunc(slices.Clone(w.Settings.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(digitalocean.PortableVariables, name)
	}))
}

// FromLaptop runs a subcommand with only a kubeconfig, LaptopEnv and the further variables.
func (w *World) FromLaptop(env []string, args ...string) CommandRun {
	w.T.Helper()
	binary, err := sandbox.Binary()
	require.NoError(w.T, err)
	cmd := exec.CommandContext(w.Ctx, binary, args...)
	cmd.Env = slices.Concat(w.LaptopEnv(), []string{"KUBECONFIG=" + w.Plane.Kubeconfig}, env)
	return RunToEnd(w.T, cmd)
}

// Fairlead runs a subcommand to its end.
func (w *World) Fairlead(args ...string) CommandRun {
	w.T.Helper()
	return RunToEnd(w.T, w.Command(args...))
}

func RunToEnd(t *testing.T, cmd *exec.Cmd) CommandRun {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return CommandRun{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ReadOnlyCommand also shows that the subcommand wrote to neither the cloud nor
// the cluster. No controller may be running.
func (w *World) ReadOnlyCommand(args ...string) (run CommandRun) {
	w.T.Helper()
	kube := &tap.Tap{}
	kubeconfig, _, err := w.Plane.Proxy(kube, "operator", "system:masters")
	require.NoError(w.T, err)
	calls := w.CallsDuring(func() { run = w.Fairlead(append(args, "--kubeconfig="+kubeconfig)...) })
	require.Empty(w.T, calls.Writes())
	require.NotEmpty(w.T, kube.Calls(), run.Stderr)
	require.Empty(w.T, kube.Calls().Writes())
	return run
}

func Decoded[T any](t *testing.T, run CommandRun) (result T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(run.Stdout), &result), run.Stderr)
	return result
}
