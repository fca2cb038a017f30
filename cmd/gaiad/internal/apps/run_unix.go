//go:build unix

package apps

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func command(program string, args []string) (*exec.Cmd, error) {
	return exec.Command(program, args...), nil //nolint:noctx // the app decides when it ends
}

// passOn does not repeat a key's signal, which the terminal sends to the program too. Most apps quit at a second Ctrl+C.
func passOn(received os.Signal, to *os.Process) {
	if fromKey := received == os.Interrupt || received == syscall.SIGQUIT; !fromKey || !inForeground() {
		_ = to.Signal(received) // it may just have ended
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
