package openai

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
		return fmt.Sprintf("%s %s [map[%sKey:[]]] %t", r.method, path, r.scope, r.events)
	}
	served := []string{describe(modelPrefix+"{id}", listing)}
	for path, r := range routes {
		served = append(served, describe(path, r))
	}
	document, err := openapi3.NewLoader().LoadFromData([]byte(docs.OpenAPI))
	testkit.Check(t, err)
	var documented []string
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Servers != nil { // the others are on the daemon's own port
				_, events := operation.Responses.Status(200).Value.Content["text/event-stream"]
				documented = append(documented, fmt.Sprintf("%s %s %v %t", method, path, *operation.Security, events))
			}
		}
	}
	slices.Sort(served)
	slices.Sort(documented)
	testkit.Equal(t, "the routes in daemon/openapi_proxies_test.go", strings.Join(documented, "\n"), strings.Join(served, "\n"))
}
