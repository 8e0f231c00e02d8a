// Package process runs child processes that never outlive their parent.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const defaultGrace = 5 * time.Second

// Spec describes a process to start.
type Spec struct {
	Path string
	Args []string
	// Env is the whole environment: nothing is inherited.
	Env []string
	// Dir is the working directory. Empty means ours.
	Dir string
	// LogFile has both output streams appended to it. Empty discards them.
	LogFile string
	// Grace is how long Stop waits before it kills. Zero means five seconds.
	Grace time.Duration
}

// Process is a child, in a process group of its own that ends with it.
type Process struct {
	spec Spec
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a process until it exits, is stopped, or this process dies.
func Start(spec Spec) (*Process, error) {
	if spec.Grace == 0 {
		spec.Grace = defaultGrace
	}
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...) // A nil Env would inherit ours.
	cmd.Dir = spec.Dir
	cmd.SysProcAttr = childAttributes()
	if spec.LogFile != "" {
		log, err := os.OpenFile(spec.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
	}

	p := &Process{spec: spec, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Path, err)
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the forking thread ends, and Go
	// may end any thread that we do not hold.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)

	if err := p.cmd.Start(); err != nil {
		started <- err
		return
	}
	killGroup, err := watchOver(p.Pid())
	if err != nil {
		_ = p.cmd.Process.Kill()
	} else {
		defer killGroup()
	}
	started <- err
	_ = p.cmd.Wait() // ExitCode reports the outcome.
}

// Stop sends SIGTERM, then SIGKILL after the grace, and waits for the exit.
func (p *Process) Stop() { p.StopWithin(p.spec.Grace) }

// StopWithin is Stop with another grace.
func (p *Process) StopWithin(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Fails only if it has exited.
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if it has exited.
	<-p.done
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode is -1 while the process runs, and if a signal ended it.
func (p *Process) ExitCode() int {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode()
	default:
		return -1
	}
}

// Pid is the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns the whole log file, including what earlier processes wrote to it.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.spec.LogFile)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(log)
}
