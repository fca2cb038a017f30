package apps

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// command runs a batch file, which is what npm installs, with the quoting that cmd.exe needs.
func command(program string, args []string) (*exec.Cmd, error) {
	if extension := strings.ToLower(filepath.Ext(program)); extension != ".cmd" && extension != ".bat" {
		return exec.Command(program, args...), nil
	}
	line, err := batchLine(program, args)
	if err != nil {
		return nil, err
	}
	system, err := windows.GetSystemDirectory()
	cmd := exec.Command(filepath.Join(system, "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: line}
	return cmd, err
}

// passOn has nothing to do: the console tells every process that is attached to it.
func passOn(os.Signal, *os.Process) {}
