package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// prebuiltVariable names a folder of programs built elsewhere, for a machine that has no Go.
const prebuiltVariable = "GAIAD_TEST_PROGRAMS"

var (
	programDir string
	builds     sync.Map // program name to func() error
)

func TestMain(m *testing.M) {
	if programDir = os.Getenv(prebuiltVariable); programDir != "" {
		m.Run()
		return
	}
	var err error
	if programDir, err = os.MkdirTemp("", "gaiad-programs-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programDir)
	m.Run()
}

// gaiadProgram is the binary under test. When the tests run with the race detector, so does it.
func gaiadProgram(t testing.TB) string {
	if raceDetector() {
		return buildProgram(t, "gaiad", "gaiad/cmd/gaiad", "-race")
	}
	return releaseProgram(t)
}

// releaseProgram is gaiad as users get it, for tests of memory and for benchmarks.
func releaseProgram(t testing.TB) string { return buildProgram(t, "release/gaiad", "gaiad/cmd/gaiad") }

// standin builds one of the programs under standin.
func standin(t testing.TB, name string) string {
	return buildProgram(t, name, "gaiad/integration/standin/"+name)
}

func buildProgram(t testing.TB, name, pkg string, flags ...string) string {
	t.Helper()
	path := filepath.Join(programDir, exeName(name))
	build, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		if os.Getenv(prebuiltVariable) != "" {
			return nil
		}
		cmd := exec.Command("go", slices.Concat([]string{"build", "-tags=nomsgpack,sdk", "-ldflags=-s -w", "-o", path}, flags, []string{pkg})...)
		if len(flags) == 0 {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return nil
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return path
}

func raceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func exeName(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}

// needTool returns the path of a program that the test cannot do without. A machine that lacks it
// skips the test, except under .ci/run, which installs every tool and so allows no skip.
func needTool(t testing.TB, name, howToGet string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("GAIAD_TEST_NEED_TOOLS") != "" {
		t.Fatalf("%s is not on PATH: %s", name, howToGet)
	}
	if err != nil {
		t.Skipf("%s is not on PATH: %s", name, howToGet)
	}
	return path
}

// onlyOn skips a test that needs what only some systems have.
func onlyOn(t testing.TB, why string, systems ...string) {
	t.Helper()
	if !slices.Contains(systems, runtime.GOOS) {
		t.Skipf("not on %s: %s", runtime.GOOS, why)
	}
}
