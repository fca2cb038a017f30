package dialect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	openairesponses "github.com/openai/openai-go/v3/responses"

	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

// heard is what a client makes of an answer.
type heard struct {
	text, reasoning string
	calls           []string
	cut             bool
	prompt, answer  int64
}

func parse[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

func events(t *testing.T, stream []byte) (all [][]byte) {
	for event, err := range sse.Read(bytes.NewReader(stream)) {
		testkit.Check(t, err)
		all = append(all, event.Data)
	}
	return all
}

// listeners read each dialect, OpenAI's two with its own SDK.
var listeners = map[string]func(t *testing.T, reply []byte, streamed bool) heard{
	"chat": hearChat, "responses": hearResponses, "messages": hearMessages, "ollama": hearOllama,
}

func hearChat(t *testing.T, reply []byte, streamed bool) (h heard) {
	var whole openai.ChatCompletionAccumulator
	type said struct {
		Reasoning string `json:"reasoning_content"`
	}
	chunks := [][]byte{reply}
	if streamed {
		chunks = events(t, reply)
		testkit.Equal(t, "the last event", string(chunks[len(chunks)-1]), "[DONE]")
		chunks = chunks[:len(chunks)-1]
	} else {
		whole.ChatCompletion = parse[openai.ChatCompletion](t, reply)
	}
	for _, chunk := range chunks {
		if streamed {
			testkit.Equal(t, "the SDK takes a chunk", whole.AddChunk(parse[openai.ChatCompletionChunk](t, chunk)), true)
		}
		for _, choice := range parse[struct {
			Choices []struct{ Delta, Message said }
		}](t, chunk).Choices {
			h.reasoning += choice.Delta.Reasoning + choice.Message.Reasoning
		}
	}
	choice := whole.Choices[0]
	for _, call := range choice.Message.ToolCalls {
		h.calls = append(h.calls, call.ID+call.Function.Name+call.Function.Arguments)
	}
	h.text, h.cut, h.prompt, h.answer = choice.Message.Content, choice.FinishReason == "length", whole.Usage.PromptTokens, whole.Usage.CompletionTokens
	return h
}

func hearResponses(t *testing.T, reply []byte, streamed bool) (h heard) {
	var whole openairesponses.Response
	deltas := map[int64]string{}
	if !streamed {
		whole = parse[openairesponses.Response](t, reply)
	}
	for i, data := range events(t, reply) {
		event := parse[openairesponses.ResponseStreamEventUnion](t, data)
		testkit.Equal(t, "its number", event.SequenceNumber, int64(i))
		deltas[event.OutputIndex] += event.Delta
		whole = event.Response
	}
	for i, item := range whole.Output {
		var text string
		switch item.Type {
		case "function_call":
			text = item.AsFunctionCall().Arguments
			h.calls = append(h.calls, item.CallID+item.Name+text)
		case "reasoning":
			text = item.Content[0].Text
			h.reasoning += text
		default:
			text = item.Content[0].Text
		}
		if streamed {
			testkit.Equal(t, "an item's deltas", deltas[int64(i)], text)
		}
	}
	h.text, h.cut, h.prompt, h.answer = whole.OutputText(), whole.Status == "incomplete", whole.Usage.InputTokens, whole.Usage.OutputTokens
	return h
}

func hearMessages(t *testing.T, reply []byte, streamed bool) (h heard) {
	type content struct {
		Type, Text, Thinking, ID, Name string
		Input                          json.RawMessage
		Partial                        string `json:"partial_json"`
		Reason                         string `json:"stop_reason"`
	}
	type message struct {
		content
		Index   int
		Content []content
		Block   content `json:"content_block"`
		Delta   content
		Usage   map[string]int64
	}
	var whole message
	if !streamed {
		whole = parse[message](t, reply)
	}
	for _, data := range events(t, reply) {
		switch event := parse[message](t, data); event.Type {
		case "content_block_start":
			testkit.Equal(t, "a new block's index", event.Index, len(whole.Content))
			event.Block.Input = nil
			whole.Content = append(whole.Content, event.Block)
		case "content_block_delta":
			testkit.Equal(t, "a delta's index", event.Index, len(whole.Content)-1)
			b := &whole.Content[event.Index]
			b.Text, b.Thinking, b.Input = b.Text+event.Delta.Text, b.Thinking+event.Delta.Thinking, append(b.Input, event.Delta.Partial...)
		case "message_delta":
			whole.Reason, whole.Usage = event.Delta.Reason, event.Usage
		}
	}
	for _, b := range whole.Content {
		h.text, h.reasoning = h.text+b.Text, h.reasoning+b.Thinking
		if b.Type == "tool_use" {
			h.calls = append(h.calls, b.ID+b.Name+string(b.Input))
		}
	}
	h.cut, h.prompt, h.answer = whole.Reason == "max_tokens", whole.Usage["input_tokens"]+whole.Usage["cache_read_input_tokens"], whole.Usage["output_tokens"]
	return h
}

func hearOllama(t *testing.T, reply []byte, _ bool) (h heard) {
	done := false
	for text := range bytes.Lines(reply) {
		testkit.Equal(t, "a line follows the last", done, false)
		line := parse[struct {
			Message struct {
				Content, Thinking string
				Calls             []struct {
					ID       string
					Function struct {
						Name      string
						Arguments json.RawMessage
					}
				} `json:"tool_calls"`
			}
			Done   bool
			Reason string `json:"done_reason"`
			Prompt int64  `json:"prompt_eval_count"`
			Answer int64  `json:"eval_count"`
		}](t, text)
		h.text, h.reasoning = h.text+line.Message.Content, h.reasoning+line.Message.Thinking
		for _, call := range line.Message.Calls {
			h.calls = append(h.calls, call.ID+call.Function.Name+string(call.Function.Arguments))
		}
		done, h.cut, h.prompt, h.answer = line.Done, line.Reason == "length", line.Prompt, line.Answer
	}
	testkit.Equal(t, "it ended", done, true)
	return h
}

func chunkOf(delta, finish string) string {
	return `{"id":"x","object":"chat.completion.chunk","choices":[{"index":0,"delta":` + delta + `,"finish_reason":` + cmp.Or(finish, "null") + `}]}`
}

// randomAnswer returns a server's chunks, in which the pieces of several calls are mixed, and what they say.
func randomAnswer(random *rand.Rand) (chunks []string, said heard) {
	words := []string{"a", " ", "\n", "é", "\"", "data: ", "<b>", "\\", "😀", "[DONE]"}
	chunks = []string{chunkOf(`{"role":"assistant","content":null}`, "")}
	for field, into := range map[string]*string{"reasoning_content": &said.reasoning, "content": &said.text} {
		for range random.IntN(6) {
			word := words[random.IntN(len(words))]
			*into += word
			chunks = append(chunks, chunkOf(fmt.Sprintf(`{%q:%s}`, field, encode(word)), ""))
		}
	}
	var unsent []string
	for i := range random.IntN(4) {
		arguments := fmt.Sprintf(`{"n":%d}`, random.IntN(1000))
		unsent, said.calls = append(unsent, arguments), append(said.calls, fmt.Sprintf("id%[1]dtool%[1]d%s", i, arguments))
		chunks = append(chunks, chunkOf(fmt.Sprintf(`{"tool_calls":[{"index":%[1]d,"id":"id%[1]d","type":"function","function":{"name":"tool%[1]d"}}]}`, i), ""))
	}
	for strings.Join(unsent, "") != "" {
		i := random.IntN(len(unsent))
		length := random.IntN(len(unsent[i]) + 1)
		chunks = append(chunks, chunkOf(fmt.Sprintf(`{"tool_calls":[{"index":%d,"function":{"arguments":%s}}]}`, i, encode(unsent[i][:length])), ""))
		unsent[i] = unsent[i][length:]
	}
	said.cut, said.prompt, said.answer = random.IntN(3) == 0, 10+random.Int64N(99), 1+random.Int64N(99)
	usage := fmt.Sprintf(`{"id":"x","choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":7}}}`, said.prompt, said.answer)
	return append(chunks, chunkOf("{}", map[bool]string{true: `"length"`, false: `"stop"`}[said.cut]), usage), said
}

func replyTo(t *testing.T, name, fields string, streamed bool) Reply {
	question := map[bool]string{true: `"input":"hi"`, false: hi}[name == "responses"]
	r, err := readers[name](fmt.Appendf(nil, `{%s,"stream":%t%s}`, question, streamed, fields))
	testkit.Check(t, err)
	return r.NewReply()
}

func feed(t *testing.T, reply Reply, chunks ...string) (sent []byte) {
	for _, text := range chunks {
		chunk, err := ParseChunk([]byte(text))
		testkit.Check(t, err)
		sent = append(sent, reply.Add(chunk)...)
	}
	return sent
}

func finish(t *testing.T, reply Reply, chunks ...string) []byte {
	sent := feed(t, reply, chunks...)
	last, err := reply.End()
	testkit.Check(t, err)
	return append(sent, last...)
}

func inEachForm(t *testing.T, test func(t *testing.T, name string, streamed bool)) {
	for name := range listeners {
		for _, streamed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " streamed ", streamed), func(t *testing.T) { test(t, name, streamed) })
		}
	}
}

