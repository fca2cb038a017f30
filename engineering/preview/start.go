package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gaiad/engineering/private"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

// Worktree is where a candidate runs.
type Worktree interface {
	Path() string
	Head(context.Context) (commit string, dirty bool, err error)
}

// Host is what a preview needs from the command line and the daemon.
type Host struct {
	Supervisor  []string // a command that calls Supervise
	StartDaemon func(context.Context) (Daemon, error)
}

// Start runs the command, and returns once it is running.
func (f Folder) Start(ctx context.Context, worktree Worktree, command []string, host Host) (none Status, err error) {
	r, err := f.settled()
	if err != nil {
		return none, err
	}
	if r.unfinished() != nil {
		return none, fault.Errorf("this job's preview is running").
			Fix("end it first with `gaiad engineering --developer-mode preview stop %s`", filepath.Base(f.Dir))
	}
	run := Run{Revision: 1, Command: describe(command), Verification: "observed"}
	if len(r.Runs) > 0 {
		run.Revision = r.Runs[len(r.Runs)-1].Revision + 1
	}
	if _, _, err := worktree.Head(ctx); err != nil { // before anything is started
		return none, err
	}
	program, err := findProgram(worktree.Path(), command[0])
	if err != nil {
		return none, err
	}
	if err := r.end(); err != nil {
		return none, err
	}

	daemon, err := host.StartDaemon(ctx)
	if err != nil {
		return none, err
	}
	daemonProcess, err := proc.Find(daemon.PID)
	if err != nil {
		return none, fault.Errorf("cannot find the daemon: %w", err).Fix("run `gaiad status`")
	}
	supervisor, err := spawn(host.Supervisor)
	if err != nil {
		return none, err
	}
	defer supervisor.orders.Close() // one that has had no order exits
	access, err := daemon.requestAccess(ctx, AccessRequest{fmt.Sprintf("%.8s", filepath.Base(f.Dir)), supervisor.PID})
	if err != nil {
		return none, err
	}
	run.Commit, run.Dirty, err = worktree.Head(ctx)
	if err != nil {
		return none, err
	}
	if err := errors.Join(private.MakeDirs(filepath.Dir(f.Dir), f.Dir, f.home()), safefile.Remove(f.log())); err != nil {
		return none, err
	}
	run.StartedAt = clock.Seconds(time.Now())
	r = record{Supervisor: supervisor.Process, Mark: secret.Random(12), Runs: append(r.Runs, run)}
	if err := f.save(r); err != nil {
		return none, err
	}
	err = supervisor.send(order{
		Folder: f, Dir: worktree.Path(), Args: append([]string{program}, command[1:]...),
		Env: environment(os.Environ(), f.home(), r.Mark, access), Mark: r.Mark, Daemon: daemonProcess.Process,
	})
	if err != nil {
		return none, err
	}
	return f.Status()
}

func describe(command []string) string {
	return new(secret.Masker).Redact(strings.Join(command, " "))
}

// findProgram takes a relative path from the worktree, as a shell that stood there would.
func findProgram(dir, name string) (string, error) {
	if filepath.Base(name) != name && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return "", fault.Errorf("cannot run the preview: %w", err).Fix("name a program on PATH, or give its path from the worktree")
	}
	return program, nil
}

// supervisor is the starter's end of a supervisor that waits for its order.
type supervisor struct {
	proc.Process
	orders io.WriteCloser
	answer io.Reader
}

func spawn(command []string) (s supervisor, err error) {
	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // it outlives us
	cmd.Env, cmd.Dir = secret.ForeignEnv(), os.TempDir()
	s.orders, err = cmd.StdinPipe()
	if err != nil {
		return s, err
	}
	s.answer, err = cmd.StdoutPipe()
	if err != nil {
		return s, err
	}
	if err := proc.StartDetached(cmd); err != nil {
		return s, fmt.Errorf("cannot start the preview's supervisor: %w", err)
	}
	entry, err := proc.Find(cmd.Process.Pid)
	s.Process = entry.Process
	return s, err
}

// send passes the order on a pipe, as it holds the credential.
func (s supervisor) send(o order) error {
	var failure string
	err := json.NewEncoder(s.orders).Encode(o)
	if err == nil {
		err = json.NewDecoder(s.answer).Decode(&failure)
	}
	if err != nil {
		return fmt.Errorf("the preview's supervisor did not answer: %w", err)
	}
	if failure != "" {
		return errors.New(failure)
	}
	return nil
}
