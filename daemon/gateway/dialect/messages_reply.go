package dialect

import "github.com/go-json-experiment/json/jsontext"

// signature stands where Anthropic signs reasoning. Its clients drop a block that has none.
const signature = "gaiad"

// messagesFormat writes an answer of Anthropic's Messages API.
type messagesFormat struct{ id, model string }

func (messagesFormat) check(a *Answer) error { return a.checkCalls() }

func (f messagesFormat) message(a *Answer, content []Fields) Fields {
	return Fields{
		"id": encode(f.id), "type": encode("message"), "role": encode(assistant), "model": encode(f.model), "content": encode(content),
		"stop_reason": jsontext.Value("null"), "stop_sequence": jsontext.Value("null"), "usage": messagesUsage(a),
	}
}

func messagesUsage(a *Answer) jsontext.Value {
	cached := a.usage.Details.Cached
	return encode(map[string]int{
		"input_tokens": a.usage.Prompt - cached, "cache_read_input_tokens": cached, "output_tokens": a.usage.Completion,
	})
}

func messagesEnding(a *Answer) Fields {
	reason, sequence := "end_turn", jsontext.Value("null")
	switch {
	case a.Stopped():
		reason, sequence = "stop_sequence", encode(a.stopped)
	case a.cut():
		reason = "max_tokens"
	case a.finish == "content_filter":
		reason = "refusal"
	case len(a.calls) > 0:
		reason = "tool_use"
	}
	return Fields{"stop_reason": encode(reason), "stop_sequence": sequence}
}

// messagesBlock is a block as it begins, or once it is whole.
func messagesBlock(b *block, whole bool) Fields {
	text, signed, input := "", "", jsontext.Value("{}")
	if whole {
		text, signed = b.text.String(), signature
		input, _ = b.arguments()
	}
	switch b.kind {
	case reasoningBlock:
		return Fields{"type": encode("thinking"), "thinking": encode(text), "signature": encode(signed)}
	case callBlock:
		return Fields{"type": encode("tool_use"), "id": encode(b.id), "name": encode(b.name), "input": input}
	}
	return Fields{"type": encode("text"), "text": encode(text)}
}

func (f messagesFormat) whole(a *Answer) []byte {
	var content []Fields
	for _, b := range a.blocks {
		content = append(content, messagesBlock(b, true))
	}
	message := f.message(a, content)
	ending := messagesEnding(a)
	message["stop_reason"], message["stop_sequence"] = ending["stop_reason"], ending["stop_sequence"]
	return encode(message)
}

func (f messagesFormat) begin(a *Answer) []byte {
	return event("message_start", Fields{"message": encode(f.message(a, nil))})
}

func (messagesFormat) open(index int, b *block) []byte {
	return event("content_block_start", Fields{"index": encode(index), "content_block": encode(messagesBlock(b, false))})
}

func (messagesFormat) piece(index int, b *block, text string) []byte {
	names := [...][2]string{
		textBlock: {"text_delta", "text"}, reasoningBlock: {"thinking_delta", "thinking"}, callBlock: {"input_json_delta", "partial_json"},
	}[b.kind]
	return messagesDelta(index, names[0], names[1], text)
}

func messagesDelta(index int, kind, field, text string) []byte {
	return event("content_block_delta", Fields{"index": encode(index), "delta": encode(map[string]string{"type": kind, field: text})})
}

func (messagesFormat) shut(index int, b *block) (events []byte) {
	if b.kind == reasoningBlock {
		events = messagesDelta(index, "signature_delta", "signature", signature)
	}
	return append(events, event("content_block_stop", Fields{"index": encode(index)})...)
}

func (messagesFormat) end(a *Answer) []byte {
	ending := event("message_delta", Fields{"delta": encode(messagesEnding(a)), "usage": messagesUsage(a)})
	return append(ending, event("message_stop", Fields{})...)
}
