// Package fuzz fuzzes the translators. It is apart from their other tests, whose SDKs would take minutes to instrument.
package fuzz

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"gaiad/daemon/gateway/dialect"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

//go:embed testdata/*.jsonl
var seeds embed.FS

func seed(f *testing.F, name string) string {
	text, err := seeds.ReadFile("testdata/" + name + ".jsonl")
	testkit.Check(f, err)
	return string(text)
}

var readers = map[string]func([]byte) (*dialect.Request, error){
	"chat":      func(body []byte) (*dialect.Request, error) { return dialect.FromChat(body), nil }, //nolint:unparam // it refuses nothing
	"messages":  dialect.FromMessages,
	"responses": dialect.FromResponses,
	"ollama":    func(body []byte) (*dialect.Request, error) { return dialect.FromOllama(body, false) },
	"generate":  func(body []byte) (*dialect.Request, error) { return dialect.FromOllama(body, true) },
}

func FuzzRequest(f *testing.F) {
	for body := range strings.Lines(seed(f, "requests")) {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for name, read := range readers {
			r, err := read([]byte(body))
			if err != nil {
				testkit.Equal(t, name+"'s status", fault.Status(err), 400)
			}
			if err == nil && r != nil {
				checkRequest(t, name, r)
			}
		}
		if request, _, err := dialect.FromOllamaEmbed([]byte(body), false); err == nil && !json.Valid(request) {
			t.Fatalf("an embedding sends %q", request)
		}
	})
}

func checkRequest(t *testing.T, name string, r *dialect.Request) {
	for _, request := range []*dialect.Request{r, r.Continued("So", 1)} {
		if request != nil && !json.Valid(request.Body(dialect.Sending{Stream: true, LlamaCpp: true})) {
			t.Fatalf("%s sends no JSON", name)
		}
	}
	for i, m := range r.Messages {
		if m.Role == "developer" || (m.Role == "system" && i > 0) {
			t.Errorf("%s has the role %s at %d", name, m.Role, i)
		}
	}
	testkit.Equal(t, "the chain has every message", len(r.Chain()) >= len(r.Messages), true)
}

func FuzzReply(f *testing.F) {
	for stream := range strings.SplitSeq(seed(f, "replies"), "\n\n") {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for name, read := range readers {
			question := map[string]string{"responses": `"input":"hi"`, "generate": `"prompt":"hi"`}[name]
			if question == "" {
				question = `"messages":[{"role":"user","content":"hi"}]`
			}
			for _, streamed := range []bool{false, true} {
				r, err := read(fmt.Appendf(nil, `{%s,"stream":%t}`, question, streamed))
				testkit.Check(t, err)
				for line := range bytes.Lines(translate(r.NewReply(), stream)) {
					line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("data: ")))
					if len(line) > 0 && string(line) != "[DONE]" && !bytes.HasPrefix(line, []byte("event: ")) && !json.Valid(line) {
						t.Fatalf("%s sends %q", name, line)
					}
				}
			}
		}
	})
}

// translate takes a chunk from each line that holds one.
func translate(reply dialect.Reply, stream string) (sent []byte) {
	for line := range strings.Lines(stream) {
		if chunk, err := dialect.ParseChunk([]byte(strings.TrimSpace(line))); err == nil {
			sent = append(sent, reply.Add(chunk)...)
		}
	}
	last, _ := reply.End()
	return append(sent, last...)
}
