// Package compat holds each release to its two promises: programs written against it keep working,
// and the data that it stored still opens. Each folder of testdata is one release, as recorded by TestRecord.
package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func releases(t *testing.T) []string {
	folders, _ := filepath.Glob(filepath.Join("testdata", "*"))
	if len(folders) == 0 {
		t.Fatal("no release is recorded")
	}
	return folders
}

// surfaces list what a checkout and its program offer, a fact a line.
var surfaces = map[string]func(s *harness.Scratch, checkout string) []string{
	"commands.txt": commands, "routes.txt": routes,
}

func TestReleasedSurfaceIsKept(t *testing.T) {
	t.Parallel()
	for name, list := range surfaces {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			now := list(harness.NewScratch(t), harness.ProjectFile())
			for _, release := range releases(t) {
				for line := range strings.Lines(testkit.ReadFile(t, filepath.Join(release, name))) {
					if !slices.Contains(now, strings.TrimSpace(line)) {
						t.Errorf("%s had %s", filepath.Base(release), line)
					}
				}
			}
		})
	}
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z0-9-]+)`)
)

// commands reads the help, which leaves out the commands that only gaiad's own files and scripts run.
func commands(s *harness.Scratch, _ string) (lines []string) {
	pending := [][]string{{}, {"assistant"}, {"service", "run"}, {"shim", "launch"}}
	for len(pending) > 0 {
		path := pending[0]
		pending = pending[1:]
		name, help := strings.Join(append([]string{"gaiad"}, path...), " "), s.Must(append(slices.Clone(path), "--help")...)
		_, usage, _ := strings.Cut(help, "Usage:\n")
		if !strings.HasPrefix(usage, "  "+name) {
			continue // this is its parent's help
		}
		lines = append(lines, name)
		for _, flag := range flagLine.FindAllStringSubmatch(usage, -1) {
			lines = append(lines, name+" "+flag[2], strings.TrimSpace(name+" "+flag[1]))
		}
		for _, child := range commandLine.FindAllStringSubmatch(usage, -1) {
			if child[1] != "gaiad" {
				pending = append(pending, append(slices.Clone(path), child[1]))
			}
		}
	}
	return lines
}

// routes reads the OpenAPI document, which other tests hold to the program.
func routes(s *harness.Scratch, checkout string) (lines []string) {
	document, err := openapi3.NewLoader().LoadFromFile(filepath.Join(checkout, "docs", "openapi.json"))
	testkit.Check(s.T, err)
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + path
			lines = append(lines, route)
			if strings.HasPrefix(path, "/daemon/") {
				continue // the same operation is under /host
			}
			for _, parameter := range operation.Parameters {
				lines = append(lines, route+" parameter "+parameter.Value.Name)
			}
			if body := operation.RequestBody; body != nil {
				lines = append(lines, contentFields(route+" takes ", body.Value.Content)...)
			}
			for status, response := range operation.Responses.Map() {
				if strings.HasPrefix(status, "2") {
					lines = append(lines, contentFields(route+" "+status+" ", response.Value.Content)...)
				}
			}
		}
	}
	return lines
}

func contentFields(prefix string, content openapi3.Content) (lines []string) {
	for mediaType, media := range content {
		if mediaType == "*/*" { // any bytes, which the records call a string
			lines = append(lines, prefix+" string")
		}
		lines = append(lines, schemaFields(prefix, media.Schema)...)
	}
	return lines
}

func schemaFields(path string, ref *openapi3.SchemaRef) (lines []string) {
	if ref == nil {
		return nil
	}
	schema := ref.Value
	if len(schema.Properties) == 0 && schema.Items == nil && len(schema.AllOf) == 0 && schema.Type != nil {
		lines = append(lines, path+" "+strings.Join(schema.Type.Slice(), ","))
	}
	for name, property := range schema.Properties {
		lines = append(lines, schemaFields(path+"."+name, property)...)
	}
	for _, part := range slices.Concat(schema.AllOf, schema.AnyOf) {
		lines = append(lines, schemaFields(path, part)...)
	}
	return append(lines, schemaFields(path+"[]", schema.Items)...)
}
