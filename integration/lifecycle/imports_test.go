package lifecycle

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// soleImporters are the libraries that one package wraps for all the others.
var soleImporters = map[string]string{"github.com/gin-gonic/": "gaiad/daemon", "github.com/shirou/gopsutil/": "gaiad/internal/proc"}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	harness.OnlyWithGo(t)
	for _, system := range []string{"linux", "windows", "darwin"} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "gaiad/...")
		list.Env = append(list.Environ(), "GOOS="+system)
		output, err := list.Output()
		testkit.Check(t, err)
		testkit.Contains(t, string(output), "gaiad/daemon ")
		for line := range strings.Lines(string(output)) {
			paths := strings.Fields(line)
			importer := paths[0]
			for _, path := range paths[1:] {
				if forbidden(importer, path) {
					t.Errorf("on %s, %s imports %s", system, importer, path)
				}
				for library, owner := range soleImporters {
					if strings.HasPrefix(path, library) && importer != owner {
						t.Errorf("on %s, %s imports %s, which only %s may", system, importer, path, owner)
					}
				}
			}
		}
	}
}

func forbidden(importer, path string) bool {
	within := func(path string, folders ...string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", "gaiad/"+folder+"/") })
	}
	switch {
	case within(importer, "internal/modelserver") && within(path, "internal/home", "internal/settings", "internal/keyring"):
		return true
	case within(importer, "internal"):
		return strings.HasPrefix(path, "gaiad/") && !within(path, "internal")
	}
	return within(path, "daemon") && !within(importer, "daemon", "cmd", "integration")
}
