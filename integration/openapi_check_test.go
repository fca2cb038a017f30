package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/docs"
	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

// apiOperation is an operation of the OpenAPI document.
type apiOperation struct {
	*openapi3.Operation
	method, path string
}

func (o *apiOperation) String() string { return o.method + " " + o.path }

func (o *apiOperation) onOpenAIPort() bool { return o.Servers != nil }

// apiOperations loads the document with its objects closed. As published they are open, so that a
// client made from it survives a release that adds a field.
var apiOperations = sync.OnceValue(func() (operations []*apiOperation) {
	var tree any
	if err := json.Unmarshal([]byte(docs.OpenAPI), &tree); err != nil {
		panic(err)
	}
	closeObjects(tree)
	text, _ := json.Marshal(tree)
	document, err := openapi3.NewLoader().LoadFromData(text)
	if err != nil {
		panic(err)
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			operations = append(operations, &apiOperation{operation, method, path})
		}
	}
	return operations
})

func closeObjects(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			closeObjects(child)
		}
	case map[string]any:
		if node["type"] == "object" && node["properties"] != nil && node["additionalProperties"] == nil {
			node["additionalProperties"] = false
		}
		for _, child := range node {
			closeObjects(child)
		}
	}
}

// operationFor returns the matching operation that has the fewest parameters, or nil.
func operationFor(request *http.Request, onOpenAIPort bool) (best *apiOperation) {
	for _, o := range apiOperations() {
		if o.method == request.Method && o.onOpenAIPort() == onOpenAIPort && fits(o.path, request.URL.EscapedPath()) &&
			(best == nil || strings.Count(o.path, "{") < strings.Count(best.path, "{")) {
			best = o
		}
	}
	return best
}

func fits(template, path string) bool {
	wanted, given := strings.Split(template, "/"), strings.Split(path, "/")
	for i, segment := range wanted {
		if i == len(given) || (segment != given[i] && !strings.HasPrefix(segment, "{")) {
			return false
		}
	}
	return len(wanted) == len(given) || strings.HasSuffix(template, "{path}")
}

func wantAsDocumented(t testing.TB, request *http.Request, got reply) {
	t.Helper()
	path := request.URL.Path
	_, timed := t.(*testing.B)
	control := strings.HasPrefix(path, "/host/v1/") || strings.HasPrefix(path, "/daemon/v1/")
	fromOpenAIPort := got.status == 404 && strings.Contains(got.body, `"code":"unknown_url"`)
	if timed || !control || fromOpenAIPort {
		return
	}
	if err := operationFor(request, false).checkReply(got); err != nil {
		t.Errorf("%s %.200s disagrees with docs/openapi.json: %.1000v\nSee \"The OpenAPI document\" in docs/api.md. The answer was %d %.2000s",
			request.Method, path, err, got.status, got.body)
	}
}

// checkReply takes a nil operation for a route that the document lacks.
func (o *apiOperation) checkReply(got reply) error {
	if o == nil {
		if got.status < 400 || got.status > 405 {
			return errors.New("the route is not documented")
		}
		return nil
	}
	response := o.Responses.Status(got.status)
	if response == nil {
		response = o.Responses.Default()
	}
	if response == nil {
		return fmt.Errorf("the status %d is not documented", got.status)
	}
	return checkBody(response.Value.Content, got.header.Get("Content-Type"), got.body)
}

func checkBody(content openapi3.Content, contentType, body string) error {
	described := content.Get(contentType)
	if described == nil {
		return fmt.Errorf("the content type %q is not documented", contentType)
	}
	schema := described.Schema.Value
	if schema.Type.Is("string") {
		return nil
	}
	var value any
	if err := json.Unmarshal([]byte(asOneValue(contentType, body)), &value); err != nil {
		return err
	}
	return schema.VisitJSON(value, openapi3.EnableFormatValidation(), openapi3.MultiErrors())
}

// asOneValue turns a stream into the array that the document describes it as.
func asOneValue(contentType, body string) string {
	var items []string
	switch mediaType, _, _ := mime.ParseMediaType(contentType); mediaType {
	case "text/event-stream":
		for event := range sse.Read(strings.NewReader(body)) {
			if data := string(event.Data); data == "[DONE]" {
				items = append(items, `"[DONE]"`)
			} else {
				items = append(items, data)
			}
		}
	case "application/x-ndjson", "application/jsonl":
		items = strings.Split(strings.TrimSpace(body), "\n")
	default:
		return body
	}
	return "[" + strings.Join(items, ",") + "]"
}

// checkRequest shows that a request which works is one that the document allows.
func (o *apiOperation) checkRequest(request *http.Request, body string) error {
	for name := range request.URL.Query() {
		if o.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is not documented", name)
		}
	}
	switch {
	case body != "" && o.RequestBody == nil:
		return errors.New("no body is documented")
	case body != "":
		return checkBody(o.RequestBody.Value.Content, request.Header.Get("Content-Type"), body)
	case o.RequestBody != nil && o.RequestBody.Value.Required:
		return errors.New("the body is documented as required")
	}
	return nil
}

func TestOpenAPICheckNoticesEachKindOfDisagreement(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	for _, test := range []struct{ path, old, changed, want string }{
		{"/status", `"pid":`, `"extra":1,"pid":`, `"extra" is unsupported`},
		{"/status", `"pending_jobs":`, `"extra":1,"pending_jobs":`, `"extra" is unsupported`},
		{"/status", `"relayed_turns":0,`, ``, `"relayed_turns" is missing`},
		{"/status", `"relayed_turns":0`, `"relayed_turns":"0"`, "must be an integer"},
		{"/runs", `[]`, `null`, "not nullable"},
		{"/agents", `"condition":"stopped"`, `"condition":"asleep"`, "allowed values"},
		{"/events?follow=false", `"kind":`, `"sort":`, `"sort" is unsupported`},
		{"/schedules/none", `"detail":`, `"error":`, `"detail" is missing`},
	} {
		request := s.request("GET", "/host/v1"+test.path, "")
		got := send(t, request)
		got.body = strings.Replace(got.body, test.old, test.changed, 1)
		testkit.ErrorContains(t, operationFor(request, false).checkReply(got), test.want)
	}
	request := s.request("GET", "/host/v1/status", "")
	got, status := send(t, request), operationFor(request, false)
	testkit.ErrorContains(t, status.checkReply(reply{t, 201, got.header, got.body}), "status 201")
	testkit.ErrorContains(t, status.checkReply(reply{t, 200, http.Header{"Content-Type": {"text/plain"}}, got.body}), "content type")
	testkit.ErrorContains(t, operationFor(s.request("GET", "/host/v1/novel", ""), false).checkReply(got), "route is not documented")
	testkit.ErrorContains(t, status.checkRequest(s.request("GET", "/host/v1/status?x=1", ""), ""), "parameter x")
}
