package client

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gaiad/internal/fault"
)

// RefuseUnknown makes a call fail if it sets something that the running daemon's OpenAPI document lacks, and that an older
// daemon would drop. ownTag gives the ETag of the caller's own document, which needs no reading. Call it before any other method.
func (c *Client) RefuseUnknown(ctx context.Context, ownTag func() string) {
	c.theirAPI = sync.OnceValue(func() *apiDocument {
		response, err := c.send(ctx, http.MethodGet, hostV1+"/openapi.json", strings.NewReader(""), nil)
		if err != nil { // GAIA's own daemon has none, and any other failure is met by the call itself
			return nil
		}
		defer response.Body.Close()
		var document apiDocument
		if response.Header.Get("ETag") == ownTag() || json.NewDecoder(io.LimitReader(response.Body, 16<<20)).Decode(&document) != nil {
			return nil
		}
		return &document
	})
}

// apiDocument is the part of an OpenAPI document that names what each route takes.
type apiDocument struct {
	Paths      map[string]map[string]json.RawMessage // each method's apiOperation, beside other things
	Components struct{ Schemas map[string]apiSchema }
}

type apiOperation struct {
	Parameters  []struct{ Name string }
	RequestBody struct {
		Content map[string]struct{ Schema apiSchema }
	}
}

type apiSchema struct {
	Ref        string `json:"$ref"`
	AllOf      []apiSchema
	Properties map[string]apiSchema
}

func (c *Client) checkUnderstood(method, target string, body []byte) error {
	route, query, _ := strings.Cut(target, "?")
	isOurs := strings.HasPrefix(route, hostV1) || strings.HasPrefix(route, daemonV1)
	if c.theirAPI == nil || !isOurs || (query == "" && len(body) == 0) || c.theirAPI() == nil {
		return nil
	}
	if unknown := c.theirAPI().unknownIn(method, route, query, body); len(unknown) > 0 {
		return fault.Errorf("the running daemon is older than this command, and would ignore %s", strings.Join(unknown, " and ")).
			Fix("run `gaiad restart`")
	}
	return nil
}

// unknownIn finds nothing for a route that is unknown itself, which the daemon refuses.
func (d *apiDocument) unknownIn(method, route, query string, body []byte) (unknown []string) {
	var operation apiOperation
	if json.Unmarshal(d.methodsOf(route)[strings.ToLower(method)], &operation) != nil {
		return nil
	}
	values, _ := url.ParseQuery(query)
	for _, parameter := range operation.Parameters {
		values.Del(parameter.Name)
	}
	maps.DeleteFunc(values, func(name string, _ []string) bool { return values.Get(name) == "" })
	return append(slices.Sorted(maps.Keys(values)), d.unknownFields(operation.RequestBody.Content["application/json"].Schema, body)...)
}

func (d *apiDocument) methodsOf(route string) map[string]json.RawMessage {
	if methods, found := d.Paths[route]; found {
		return methods
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	for template, methods := range d.Paths {
		if matched, _ := path.Match(parameter.ReplaceAllString(template, "*"), route); matched {
			return methods
		}
	}
	return nil
}

func (d *apiDocument) unknownFields(schema apiSchema, object []byte) (unknown []string) {
	if len(schema.AllOf) == 1 {
		schema = schema.AllOf[0]
	}
	if schema.Ref != "" {
		schema = d.Components.Schemas[path.Base(schema.Ref)]
	}
	var fields map[string]json.RawMessage
	if len(schema.Properties) == 0 || json.Unmarshal(object, &fields) != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if inner, known := schema.Properties[name]; known {
			unknown = append(unknown, d.unknownFields(inner, fields[name])...)
		} else if !slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, string(fields[name])) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}
