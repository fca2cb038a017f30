package dialect

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// FromChat reads a request for a chat or a completion. It is nil for one that it cannot read, which is left for the server to judge.
func FromChat(body []byte) *Request {
	r := &Request{Options: Fields{}}
	if decode(body, r) != nil || (len(r.Messages) == 0) == (r.Prompt == nil) {
		return nil
	}
	r.Stream = string(r.Options["stream"]) == "true"
	if r.Prompt == nil {
		r.Messages = fold(r.Messages)
	}
	r.NewReply = func() Reply { return &chatReply{request: r, last: Fields{}} }
	return r
}

// Followable reports whether the answer can be read as a stream, whatever the caller wants, and so be stopped and counted.
func (r *Request) Followable() bool {
	asks := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return isSet(r.Options[name]) })
	}
	return !r.Options.SeveralAnswers() && !asks("audio", "modalities", "functions", "response_fields") &&
		(r.Stream || !asks("logprobs", "top_logprobs", "n_probs", "verbose", "return_tokens", "echo"))
}

// chatReply passes a stream's chunks on as they are, or adds them up to the plain reply that the server would have given.
type chatReply struct {
	request *Request
	answer  Answer
	id      string
	last    Fields // of the reply, but for its choices
}

func (r *chatReply) Answer() *Answer { return &r.answer }

func (r *chatReply) Add(chunk *Chunk) []byte {
	echo := r.answer.echo
	if r.request.AnsweredBy != "" {
		chunk.Raw = Rename(chunk.Raw, r.request.AnsweredBy)
	}
	news := r.answer.add(chunk)
	if chunk.Progress != nil && !news && !isSet(r.request.Options["return_progress"]) {
		return nil
	}
	if r.id == "" || !news || r.answer.Finished() { // each chunk repeats the other fields, and the last ones add usage and timings
		_ = decode(chunk.Raw, &r.last)
		r.id = cmp.Or(r.id, chunk.ID)
	}
	switch {
	case !r.request.Stream, r.answer.earlier > 0 && !news:
		return nil
	case r.answer.earlier > 0:
		return data(r.continued(chunk, echo))
	}
	return data(chunk.Raw)
}

// continued makes a chunk of the second request look like one of the first.
func (r *chatReply) continued(chunk *Chunk, echo string) []byte {
	var fields Fields
	_ = decode(chunk.Raw, &fields)
	fields["id"] = encode(r.id)
	if opening := encode(echo); echo != "" {
		fields["choices"] = bytes.Replace(fields["choices"], opening[:len(opening)-1], []byte(`"`), 1)
	}
	if chunk.Usage != nil {
		r.answer.settle()
		fields["usage"] = encode(r.answer.usage)
	}
	return encode(fields)
}

func (r *chatReply) End() ([]byte, error) {
	finished := r.answer.Finished()
	r.answer.settle()
	reply := maps.Clone(r.last)
	reply["id"] = encode(r.id)
	delete(reply, "prompt_progress")
	if !finished || r.answer.earlier > 0 {
		reply["usage"] = encode(r.answer.usage)
	}
	const done = "data: [DONE]\n\n"
	switch {
	case r.request.Stream && finished:
		return []byte(done), nil
	case r.request.Stream:
		reply["choices"] = r.choices("delta", jsontext.Value("{}"), "")
		return append(data(encode(reply)), done...), nil
	case r.request.Prompt == nil:
		reply["object"] = encode("chat.completion")
	}
	reply["model"], reply["choices"] = encode(cmp.Or(r.request.AnsweredBy, r.request.Model)),
		r.choices("message", encode(r.message()), r.answer.textOf(textBlock))
	return encode(reply), nil
}

// choices has a chat's message under a name, or a completion's text.
func (r *chatReply) choices(name string, message jsontext.Value, text string) jsontext.Value {
	choice := Fields{"index": encode(0), "finish_reason": encode(r.answer.finish)}
	if r.request.Prompt == nil {
		choice[name] = message
	} else {
		choice["text"], choice["logprobs"] = encode(text), jsontext.Value("null")
	}
	return encode([]Fields{choice})
}

func (r *chatReply) message() Message {
	m := Message{Role: assistant, Content: textContent(r.answer.textOf(textBlock)), Reasoning: r.answer.textOf(reasoningBlock)}
	for _, b := range r.answer.blocks {
		if b.kind == callBlock {
			m.ToolCalls = append(m.ToolCalls, callOf(b.id, b.name, b.text.String()))
		}
	}
	return m
}

func data(value []byte) []byte {
	return slices.Concat([]byte("data: "), bytes.ReplaceAll(value, []byte("\n"), []byte(" ")), []byte("\n\n"))
}

// In OpenAI's replies no text can pass for this field, as its quotes are escaped.
var modelField = regexp.MustCompile(`"model":\s*"[^"]*"`)

// Rename changes the model that a reply or a chunk of OpenAI's names.
func Rename(reply []byte, model string) []byte {
	return modelField.ReplaceAllLiteral(reply, append([]byte(`"model":`), encode(model)...))
}
