package process_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const patience = 30 * time.Second

func start(t *testing.T, spec process.Spec) *process.Process {
	t.Helper()
	if spec.LogFile == "" {
		spec.LogFile = filepath.Join(t.TempDir(), "log")
	}
	p, err := process.Start(spec)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

func shell(script string) process.Spec {
	return process.Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func awaitReady(t *testing.T, p *process.Process) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(p.Log(), "ready") }, patience, 5*time.Millisecond)
}

func TestOutputIsAppendedAndNothingIsInherited(t *testing.T) {
	t.Setenv("INHERITED", "leak")
	spec := shell(`echo "out$INHERITED"; echo err >&2; exit 3`)
	spec.Env, spec.LogFile = nil, filepath.Join(t.TempDir(), "log")
	<-start(t, spec).Done()
	p := start(t, spec)
	<-p.Done()

	assert.Equal(t, "out\nerr\nout\nerr\n", p.Log())
	assert.Equal(t, 3, p.ExitCode())
}

func TestStopAsksFirst(t *testing.T) {
	p := start(t, shell(`trap 'exit 7' TERM; sleep 600 & echo ready; wait`))
	awaitReady(t, p)
	assert.Equal(t, -1, p.ExitCode())
	p.Stop()
	assert.Equal(t, 7, p.ExitCode())
}

func TestStopKillsAfterTheGrace(t *testing.T) {
	spec := shell(`trap '' TERM; echo ready; sleep 600`)
	spec.Grace = time.Millisecond
	p := start(t, spec)
	awaitReady(t, p)
	p.Stop()
	assert.Equal(t, -1, p.ExitCode())
}

func TestStartReportsAMissingProgram(t *testing.T) {
	_, err := process.Start(process.Spec{Path: filepath.Join(t.TempDir(), "absent")})
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestDescendantsDieWithAKilledParent(t *testing.T) {
	const pipeVariable = "FAIRLEAD_TEST_PIPE"
	if pipe := os.Getenv(pipeVariable); pipe != "" {
		spec := shell(`sleep 600 & echo; wait`)
		spec.LogFile = pipe
		child := start(t, spec)
		fmt.Println("ready")
		<-child.Done()
		return
	}

	// The pipe ends when the child and the grandchild, its writers, are gone.
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	parent := start(t, process.Spec{
		Path: os.Args[0],
		Args: []string{"-test.run=^" + t.Name() + "$"},
		Env:  append(os.Environ(), pipeVariable+"="+path),
	})
	pipe, err := os.Open(path)
	require.NoError(t, err)
	defer pipe.Close()
	_, err = pipe.Read(make([]byte, 1))
	require.NoError(t, err)
	awaitReady(t, parent)

	parent.Kill()

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, pipe)
	}()
	select {
	case <-ended:
	case <-time.After(patience):
		t.Fatal("a descendant is still running")
	}
}

func TestAMissingToolSaysHowToGetIt(t *testing.T) {
	_, err := process.Tool("absent")
	require.ErrorContains(t, err, "make tools")

	t.Chdir(t.TempDir())
	_, err = process.Root()
	require.ErrorContains(t, err, "inside a Fairlead checkout")
}

func TestFreePortRepeatsNoneAndPassesOverOneInUse(t *testing.T) {
	first, err := process.FreePort()
	require.NoError(t, err)
	// If this fails, something else has the port, which serves as well.
	if taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+1)); err == nil {
		defer taken.Close()
	}

	second, err := process.FreePort()
	require.NoError(t, err)
	assert.NotContains(t, []int{first, first + 1}, second)
}
