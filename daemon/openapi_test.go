package daemon

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/docs"
	"gaiad/internal/testkit"
)

const regenerate = "run `make openapi`"

func loadDocument(t *testing.T, text string) *openapi3.T {
	document, err := openapi3.NewLoader().LoadFromData([]byte(text))
	testkit.Check(t, err)
	testkit.Check(t, document.Validate(t.Context()))
	return document
}

func TestOpenAPIIsCurrent(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no go command here")
	}
	path := filepath.Join(t.TempDir(), "openapi.json")
	if output, err := exec.Command("go", "run", "-tags", "nomsgpack", "./openapi", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	generated := testkit.ReadFile(t, path)
	loadDocument(t, generated)
	kept := strings.Split(docs.OpenAPI, "\n")
	for i, line := range strings.Split(generated, "\n") {
		if i == len(kept) || line != kept[i] {
			t.Fatalf("docs/openapi.json is stale; %s. Line %d should be:\n%s", regenerate, i+1, line)
		}
	}
	testkit.Equal(t, "the length of docs/openapi.json", len(docs.OpenAPI), len(generated))
}

// disagreements compares the control plane's routes and their credentials with a document, in both directions.
// The relay has no table, and the OpenAI port's is compared in its own package.
func disagreements(table []Route, document *openapi3.T) (found []string) {
	documented := map[string]string{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			var names []string
			for _, requirement := range *operation.Security {
				names = slices.AppendSeq(names, maps.Keys(requirement))
			}
			if operation.Servers == nil && !strings.HasPrefix(path, "/v1/{agent}/") {
				documented[method+" "+path] = fmt.Sprint(names)
			}
		}
	}
	for _, row := range table {
		for _, prefix := range row.Prefixes {
			name, taken := row.Method+" "+PathTemplate(prefix+row.Path), fmt.Sprint(row.Schemes)
			if said, known := documented[name]; !known {
				found = append(found, name+" is not documented")
			} else if said != taken {
				found = append(found, name+" takes "+taken+", not "+said)
			}
			delete(documented, name)
		}
	}
	for name := range documented {
		found = append(found, name+" is not served")
	}
	return found
}

func TestOpenAPIAgreesWithTheRouteTable(t *testing.T) {
	for _, disagreement := range disagreements(Routes(), loadDocument(t, docs.OpenAPI)) {
		t.Errorf("%s; %s", disagreement, regenerate)
	}
	rows := 0
	for _, row := range routeTable() {
		rows += len(row.prefixes)
	}
	testkit.Equal(t, "the router's routes, which must all come from the table", len(newRouter(t.Context(), routeTable(), authenticator{}).engine.Routes()), rows)
}

func TestOpenAPIComparisonNoticesEachKindOfChange(t *testing.T) {
	document := loadDocument(t, docs.OpenAPI)
	handover := slices.IndexFunc(Routes(), func(row Route) bool { return row.Path == "/handover" })
	for want, change := range map[string]func(*Route){
		"PUT /host/v1/handover is not documented":            func(row *Route) { row.Method = http.MethodPut },
		"POST /daemon/v1/handover is not documented":         func(row *Route) { row.Prefixes = both },
		"POST /host/v1/handover is not served":               func(row *Route) { row.Prefixes = nil },
		"POST /host/v1/handover takes [], not [daemonToken]": func(row *Route) { row.Schemes = nil },
	} {
		table := Routes()
		change(&table[handover])
		testkit.Contains(t, strings.Join(disagreements(table, document), "\n"), want)
	}
}
