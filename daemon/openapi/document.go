package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gaiad/daemon"

	"github.com/getkin/kin-openapi/openapi3"
)

const documentDescription = "The control plane is under /host/v1. The routes that GAIA's clients know are also under /daemon/v1. " +
	"A Host that is not loopback is 400, and a foreign Origin is 403. Later releases may add fields to any object. " +
	"A stream of events or JSON lines is described as an array of them."

var tokens = map[string]string{
	"daemonToken":      "The token in instance.json, which changes at each start",
	"launchToken":      "The token that a running agent was started with",
	"custodySecret":    "GAIA_HOST_CUSTODY_SECRET of a running agent",
	"dashboardLink":    "The fragment of a dashboard link, which works once",
	"dashboardSession": "What a page got for its link",
	"inferenceKey":     "From `gaiad openai key create NAME`",
	"metricsKey":       "From `gaiad openai key create NAME --metrics`",
}

type generator struct {
	*openapi3.T
	schemas *schemas
}

// document describes every route. It reads the comments of the wire types, so it runs in the folder daemon.
func document() (string, error) {
	schemas, err := newSchemas()
	if err != nil {
		return "", err
	}
	g := generator{schemas: schemas, T: &openapi3.T{
		OpenAPI: "3.0.3", Paths: openapi3.NewPaths(),
		Info:    &openapi3.Info{Title: "gaiad", Version: "1.5", Description: documentDescription, License: &openapi3.License{Name: "MIT"}},
		Servers: loopbackServer("0", "The port in instance.json, which changes at each start"),
	}}
	g.Components = &openapi3.Components{
		Schemas: g.schemas.named, Responses: openapi3.ResponseBodies{}, SecuritySchemes: openapi3.SecuritySchemes{},
	}
	for name, description := range tokens {
		g.Components.SecuritySchemes[name] = &openapi3.SecuritySchemeRef{
			Value: &openapi3.SecurityScheme{Type: "http", Scheme: "bearer", Description: description},
		}
	}
	if err := g.addControlPlane(); err != nil {
		return "", err
	}
	g.addRelay()
	g.addOpenAIPort()
	compact, err := json.Marshal(g.T)
	if err != nil {
		return "", err
	}
	return layOut(compact, "") + "\n", nil
}

func loopbackServer(usualPort, description string) openapi3.Servers {
	return openapi3.Servers{
		{URL: "http://127.0.0.1:{port}", Variables: map[string]*openapi3.ServerVariable{"port": {Default: usualPort, Description: description}}},
	}
}

func (g generator) addControlPlane() error {
	rows := map[string]daemon.Route{}
	for _, row := range daemon.Routes() {
		rows[row.Method+" "+row.Path] = row
	}
	for _, about := range controlPlane() {
		for _, o := range about.operations {
			row, found := rows[o.route]
			if !found {
				return fmt.Errorf("%s is described, but is not in the route table", o.route)
			}
			delete(rows, o.route)
			for _, prefix := range row.Prefixes {
				added := g.add(about, prefix, o, row.Schemes)
				g.addFailures(added, o, "", failure{})
				if prefix != row.Prefixes[0] {
					added.OperationID += "ForGAIA"
				}
			}
		}
	}
	for name := range rows {
		return fmt.Errorf("%s needs an entry in operations.go", name)
	}
	return nil
}

func (g generator) addRelay() {
	about := relayTopic()
	for _, o := range about.operations {
		added := g.add(about, "", o, []string{"daemonToken"})
		added.Responses.Set("default", g.response("Any other answer of the agent's, or a Failure of the relay's", anyContent()))
	}
}

func (g generator) addOpenAIPort() {
	about := openAITopic()
	for _, o := range about.operations {
		keys, dialect, failure := []string{"inferenceKey"}, "OpenAI", any(openAIFailure{})
		switch {
		case o.route == "GET /metrics":
			keys = []string{"metricsKey"}
		case o.route == "GET /v1/health":
			keys = nil
		case strings.Contains(o.route, " /v1/messages"):
			dialect, failure = "Anthropic", anthropicFailure{}
		case strings.Contains(o.route, " /api/"):
			dialect, failure = "Ollama", ollamaFailure{}
		}
		added := g.add(about, "", o, keys)
		added.Servers = new(loopbackServer("13310", "The port that `gaiad openai status` shows"))
		g.addFailures(added, o, dialect, failure)
		added.Responses.Set("default", g.response("Any other error of the model server's, with its status", failure))
	}
}

