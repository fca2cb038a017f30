package harness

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

// Scratch is a user with an empty home folder. When the test ends it runs `gaiad stop`,
// and fails the test if a process is left or the race detector has spoken.
type Scratch struct {
	T       testing.TB
	Dir     string // holds the user's home and the temp folder
	Program string
	env     []string
	Paths   home.Paths
}

func NewScratch(t testing.TB) *Scratch {
	t.Helper()
	return NewScratchOf(t, GaiadProgram(t))
}

func NewScratchOf(t testing.TB, program string) *Scratch {
	t.Helper()
	s := &Scratch{T: t, Dir: home.Real(t.TempDir()), Program: program}
	user, temp := filepath.Join(s.Dir, "Zoë's home"), filepath.Join(s.Dir, "tmp")
	testkit.Check(t, errors.Join(os.Mkdir(user, 0o700), os.Mkdir(temp, 0o700)))
	for _, name := range []string{"PATH", "PATHEXT", "SystemRoot", "ComSpec"} {
		if value, set := os.LookupEnv(name); set {
			s.env = append(s.env, name+"="+value)
		}
	}
	s.Setenv("HOME="+user, "USERPROFILE="+user, "TMPDIR="+temp, "TMP="+temp, "TEMP="+temp,
		markerVariable+"="+s.Dir,
		"PYTHON_KEYRING_BACKEND=null",                       // never the real credential store
		"GAIA_HUB_URL=http://127.0.0.1:1",                   // nor the real hub,
		"GAIA_LEMONADE_RELEASE_URL=http://127.0.0.1:1",      // Lemonade's releases,
		"GAIA_SYSTEM_LEMONADE_URL=http://127.0.0.1:1",       // or the machine's Lemonade
		"GAIAD_POWER_SUPPLY="+filepath.Join(s.Dir, "power"), // or its battery
		"GORACE=atexit_sleep_ms=0 log_path='"+filepath.Join(s.Dir, "race")+"'")
	t.Cleanup(s.cleanUp)
	return s
}

// Setenv sets NAME=value pairs for the commands that follow.
func (s *Scratch) Setenv(pairs ...string) {
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		s.env = append(secret.Without(s.env, name), pair)
	}
	var err error
	s.Paths, err = home.ResolveFrom(s.Getenv)
	testkit.Check(s.T, err)
}

