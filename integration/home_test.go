package integration

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/testkit"
)

// markerVariable is inherited by everything that a scratch home starts, which is how leftovers are found.
const markerVariable = "GAIAD_TEST_HOME"

// scratch is a user with an empty home folder. When the test ends it runs `gaiad stop`,
// and fails the test if a process is left or the race detector has spoken.
type scratch struct {
	t       testing.TB
	dir     string // holds the user's home and the temp folder
	program string
	env     []string
	paths   home.Paths
}

func newScratch(t testing.TB) *scratch {
	t.Helper()
	return newScratchOf(t, gaiadProgram(t))
}

func newScratchOf(t testing.TB, program string) *scratch {
	t.Helper()
	s := &scratch{t: t, dir: home.Real(t.TempDir()), program: program}
	user, temp := filepath.Join(s.dir, "Zoë's home"), filepath.Join(s.dir, "tmp")
	testkit.Check(t, errors.Join(os.Mkdir(user, 0o700), os.Mkdir(temp, 0o700)))
	for _, name := range []string{"PATH", "PATHEXT", "SystemRoot", "ComSpec"} {
		if value, set := os.LookupEnv(name); set {
			s.env = append(s.env, name+"="+value)
		}
	}
	s.setenv("HOME="+user, "USERPROFILE="+user, "TMPDIR="+temp, "TMP="+temp, "TEMP="+temp,
		markerVariable+"="+s.dir,
		"PYTHON_KEYRING_BACKEND=null",                  // never the real credential store
		"GAIA_HUB_URL=http://127.0.0.1:1",              // nor the real hub,
		"GAIA_LEMONADE_RELEASE_URL=http://127.0.0.1:1", // Lemonade's releases,
		"GAIA_SYSTEM_LEMONADE_URL=http://127.0.0.1:1",  // or the machine's Lemonade
		"GORACE=atexit_sleep_ms=0 log_path='"+filepath.Join(s.dir, "race")+"'")
	t.Cleanup(s.cleanUp)
	return s
}

// setenv sets NAME=value pairs for the commands that follow.
func (s *scratch) setenv(pairs ...string) {
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		s.env = append(secret.Without(s.env, name), pair)
	}
	var err error
	s.paths, err = home.ResolveFrom(s.getenv)
	testkit.Check(s.t, err)
}

func (s *scratch) getenv(name string) string {
	for _, pair := range s.env {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// command prepares gaiad with the home's environment.
func (s *scratch) command(args ...string) *exec.Cmd { return s.commandOf(s.program, args...) }

func (s *scratch) commandOf(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = slices.Clone(s.env), s.dir
	return cmd
}

// result is how a command ended.
type result struct {
	stdout, stderr string
	code           int
}

// run runs gaiad to its end.
func (s *scratch) run(args ...string) result {
	s.t.Helper()
	return s.begin(s.command(args...)).wait()
}

// runWithInput is run with text on stdin.
func (s *scratch) runWithInput(input string, args ...string) result {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Stdin = strings.NewReader(input)
	return s.begin(cmd).wait()
}

// must runs gaiad, requires exit 0 and returns stdout.
func (s *scratch) must(args ...string) string {
	s.t.Helper()
	got := s.run(args...)
	if got.code != 0 {
		s.t.Fatalf("gaiad %s: exit %d\n%s%s", strings.Join(args, " "), got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

// fails runs gaiad and requires an exit code, and an error on stderr that has every part.
func (s *scratch) fails(code int, args []string, parts ...string) result {
	s.t.Helper()
	got := s.run(args...)
	if got.code != code {
		s.t.Errorf("gaiad %s: exit %d, want %d\n%s%s", strings.Join(args, " "), got.code, code, got.stdout, got.stderr)
	}
	testkit.Contains(s.t, got.stderr, parts...)
	return got
}

// running is a command in the background, whose output can be read while it runs.
type running struct {
	t              testing.TB
	process        proc.Process
	stdout, stderr testkit.Buffer
	done           chan struct{}
	code           int
}

// begin starts a command. One that is still running when the test ends is killed.
func (s *scratch) begin(cmd *exec.Cmd) *running {
	s.t.Helper()
	r := &running{t: s.t, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	testkit.Check(s.t, cmd.Start())
	entry, _ := proc.Find(cmd.Process.Pid)
	r.process = entry.Process
	go func() {
		_ = cmd.Wait()
		r.code = cmd.ProcessState.ExitCode()
		close(r.done)
	}()
	s.t.Cleanup(func() { _ = proc.Stop(0, r.process) })
	return r
}

// wait also waits for the command's pipes to close, so it catches a daemon that inherits them.
func (r *running) wait() result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	select {
	case <-r.done:
	case <-ctx.Done():
		_ = proc.Stop(0, r.process)
		r.t.Fatalf("the command did not end\n%s%s", &r.stdout, &r.stderr)
	}
	return result{r.stdout.String(), r.stderr.String(), r.code}
}

// start starts the daemon and returns its record.
func (s *scratch) start() instance.Record {
	s.t.Helper()
	s.must("start")
	return s.record()
}

func (s *scratch) record() instance.Record {
	s.t.Helper()
	record, err := instance.Read(s.paths)
	testkit.Check(s.t, err)
	return record
}

// log is the daemon's log.
func (s *scratch) log() string { return logfile.Tail(s.paths.Log(), logfile.MaxSize) }

// process returns a live process by pid.
func (s *scratch) process(pid int) proc.Process {
	s.t.Helper()
	entry, err := proc.Find(pid)
	testkit.Check(s.t, err)
	return entry.Process
}

// kill ends a process with no warning, and waits until it has gone.
func (s *scratch) kill(pid int) {
	s.t.Helper()
	testkit.Check(s.t, proc.Stop(0, s.process(pid)))
}

// processes lists what this home has started, however far removed, with each command line.
// It leaves out the conhost.exe that Windows itself runs for each console.
func (s *scratch) processes() map[proc.Process]string {
	table, err := proc.Scan()
	testkit.Check(s.t, err)
	found := map[proc.Process]string{}
	for _, entry := range table {
		if getenv, err := entry.Getenv(); err == nil && getenv(markerVariable) == s.dir {
			if args, _ := entry.Args(); len(args) > 0 && filepath.Base(args[0]) != "conhost.exe" {
				found[entry.Process] = strings.Join(args, " ")
			}
		}
	}
	return found
}

// install copies a program to path, making its folders.
func (s *scratch) install(program, path string) {
	s.t.Helper()
	testkit.Check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	// A fork by another test would hold the copy open for writing, and so unrunnable, for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	from, err := os.Open(program)
	testkit.Check(s.t, err)
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	testkit.Check(s.t, err)
	_, err = io.Copy(to, from)
	testkit.Check(s.t, errors.Join(err, to.Close()))
}

func (s *scratch) cleanUp() {
	if stop := s.run("stop"); stop.code != 0 {
		s.t.Errorf("gaiad stop: exit %d\n%s", stop.code, stop.stderr)
	}
	for process, command := range s.processes() {
		if !process.EndsWithin(testkit.Patience / 10) {
			s.t.Errorf("left running: pid %d, %s", process.PID, command)
			_ = proc.Stop(0, process)
		}
	}
	reports, _ := filepath.Glob(filepath.Join(s.dir, "race.*"))
	for _, report := range reports {
		s.t.Error(testkit.ReadFile(s.t, report))
	}
	if s.t.Failed() {
		s.t.Logf("daemon.log:\n%s", logfile.Tail(s.paths.Log(), 6000))
	}
}
