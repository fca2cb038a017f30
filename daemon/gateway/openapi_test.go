package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/docs"
	"gaiad/internal/testkit"
)

func TestOpenAPIAgreesWithTheRoutes(t *testing.T) {
	describe := func(path string, r route) string {
		security := fmt.Sprintf("[map[%sKey:[]]]", target{path: path}.scope())
		if path == healthPath {
			security = "[]"
		}
		return fmt.Sprintf("%s %s %s %t", r.method, path, security, r.purpose == generation)
	}
	served := []string{describe(modelPrefix+"{id}", routes[modelsPath])}
	for path, r := range routes {
		served = append(served, describe(path, r))
	}
	document, err := openapi3.NewLoader().LoadFromData([]byte(docs.OpenAPI))
	testkit.Check(t, err)
	var documented []string
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Servers != nil { // the others are on the daemon's own port
				content := operation.Responses.Status(200).Value.Content
				events := content[serverSentEvents] != nil || content[jsonLines] != nil
				documented = append(documented, fmt.Sprintf("%s %s %v %t", method, path, *operation.Security, events))
			}
		}
	}
	slices.Sort(served)
	slices.Sort(documented)
	testkit.Equal(t, "the routes in daemon/openapi/proxies.go", strings.Join(documented, "\n"), strings.Join(served, "\n"))
}
