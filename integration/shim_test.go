package integration

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gaiad/instance"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
	"gaiad/packaging/shim"
)

const referenceGreeting = "this is GAIA's own daemon"

// venv is a real virtual environment, with a gaia.daemon that only says who it is.
type venv struct {
	s                 *scratch
	dir, python, site string
}

func (s *scratch) newVenv(dir string) venv {
	s.t.Helper()
	name, python := "python3", filepath.Join(dir, "bin", "python")
	if runtime.GOOS == "windows" {
		name, python = "python", filepath.Join(dir, "Scripts", "python.exe")
	}
	s.setenv("PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1")
	venv{s: s, python: needTool(s.t, name, "install Python 3.10 or later to test the shim")}.must("-m", "venv", "--without-pip", dir)
	v := venv{s: s, dir: dir, python: python}
	v.site = strings.TrimSpace(v.must("-c", "import sysconfig; print(sysconfig.get_path('purelib'))"))
	testkit.WriteFile(s.t, filepath.Join(v.site, "gaia", "__init__.py"), "")
	testkit.WriteFile(s.t, filepath.Join(v.site, "gaia", "daemon", "__init__.py"), "")
	testkit.WriteFile(s.t, filepath.Join(v.site, "gaia", "daemon", "__main__.py"), `print("`+referenceGreeting+`")`)
	return v
}

// homeVenv is the environment that GAIA's installer makes.
func (s *scratch) homeVenv() venv { return s.newVenv(filepath.Join(s.paths.Root, "venv")) }

func (v venv) run(args ...string) result {
	v.s.t.Helper()
	return v.s.begin(v.s.commandOf(v.python, args...)).wait()
}

func (v venv) must(args ...string) string {
	v.s.t.Helper()
	got := v.run(args...)
	if got.code != 0 {
		v.s.t.Fatalf("python %q: exit %d\n%s%s", args, got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

func (v venv) shimFile() string { return filepath.Join(v.site, "gaiad-shim.pth") }

// files is the content of everything in the site folder.
func (v venv) files() map[string]string {
	files := map[string]string{}
	testkit.Check(v.s.t, filepath.WalkDir(v.site, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = testkit.ReadFile(v.s.t, path)
		}
		return err
	}))
	return files
}

// spawnAsGAIA starts the daemon as GAIA's Python client does, and holds it to that client's rules:
// the spawned process stays alive, and the record names it or its direct child.
func (v venv) spawnAsGAIA() (daemon proc.Entry, exited <-chan error) {
	s := v.s
	s.t.Helper()
	testkit.Check(s.t, s.paths.MakeHost())
	log, err := logfile.Append(s.paths.Log())
	testkit.Check(s.t, err)
	defer log.Close()
	cmd := s.commandOf(v.python, "-m", "gaia.daemon")
	cmd.Stdout, cmd.Stderr = log, log
	testkit.Check(s.t, proc.StartDetached(cmd))
	exit := make(chan error, 1)
	go func() { exit <- cmd.Wait() }()

	testkit.Eventually(s.t, "the spawned daemon answers", func() bool {
		if len(exit) > 0 {
			s.t.Fatalf("the spawned process exited first: %v", <-exit)
		}
		_, err := instance.Find(context.Background(), s.paths)
		return err == nil
	})
	daemon, err = proc.Find(s.record().PID)
	testkit.Check(s.t, err)
	if spawned := cmd.Process.Pid; daemon.PID != spawned && daemon.Parent != spawned {
		s.t.Errorf("spawned pid %d, but the record names %d, a child of %d", spawned, daemon.PID, daemon.Parent)
	}
	return daemon, exit
}

func (s *scratch) shims(code int, flags ...string) []shim.Status {
	s.t.Helper()
	return parse[struct{ Shims []shim.Status }](s.t, s.fails(code, append([]string{"shim", "status", "--json"}, flags...)).stdout).Shims
}

func (s *scratch) environmentOf(process proc.Process) func(string) string {
	s.t.Helper()
	getenv, err := process.Getenv()
	testkit.Check(s.t, err)
	return getenv
}

func TestShimMakesGAIAStartGaiadAndComesOutAgain(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.program = filepath.Join(s.dir, `Zoë's 100% $PATH {x}`, exeName("gaiad"))
	s.install(gaiadProgram(t), s.program)
	v := s.homeVenv()
	before := v.files()
	testkit.Equal(t, "the state", s.shims(3)[0].State, shim.NotInstalled)

	for range 2 {
		testkit.Contains(t, s.must("shim", "install"), v.python, s.program)
	}
	after := v.files()
	delete(after, v.shimFile())
	testkit.Equal(t, "all but one file are as they were", maps.Equal(before, after), true)
	want := shim.Status{Python: v.python, File: v.shimFile(), Program: s.program, State: shim.Active}
	if got := s.shims(0); !slices.Equal(got, []shim.Status{want}) {
		t.Errorf("status is %v, want %v", got, want)
	}

	daemon, exited := v.spawnAsGAIA()
	args, _ := daemon.Args()
	testkit.Equal(t, "the command line", strings.Join(args, " "), s.program+" serve -m gaia.daemon")
	testkit.Equal(t, "the interpreter for dev mode", s.environmentOf(daemon.Process)("GAIA_PYTHON"), v.python)
	testkit.Contains(t, s.log(), "pid") // its output goes where GAIA sent Python's
	s.must("stop")
	testkit.Check(t, <-exited)

	s.setenv("GAIA_PYTHON=my-own")
	daemon, exited = v.spawnAsGAIA()
	testkit.Equal(t, "a chosen interpreter", s.environmentOf(daemon.Process)("GAIA_PYTHON"), "my-own")
	s.kill(daemon.PID)
	testkit.Equal(t, "a crash shows in the spawned process", <-exited != nil, true)

	testkit.Contains(t, s.must("shim", "uninstall"), "removed "+v.shimFile())
	testkit.Contains(t, s.must("shim", "uninstall"), "no shim")
	testkit.Equal(t, "the environment is as it was", maps.Equal(before, v.files()), true)
	testkit.Contains(t, v.must("-m", "gaia.daemon"), referenceGreeting)
}

func TestShimLeavesOtherProgramsAlone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	v := s.homeVenv()
	testkit.WriteFile(t, filepath.Join(s.dir, "json.py"), "raise SystemExit('imported from the working folder')")
	testkit.WriteFile(t, filepath.Join(v.site, "other.pth"), "# Python loads a codec to read any such file\n")
	script := testkit.WriteFile(t, filepath.Join(s.dir, "tool.py"), "import sys; print(sys.argv[1:], sorted(sys.modules), dir(sys))")
	others := [][]string{{script}, {script, "-m", "gaia.daemon"}, {"-m", "tool", "-m", "gaia.daemon"}, {"-m", "gaia.daemon", "--help"}}
	var before []result
	for _, args := range others {
		before = append(before, v.run(args...))
		testkit.Equal(t, "the exit code", before[len(before)-1].code, 0)
	}
	s.must("shim", "install")
	for i, args := range others {
		testkit.Equal(t, strings.Join(args, " "), v.run(args...), before[i])
	}
}

