package proc

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// open returns a handle, which keeps the pid from changing hands, and what it names.
func open(pid int, access uint32) (windows.Handle, Entry, error) {
	handle, err := windows.OpenProcess(access|windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE, false, uint32(pid))
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		return 0, Entry{}, ErrGone
	}
	if err != nil {
		return 0, Entry{}, err
	}
	entry, err := describe(pid, handle)
	if err != nil {
		closeHandle(handle)
	}
	return handle, entry, err
}

func describe(pid int, handle windows.Handle) (Entry, error) {
	if state, _ := windows.WaitForSingleObject(handle, 0); state == windows.WAIT_OBJECT_0 {
		return Entry{}, ErrGone
	}
	var created, exited, kernel, user windows.Filetime
	if err := windows.GetProcessTimes(handle, &created, &exited, &kernel, &user); err != nil {
		return Entry{}, err
	}
	var basic windows.PROCESS_BASIC_INFORMATION
	err := windows.NtQueryInformationProcess(handle, windows.ProcessBasicInformation,
		unsafe.Pointer(&basic), uint32(unsafe.Sizeof(basic)), nil)
	return Entry{
		Process: Process{PID: pid, StartID: strconv.FormatInt(created.Nanoseconds(), 10)},
		Started: time.Unix(0, created.Nanoseconds()),
		Parent:  int(basic.InheritedFromUniqueProcessId),
	}, err
}

func closeHandle(handle windows.Handle) { _ = windows.CloseHandle(handle) }

func find(pid int) (Entry, error) {
	handle, entry, err := open(pid, 0)
	if err == nil {
		closeHandle(handle)
	}
	return entry, err
}

// handle opens this very process, or returns ErrGone.
func (p Process) handle(access uint32) (windows.Handle, error) {
	handle, entry, err := open(p.PID, access)
	if err == nil && entry.Process != p {
		closeHandle(handle)
		return 0, ErrGone
	}
	return handle, err
}

// Args is the process's command line.
func (p Process) Args() ([]string, error) {
	line, err := p.inspect().Cmdline()
	if err != nil {
		return nil, err
	}
	return windows.DecomposeCommandLine(line)
}

// Exe is the program's path.
func (p Process) Exe() (string, error) { return p.inspect().Exe() }

func (p Process) environ() ([]string, error) { return p.inspect().Environ() }

// Terminate is Kill: Windows has no signal that asks a detached process to end.
func (p Process) Terminate() error { return p.Kill() }

// Kill ends the process at once.
func (p Process) Kill() error {
	handle, err := p.handle(windows.PROCESS_TERMINATE)
	if err != nil {
		return err
	}
	defer closeHandle(handle)
	return windows.TerminateProcess(handle, 1)
}

// waitNatively reports whether it saw the process end.
func (p Process) waitNatively(ctx context.Context) bool {
	handle, err := p.handle(0)
	if err != nil {
		return false
	}
	defer closeHandle(handle)
	cancelled, err := windows.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return false
	}
	defer closeHandle(cancelled)
	defer onCancel(ctx, func() { _ = windows.SetEvent(cancelled) })()
	first, err := windows.WaitForMultipleObjects([]windows.Handle{handle, cancelled}, false, windows.INFINITE)
	return err == nil && first == windows.WAIT_OBJECT_0
}

// StartDetached starts cmd with a hidden console and, if our job allows it, outside that job, so that it outlives us.
// cmd must have no context and no pipes of its own, because it may have to be made again.
func StartDetached(cmd *exec.Cmd) error {
	const detached = windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached | windows.CREATE_BREAKAWAY_FROM_JOB}
	if err := cmd.Start(); !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return err
	}
	*cmd = exec.Cmd{ // a Cmd starts only once
		Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir,
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, WaitDelay: cmd.WaitDelay,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: detached},
	}
	return cmd.Start()
}

// Adopt starts cmd with a hidden console as a child of p, and so in p's job rather than ours.
func (p Process) Adopt(cmd *exec.Cmd) error {
	parent, err := p.handle(windows.PROCESS_CREATE_PROCESS | windows.PROCESS_DUP_HANDLE)
	if err != nil {
		return err
	}
	defer closeHandle(parent)
	HideWindow(cmd)
	cmd.SysProcAttr.ParentProcess = syscall.Handle(parent)
	return cmd.Start()
}

// HideWindow keeps a console program from opening a window.
func HideWindow(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
}

// CloseInheritedOnExec has nothing to do, since Go hands a child only the handles that it is told to.
func CloseInheritedOnExec() {}
