package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
)

const (
	runKey      = `Software\Microsoft\Windows\CurrentVersion\Run`
	approvedKey = `Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run` // the switches under Startup apps
	maxRunLine  = 260
)

// runEntry is a value under the user's Run key. kardianos/service only knows Windows' own services,
// which need an administrator and run outside the user's session.
type runEntry struct{ record record }

func newManager(r record) manager { return runEntry{r} }

func (runEntry) kind() string { return "windows-run" }

func (e runEntry) location() string { return `HKCU\` + runKey + `\` + e.record.Name }

func (e runEntry) file(name string) string { return e.record.paths().InHost(name) }

func (e runEntry) line() string { return `"` + e.file(parentName) + `" service run` }

// definition has the form of a .reg file, with what the parent will do as comments.
func (e runEntry) definition() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Windows Registry Editor Version 5.00\n\n[HKEY_CURRENT_USER\\%s]\n\"%s\"=\"%s\"\n\n; It runs %s with\n",
		runKey, e.record.Name, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(e.line()), windows.ComposeCommandLine(e.record.command()))
	for _, name := range e.record.variables() {
		fmt.Fprintf(&text, "; %s=%s\n", name, e.record.Environment[name])
	}
	return text.String()
}

func (e runEntry) present() bool { return e.value(runKey) != nil }

// value is the service's value under a key, or nil.
func (e runEntry) value(path string) []byte {
	key, err := registry.OpenKey(registry.CURRENT_USER, path, registry.QUERY_VALUE)
	if err != nil {
		return nil
	}
	defer key.Close()
	data := make([]byte, 4096)
	size, _, err := key.GetValue(e.record.Name, data)
	if err != nil {
		return nil
	}
	return data[:size]
}

func (e runEntry) deleteValue(path string) error {
	key, err := registry.OpenKey(registry.CURRENT_USER, path, registry.SET_VALUE)
	if err == nil {
		defer key.Close()
		err = key.DeleteValue(e.record.Name)
	}
	if err != nil && !errors.Is(err, registry.ErrNotExist) {
		return fmt.Errorf(`cannot delete HKCU\%s\%s: %w`, path, e.record.Name, err)
	}
	return nil
}

func (e runEntry) install(context.Context) error {
	if length := len(utf16.Encode([]rune(e.line()))); length > maxRunLine {
		return fault.Errorf("the login command would have %d characters, and Windows allows %d", length, maxRunLine).
			Fix("set GAIA_HOME to a shorter path")
	}
	if err := e.copyParent(); err != nil {
		return err
	}
	key, _, err := registry.CreateKey(registry.CURRENT_USER, runKey, registry.SET_VALUE)
	if err == nil {
		defer key.Close()
		err = key.SetStringValue(e.record.Name, e.line())
	}
	if err != nil {
		return fault.Errorf("cannot write %s: %w", e.location(), err).Fix("put a shortcut to `gaiad start` in your Startup folder instead")
	}
	return e.deleteValue(approvedKey)
}

// copyParent makes the parent from this program. As a copy, it never keeps gaiad.exe from being replaced.
func (e runEntry) copyParent() error {
	program, err := os.ReadFile(e.record.Program)
	if err == nil {
		program, err = windowless(program)
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s: %w", e.record.Program, err)
	}
	if old, err := os.ReadFile(e.file(parentName)); err == nil {
		if bytes.Equal(old, program) {
			return nil
		}
		// Windows lets a running program be renamed, but not replaced.
		if err := safefile.Rename(e.file(parentName), e.file(oldParentName)); err != nil {
			return fault.Errorf("%w", err).Fix("run `gaiad stop`, then try again")
		}
	}
	return safefile.Write(e.file(parentName), program)
}

func (e runEntry) uninstall(ctx context.Context) error {
	return errors.Join(e.stop(ctx), e.deleteValue(runKey), e.deleteValue(approvedKey))
}

func (e runEntry) note() (note parentNote) {
	note, _ = parentNoteFile.Load(home.Paths{Host: filepath.Dir(e.file(parentNoteName))}) // without one, no parent has run
	return note
}

func (e runEntry) inspect(context.Context) (job, error) {
	approval := e.value(approvedKey)
	now := job{state: Stopped, atLogin: e.present() && (len(approval) == 0 || approval[0]&1 == 0)}
	switch note := e.note(); {
	case note.GaveUp:
		now.state = Failed
	case !note.Parent.Alive():
	case note.Daemon.Alive():
		now.state, now.daemon = Running, note.Daemon
	default:
		now.state = Restarting
	}
	return now, nil
}

// start runs the parent as a login would: with the account's environment, not this shell's.
func (e runEntry) start(ctx context.Context) error {
	if err := e.stop(ctx); err != nil {
		return err
	}
	_ = os.Remove(e.file(oldParentName)) // it has ended by now
	var account windows.Token
	err := windows.OpenProcessToken(windows.CurrentProcess(), windows.TOKEN_QUERY|windows.TOKEN_DUPLICATE|windows.TOKEN_IMPERSONATE, &account)
	if err != nil {
		return err
	}
	defer account.Close()
	cmd := exec.Command(e.file(parentName), "service", "run") //nolint:noctx // it must outlive the caller
	cmd.Env, err = account.Environ(false)
	if err != nil {
		return fmt.Errorf("cannot read your account's environment: %w", err)
	}
	cmd.Dir, _ = account.GetUserProfileDirectory() // so that it keeps no folder of the user's from being deleted
	if err := proc.StartDetached(cmd); err != nil {
		return fault.Errorf("%w", err).Fix("run `gaiad service install` again")
	}
	defer func() { _ = cmd.Process.Release() }()
	parent, _ := proc.Find(cmd.Process.Pid)
	_, err = await(ctx, e, func(now job) bool { return now.state != Stopped || !parent.Alive() })
	return err
}

func (e runEntry) stop(context.Context) error {
	if err := proc.Stop(0, e.note().Parent); err != nil {
		return err
	}
	return errors.Join(proc.Stop(0, e.note().Daemon), safefile.Remove(e.file(parentNoteName)))
}

// Linger has systemd run the user's services from boot on, which Windows has no way to do.
func Linger(context.Context) error { return errLingerNeedsSystemd }

func lingers(context.Context) bool { return false }
