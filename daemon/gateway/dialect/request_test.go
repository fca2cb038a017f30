package dialect

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

var readers = map[string]func([]byte) (*Request, error){
	"chat":      func(body []byte) (*Request, error) { return FromChat(body), nil }, //nolint:unparam // it refuses nothing
	"messages":  FromMessages,
	"responses": FromResponses,
	"ollama":    func(body []byte) (*Request, error) { return FromOllama(body, false) },
	"generate":  func(body []byte) (*Request, error) { return FromOllama(body, true) },
}

const hi = `"messages":[{"role":"user","content":"hi"}]`

// translations give a part of the chat request, or of the refusal.
var translations = []struct{ what, dialect, fields, want string }{
	{"instructions before the first answer are one system message", "chat",
		`"messages":[{"role":"developer","content":"A"},{"role":"user","content":"Q"},{"role":"system","content":[{"type":"text","text":"B"}]}]`,
		`"messages":[{"role":"system","content":"A\n\nB"},{"role":"user","content":"Q"}]`},
	{"later ones stay in place, and the turns still alternate", "chat",
		`"messages":[{"role":"user","content":"Q"},{"role":"assistant","content":"A"},{"role":"system","content":"S"},{"role":"user","content":"R"}]`,
		`{"role":"assistant","content":"A"},{"role":"user","content":"<system>\nS\n</system>\n\nR"}]`},
	{"unknown fields are the server's", "chat", `"messages":[{"role":"user","name":"n","content":"Q"}],"seed":12345678901234567890`,
		`"content":"Q","name":"n"}],"seed":12345678901234567890`},
	{"one tool is demanded in llama-server's way", "chat",
		hi + `,"tools":[{"function":{"name":"a"}},{"function":{"name":"b"}}],"tool_choice":{"function":{"name":"b"}}`,
		`"tools":[{"type":"","function":{"name":"b","parameters":null}}],"tool_choice":"required"`},

	{"a message with the role system", "messages",
		`"system":[{"type":"text","text":"x-anthropic-billing-header: 1"},{"type":"text","text":"A"}],` +
			`"messages":[{"role":"user","content":"Q"},{"role":"system","content":"FOLDER"}]`,
		`[{"role":"system","content":"A\n\nFOLDER"},{"role":"user","content":"Q"}]`},
	{"thinking, a failed tool with an image, and the text after it", "messages",
		`"messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"T"},{"type":"tool_use","id":"c","name":"read","input":{"a":1}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","is_error":true,"content":[{"type":"text","text":"R"},` +
			`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}}]},{"type":"text","text":"LATER"}]}]`,
		`[{"role":"assistant","content":"","reasoning_content":"T","tool_calls":[{"id":"c","type":"function","function":{"name":"read","arguments":"{\"a\":1}"}}]},` +
			`{"role":"tool","content":"The tool failed.\n\nR","tool_call_id":"c"},{"role":"user","content":[{"type":"text","text":"The tool's result has these images."},` +
			`{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}},{"type":"text","text":"LATER"}]}]`},
	{"a text document", "messages", `"messages":[{"role":"user","content":[{"type":"document","title":"T","source":{"type":"text","data":"D"}}]}]`, `T\n\nD`},
	{"a deferred tool", "messages", hi + `,"tools":[{"name":"late","defer_loading":true}]`, `"function":{"name":"late"`},
	{"a schema for the answer", "messages", hi + `,"output_config":{"format":{"type":"json_schema","schema":{"type":"object"}}}`, `"schema":{"type":"object"}`},
	{"no thinking unless asked for", "messages", hi, `"enable_thinking":false`},
	{"a PDF", "messages", `"messages":[{"role":"user","content":[{"type":"document","source":{"type":"base64","media_type":"application/pdf"}}]}]`,
		`cannot pass the document of the kind "application/pdf"`},
	{"a tool that Anthropic runs", "messages", hi + `,"tools":[{"type":"web_search_20250305"}]`, `cannot pass the tool "web_search_20250305"`},
	{"an unknown block", "messages", `"messages":[{"role":"user","content":[{"type":"search_result"}]}]`, `the block "search_result"`},
	{"an unknown field", "messages", hi + `,"mcp_servers":[{}]`, `the field "mcp_servers"`},
	{"a wrong type", "messages", `"messages":[{"role":"user","content":[{"text":7}]}]`, "messages.0.content.0.text has the wrong type"},

	{"two developer messages", "responses", `"instructions":"A","input":[{"role":"developer","content":"B"},{"role":"user","content":"Q"}]`,
		`[{"role":"system","content":"A\n\nB"},{"role":"user","content":"Q"}]`},
	{"a namespace", "responses", `"input":"Q","tools":[{"type":"namespace","name":"goals","tools":[{"type":"function","name":"add"}]}]`, `"name":"goals__add"`},
	{"a turn in several items", "responses",
		`"input":[{"type":"reasoning","summary":[{"type":"summary_text","text":"T"}]},{"type":"custom_tool_call","call_id":"c","name":"patch","input":"P"},` +
			`{"type":"custom_tool_call_output","call_id":"c","output":"R"}]`,
		`"reasoning_content":"T","tool_calls":[{"id":"c","type":"function","function":{"name":"patch","arguments":"{\"input\":\"P\"}"}}]},{"role":"tool","content":"R"`},
	{"a search", "responses", `"input":"Q","tools":[{"type":"web_search"}]`, `web_search = "disabled"`},
	{"an earlier response", "responses", `"input":"Q","previous_response_id":"r"`, "stores no response"},

	{"options, but none that would load the model for everyone", "ollama", hi + `,"options":{"num_ctx":512,"num_predict":-1,"repeat_penalty":1.1}`,
		`"content":"hi"}],"repeat_penalty":1.1}`},
	{"a result that names no call", "ollama",
		`"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"a"}},{"function":{"name":"b"}}]},{"role":"tool","tool_name":"b","content":"R"}]`,
		`"content":"R","tool_call_id":"c00000001"`},
	{"results that name the same tool, or nothing", "ollama",
		`"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"a"}},{"function":{"name":"b"}},{"function":{"name":"a"}}]},` +
			`{"role":"tool","content":"Q"},{"role":"tool","tool_name":"a","content":"R"},{"role":"tool","content":"S"}]`,
		`"Q","tool_call_id":"c00000000"},{"role":"tool","content":"R","tool_call_id":"c00000002"},{"role":"tool","content":"S","tool_call_id":"c00000001"`},
	{"thinking", "ollama", hi + `,"think":false`, `"enable_thinking":false`},
	{"an effort", "ollama", hi + `,"think":"low"`, `"reasoning_effort":"low"`},
	{"an unknown option", "ollama", hi + `,"options":{"dry":1}`, `the option "dry"`},
	{"a system prompt and an image", "generate", `"prompt":"Q","system":"S","images":["iVBORw0KGgo="]`,
		`{"role":"system","content":"S"},{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,iVBORw0KGgo="}}`},
	{"a raw prompt", "generate", `"prompt":"Q","raw":true`, `"prompt":"Q"`},
	{"a template", "generate", `"prompt":"Q","template":"{{ .Prompt }}"`, `the field "template"`},
}