func (g generator) add(about topic, prefix string, o operation, tokens []string) *openapi3.Operation {
	if g.Tags.Get(about.name) == nil {
		g.Tags = append(g.Tags, &openapi3.Tag{Name: about.name, Description: about.description})
	}
	method, path, _ := strings.Cut(o.route, " ")
	for _, found := range regexp.MustCompile(`:(\w+)`).FindAllStringSubmatch(path, -1) {
		parameter := openapi3.NewPathParameter(found[1]).WithSchema(aString())
		o = o.with(parameter)
		if found[1] == "path" {
			parameter.Description = "The rest of the path, slashes included"
		}
	}
	status := cmp.Or(o.status, http.StatusOK)
	added := &openapi3.Operation{
		Tags: []string{about.name}, OperationID: o.id, Summary: o.summary, Description: notes[o.id],
		Parameters: o.parameters, Security: &openapi3.SecurityRequirements{},
		Responses: openapi3.NewResponses(openapi3.WithStatus(status, g.response(http.StatusText(status), o.reply))),
	}
	for _, name := range tokens {
		added.Security.With(openapi3.SecurityRequirement{name: {}})
	}
	if o.body != nil {
		added.RequestBody = &openapi3.RequestBodyRef{Value: g.requestBody(o)}
	}
	g.AddOperation(daemon.PathTemplate(prefix+path), method, added)
	return added
}

// requestBody spells a struct out in place, since what a request must have is not what a reply always has.
func (g generator) requestBody(o operation) *openapi3.RequestBody {
	body := &openapi3.RequestBody{Content: openapi3.Content{}, Required: o.required != nil}
	for mediaType, shape := range o.body {
		if _, lines := shape.(listOf); lines {
			body.Required = true
		} else if t := reflect.TypeOf(shape); t.Kind() == reflect.Struct {
			shape = g.schemas.generate(t)
		}
		schema := g.schemas.of(shape)
		schema.Value.Required = o.required
		body.Content[mediaType] = &openapi3.MediaType{Schema: schema}
	}
	return body
}

func (g generator) response(description string, reply any) *openapi3.ResponseRef {
	response := openapi3.NewResponse().WithDescription(description).WithContent(openapi3.Content{})
	for mediaType, shape := range asContent(reply) {
		response.Content[mediaType] = &openapi3.MediaType{Schema: g.schemas.of(shape)}
	}
	return &openapi3.ResponseRef{Value: response}
}

var failureMeanings = map[int]string{
	400: "The request is faulty, or its Host is not loopback",
	401: "The token is missing or wrong",
	403: "The caller may not do this, or its Origin is foreign",
	404: "What the request names does not exist",
	408: "The body did not arrive in time",
	409: "The present state does not allow this",
	413: "Something is over its limit",
	422: "The body or a parameter is not valid",
	429: "Too many requests are open",
	500: "The daemon failed, or its settings are faulty",
	502: "An agent or a server that the daemon needs has failed",
	503: "Something that this needs is unavailable, or the daemon is stopping",
	504: "The wait took too long",
	507: "The body does not fit on disk",
}

func (g generator) addFailures(to *openapi3.Operation, o operation, prefix string, envelope any) {
	statuses := slices.Concat([]int{400, 403, 500}, o.failures)
	if security := *to.Security; len(security) > 0 && security[0]["custodySecret"] == nil {
		statuses = append(statuses, 401)
	}
	if o.body != nil {
		statuses = append(statuses, 408, 413, 422)
	}
	optional := func(schema *openapi3.Schema, description string) *openapi3.HeaderRef {
		return &openapi3.HeaderRef{Value: &openapi3.Header{Parameter: openapi3.Parameter{Schema: schema.NewRef(), Description: description}}}
	}
	for _, status := range statuses {
		name, response := prefix+strings.ReplaceAll(http.StatusText(status), " ", ""), g.response(failureMeanings[status], envelope)
		response.Value.Headers = openapi3.Headers{
			"Retry-After":       optional(aCount(1), "Seconds; marks a failure that will pass"),
			"X-GAIA-Error-Kind": optional(aString(), "A name for the cause, where a program may need one"),
		}
		g.Components.Responses[name] = response
		to.Responses.Set(strconv.Itoa(status), &openapi3.ResponseRef{Ref: "#/components/responses/" + name})
	}
	if o.question != nil {
		to.Responses.Set("409", g.response(failureMeanings[409]+", or the user must confirm it", anyOf{envelope, o.question}))
	}
}

// layOut indents JSON, but keeps on one line whatever is short, and puts the keys that say most first.
func layOut(value json.RawMessage, indent string) string {
	const width = 140
	if len(indent)+len(value) <= width || !bytes.ContainsAny(value[:1], "[{") {
		return string(value)
	}
	inner, lines := indent+"  ", []string{}
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		_ = json.Unmarshal(value, &fields)
	}
	for _, item := range items {
		lines = append(lines, inner+layOut(item, inner))
	}
	last := []string{"parameters", "requestBody", "responses", "properties", "paths", "components"}
	for _, key := range slices.SortedFunc(maps.Keys(fields), func(a, b string) int {
		return cmp.Or(slices.Index(last, a)-slices.Index(last, b), cmp.Compare(a, b))
	}) {
		lines = append(lines, inner+strconv.Quote(key)+": "+layOut(fields[key], inner))
	}
	return string(value[:1]) + "\n" + strings.Join(lines, ",\n") + "\n" + indent + string(value[len(value)-1:])
}
