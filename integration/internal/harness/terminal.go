package harness

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"gaiad/internal/testkit"
)

// Terminal is gaiad on a pseudo-terminal, for a dialogue of many steps.
type Terminal struct {
	s        *Scratch
	cmd      *exec.Cmd
	keyboard *os.File
	screen   testkit.Buffer
	read     int // of the screen
}

func (s *Scratch) OpenTerminal(args ...string) *Terminal {
	s.T.Helper()
	NeedTerminal(s.T)
	t := &Terminal{s: s, cmd: s.Command(args...)}
	var err error
	t.keyboard, err = pty.StartWithSize(t.cmd, &pty.Winsize{Rows: 50, Cols: 200})
	testkit.Check(s.T, err)
	go func() { _, _ = io.Copy(&t.screen, t.keyboard) }()
	s.T.Cleanup(func() {
		_ = t.cmd.Process.Kill()
		_ = t.cmd.Wait()
		_ = t.keyboard.Close()
		if s.T.Failed() {
			s.T.Logf("the terminal:\n%q", t.screen.String())
		}
	})
	return t
}

// Type sends keys.
func (t *Terminal) Type(keys string) *Terminal {
	t.s.T.Helper()
	_, err := t.keyboard.WriteString(keys)
	testkit.Check(t.s.T, err)
	return t
}

// Until waits for text, and returns what has appeared since the last call, up to it.
func (t *Terminal) Until(text string) (before string) {
	t.s.T.Helper()
	testkit.Eventually(t.s.T, "the terminal shows "+text, func() (found bool) {
		before, _, found = strings.Cut(t.screen.String()[t.read:], text)
		return found
	})
	t.read += len(before) + len(text)
	return before
}

// ExitCode waits for the command to end.
func (t *Terminal) ExitCode() int {
	_ = t.cmd.Wait()
	return t.cmd.ProcessState.ExitCode()
}

// NeedTerminal skips a test where there is no pseudo-terminal. A subtest that shares its parent's home must call it itself.
func NeedTerminal(t testing.TB) {
	t.Helper()
	OnlyOn(t, "it needs a pseudo-terminal", "linux", "darwin")
}
