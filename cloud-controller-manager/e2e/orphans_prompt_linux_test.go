package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

// deleteOrphansAsAPerson calls answer once the question is on the screen.
func (w *world) deleteOrphansAsAPerson(answer func() string) commandRun {
	w.t.Helper()
	keyboard, terminal := openTerminal(w.t)
	var stdout strings.Builder
	cmd := w.command("orphans", anyAge, "--delete")
	cmd.Stdin, cmd.Stdout = terminal, &stdout
	pipe, err := cmd.StderrPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, cmd.Start())
	screen := bufio.NewReader(pipe)
	question, err := screen.ReadString('?')
	require.NoError(w.t, err, question)
	_, err = keyboard.WriteString(answer())
	require.NoError(w.t, err)
	rest, err := io.ReadAll(screen)
	require.NoError(w.t, err)
	_ = cmd.Wait() // The exit status tells.
	return commandRun{stdout.String(), question + string(rest), cmd.ProcessState.ExitCode()}
}

func TestDeletingOrphansAsksFirstAndChecksAgain(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		w.start()
		services := w.serveMany("web", 2)
		rescued := w.idOf(services[0])
		w.abandon(services...)

		const endOfInput = "\x04"
		assert.Empty(t, w.callsDuring(func() {
			for _, answer := range []string{"\n", "no\n", endOfInput} {
				run := w.deleteOrphansAsAPerson(func() string { return answer })
				assert.Equal(t, 2, run.code)
				assert.Regexp(t, `(?s)default/web-0.*default/web-1.*Delete 2 orphans of cluster "blue"\?.*nothing was deleted`, run.stderr)
			}
		}).Writes())

		run := w.deleteOrphansAsAPerson(func() string {
			w.create("rescuer", annotated(w.words.IDAnnotation, rescued))
			return "yes\n"
		})
		assert.Equal(t, 2, run.code)
		assert.Contains(t, run.stdout, "default/web-0: it is claimed")
		assert.Contains(t, run.stdout, "Deleted 1 orphan; 1 failed")
		assert.Equal(t, []string{rescued}, w.loadBalancerIDs())
	})
}
