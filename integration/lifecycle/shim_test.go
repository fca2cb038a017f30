package lifecycle

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
	"gaiad/packaging/shim"
)

func shims(s *harness.Scratch, code int, flags ...string) []shim.Status {
	s.T.Helper()
	return harness.Parse[struct{ Shims []shim.Status }](s.T, s.Fails(code, append([]string{"shim", "status", "--json"}, flags...)).Stdout).Shims
}

func environmentOf(s *harness.Scratch, process proc.Process) func(string) string {
	s.T.Helper()
	getenv, err := process.Getenv()
	testkit.Check(s.T, err)
	return getenv
}

func TestShimMakesGAIAStartGaiadAndComesOutAgain(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Program = filepath.Join(s.Dir, `Zoë's 100% $PATH {x}`, harness.ExeName("gaiad"))
	s.Install(harness.GaiadProgram(t), s.Program)
	v := s.HomeVenv()
	before := v.Files()
	testkit.Equal(t, "the state", shims(s, 3)[0].State, shim.NotInstalled)

	for range 2 {
		testkit.Contains(t, s.Must("shim", "install"), v.Python, s.Program)
	}
	after := v.Files()
	delete(after, v.ShimFile())
	testkit.Equal(t, "all but one file are as they were", maps.Equal(before, after), true)
	want := shim.Status{Python: v.Python, File: v.ShimFile(), Program: s.Program, State: shim.Active}
	if got := shims(s, 0); !slices.Equal(got, []shim.Status{want}) {
		t.Errorf("status is %v, want %v", got, want)
	}

	daemon, exited := v.SpawnAsGAIA()
	args, _ := daemon.Args()
	testkit.Equal(t, "the command line", strings.Join(args, " "), s.Program+" serve -m gaia.daemon")
	testkit.Equal(t, "the interpreter for dev mode", environmentOf(s, daemon.Process)("GAIA_PYTHON"), v.Python)
	s.Must("stop")
	testkit.Check(t, <-exited)
	testkit.Equal(t, "starts in the log, where GAIA also sent the console", strings.Count(s.Log(), "daemon.started"), 1)

	s.Setenv("GAIA_PYTHON=my-own")
	daemon, exited = v.SpawnAsGAIA()
	testkit.Equal(t, "a chosen interpreter", environmentOf(s, daemon.Process)("GAIA_PYTHON"), "my-own")
	s.Kill(daemon.PID)
	testkit.Equal(t, "a crash shows in the spawned process", <-exited != nil, true)

	testkit.Contains(t, s.Must("shim", "uninstall"), "removed "+v.ShimFile())
	testkit.Contains(t, s.Must("shim", "uninstall"), "no shim")
	testkit.Equal(t, "the environment is as it was", maps.Equal(before, v.Files()), true)
	testkit.Contains(t, v.Must("-m", "gaia.daemon"), harness.ReferenceGreeting)
}

func TestShimLeavesOtherProgramsAlone(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	v := s.HomeVenv()
	testkit.WriteFile(t, filepath.Join(s.Dir, "json.py"), "raise SystemExit('imported from the working folder')")
	testkit.WriteFile(t, filepath.Join(v.Site, "other.pth"), "# Python loads a codec to read any such file\n")
	script := testkit.WriteFile(t, filepath.Join(s.Dir, "tool.py"), "import sys; print(sys.argv[1:], sorted(sys.modules), dir(sys))")
	others := [][]string{{script}, {script, "-m", "gaia.daemon"}, {"-m", "tool", "-m", "gaia.daemon"}, {"-m", "gaia.daemon", "--help"}}
	var before []harness.Result
	for _, args := range others {
		before = append(before, v.Run(args...))
		testkit.Equal(t, "the exit code", before[len(before)-1].Code, 0)
	}
	s.Must("shim", "install")
	for i, args := range others {
		testkit.Equal(t, strings.Join(args, " "), v.Run(args...), before[i])
	}
}

func TestShimFallsBackWhenGaiadHasGone(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	v := s.HomeVenv()
	moved := filepath.Join(s.Dir, "old", harness.ExeName("gaiad"))
	s.Install(s.Program, moved)
	testkit.Equal(t, "the install", s.Begin(s.CommandOf(moved, "shim", "install")).Wait().Code, 0)
	testkit.Eventually(t, "the old program is deleted", func() bool { return os.Remove(moved) == nil })

	got := v.Run("-m", "gaia.daemon")
	testkit.Contains(t, got.Stdout, harness.ReferenceGreeting)
	testkit.Equal(t, "warnings in "+got.Stderr, strings.Count(got.Stderr, "gaiad shim: cannot run "+moved), 1)
	testkit.Contains(t, s.Fails(3, []string{"shim", "status"}, "gaiad shim install").Stdout, moved+" has gone")
	s.Must("shim", "install")
	testkit.Equal(t, "the program", shims(s, 0)[0].Program, s.Program)
}

func TestShimInSeveralEnvironments(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	own, other := s.HomeVenv(), s.NewVenv(filepath.Join(s.Dir, "other"))
	s.Must("shim", "install")
	s.Must("shim", "install", "--python", "other")
	testkit.Equal(t, "shims", len(shims(s, 0)), 2)
	s.Fails(2, []string{"shim", "uninstall", "--python", ""}, "needs a path")

	s.Must("shim", "uninstall", "--python", other.Python)
	testkit.Equal(t, "the other's state", shims(s, 3, "--python", other.Dir)[0].State, shim.NotInstalled)
	testkit.Equal(t, "shims", len(shims(s, 0)), 1)

	testkit.WriteFile(t, s.Paths.InHost("gaiad-shims.json"), "{")
	s.Fails(1, []string{"shim", "status"}, "damaged", "gaiad shim install")
	s.Must("shim", "install")
	testkit.Check(t, os.RemoveAll(s.Paths.Host))
	testkit.Contains(t, s.Must("shim", "uninstall"), "removed "+own.ShimFile())
}

func TestShimRefusesWhatItCannotServe(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	v := s.NewVenv(filepath.Join(s.Dir, "env"))
	install := func(python string) []string { return []string{"shim", "install", "--python", python} }
	s.Fails(1, install(filepath.Join(s.Dir, "nowhere")), "there is no Python at", "--python")
	s.Fails(1, install(s.Program), "does not run as Python")

	testkit.WriteFile(t, v.ShimFile(), "# mine\n")
	s.Fails(1, install(v.Python), "is in the way")
	s.Must("shim", "uninstall", "--python", v.Python)
	testkit.Equal(t, "someone else's file", testkit.ReadFile(t, v.ShimFile()), "# mine\n")

	testkit.Check(t, os.RemoveAll(filepath.Join(v.Site, "gaia")))
	s.Fails(1, install(v.Python), "has no gaia.daemon")
	s.Setenv("PATH="+filepath.Dir(v.Python), "VIRTUAL_ENV="+v.Dir)
	s.Fails(1, []string{"shim", "install"}, "no Python with GAIA", v.Dir)
	testkit.Equal(t, "shims", len(shims(s, 3)), 0)
}

// BenchmarkPythonStart shows what the shim costs a program that is not GAIA's daemon.
func BenchmarkPythonStart(b *testing.B) {
	s := harness.NewScratch(b)
	v := s.HomeVenv()
	for _, verb := range []string{"uninstall", "install"} {
		s.Must("shim", verb)
		b.Run(verb+"ed", func(b *testing.B) {
			for b.Loop() {
				testkit.Check(b, s.CommandOf(v.Python, "-c", "pass").Run())
			}
		})
	}
}
