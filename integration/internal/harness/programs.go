// Package harness runs the built gaiad in scratch homes, beside stand-ins for Lemonade, agents and the hub.
package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"gaiad/internal/filelock"
)

// prebuiltVariable names a folder of programs built elsewhere, for a machine that has no Go.
const prebuiltVariable = "GAIAD_TEST_PROGRAMS"

var builds sync.Map // program name to func() error

// ProjectFile is the path of a file in the repository. Each package of tests lies two folders below its top.
func ProjectFile(names ...string) string {
	path, _ := filepath.Abs(filepath.Join(append([]string{"..", ".."}, names...)...))
	return path
}

// GaiadProgram is the binary under test. When the tests run with the race detector, so does it.
func GaiadProgram(t testing.TB) string {
	if raceDetector() {
		return buildProgram(t, "race/gaiad", "gaiad/cmd/gaiad", "-race")
	}
	return ReleaseProgram(t)
}

// ReleaseProgram is gaiad as users get it, for tests of memory and for benchmarks.
func ReleaseProgram(t testing.TB) string { return buildProgram(t, "release/gaiad", "gaiad/cmd/gaiad") }

// Standin builds one of the programs under standin.
func Standin(t testing.TB, name string) string {
	return buildProgram(t, name, "gaiad/integration/standin/"+name)
}

func buildProgram(t testing.TB, name, pkg string, flags ...string) string {
	t.Helper()
	// The packages of tests share the folder, and go build leaves a program there that is up to date.
	programDir := cmp.Or(os.Getenv(prebuiltVariable), ProjectFile("bin", "test"))
	path := filepath.Join(programDir, ExeName(name))
	build, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		if os.Getenv(prebuiltVariable) != "" {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		lock, err := filelock.Wait(context.Background(), path+".lock", time.Hour)
		if err != nil {
			return err
		}
		defer lock.Release()
		cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-tags=nomsgpack,sdk", "-ldflags=-s -w", "-o", path}, flags, []string{pkg})...)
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

func ExeName(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}

// NeedTool returns the path of a program that the test cannot do without. A machine that lacks it
// skips the test, except under .ci/run, which installs every tool and so allows no skip.
func NeedTool(t testing.TB, name, howToGet string) string {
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

// OnlyOn skips a test that needs what only some systems have.
func OnlyOn(t testing.TB, why string, systems ...string) {
	t.Helper()
	if !slices.Contains(systems, runtime.GOOS) {
		t.Skipf("not on %s: %s", runtime.GOOS, why)
	}
}

func OnlyWithGo(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no go command here")
	}
}
