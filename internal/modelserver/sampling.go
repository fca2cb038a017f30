package modelserver

import (
	"encoding/json"
	"slices"
)

// SetFormat asks for an answer in JSON that follows a schema. The empty schema, {}, asks for any object.
func (r *ChatRequest) SetFormat(schema json.RawMessage) {
	r.ResponseFormat = json.RawMessage(`{"type":"json_object"}`)
	if string(schema) != "{}" {
		r.ResponseFormat = slices.Concat([]byte(`{"type":"json_schema","json_schema":{"name":"answer","schema":`), schema, []byte("}}"))
	}
}

// TemplateOptions are for the model's chat template.
type TemplateOptions struct {
	Think *bool `json:"enable_thinking,omitempty"`
}
