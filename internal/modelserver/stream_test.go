package modelserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

const stopped = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"

func delta(fields string) string { return `data: {"choices":[{"delta":{` + fields + "}}]}\n\n" }

// saying is a whole stream with one chunk for each piece of content.
func saying(pieces ...string) string {
	var stream strings.Builder
	for _, piece := range pieces {
		stream.Write(sse.Frame(map[string]any{"choices": []any{map[string]any{"delta": map[string]string{"content": piece}}}}))
	}
	return stream.String() + stopped
}

func recording(t testing.TB, name string) string {
	raw, err := os.ReadFile(filepath.Join("testdata", name+".sse"))
	testkit.Check(t, err)
	return string(raw)
}

type streamCase struct{ name, stream, text, reasoning, failure string }

func streamCases(t testing.TB) []streamCase {
	half := delta(`"content":"half"`)
	return []streamCase{
		{name: "recorded reasoning", stream: recording(t, "chat-reasoning-stream"), text: "The answer is 42!", reasoning: "Let me ponder.\n"},
		{name: "recorded death", stream: recording(t, "chat-stream-child-died"), text: " tick tock", failure: "llama-server was unresponsive"},
		{name: "recorded overflow", stream: recording(t, "chat-overflow-stream"), failure: "request (5023 tokens) exceeds"},
		{
			name: "only reasoning", stream: recording(t, "chat-only-reasoning-stream"),
			reasoning: "Let me ponder<think>\nLet me ponder", failure: "length limit while still reasoning",
		},
		{name: "nothing", stream: saying(" "), failure: "gave no answer"},
		{name: "parts", stream: delta(`"content":[{"type":"text","text":"Do not "}]`) + saying("delete it"), text: "Do not delete it"},
		{name: "a thinking part", stream: delta(`"content":[{"type":"thinking","thinking":[{"text":"hm"}]}]`) + saying("42"), text: "42", reasoning: "hm"},
		{name: "both names of reasoning", stream: delta(`"reasoning":"hm","reasoning_content":"hm"`) + saying("42"), text: "42", reasoning: "hm"},
		{name: "a refusal", stream: delta(`"refusal":"No."`) + stopped, text: "No."},
		{name: "a part that is not text", stream: delta(`"content":[{"type":"audio"}]`) + saying("x"), failure: `"audio"`},
		{name: "a number for content", stream: delta(`"content":7`) + saying("x"), failure: `"content":7`},
		{name: "tags", stream: saying("\n<th", "ink>h", "m</", "think>", "\n\n", "42"), text: "42", reasoning: "hm"},
		{name: "only the closing tag", stream: saying("hm</th", "ink>42"), text: "42", reasoning: "hm"},
		{name: "tags that never close", stream: saying("<think>hm"), reasoning: "hm", failure: "only reasoning"},
		{name: "an answer about tags", stream: saying("Use <think> and </think>."), text: "Use <think> and </think>."},
		{name: "a quoted tag", stream: saying("End with `</think>`."), text: "End with `</think>`."},
		{name: "the start of a tag", stream: saying(" <th"), text: " <th"},
		{name: "not streamed", stream: "{\n" + `"choices":[{"message":{"content":"42"},"finish_reason":"stop"}]` + "\n}", text: "42"},
		{name: "no blank lines", stream: strings.ReplaceAll(saying("4", "2"), "\n\n", "\r\n"), text: "42"},
		{name: "an error field", stream: half + `error: {"code":500,"message":"no memory"}` + "\n\n" + stopped, text: "half", failure: "no memory"},
		{name: "an error event", stream: half + "event: error\ndata: no memory\n\n" + stopped, text: "half", failure: "no memory"},
		{name: "a bare error", stream: half + `{"error":"no memory"}`, text: "half", failure: "no memory"},
		{name: "an error object", stream: half + `data: {"object":"error","message":"no memory"}` + "\n\n" + stopped, text: "half", failure: "no memory"},
		{name: "a detail", stream: half + `data: {"detail":"no memory"}` + "\n\n" + stopped, text: "half", failure: "no memory"},
		{name: "an error in a choice", stream: `data: {"choices":[{"error":{"message":"no memory"}}]}` + "\n\n" + stopped, failure: "no memory"},
		{name: "a page", stream: "<html>Sign in</html>", failure: "Sign in"},
		{name: "a filter", stream: half + `data: {"choices":[{"finish_reason":"content_filter"}]}`, text: "half", failure: "content_filter"},
		{name: "no end", stream: half, text: "half", failure: "before it was complete"},
		{name: "the key", stream: `data: {"error":"bad key sk-0123456789"}`, failure: "bad key"},
	}
}

