package integration

import (
	"os/exec"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

// realPython is the interpreter itself. What is on PATH may be a version manager's script, which needs the real home.
func realPython(t testing.TB) string {
	t.Helper()
	path, err := exec.Command(needTool(t, "python3", "install Python 3"), "-c", "import sys; print(sys.executable)").Output()
	testkit.Check(t, err)
	return strings.TrimSpace(string(path))
}
