// Package shim makes a Python environment start gaiad when GAIA runs `python -m gaia.daemon`.
// It adds one .pth file to the environment, and edits none of GAIA's.
package shim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

// State says which daemon an environment starts, and why.
type State string

// Only an Active shim starts gaiad. In every other state, GAIA's own daemon runs.
const (
	Active       State = "active"
	NotInstalled State = "not_installed"
	ProgramGone  State = "program_gone" // the gaiad that it names has been moved or deleted
	Unreadable   State = "unreadable"   // the file is another user's, or not a shim
)

// Status describes the shim of one environment.
type Status struct {
	Python  string `json:"python"`
	File    string `json:"file"`
	Program string `json:"program"` // the gaiad that it starts; empty unless it is installed
	State   State  `json:"state"`
	Package string `json:"-"` // the folder of GAIA's Python code; only Inspect knows it
}

func (e entry) status() Status {
	status := Status{Python: e.Python, File: e.File, State: Active}
	var err error
	status.Program, err = readProgram(e.File)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		status.State = NotInstalled
	case err != nil:
		status.State = Unreadable
	case !runnable(status.Program):
		status.State = ProgramGone
	}
	return status
}

func runnable(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// List returns the present state of every shim that the home has installed. It runs no Python.
func List(paths home.Paths) ([]Status, error) {
	entries, err := readRecord(paths)
	statuses := []Status{}
	for _, e := range entries {
		statuses = append(statuses, e.status())
	}
	return statuses, err
}

// Inspect returns the state of one environment, whoever installed its shim.
// Here and below, python is an interpreter or an environment's folder; if empty, GAIA's is looked for.
func Inspect(ctx context.Context, paths home.Paths, python string) (Status, error) {
	found, err := findPython(ctx, paths, python)
	if err != nil {
		return Status{}, err
	}
	status := found.status()
	status.Package = found.Package
	return status, nil
}

func (p python) status() Status {
	for _, file := range p.files() {
		if status := (entry{p.Executable, file}).status(); status.State != NotInstalled {
			return status
		}
	}
	return Status{Python: p.Executable, File: p.files()[0], State: NotInstalled}
}

// Install makes an environment start program. Run again, it replaces the shim.
func Install(ctx context.Context, paths home.Paths, python, program string) (Status, error) {
	found, err := findPython(ctx, paths, python)
	switch {
	case err != nil:
		return Status{}, err
	case !found.Supported:
		return Status{}, fault.Errorf("%s is older than Python 3.10, which GAIA needs too", found.Executable).Fix("name another with --python")
	case found.Package == "":
		return Status{}, fault.Errorf("%s has no gaia.daemon package", found.Executable).
			Fix("install GAIA there first, or name another with --python")
	case strings.Contains(filepath.ToSlash(program), "/go-build"):
		return Status{}, fault.Errorf("this gaiad was started by `go run` and will be deleted").
			Fix("run `go install ./cmd/gaiad` and use that one")
	}
	if _, err := readRecord(paths); err != nil && !errors.Is(err, statefile.ErrDamaged) {
		return Status{}, err
	}
	file, err := found.write(program)
	if err != nil {
		return Status{}, err
	}
	installed := entry{found.Executable, file}
	if err := updateRecord(paths, func(entries []entry) []entry { return append(without(entries, file), installed) }); err != nil {
		return Status{}, fmt.Errorf("%s is installed, but `gaiad uninstall` will not find it: %w", file, err)
	}
	return installed.status(), nil
}

// write puts the shim where it is already, else in the first site folder that takes it.
func (p python) write(program string) (file string, err error) {
	files := p.files()
	switch status := p.status(); status.State {
	case Unreadable:
		return "", fault.Errorf("%s is in the way, and is not a shim that you installed", status.File).Fix("delete it and try again")
	case Active, ProgramGone:
		files = []string{status.File}
	}
	for _, file = range files {
		err = os.MkdirAll(filepath.Dir(file), 0o755)
		if err == nil {
			err = safefile.Write(file, []byte(render(program)))
		}
		if err == nil {
			return file, nil
		}
	}
	return "", fault.Errorf("%w", err).Fix("run this as the user who owns that environment")
}

// Remove deletes the shim of one environment, and returns the files that it deleted.
func Remove(ctx context.Context, paths home.Paths, python string) (files []string, err error) {
	found, err := findPython(ctx, paths, python)
	if err != nil {
		return nil, err
	}
	return remove(paths, found.files(), false)
}

// RemoveAll deletes every shim that the home has installed, and returns the files that it deleted,
// or in a dry run would. A shim that cannot be deleted does not stop the others, and stays listed.
func RemoveAll(paths home.Paths, dryRun bool) (files []string, err error) {
	entries, err := readRecord(paths)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		files = append(files, e.File)
	}
	return remove(paths, files, dryRun)
}

func remove(paths home.Paths, files []string, dryRun bool) (removed []string, failures error) {
	var settled []string
	for _, file := range files {
		_, err := readProgram(file)
		if err == nil && !dryRun {
			err = safefile.Remove(file)
		}
		switch {
		case err == nil:
			removed = append(removed, file)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotOurs):
			failures = errors.Join(failures, fault.Errorf("cannot remove the shim: %w", err).Fix("delete it as the user who owns it"))
			continue
		}
		settled = append(settled, file)
	}
	listed, _ := readRecord(paths)
	if dryRun || !slices.ContainsFunc(listed, func(e entry) bool { return slices.Contains(settled, e.File) }) {
		return removed, failures
	}
	return removed, errors.Join(failures, updateRecord(paths, func(entries []entry) []entry { return without(entries, settled...) }))
}
