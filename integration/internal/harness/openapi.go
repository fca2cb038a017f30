package harness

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
)

// APIOperation is an operation of the OpenAPI document.
type APIOperation struct {
	*openapi3.Operation
	Method, Path string
}

func (o *APIOperation) String() string { return o.Method + " " + o.Path }

func (o *APIOperation) OnOpenAIPort() bool { return o.Servers != nil }

// APIOperations loads the document with its objects closed. As published they are open, so that a
// client made from it survives a release that adds a field.
var APIOperations = sync.OnceValue(func() (operations []*APIOperation) {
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
			operations = append(operations, &APIOperation{operation, method, path})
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

// OperationFor returns the matching operation that has the fewest parameters, or nil.
func OperationFor(request *http.Request, onOpenAIPort bool) (best *APIOperation) {
	for _, o := range APIOperations() {
		if o.Method == request.Method && o.OnOpenAIPort() == onOpenAIPort && fits(o.Path, request.URL.EscapedPath()) &&
			(best == nil || strings.Count(o.Path, "{") < strings.Count(best.Path, "{")) {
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

func wantAsDocumented(t testing.TB, request *http.Request, got Reply) {
	t.Helper()
	path := request.URL.Path
	_, timed := t.(*testing.B)
	control := strings.HasPrefix(path, "/host/v1/") || strings.HasPrefix(path, "/daemon/v1/")
	fromOpenAIPort := got.Status == 404 && strings.Contains(got.Body, `"code":"unknown_url"`)
	if timed || !control || fromOpenAIPort {
		return
	}
	if err := OperationFor(request, false).CheckReply(got); err != nil {
		t.Errorf("%s %.200s disagrees with docs/openapi.json: %.1000v\nSee \"Adding a route\" in docs/architecture.md. The answer was %d %.2000s",
			request.Method, path, err, got.Status, got.Body)
	}
}

// CheckReply takes a nil operation for a route that the document lacks.
func (o *APIOperation) CheckReply(got Reply) error {
	if o == nil {
		if got.Status < 400 || got.Status > 405 {
			return errors.New("the route is not documented")
		}
		return nil
	}
	response := o.Responses.Status(got.Status)
	if response == nil {
		response = o.Responses.Default()
	}
	if response == nil {
		return fmt.Errorf("the status %d is not documented", got.Status)
	}
	return checkBody(response.Value.Content, got.Header.Get("Content-Type"), got.Body)
}

func checkBody(content openapi3.Content, contentType, body string) error {
	described := content.Get(contentType)
	if described == nil {
		return fmt.Errorf("the content type %q is not documented", contentType)
	}
	schema := described.Schema.Value
	if (schema.Type == nil && schema.IsEmpty()) || schema.Type.Is("string") {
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

// CheckRequest shows that a request which works is one that the document allows.
func (o *APIOperation) CheckRequest(request *http.Request, body string) error {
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

func (r Reply) Text(key string) string {
	r.T.Helper()
	return Parse[string](r.T, r.Field(key))
}
