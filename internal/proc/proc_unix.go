//go:build unix

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"sync"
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
	now, err := Find(p.PID)
	if cannotTell(err) {
		return err
	}
	if now.Process != p || err != nil {
		return ErrGone
	}
	return handle.Signal(signal)
}

// StartDetached starts cmd in a session of its own, so that it outlives us and our terminal.
func StartDetached(cmd *exec.Cmd) error {
	CloseInheritedOnExec()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// CloseInheritedOnExec keeps our children from the files that our own parent left open for us.
// Those that Go opens are marked so already.
var CloseInheritedOnExec = sync.OnceFunc(func() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
})

// HideWindow keeps a console program from opening a window, which only Windows does.
func HideWindow(*exec.Cmd) {}
