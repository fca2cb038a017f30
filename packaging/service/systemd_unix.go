//go:build unix

package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

const unitTemplate = `# Written by "gaiad service install", which replaces it. Keep changes in "systemctl --user edit %s".
[Unit]
Description=gaiad, the daemon of AMD GAIA
ConditionPathExists=%s
StartLimitIntervalSec=%.0f
StartLimitBurst=%d

[Service]
ExecStart=%s
%sStandardOutput=append:%s
Restart=on-failure
RestartSec=%.0f
TimeoutStopSec=%.0f
# Lemonade outlives a crash or a restart, and the daemon outlives a model that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
`

type systemd struct {
	definitionFile
	record record
	unit   string
}

func newSystemd(r record) systemd {
	user, _ := os.UserHomeDir()
	unit := r.Name + ".service"
	return systemd{definitionFile{"linux-systemd", r.Name, filepath.Join(user, ".config", "systemd", "user", unit)}, r, unit}
}

func (systemd) kind() string { return "systemd" }

func (s systemd) definition() string {
	var environment strings.Builder
	for _, name := range s.record.variables() {
		fmt.Fprintf(&environment, "Environment=%s\n", unitWord(name+"="+s.record.Environment[name]))
	}
	if unset := s.record.unsetVariables(); len(unset) > 0 {
		fmt.Fprintf(&environment, "UnsetEnvironment=%s\n", strings.Join(unset, " "))
	}
	return fmt.Sprintf(unitTemplate, s.name, unitText(s.record.path()), burstWindow.Seconds(), startBurst,
		execLine(s.record.command()), &environment, unitText(s.record.paths().Log()), restartDelay.Seconds(), stopLimit.Seconds())
}

// unitText escapes a value that systemd takes to the end of the line.
func unitText(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// unitWord quotes one word of a value that systemd splits.
func unitWord(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(unitText(word)) + `"`
}

// execLine is the value of ExecStart. systemd refuses some characters in the path of a program
// but not in an argument, so such a path is handed to a shell that replaces itself with it.
func execLine(command []string) string {
	program := unitWord(command[0])
	if strings.ContainsAny(command[0], `"'\$*?[`) {
		program = `/bin/sh -c 'exec "$$0" "$$@"' ` + strings.ReplaceAll(program, "$", "$$")
	}
	return program + " " + strings.Join(command[1:], " ")
}

func (s systemd) systemctl(ctx context.Context, verb string) error {
	_, err := control(ctx, stopLimit+askLimit, "systemctl", "--user", verb, s.unit)
	return err
}

func (s systemd) inspect(ctx context.Context) (job, error) {
	output, err := control(ctx, askLimit, "systemctl", "--user", "show", s.unit,
		"--property=ActiveState,MainPID,UnitFileState,FragmentPath")
	if err != nil {
		return job{}, fmt.Errorf("no systemd user manager answers (%w). Log in directly rather than through su or sudo; "+
			"or, without systemd, put `gaiad start` in your login profile or have your own supervisor run `gaiad serve`", err)
	}
	unit := properties(output)
	if from := unit["FragmentPath"]; from != "" && s.present() && home.Real(from) != home.Real(s.path) {
		return job{}, fault.Errorf("systemd takes %s from %s, which is not this home's", s.unit, from).Fix("remove that file")
	}
	atLogin := unit["UnitFileState"] == "enabled"
	switch unit["ActiveState"] {
	case "active":
		pid, _ := strconv.Atoi(unit["MainPID"])
		return runningAs(pid, atLogin), nil
	case "inactive":
		return job{state: Stopped, atLogin: atLogin}, nil
	case "failed":
		return job{state: Failed, atLogin: atLogin}, nil
	}
	return job{state: Restarting, atLogin: atLogin}, nil
}

func (s systemd) install(context.Context) error {
	if err := s.replace(s.definition()); err != nil {
		return fault.Errorf("%w", err).Fix("check that the folder is writable, and that HOME and XDG_CONFIG_HOME are those of your login")
	}
	return nil
}

func (s systemd) uninstall(ctx context.Context) error {
	if _, err := s.inspect(ctx); err == nil {
		_ = s.stop(ctx) // a unit that never loaded cannot be stopped, and must still go
		return s.remove()
	}
	enabled := filepath.Join(filepath.Dir(s.path), "default.target.wants", s.unit)
	return errors.Join(safefile.Remove(enabled), safefile.Remove(s.path))
}

func (s systemd) start(ctx context.Context) error {
	s.forgetFailures(ctx)
	return s.systemctl(ctx, "start")
}

func (s systemd) stop(ctx context.Context) error {
	defer s.forgetFailures(ctx)
	return s.systemctl(ctx, "stop")
}

// forgetFailures also resets the count of starts, in which those that the user asked for are included.
func (s systemd) forgetFailures(ctx context.Context) {
	_ = s.systemctl(ctx, "reset-failed") // refused for a unit that is not loaded, which has none
}

// Linger has systemd run the user's services from boot on, whether or not the user is logged in.
func Linger(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errLingerNeedsSystemd
	}
	if lingers(ctx) {
		return nil
	}
	uid := strconv.Itoa(os.Getuid())
	if _, err := control(ctx, askLimit, "loginctl", "--no-ask-password", "enable-linger", uid); err != nil {
		return fault.Errorf("cannot turn on lingering (%w)", err).
			Fix("have an administrator run `loginctl enable-linger %s`, or leave out --linger", uid)
	}
	return nil
}

func lingers(ctx context.Context) bool {
	output, _ := control(ctx, askLimit, "loginctl", "show-user", strconv.Itoa(os.Getuid()), "--property=Linger")
	return properties(output)["Linger"] == "yes"
}