func TestShimFallsBackWhenGaiadHasGone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	v := s.homeVenv()
	moved := filepath.Join(s.dir, "old", exeName("gaiad"))
	s.install(s.program, moved)
	testkit.Equal(t, "the install", s.begin(s.commandOf(moved, "shim", "install")).wait().code, 0)
	testkit.Eventually(t, "the old program is deleted", func() bool { return os.Remove(moved) == nil })

	got := v.run("-m", "gaia.daemon")
	testkit.Contains(t, got.stdout, referenceGreeting)
	testkit.Equal(t, "warnings in "+got.stderr, strings.Count(got.stderr, "gaiad shim: cannot run "+moved), 1)
	testkit.Contains(t, s.fails(3, []string{"shim", "status"}, "gaiad shim install").stdout, moved+" has gone")
	s.must("shim", "install")
	testkit.Equal(t, "the program", s.shims(0)[0].Program, s.program)
}

func TestShimInSeveralEnvironments(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	own, other := s.homeVenv(), s.newVenv(filepath.Join(s.dir, "other"))
	s.must("shim", "install")
	s.must("shim", "install", "--python", "other")
	testkit.Equal(t, "shims", len(s.shims(0)), 2)
	s.fails(2, []string{"shim", "uninstall", "--python", ""}, "needs a path")

	s.must("shim", "uninstall", "--python", other.python)
	testkit.Equal(t, "the other's state", s.shims(3, "--python", other.dir)[0].State, shim.NotInstalled)
	testkit.Equal(t, "shims", len(s.shims(0)), 1)

	testkit.WriteFile(t, s.paths.InHost("gaiad-shims.json"), "{")
	s.fails(1, []string{"shim", "status"}, "damaged", "gaiad shim install")
	s.must("shim", "install")
	testkit.Check(t, os.RemoveAll(s.paths.Host))
	testkit.Contains(t, s.must("shim", "uninstall"), "removed "+own.shimFile())
}

func TestShimRefusesWhatItCannotServe(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	v := s.newVenv(filepath.Join(s.dir, "env"))
	install := func(python string) []string { return []string{"shim", "install", "--python", python} }
	s.fails(1, install(filepath.Join(s.dir, "nowhere")), "there is no Python at", "--python")
	s.fails(1, install(s.program), "does not run as Python")

	testkit.WriteFile(t, v.shimFile(), "# mine\n")
	s.fails(1, install(v.python), "is in the way")
	s.must("shim", "uninstall", "--python", v.python)
	testkit.Equal(t, "someone else's file", testkit.ReadFile(t, v.shimFile()), "# mine\n")

	testkit.Check(t, os.RemoveAll(filepath.Join(v.site, "gaia")))
	s.fails(1, install(v.python), "has no gaia.daemon")
	s.setenv("PATH="+filepath.Dir(v.python), "VIRTUAL_ENV="+v.dir)
	s.fails(1, []string{"shim", "install"}, "no Python with GAIA", v.dir)
	testkit.Equal(t, "shims", len(s.shims(3)), 0)
}

// BenchmarkPythonStart shows what the shim costs a program that is not GAIA's daemon.
func BenchmarkPythonStart(b *testing.B) {
	s := newScratch(b)
	v := s.homeVenv()
	for _, verb := range []string{"uninstall", "install"} {
		s.must("shim", verb)
		b.Run(verb+"ed", func(b *testing.B) {
			for b.Loop() {
				testkit.Check(b, s.commandOf(v.python, "-c", "pass").Run())
			}
		})
	}
}
