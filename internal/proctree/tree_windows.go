package proctree

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"

	"gaiad/internal/proc"
)

var ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// KeepIfAsked does nothing: a job object needs no keeper.
func KeepIfAsked() {}

// start runs the command in a job, which Windows ends when our handle to it closes.
// Only a child that asks to break away, as Lemonade and a daemon do, can leave it.
func (t *Tree) start(command Command) (end func() error, err error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	job := job(handle)
	leader := command.cmd(command.Args...)
	proc.HideWindow(leader)
	// Suspended, so that it cannot start a child before it is in the job.
	leader.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP
	err = job.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK)
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(handle))
	}
	t.Leader = proc.Identify(leader.Process.Pid)
	err = job.admit(leader.Process.Pid)
	go func() {
		defer close(t.exited)
		_ = leader.Wait()
		t.exitReason = leader.ProcessState.String()
	}()
	if err != nil {
		return nil, errors.Join(err, proc.Stop(0, t.Leader), job.end())
	}
	return func() error {
		err := job.end()
		if err == nil && !t.Leader.Alive() {
			<-t.exited // its output has been copied
		}
		return err
	}, nil
}

type job windows.Handle

func (j job) limit(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(windows.Handle(j), windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

// admit puts a suspended process in the job and lets it run.
func (j job) admit(pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(windows.Handle(j), process); err != nil {
		return err
	}
	if status, _, _ := ntResumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (j job) holds(entry proc.Entry) bool {
	var list struct {
		assigned, listed uint32
		pids             [1024]uintptr
	}
	_ = windows.QueryInformationJobObject(windows.Handle(j), windows.JobObjectBasicProcessIdList,
		uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil) // a longer list is cut, and closing ends the rest
	return slices.Contains(list.pids[:min(int(list.listed), len(list.pids))], uintptr(entry.PID))
}

// end ends the members one by one, so that a daemon or Lemonade that did not break away is still not killed.
func (j job) end() error {
	err := new(lineage).killAll(0, j.holds)
	table, _ := proc.Scan()
	if _, exempt := partition(table, j.holds); len(exempt) > 0 {
		err = errors.Join(err, j.limit(windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK))
	}
	return errors.Join(err, windows.CloseHandle(windows.Handle(j)))
}