func TestAllOfARequestReachesTheModelOrIsRefusedByName(t *testing.T) {
	for _, c := range translations {
		t.Run(c.dialect+": "+c.what, func(t *testing.T) {
			r, err := readers[c.dialect]([]byte(`{"model":"m",` + c.fields + `}`))
			if err != nil {
				testkit.ErrorContains(t, err, c.want)
				return
			}
			testkit.Contains(t, string(r.Body(Sending{LlamaCpp: true})), c.want)
		})
	}
}

func TestTheStartOfAPromptStaysAsAConversationGrows(t *testing.T) {
	turns := []string{
		`{"role":"user","content":"Q"},{"role":"system","content":"FOLDER"}`,
		`{"role":"assistant","content":"A"},{"role":"user","content":[{"type":"text","text":"R"%s}]},{"role":"system","content":"DATE"}`,
		`{"role":"assistant","content":"B"},{"role":"user","content":"S"}`,
	}
	var before []Link
	for count := 1; count <= len(turns); count++ {
		marked := map[bool]string{true: `,"cache_control":{"type":"ephemeral"}`}[count == 2]
		r, err := FromMessages([]byte(`{"system":"S","messages":[` + strings.Replace(strings.Join(turns[:count], ","), "%s", marked, 1) + `]}`))
		testkit.Check(t, err)
		chain := r.Chain()
		testkit.Equal(t, "it has grown", len(chain) > len(before), true)
		testkit.Equal(t, "its start", fmt.Sprint(chain[:len(before)]), fmt.Sprint(before))
		before = chain
	}
}

func TestAnImageCountsByItsPixelsAndNotItsBytes(t *testing.T) {
	var file bytes.Buffer
	testkit.Check(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, 1120, 560))))
	file.Write(make([]byte, 60<<10))
	r, err := FromOllama(fmt.Appendf(nil, `{"prompt":"Q","images":[%q]}`, base64.StdEncoding.EncodeToString(file.Bytes())), true)
	testkit.Check(t, err)
	last := r.Chain()[1]
	testkit.Equal(t, "its text and its tokens", fmt.Sprint(last.Text, last.ImageTokens), "Q800")
}

// FuzzRequest holds for any body: it is refused as the caller's fault, or becomes JSON with at most one system message, at the start.
