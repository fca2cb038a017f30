package lifecycle

import (
	"debug/buildinfo"
	"os/exec"
	"runtime/debug"
	"slices"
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

// A single use of text/template makes the linker keep every method, among them gin's
// servers and encoders. That costs the idle daemon megabytes.
func TestTheReleaseLeavesOutUnusedMethods(t *testing.T) {
	t.Parallel()
	program := testkit.ReadFile(t, harness.ReleaseProgram(t))
	testkit.Equal(t, "it has gin's ServeHTTP", strings.Contains(program, "gin.(*Engine).ServeHTTP"), true)
	testkit.Equal(t, "it has gin's RunTLS", strings.Contains(program, "gin.(*Engine).RunTLS"), false)
}

// Most of a linked library is resident even if it is never called. The first two come with gin after 1.10.
func TestTheReleaseLeavesOutLargeLibraries(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(harness.ReleaseProgram(t))
	testkit.Check(t, err)
	linked := func(prefix string) bool {
		return slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return strings.HasPrefix(m.Path, prefix) })
	}
	testkit.Equal(t, "it links gin", linked("github.com/gin-gonic/gin"), true)
	for _, library := range []string{"github.com/quic-go/", "go.mongodb.org/", "github.com/prometheus/"} {
		testkit.Equal(t, "it links "+library, linked(library), false)
	}
}
