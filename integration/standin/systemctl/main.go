// Command systemctl stands in for a systemd user manager. It runs the units in the scratch home's
// ~/.config/systemd/user, and keeps its state in ~/.standin-systemd.
// It restarts no crash: `make test-systemd` shows that on the real one.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

var (
	units = filepath.Join(os.Getenv("HOME"), ".config", "systemd", "user")
	state = filepath.Join(os.Getenv("HOME"), ".standin-systemd")
)

func main() {
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "--") })
	if err := run(args[0], args[len(args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(verb, unit string) error {
	if refused := os.Getenv("STANDIN_SYSTEMCTL_REFUSES"); refused == verb || refused == "everything" {
		return errors.New("Failed to connect to bus: No medium found")
	}
	file, link := filepath.Join(units, unit), filepath.Join(units, "default.target.wants", unit)
	if err := os.MkdirAll(state, 0o700); err != nil {
		return err
	}
	var daemon proc.Process
	_ = textfile.ReadJSON(filepath.Join(state, unit), &daemon) // there is none before the first start
	switch verb {
	case "show":
		if _, err := os.Stat(link); err == nil {
			fmt.Printf("UnitFileState=enabled\nFragmentPath=%s\n", file)
		}
		if daemon.Alive() {
			fmt.Printf("ActiveState=active\nMainPID=%d\n", daemon.PID)
		} else {
			fmt.Print("ActiveState=inactive\nMainPID=0\n")
		}
	case "enable":
		return errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), safefile.Remove(link), os.Symlink(file, link))
	case "disable":
		return safefile.Remove(link)
	case "start":
		return start(unit)
	case "stop":
		return proc.Stop(time.Minute, daemon)
	}
	return nil
}

// start gives the daemon the unit's environment, and of its own only what the test harness needs.
func start(unit string) error {
	text, err := os.ReadFile(filepath.Join(units, unit))
	if err != nil {
		return err
	}
	var command []string
	var logPath string
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "GAIAD_TEST_") && !strings.HasPrefix(entry, "GORACE=")
	})
	for line := range strings.SplitSeq(strings.ReplaceAll(string(text), "%%", "%"), "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "ExecStart":
			command = words(strings.ReplaceAll(value, "$$", "$"))
		case "Environment":
			environment = append(environment, words(value)...)
		case "StandardOutput":
			logPath = strings.TrimPrefix(value, "append:")
		}
	}
	log, err := logfile.Append(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment, log, log
	if err := proc.StartDetached(cmd); err != nil {
		return err
	}
	daemon, _ := proc.Find(cmd.Process.Pid)
	return safefile.WriteJSON(filepath.Join(state, unit), daemon.Process)
}

func words(value string) (found []string) {
	for _, word := range regexp.MustCompile(`"((?:\\.|[^"\\])*)"|'([^']*)'|(\S+)`).FindAllStringSubmatch(value, -1) {
		found = append(found, strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(strings.Join(word[1:], "")))
	}
	return found
}
