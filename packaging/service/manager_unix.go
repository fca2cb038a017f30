//go:build unix

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	kardianos "github.com/kardianos/service"

	"gaiad/internal/fault"
	"gaiad/internal/safefile"
)

// askLimit bounds a question to the service manager.
const askLimit = 10 * time.Second

func newManager(r record) manager {
	if runtime.GOOS == "darwin" {
		return newLaunchd(r)
	}
	return newSystemd(r)
}

// definitionFile is a definition that kardianos/service installs and removes.
type definitionFile struct {
	platform string // the library's name for the manager
	name     string
	path     string // where the library keeps it
}

func (f definitionFile) location() string { return f.path }

func (f definitionFile) present() bool { return safefile.Exists(f.path) }

// library hands over the finished text as a value, since a path might look like the library's template syntax.
func (f definitionFile) library(text string) (kardianos.Service, error) {
	const verbatim = "{{range Arguments}}{{.}}{{end}}"
	config := &kardianos.Config{
		Name: f.name, Arguments: []string{text},
		Option: kardianos.KeyValue{"UserService": true, "SystemdScript": verbatim, "LaunchdConfig": verbatim},
	}
	// The library's own choice goes by process 1, and what counts is whether a user manager answers.
	for _, system := range kardianos.AvailableSystems() {
		if system.String() == f.platform {
			return system.New(nil, config)
		}
	}
	return nil, fault.Errorf("gaiad has no login service for %s", runtime.GOOS).Fix("have your login run `gaiad start`")
}

// replace installs text. The library refuses an existing file and leaves its own behind when
// it fails, so the old one is taken away first and put back if need be.
func (f definitionFile) replace(text string) error {
	library, err := f.library(text)
	if err != nil {
		return err
	}
	old, unread := os.ReadFile(f.path)
	if err := safefile.Remove(f.path); err != nil {
		return err
	}
	err = library.Install()
	if err == nil {
		return nil
	}
	if unread != nil {
		_ = safefile.Remove(f.path) // it may never have been written
		return fmt.Errorf("cannot install %s: %w", f.path, err)
	}
	return errors.Join(fmt.Errorf("cannot replace %s: %w", f.path, err), safefile.Write(f.path, old))
}

// remove deletes the definition, with the manager's help if that can be had.
func (f definitionFile) remove() error {
	if library, err := f.library(""); err == nil && library.Uninstall() == nil {
		return nil
	}
	return safefile.Remove(f.path)
}

// control runs a manager's tool. Unlike the library, it keeps the tool's own words for a failure.
func control(ctx context.Context, limit time.Duration, tool string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, tool, args...)
	var complaint strings.Builder
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	output, err := cmd.Output()
	switch {
	case err == nil:
		return string(output), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%s is not on PATH", tool)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("%s did not answer within %s", tool, limit)
	}
	return "", fmt.Errorf("%s: %s", tool, cmp.Or(strings.Join(strings.Fields(complaint.String()), " "), err.Error()))
}

// properties reads the lines of a tool's output that have the form name=value. The first of a name counts.
func properties(output string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(output) {
		name, value, isProperty := strings.Cut(line, "=")
		if _, seen := found[strings.TrimSpace(name)]; isProperty && !seen {
			found[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return found
}
