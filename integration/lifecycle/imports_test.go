package lifecycle

import (
	"os/exec"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// layers ranks the top-level folders, and three packages that stand apart from theirs.
// A package imports only from lower ranks, or from its own folder.
var layers = map[string]int{
	"internal": 0, "instance": 1, "packaging/service": 2, "internal/launch": 3, "client": 4,
	"internal/slot": 5, "internal/modelserver": 6, "internal/problem": 7, "internal/setupplan": 7,
	"broker": 8, "custody": 8, "leases": 8, "lemonade": 8, "packaging": 8, "relay": 8, "scheduler": 8, "sidecars": 8,
	"docs": 8, "daemon": 9, "cmd": 10, "integration": 11,
}

// soleImporters are the libraries that one package wraps for all the others.
var soleImporters = map[string]string{"github.com/gin-gonic/": "gaiad/daemon", "github.com/shirou/gopsutil/": "gaiad/internal/proc"}

func folder(path string) string {
	path = strings.TrimPrefix(path, "gaiad/")
	if _, apart := layers[path]; apart {
		return path
	}
	return strings.Split(path, "/")[0]
}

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
			if _, ranked := layers[folder(importer)]; !ranked {
				t.Errorf("%s is in no layer", importer)
			}
			for _, path := range paths[1:] {
				ours := strings.HasPrefix(path, "gaiad/")
				if ours && folder(path) != folder(importer) && layers[folder(path)] >= layers[folder(importer)] {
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
