package harness

import (
	"context"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/instance"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// RealPython is the interpreter itself. What is on PATH may be a version manager's script, which needs the real home.
func RealPython(t testing.TB) string {
	t.Helper()
	path, err := exec.Command(NeedTool(t, "python3", "install Python 3"), "-c", "import sys; print(sys.executable)").Output()
	testkit.Check(t, err)
	return strings.TrimSpace(string(path))
}

const ReferenceGreeting = "this is GAIA's own daemon"

// Venv is a real virtual environment, with a gaia.daemon that only says who it is.
type Venv struct {
	s                 *Scratch
	Dir, Python, Site string
}

func (s *Scratch) NewVenv(dir string) Venv {
	s.T.Helper()
	name, python := "python3", filepath.Join(dir, "bin", "python")
	if runtime.GOOS == "windows" {
		name, python = "python", filepath.Join(dir, "Scripts", "python.exe")
	}
	s.Setenv("PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1")
	Venv{s: s, Python: NeedTool(s.T, name, "install Python 3.10 or later to test the shim")}.Must("-m", "venv", "--without-pip", dir)
	v := Venv{s: s, Dir: dir, Python: python}
	v.Site = strings.TrimSpace(v.Must("-c", "import sysconfig; print(sysconfig.get_path('purelib'))"))
	testkit.WriteFile(s.T, filepath.Join(v.Site, "gaia", "__init__.py"), "")
	testkit.WriteFile(s.T, filepath.Join(v.Site, "gaia", "daemon", "__init__.py"), "")
	testkit.WriteFile(s.T, filepath.Join(v.Site, "gaia", "daemon", "__main__.py"), `print("`+ReferenceGreeting+`")`)
	return v
}

// HomeVenv is the environment that GAIA's installer makes.
func (s *Scratch) HomeVenv() Venv { return s.NewVenv(filepath.Join(s.Paths.Root, "venv")) }

func (v Venv) Run(args ...string) Result {
	v.s.T.Helper()
	return v.s.Begin(v.s.CommandOf(v.Python, args...)).Wait()
}

func (v Venv) Must(args ...string) string {
	v.s.T.Helper()
	got := v.Run(args...)
	if got.Code != 0 {
		v.s.T.Fatalf("python %q: exit %d\n%s%s", args, got.Code, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

func (v Venv) ShimFile() string { return filepath.Join(v.Site, "gaiad-shim.pth") }

// Files is the content of everything in the site folder.
func (v Venv) Files() map[string]string {
	files := map[string]string{}
	testkit.Check(v.s.T, filepath.WalkDir(v.Site, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = testkit.ReadFile(v.s.T, path)
		}
		return err
	}))
	return files
}

// SpawnAsGAIA starts the daemon as GAIA's Python client does, and holds it to that client's rules:
// the spawned process stays alive, and the record names it or its direct child.
func (v Venv) SpawnAsGAIA() (daemon proc.Entry, exited <-chan error) {
	s := v.s
	s.T.Helper()
	testkit.Check(s.T, s.Paths.MakeHost())
	log, err := logfile.Append(s.Paths.Log())
	testkit.Check(s.T, err)
	defer log.Close()
	cmd := s.CommandOf(v.Python, "-m", "gaia.daemon")
	cmd.Stdout, cmd.Stderr = log, log
	testkit.Check(s.T, proc.StartDetached(cmd))
	exit := make(chan error, 1)
	go func() { exit <- cmd.Wait() }()

	testkit.Eventually(s.T, "the spawned daemon answers", func() bool {
		if len(exit) > 0 {
			s.T.Fatalf("the spawned process exited first: %v", <-exit)
		}
		_, err := instance.Find(context.Background(), s.Paths)
		return err == nil
	})
	daemon, err = proc.Find(s.Record().PID)
	testkit.Check(s.T, err)
	if spawned := cmd.Process.Pid; daemon.PID != spawned && daemon.Parent != spawned {
		s.T.Errorf("spawned pid %d, but the record names %d, a child of %d", spawned, daemon.PID, daemon.Parent)
	}
	return daemon, exit
}