func (s *Scratch) Getenv(name string) string {
	for _, pair := range s.env {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// Command prepares gaiad with the home's environment.
func (s *Scratch) Command(args ...string) *exec.Cmd { return s.CommandOf(s.Program, args...) }

func (s *Scratch) CommandOf(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = slices.Clone(s.env), s.Dir
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs gaiad to its end.
func (s *Scratch) Run(args ...string) Result {
	s.T.Helper()
	return s.Begin(s.Command(args...)).Wait()
}

// RunWithInput is run with text on stdin.
func (s *Scratch) RunWithInput(input string, args ...string) Result {
	s.T.Helper()
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return s.Begin(cmd).Wait()
}

// Must runs gaiad, requires exit 0 and returns stdout.
func (s *Scratch) Must(args ...string) string {
	s.T.Helper()
	got := s.Run(args...)
	if got.Code != 0 {
		s.T.Fatalf("gaiad %s: exit %d\n%s%s", strings.Join(args, " "), got.Code, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

// Fails runs gaiad and requires an exit code, and an error on stderr that has every part.
func (s *Scratch) Fails(code int, args []string, parts ...string) Result {
	s.T.Helper()
	got := s.Run(args...)
	if got.Code != code {
		s.T.Errorf("gaiad %s: exit %d, want %d\n%s%s", strings.Join(args, " "), got.Code, code, got.Stdout, got.Stderr)
	}
	testkit.Contains(s.T, got.Stderr, parts...)
	return got
}

// Running is a command in the background, whose output can be read while it runs.
type Running struct {
	t              testing.TB
	Process        proc.Process
	Stdout, Stderr testkit.Buffer
	done           chan struct{}
	code           int
}

// Begin starts a command. One that is still running when the test ends is killed.
func (s *Scratch) Begin(cmd *exec.Cmd) *Running {
	s.T.Helper()
	r := &Running{t: s.T, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &r.Stdout, &r.Stderr
	testkit.Check(s.T, cmd.Start())
	entry, _ := proc.Find(cmd.Process.Pid)
	r.Process = entry.Process
	go func() {
		_ = cmd.Wait()
		r.code = cmd.ProcessState.ExitCode()
		close(r.done)
	}()
	s.T.Cleanup(func() { _ = proc.Stop(0, r.Process) })
	return r
}

// Wait also waits for the command's pipes to close, so it catches a daemon that inherits them.
func (r *Running) Wait() Result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	select {
	case <-r.done:
	case <-ctx.Done():
		_ = proc.Stop(0, r.Process)
		r.t.Fatalf("the command did not end\n%s%s", &r.Stdout, &r.Stderr)
	}
	return Result{r.Stdout.String(), r.Stderr.String(), r.code}
}

// Start starts the daemon and returns its record.
func (s *Scratch) Start() instance.Record {
	s.T.Helper()
	s.Must("start")
	return s.Record()
}

func (s *Scratch) Record() instance.Record {
	s.T.Helper()
	record, err := instance.Read(s.Paths)
	testkit.Check(s.T, err)
	return record
}

// Process returns a live process by pid.
func (s *Scratch) Process(pid int) proc.Process {
	s.T.Helper()
	entry, err := proc.Find(pid)
	testkit.Check(s.T, err)
	return entry.Process
}

// Kill ends a process with no warning, and waits until it has gone.
func (s *Scratch) Kill(pid int) {
	s.T.Helper()
	testkit.Check(s.T, proc.Stop(0, s.Process(pid)))
}

// killTree is Kill for a process and its descendants.
func (s *Scratch) killTree(root proc.Process) {
	s.T.Helper()
	table, err := proc.Scan()
	testkit.Check(s.T, err)
	testkit.Check(s.T, proc.Stop(0, table.Descendants(root)...))
}

// Processes lists what this home has started, however far removed, with each command line.
// It leaves out the conhost.exe that Windows itself runs for each console.
func (s *Scratch) Processes() map[proc.Process]string {
	table, err := proc.Scan()
	testkit.Check(s.T, err)
	found := map[proc.Process]string{}
	for _, entry := range table {
		if getenv, err := entry.Getenv(); err == nil && getenv(markerVariable) == s.Dir {
			if args, _ := entry.Args(); len(args) > 0 && filepath.Base(args[0]) != "conhost.exe" {
				found[entry.Process] = strings.Join(args, " ")
			}
		}
	}
	return found
}

// Install copies a program to path, making its folders.
func (s *Scratch) Install(program, path string) {
	s.T.Helper()
	testkit.Check(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
	// A fork by another test would hold the copy open for writing, and so unrunnable, for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	from, err := os.Open(program)
	testkit.Check(s.T, err)
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	testkit.Check(s.T, err)
	_, err = io.Copy(to, from)
	testkit.Check(s.T, errors.Join(err, to.Close()))
}

func (s *Scratch) cleanUp() {
	if stop := s.Run("stop"); stop.Code != 0 {
		s.T.Errorf("gaiad stop: exit %d\n%s", stop.Code, stop.Stderr)
	}
	for process, command := range s.Processes() {
		if !process.EndsWithin(testkit.Patience / 10) {
			s.T.Errorf("left running: pid %d, %s", process.PID, command)
			_ = proc.Stop(0, process)
		}
	}
	reports, _ := filepath.Glob(filepath.Join(s.Dir, "race.*"))
	for _, report := range reports {
		s.T.Error(testkit.ReadFile(s.T, report))
	}
	if s.T.Failed() {
		s.T.Logf("daemon.log:\n%s", logfile.Tail(s.Paths.Log(), 6000))
	}
}
