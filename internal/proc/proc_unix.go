//go:build unix

package proc

import (
	"os"
	"os/exec"
	"syscall"
)

// Terminate asks the process to end.
func (p Process) Terminate() error { return p.Signal(syscall.SIGTERM) }

// Kill ends the process at once.
func (p Process) Kill() error { return p.Signal(syscall.SIGKILL) }

// Signal sends signal to this very process, or returns ErrGone.
func (p Process) Signal(signal syscall.Signal) error {
	// On Linux the handle pins the process, so the pid cannot change hands after the check.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.Alive() {
		return ErrGone
	}
	return handle.Signal(signal)
}

// StartDetached starts cmd in a session of its own, so that it outlives us and our terminal.
func StartDetached(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// HideWindow keeps a console program from opening a window, which only Windows does.
func HideWindow(*exec.Cmd) {}
