package dialect

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

// Chunk is an event of the server's stream, or the whole reply of a server that does not stream.
type Chunk struct {
	Raw []byte `json:"-"`

	ID       string    `json:"id"`
	Choices  []choice  `json:"choices"`
	Usage    *usage    `json:"usage"`
	Timings  *timings  `json:"timings"`
	Progress *Progress `json:"prompt_progress"`
}

// Progress is how far llama-server has read a prompt, in tokens.
type Progress struct {
	Total     int `json:"total"`
	Cached    int `json:"cache"`
	Processed int `json:"processed"` // which includes the cached ones
}

type choice struct {
	Delta   *delta  `json:"delta"`
	Message *delta  `json:"message"`
	Text    *string `json:"text"` // of a completion
	Finish  string  `json:"finish_reason"`
}

type delta struct {
	Content        Content `json:"content"`
	Refusal        string  `json:"refusal"`
	Reasoning      string  `json:"reasoning_content"`
	OtherReasoning string  `json:"reasoning"` // as vLLM and Ollama name it
	ToolCalls      []struct {
		Index    *int     `json:"index"`
		ID       string   `json:"id"`
		Function Function `json:"function"`
	} `json:"tool_calls"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type timings struct {
	Cached      int     `json:"cache_n"`
	PromptMS    float64 `json:"prompt_ms"`
	PredictedMS float64 `json:"predicted_ms"`
}

// ParseChunk fails for what is no part of an answer.
func ParseChunk(raw []byte) (*Chunk, error) {
	chunk := &Chunk{Raw: raw}
	if decode(raw, chunk) != nil || (chunk.Choices == nil && chunk.Usage == nil) {
		return nil, fault.New(http.StatusBadGateway, "the model server sent something other than an answer: %.200q", raw)
	}
	return chunk, nil
}

// Reply writes one answer in a caller's dialect.
type Reply interface {
	// Add takes in a chunk, and returns the events to send now. For a caller that wants no stream, there are none.
	Add(*Chunk) []byte
	// End returns the last events, or the whole reply. An answer that the server did not finish ends as cut.
	End() ([]byte, error)
	// Answer is what has come so far.
	Answer() *Answer
}

// Answer is what a model has said.
type Answer struct {
	Tokens int // so far, counted by their chunks

	blocks  []*block
	calls   map[int]*block // by the server's index
	size    int
	finish  string
	usage   usage
	timings timings

	stops   []string // at which the answer ends, for a caller that is told which one it met
	stopped string
	held    string // may be the start of one

	earlier int    // the tokens from before the answer was continued
	echo    string // their text, which some servers send again
}

type blockKind int

const (
	textBlock blockKind = iota
	reasoningBlock
	callBlock
)

// block is an unbroken part of an answer. A call's text is its arguments.
type block struct {
	kind     blockKind
	text     strings.Builder
	id, name string
}

const finishLength = "length"

// Finished reports whether the server has said why the answer ended, or the answer has met a stop sequence.
func (a *Answer) Finished() bool { return a.finish != "" }

// Done notes the end of the stream, before which some servers give no reason.
func (a *Answer) Done() { a.finish = cmp.Or(a.finish, "stop") }

// Size is the bytes that the answer holds.
func (a *Answer) Size() int { return a.size }

// Stopped reports whether the rest of the server's stream is unwanted.
func (a *Answer) Stopped() bool { return a.stopped != "" }

// PromptTokens is the server's count, or 0.
func (a *Answer) PromptTokens() int { return a.usage.Prompt }

func (a *Answer) cut() bool { return a.finish == finishLength }

// Pause returns the text from which the model can go on. After reasoning or a call, it cannot.
func (a *Answer) Pause() (text string, resumable bool) {
	if len(a.blocks) != 1 || a.blocks[0].kind != textBlock {
		return "", false
	}
	a.earlier, a.echo = a.Tokens, a.blocks[0].text.String()+a.held
	return a.echo, true
}

// add reports whether a chunk had anything for the caller.
func (a *Answer) add(chunk *Chunk) (news bool) {
	a.count(chunk)
	if len(chunk.Choices) == 0 || a.Stopped() {
		return chunk.Usage != nil
	}
	choice := chunk.Choices[0]
	said := cmp.Or(choice.Delta, choice.Message, &delta{})
	text, reasoning := said.Content.text()+said.Refusal+*cmp.Or(choice.Text, new("")), cmp.Or(said.Reasoning, said.OtherReasoning)
	if text != "" {
		text, a.echo = strings.TrimPrefix(text, a.echo), ""
	}
	a.size += len(text) + len(reasoning)
	a.write(reasoningBlock, reasoning)
	a.writeText(text)
	for position, call := range said.ToolCalls {
		a.writeCall(*cmp.Or(call.Index, &position), call.ID, call.Function)
	}
	if text != "" || reasoning != "" || len(said.ToolCalls) > 0 {
		a.Tokens++
		news = true
	}
	a.finish = cmp.Or(a.finish, choice.Finish)
	return news || choice.Finish != ""
}

func (a *Answer) count(chunk *Chunk) {
	if chunk.Progress != nil && a.earlier == 0 {
		a.usage.Prompt, a.usage.Details.Cached = chunk.Progress.Total, chunk.Progress.Cached
	}
	if chunk.Timings != nil {
		a.timings = *chunk.Timings
	}
	switch {
	case chunk.Usage != nil && a.earlier > 0:
		a.usage.Completion = a.earlier + chunk.Usage.Completion
	case chunk.Usage != nil:
		a.usage = *chunk.Usage
		a.usage.Details.Cached = min(cmp.Or(a.usage.Details.Cached, a.timings.Cached), a.usage.Prompt)
	}
}

func (a *Answer) write(kind blockKind, text string) {
	if text == "" {
		return
	}
	if len(a.blocks) == 0 || a.blocks[len(a.blocks)-1].kind != kind {
		a.blocks = append(a.blocks, &block{kind: kind})
	}
	a.blocks[len(a.blocks)-1].text.WriteString(text)
}

// writeText holds back what may be the start of a stop sequence.
func (a *Answer) writeText(text string) {
	text, a.held = a.held+text, ""
	end := len(text)
	for _, stop := range a.stops {
		if at := strings.Index(text, stop); at >= 0 && (at < end || !a.Stopped()) {
			end, a.stopped, a.finish = at, stop, "stop"
		}
	}
	for at := 0; at < len(text) && len(a.stops) > 0 && !a.Stopped(); at++ {
		if slices.ContainsFunc(a.stops, func(stop string) bool { return strings.HasPrefix(stop, text[at:]) }) {
			end, a.held = at, text[at:]
			break
		}
	}
	a.write(textBlock, text[:end])
}

func (a *Answer) release() {
	a.write(textBlock, a.held)
	a.held = ""
}

func (a *Answer) writeCall(index int, id string, piece Function) {
	call := a.calls[index]
	if call == nil || (id != "" && id != call.id && piece.Name != "") { // some servers give every call the index 0
		a.release()
		call = &block{kind: callBlock, id: cmp.Or(id, newID("call_"))}
		if a.calls == nil {
			a.calls = map[int]*block{}
		}
		a.calls[index], a.blocks = call, append(a.blocks, call)
	}
	a.size += len(id) + len(piece.Name) + len(piece.Arguments)
	call.name += piece.Name
	call.text.WriteString(piece.Arguments)
}

// settle completes an answer of which no more will come.
func (a *Answer) settle() {
	a.release()
	a.finish = cmp.Or(a.finish, finishLength)
	a.usage.Completion = cmp.Or(a.usage.Completion, a.Tokens)
	a.usage.Total = a.usage.Prompt + a.usage.Completion
}

func (a *Answer) textOf(kind blockKind) string {
	var text strings.Builder
	for _, b := range a.blocks {
		if b.kind == kind {
			text.WriteString(b.text.String())
		}
	}
	return text.String()
}

// arguments is false if a call's are no JSON object.
func (b *block) arguments() (jsontext.Value, bool) {
	object := jsontext.Value(cmp.Or(strings.TrimSpace(b.text.String()), "{}"))
	if object.Kind() != '{' || !object.IsValid(lenient) {
		return jsontext.Value("{}"), false
	}
	return object, true
}

// checkCalls is for a dialect that has no way to pass on broken arguments. In an answer that was cut, they are to be expected.
func (a *Answer) checkCalls() error {
	for _, b := range a.blocks {
		if _, whole := b.arguments(); b.kind == callBlock && !whole && !a.cut() {
			return fault.New(http.StatusBadGateway, "the model called %.80q with arguments that are no JSON object", b.name).Fix("ask again")
		}
	}
	return nil
}

func newID(prefix string) string { return prefix + secret.Random(12) }
