package dialect

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// responsesFormat writes an answer of OpenAI's Responses API.
type responsesFormat struct {
	id, model string
	created   int64
	offered   map[string]responsesTool // by the name that the model knows
	sequence  int
}

func (*responsesFormat) check(*Answer) error { return nil }

func (f *responsesFormat) event(name string, fields Fields) []byte {
	fields["sequence_number"] = encode(f.sequence)
	f.sequence++
	return event("response."+name, fields)
}

func (f *responsesFormat) response(status string, output []Fields) Fields {
	return Fields{
		"id": encode(f.id), "object": encode("response"), "created_at": encode(f.created), "model": encode(f.model),
		"status": encode(status), "output": encode(output), "error": jsontext.Value("null"), "incomplete_details": jsontext.Value("null"),
	}
}

func (f *responsesFormat) itemID(index int) jsontext.Value {
	return encode(fmt.Sprintf("item_%s_%d", f.id[len("resp_"):], index))
}

func (f *responsesFormat) isCustom(b *block) bool { return f.offered[b.name].Type == "custom" }

func responsesPart(b *block, text string) Fields {
	if b.kind == reasoningBlock {
		return Fields{"type": encode("reasoning_text"), "text": encode(text)}
	}
	return Fields{"type": encode("output_text"), "text": encode(text), "annotations": jsontext.Value("[]")}
}

// item is a block as it begins, or once it is whole.
func (f *responsesFormat) item(index int, b *block, whole bool) Fields {
	item := Fields{"id": f.itemID(index), "status": encode("in_progress")}
	var text string
	var parts []Fields
	if whole {
		item["status"], text, parts = encode("completed"), b.text.String(), []Fields{responsesPart(b, b.text.String())}
	}
	switch b.kind {
	case textBlock:
		item["type"], item["role"], item["content"] = encode("message"), encode(assistant), encode(parts)
	case reasoningBlock:
		item["type"], item["summary"], item["content"] = encode("reasoning"), jsontext.Value("[]"), encode(parts)
	case callBlock:
		f.describeCall(item, b, text)
	}
	return item
}

func (f *responsesFormat) describeCall(item Fields, b *block, arguments string) {
	item["call_id"], item["name"] = encode(b.id), encode(b.name)
	if called := f.offered[b.name]; called.Namespace != "" {
		item["namespace"], item["name"] = encode(called.Namespace), encode(called.Name)
	}
	if !f.isCustom(b) {
		item["type"], item["arguments"] = encode("function_call"), encode(arguments)
		return
	}
	custom := customInput{arguments} // as it is, if the model did not wrap it
	_ = decode([]byte(arguments), &custom)
	item["type"], item["input"] = encode("custom_tool_call"), encode(custom.Input)
}

func (f *responsesFormat) whole(a *Answer) []byte {
	var output []Fields
	for index, b := range a.blocks {
		output = append(output, f.item(index, b, true))
	}
	response := f.response(responsesStatus(a), output)
	if a.cut() {
		response["incomplete_details"] = jsontext.Value(`{"reason":"max_output_tokens"}`)
	}
	response["usage"] = encode(Fields{
		"input_tokens": encode(a.usage.Prompt), "output_tokens": encode(a.usage.Completion), "total_tokens": encode(a.usage.Total),
		"input_tokens_details":  encode(a.usage.Details),
		"output_tokens_details": jsontext.Value(`{"reasoning_tokens":0}`), // no server counts those apart
	})
	return encode(response)
}

func responsesStatus(a *Answer) string {
	if a.cut() {
		return "incomplete"
	}
	return "completed"
}

func (f *responsesFormat) begin(*Answer) []byte {
	response := encode(f.response("in_progress", nil))
	return append(f.event("created", Fields{"response": response}), f.event("in_progress", Fields{"response": response})...)
}

// inItem is an event about one field of an item.
func (f *responsesFormat) inItem(name string, index int, field string, value jsontext.Value) []byte {
	return f.event(name, Fields{"item_id": f.itemID(index), "output_index": encode(index), "content_index": encode(0), field: value})
}

var responsesStreams = [...]string{textBlock: "output_text", reasoningBlock: "reasoning_text", callBlock: "function_call_arguments"}

func (f *responsesFormat) open(index int, b *block) []byte {
	events := f.event("output_item.added", Fields{"output_index": encode(index), "item": encode(f.item(index, b, false))})
	if b.kind == callBlock {
		return events
	}
	return append(events, f.inItem("content_part.added", index, "part", encode(responsesPart(b, "")))...)
}

func (f *responsesFormat) piece(index int, b *block, text string) []byte {
	if f.isCustom(b) { // whose input is known only when its JSON is whole
		return nil
	}
	return f.inItem(responsesStreams[b.kind]+".delta", index, "delta", encode(text))
}

func (f *responsesFormat) shut(index int, b *block) (events []byte) {
	text, done := b.text.String(), responsesStreams[b.kind]+".done"
	if b.kind != callBlock {
		events = slices.Concat(f.inItem(done, index, "text", encode(text)),
			f.inItem("content_part.done", index, "part", encode(responsesPart(b, text))))
	} else if !f.isCustom(b) {
		events = f.inItem(done, index, "arguments", encode(text))
	}
	return append(events, f.event("output_item.done", Fields{"output_index": encode(index), "item": encode(f.item(index, b, true))})...)
}

func (f *responsesFormat) end(a *Answer) []byte {
	return f.event(responsesStatus(a), Fields{"response": f.whole(a)})
}