func TestChat(t *testing.T) {
	chat := func(t *testing.T, status int, stream string) (Answer, error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, stream)
		}))
		defer server.Close()
		return Endpoint{BaseURL: server.URL, Key: "sk-0123456789"}.Chat(t.Context(), ChatRequest{}, nil)
	}
	for _, c := range streamCases(t) {
		t.Run(c.name, func(t *testing.T) {
			answer, err := chat(t, http.StatusOK, c.stream)
			testkit.Equal(t, "text", answer.Text, c.text)
			testkit.Equal(t, "reasoning", answer.Reasoning, c.reasoning)
			if c.failure == "" {
				testkit.Check(t, err)
				return
			}
			testkit.ErrorContains(t, err, c.failure)
			testkit.Equal(t, "shows the key", strings.Contains(err.Error(), "sk-0123456789"), false)
			testkit.Equal(t, "is an overflow", IsOverflow(err), c.name == "recorded overflow")
		})
	}
	t.Run("usage", func(t *testing.T) {
		answer, err := chat(t, http.StatusOK, recording(t, "chat-stream-usage"))
		testkit.Check(t, err)
		testkit.Equal(t, "usage", fmt.Sprintf("%d %d %.0f", answer.Usage.PromptTokens, answer.Usage.CompletionTokens, answer.Usage.TokensPerSecond), "25 6 4878")
		testkit.Equal(t, "cut", answer.Cut(), false)
	})
	t.Run("an answer cut by length", func(t *testing.T) {
		answer, err := chat(t, http.StatusOK, recording(t, "chat-stream-ping"))
		testkit.Check(t, err)
		testkit.Equal(t, "cut", answer.Cut(), true)
	})
	t.Run("a status keeps the server's words", func(t *testing.T) {
		for _, body := range []string{"no memory", `{"detail":"no memory"}`, `{"error":true,"message":"no memory"}`} {
			_, err := chat(t, http.StatusBadGateway, body)
			testkit.Equal(t, body, fmt.Sprint(RefusalStatus(err), " ", err), "502 no memory")
		}
	})
}

// FuzzReadAnswer holds for any bytes: success has text, and the pieces are all of the answer.
func FuzzReadAnswer(f *testing.F) {
	for _, c := range streamCases(f) {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		passed := 0
		answer, err := Endpoint{}.readAnswer(strings.NewReader(stream), func(piece Piece) { passed += len(piece.Text) }, nil)
		testkit.Equal(t, "bytes passed on", passed, len(answer.Text)+len(answer.Reasoning))
		if (err == nil && strings.TrimSpace(answer.Text) == "") || (err != nil && err.Error() == "") {
			t.Errorf("%+v, with the error %q", answer, err)
		}
	})
}

// FuzzContent holds for any content: where it is split changes nothing, and only tags and white space are dropped.
func FuzzContent(f *testing.F) {
	for _, content := range []string{" <think>a<b</think> 42", "hm</think>42</think>", "a `</think>` <", " <thin"} {
		f.Add(content, uint8(0))
	}
	f.Fuzz(func(t *testing.T, content string, size uint8) {
		content = string([]rune(content))
		var pieces []string
		for piece := range slices.Chunk([]rune(content), int(size)+1) {
			pieces = append(pieces, string(piece))
		}
		whole, _ := Endpoint{}.readAnswer(strings.NewReader(saying(content)), nil, nil)
		split, _ := Endpoint{}.readAnswer(strings.NewReader(saying(pieces...)), nil, nil)
		testkit.Equal(t, "the answer in pieces", split, whole)
		words := strings.NewReplacer("<", "", ">", "", "/", "", "t", "", "h", "", "i", "", "n", "", "k", "", " ", "", "\t", "", "\r", "", "\n", "").Replace
		testkit.Equal(t, "the words", words(whole.Reasoning+whole.Text), words(content))
	})
}
