//go:build real

package real

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// These are the ways of Lemonade 11.7.0 that gaiad has to make up for. Run on the real one, they show that the stand-in is true to it.

const (
	hello     = `"messages":[{"role":"user","content":"Hello"}]`
	toolTurns = `"messages":[{"role":"user","content":"ASKED"},` +
		`{"role":"assistant","content":[{"type":"thinking","thinking":"THOUGHT"},{"type":"tool_use","id":"a","name":"read","input":{}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"RESULT"},{"type":"text","text":"LATER"}]}]`
)

var tooLong = `"messages":[{"role":"user","content":"` + strings.Repeat("X", 2000) + `"}]`

var lemondWays = []struct {
	what, path, fields string
	status             int
	reply              string // a part of it
	prompt, lost       string // what the model gets, and does not
}{
	{what: "a request that loads the model sets its context", path: "/api/chat", fields: hello + `,"options":{"num_ctx":1024}`, status: 200},
	{what: "an overflow is wrapped", path: "/v1/chat/completions", fields: tooLong, status: 400, reply: `"context_length_exceeded"`},
	{what: "a stream's is an event", path: "/v1/chat/completions", fields: tooLong + `,"stream":true`, status: 200, reply: `"n_ctx":1024`},
	{what: "Ollama's is a success", path: "/api/chat", fields: tooLong, status: 200, reply: `"done_reason":"stop"`},
	{
		what: "keys are sorted", path: "/v1/chat/completions", status: 200, prompt: `{"a": {}, "b": {}}`,
		fields: hello + `,"tools":[{"type":"function","function":{"name":"read","parameters":{"type":"object","properties":{"b":{},"a":{}}}}}]`,
	},
	{what: "Responses end as chat does", path: "/v1/responses", fields: `"input":"Hello","stream":true`, status: 200, reply: "data: [DONE]"},
	{
		what: "a system message is dropped", path: "/v1/messages", status: 200, prompt: "FIRST", lost: "SECOND",
		fields: `"system":"FIRST","messages":[{"role":"user","content":"Hello"},{"role":"system","content":"SECOND"}]`,
	},
	{
		what: "thinking is dropped, and text moves before a result", path: "/v1/messages", fields: toolTurns,
		status: 200, prompt: "LATER<|im_end|> \n<|im_start|> tool\nRESULT", lost: "THOUGHT",
	},
	{what: "a stop is not told", path: "/v1/messages", fields: hello + `,"stop_sequences":["weights"]`, status: 200, reply: "end_turn"},
	{what: "tokens are not counted", path: "/v1/messages/count_tokens", fields: hello, status: 404},
	{what: "Messages has one path", path: "/api/v1/messages", fields: hello, status: 404},
	{
		what: "generate's system prompt is dropped", path: "/api/generate", fields: `"prompt":"ASKED","system":"FIRST"`,
		status: 200, prompt: "ASKED", lost: "FIRST",
	},
	{what: "an empty prompt is answered", path: "/api/generate", fields: `"prompt":""`, status: 200, reply: "Scripted"},
}

func TestWhatLemonadeLosesAndRefuses(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		port := tapModel(s, gguf.Agent(scriptedAnswer, "read", "{}"))
		for _, way := range lemondWays {
			request := lemondRequest(s, way.path, way.fields)
			request.Close = true
			reply := harness.Send(t, request)
			prompt := port.newPrompt()
			if reply.Status != way.status || !strings.Contains(reply.Body, way.reply) {
				t.Errorf("%s: got %d, %s", way.what, reply.Status, reply.Body)
			}
			if !strings.Contains(prompt, way.prompt) || (way.lost != "" && strings.Contains(prompt, way.lost)) {
				t.Errorf("%s: the prompt was %q", way.what, prompt)
			}
		}
		wantClosedAfterAStream(s)
	})
}

func TestLemonadeStopsOnlyAStreamWhenItsCallerLeaves(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		tapModel(s, gguf.Model{Reply: scriptedAnswer, Endless: true})
		s.Lemond().Load(scriptedModel)
		llama := harness.Parse[[]backend](t, s.Lemond().Call("GET", "/health", "").Field("all_models_loaded"))[0].URL
		metric := func(name string) int {
			metrics := harness.Send(t, harness.NewRequest(t, "GET", strings.TrimSuffix(llama, "/v1")+"/metrics", "", "")).Body
			_, after, _ := strings.Cut(metrics, "\nllamacpp:"+name+" ")
			value, err := strconv.Atoi(strings.Fields(after)[0])
			testkit.Check(t, err)
			return value
		}
		// A plain answer takes some seconds, as llama-server looks for its caller once a second.
		for streams, limit := range map[bool]int{false: 6000, true: 30000} {
			before := metric("n_decode_total")
			request := lemondRequest(s, "/v1/chat/completions", fmt.Sprintf(`%s,"max_tokens":%d,"stream":%t`, hello, limit, streams))
			conn := sendOnNewConnection(s, request)
			testkit.Eventually(t, "the answer begins", func() bool { return metric("n_decode_total") > before })
			testkit.Check(t, conn.Close())
			testkit.Eventually(t, "it ends", func() bool { return metric("requests_processing") == 0 })
			testkit.Equal(t, "it was stopped", metric("n_decode_total")-before < limit, streams)
		}
	})
}

func sendOnNewConnection(s *harness.Scratch, request *http.Request) net.Conn {
	conn, err := net.Dial("tcp", request.URL.Host)
	testkit.Check(s.T, err)
	testkit.Check(s.T, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	testkit.Check(s.T, request.Write(conn))
	return conn
}

func lemondRequest(s *harness.Scratch, path, fields string) *http.Request {
	lemond := s.Lemond().Endpoint()
	url := strings.TrimSuffix(lemond.BaseURL, "/api/v1") + path
	return harness.NewRequest(s.T, "POST", url, lemond.Key, `{"model":"`+scriptedModel+`",`+fields+`}`)
}

func wantClosedAfterAStream(s *harness.Scratch) {
	request := lemondRequest(s, "/v1/chat/completions", hello+`,"stream":true`)
	conn := sendOnNewConnection(s, request)
	defer conn.Close()
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request)
	testkit.Check(s.T, err)
	testkit.Equal(s.T, "Connection", response.Header.Get("Connection"), "keep-alive")
	_, err = io.Copy(io.Discard, response.Body)
	testkit.Check(s.T, err)

	_, _ = io.WriteString(conn, "GET /live HTTP/1.1\r\nHost: localhost\r\n\r\n") // it may be closed already
	if _, err := reader.ReadByte(); err == nil {
		s.T.Error("the connection stayed open after a stream")
	}
}
