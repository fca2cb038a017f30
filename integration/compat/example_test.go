package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// The example is compiled within this module, so that it needs no download. It imports only what any module may.
func TestTheManualsClientExampleCompiles(t *testing.T) {
	t.Parallel()
	harness.OnlyWithGo(t)
	_, section, _ := strings.Cut(testkit.ReadFile(t, harness.ProjectFile("docs", "architecture.md")), "## Using the client package")
	_, example, _ := strings.Cut(section, "```go\n")
	example, _, _ = strings.Cut(example, "```")
	testkit.Contains(t, example, `"gaiad/client"`)
	testkit.Equal(t, "it names an internal package", strings.Contains(example, "/internal"), false)

	vet := exec.Command("go", "vet", testkit.WriteFile(t, filepath.Join(t.TempDir(), "main.go"), example))
	vet.Dir = harness.ProjectFile()
	if output, err := vet.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