func TestAStreamedAndAPlainReplyAgree(t *testing.T) {
	inEachForm(t, func(t *testing.T, name string, streamed bool) {
		for seed := range uint64(200) {
			chunks, said := randomAnswer(rand.New(rand.NewPCG(seed, 0)))
			got := listeners[name](t, finish(t, replyTo(t, name, "", streamed), chunks...), streamed)
			testkit.Equal(t, fmt.Sprint("seed ", seed), fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", said))
		}
	})
}

func TestAnAnswerThatIsGivenUpEndsAsCut(t *testing.T) {
	inEachForm(t, func(t *testing.T, name string, streamed bool) {
		got := listeners[name](t, finish(t, replyTo(t, name, "", streamed), chunkOf(`{"content":"one"}`, "")), streamed)
		testkit.Equal(t, "the answer", fmt.Sprint(got.text, " ", got.cut, " ", got.answer), "one true 1")
	})
}

func TestAnAnswerThatGoesOnIsOneAnswer(t *testing.T) {
	inEachForm(t, func(t *testing.T, name string, streamed bool) {
		for _, echo := range []string{"", "one two"} { // some servers repeat the start that they were given
			reply := replyTo(t, name, "", streamed)
			sent := feed(t, reply, `{"id":"x","choices":[],"prompt_progress":{"total":9}}`, chunkOf(`{"content":"one"}`, ""), chunkOf(`{"content":" two"}`, ""))
			text, resumable := reply.Answer().Pause()
			testkit.Equal(t, "it goes on from", fmt.Sprint(text, resumable), "one twotrue")
			rest := []string{
				chunkOf(`{"role":"assistant"}`, ""), chunkOf(`{"content":"`+echo+` three"}`, ""), chunkOf("{}", `"stop"`),
				`{"id":"x","choices":[],"usage":{"prompt_tokens":11,"completion_tokens":1}}`,
			}
			for i := range rest {
				rest[i] = strings.Replace(rest[i], `"x"`, `"another"`, 1)
			}
			got := listeners[name](t, append(sent, finish(t, reply, rest...)...), streamed)
			testkit.Equal(t, "the answer", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", heard{text: "one two three", prompt: 9, answer: 3}))
		}
	})
}

func TestMessagesTellsWhichStopSequenceItMet(t *testing.T) {
	for pieces, want := range map[string]string{
		"one |EN|D two": `"text":"one "`, "EN|E|ND": `"text":"EN"`, "x STOP END": `"stop_sequence":"STOP"`, "one EN": `"text":"one EN"`,
	} {
		var chunks []string
		for piece := range strings.SplitSeq(pieces, "|") {
			chunks = append(chunks, chunkOf(`{"content":"`+piece+`"}`, ""))
		}
		got := finish(t, replyTo(t, "messages", `,"stop_sequences":["END","STOP"]`, false), append(chunks, chunkOf("{}", `"stop"`))...)
		testkit.Contains(t, string(got), want, map[bool]string{true: `"end_turn"`, false: `"stop_reason":"stop_sequence"`}[pieces == "one EN"])
	}
}

func TestResponsesGivesACallBackAsItsToolWasOffered(t *testing.T) {
	const tools = `,"tools":[{"type":"custom","name":"patch"},{"type":"namespace","name":"goals","tools":[{"type":"function","name":"add"}]}]`
	got := finish(t, replyTo(t, "responses", tools, false), chunkOf(`{"tool_calls":[`+
		`{"index":0,"function":{"name":"patch","arguments":"{\"input\":\"P\"}"}},{"index":1,"function":{"name":"goals__add","arguments":"{}"}}]}`, `"tool_calls"`))
	testkit.Contains(t, string(got), `"input":"P","name":"patch"`, `"custom_tool_call"`, `"name":"add","namespace":"goals"`)
}

// FuzzReply holds for any chunks, one a line: a caller gets whole events of valid JSON, or an error.
