//go:build real

// Package real tests gaiad with released programs and trained models, which install.sh keeps in a cache.
package real

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
)

// cacheVariable holds the cache's path, and is set only inside a test's namespace.
const cacheVariable = "GAIAD_TEST_REAL_CACHE"

var cache = os.Getenv(cacheVariable)

func TestMain(m *testing.M) {
	if cache == "" {
		install := exec.Command("./install.sh")
		install.Stderr = os.Stderr
		path, err := install.Output()
		if err != nil {
			fmt.Fprintln(os.Stderr, "install.sh:", err)
			os.Exit(1)
		}
		cache = strings.TrimSpace(string(path))
	}
	m.Run()
}

// pythonProgram is python, or a command of the packages in testdata/python, such as gaia.
func pythonProgram(name string) string { return filepath.Join(cache, "python", "bin", name) }

// nodeProgram is a command of the packages in testdata/node.
func nodeProgram(name string) string {
	return filepath.Join(cache, "node", "node_modules", ".bin", name)
}

// isolated runs the whole of a test, in parallel with others, on an empty home in a network namespace of its own.
// That has only loopback, so no program can call out, and every usual port is free.
func isolated(t *testing.T, test func(s *harness.Scratch)) {
	t.Helper()
	if os.Getenv(cacheVariable) != "" {
		s := harness.NewScratch(t)
		s.Setenv("GAIA_SYSTEM_LEMONADE_URL=") // the usual address is the test's own here
		test(s)
		return
	}
	t.Parallel()
	harness.GaiadProgram(t)
	programs := filepath.Dir(harness.Standin(t, "lemond"))
	self, err := os.Executable()
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	args := []string{"--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", self, "-test.v", "-test.timeout=20m", "-test.run=" + only}
	if os.Geteuid() != 0 { // root needs no namespace of users, in which there would be no other user
		args = append([]string{"--map-root-user"}, args...)
	}
	cmd := exec.Command("unshare", args...)
	cmd.Env = append(os.Environ(), cacheVariable+"="+cache, "GAIAD_TEST_PROGRAMS="+programs)
	output, runErr := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err := errors.Join(err, runErr); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("the test did not pass in its namespace: %v", err)
	}
}
