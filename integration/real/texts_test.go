//go:build real

package real

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// textKeys name the strings that a request of any dialect means for the model, and holderKeys what else such strings lie in.
var (
	textKeys   = []string{"system", "instructions", "prompt", "input", "content", "text", "output", "thinking", "reasoning_content"}
	holderKeys = []string{"messages", "summary"}
)

// lostTexts returns the pieces of the conversation that were sent and are not in the prompt. It does not look at tools' definitions.
func (e exchange) lostTexts() []string {
	return slices.DeleteFunc(textsIn(json.RawMessage(e.Body)), func(text string) bool {
		return strings.Contains(e.Prompt, strings.TrimSpace(text))
	})
}

func textsIn(value json.RawMessage) (texts []string) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []string{text}
	}
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &items) != nil && json.Unmarshal(value, &fields) == nil {
		for _, key := range slices.Concat(textKeys, holderKeys) {
			items = append(items, fields[key])
		}
	}
	for _, item := range items {
		texts = append(texts, textsIn(item)...)
	}
	return texts
}

// lostTools returns the names of the tools that were offered, in any dialect, and are not in the prompt.
func (e exchange) lostTools() (lost []string) {
	type tool struct {
		Type, Name string
		Function   struct{ Name string }
		Tools      []struct{ Name string }
	}
	var request struct{ Tools []tool }
	_ = json.Unmarshal([]byte(e.Body), &request)
	for _, offered := range request.Tools {
		lost = append(lost, cmp.Or(offered.Name, offered.Function.Name, offered.Type))
		for _, member := range offered.Tools {
			lost = append(lost, member.Name)
		}
	}
	return slices.DeleteFunc(lost, func(name string) bool { return strings.Contains(e.Prompt, name) })
}
