package models

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestAskFollowsASchemaAndTellsTheTemplateToThink(t *testing.T) {
	template := `{%- if enable_thinking is false %}{%- for m in messages if m.content == 'refuse' %}{{- raise_exception('NO THINKING') }}` +
		`{%- endfor %}{%- endif %}{%- for m in messages %}{{- m.content }}{%- endfor %}`
	s, _ := importedHome(t, gguf.Model{Reply: []string{"one", " two"}, Template: template})
	schema := testkit.WriteFile(t, filepath.Join(s.Dir, "schema.json"), "\ufeff{\r\n\"const\": {\"n\": 7}}\r\n")
	answer := harness.Parse[struct{ N int }](t, s.Must("ask", "-m", "tiny", "--format", schema, "--temperature", "0", "hi"))
	testkit.Equal(t, "the answer", answer.N, 7)
	testkit.Contains(t, s.Must("ask", "-m", "tiny", "--think", "refuse"), "one two")
	s.Fails(1, []string{"ask", "-m", "tiny", "--think=false", "refuse"}, "NO THINKING")
}

func TestAskSendsOnlyTheStyleThatItIsGiven(t *testing.T) {
	s, server, _ := harness.OpenAIHome(t)
	s.Must("ask", "-m", "tiny-a", "--format", "json", "--temperature", "0", "hi")
	testkit.Contains(t, server.LastChat(), `"temperature":0`, `"response_format":{"type":"json_object"}`)
	s.Must("ask", "-m", "tiny-a", "hi")
	testkit.Equal(t, "a temperature is sent unasked", strings.Contains(server.LastChat(), "temperature"), false)

	s.Fails(2, []string{"ask", "--temperature", "NaN", "hi"}, "from 0 to 2")
	s.Fails(1, []string{"ask", "--format", "yaml", "hi"}, "--format json")
	s.Fails(1, []string{"ask", "--format", testkit.WriteFile(t, filepath.Join(s.Dir, "list.json"), "[]"), "hi"}, "not a JSON schema")
	s.Fails(1, []string{"ask", "--agent", "gaia", "--think", "hi"}, "--agent assistant")
}

func TestAModelAsTheFirstWordPointsToTheFlag(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	s.Must("models", "default", "tiny-a")
	s.Fails(2, []string{"ask", "tiny-b", "hi"}, "gaiad ask -m tiny-b")
	s.Fails(2, []string{"chat", "tiny-b"}, "gaiad chat -m tiny-b")
	s.Must("ask", "tiny-b is what?")
	s.Must("ask", "what", "is", "tiny-b")
}
