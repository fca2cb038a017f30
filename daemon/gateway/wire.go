package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/secret"
	"gaiad/internal/sse"
)

// wire is how a dialect frames its streams, fills a wait and words a failure. Package dialect has its requests and answers.
type wire struct {
	contentType string
	keepalive   string
	failure     func(error) []byte // as a body
	ending      func(error) []byte // as the last event of a stream
}

// The content types of streams.
const serverSentEvents, jsonLines = "text/event-stream", "application/x-ndjson"

func isStream(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), serverSentEvents)
}

func endsEvent(piece []byte) bool {
	return bytes.HasSuffix(piece, []byte("\n\n")) || bytes.HasSuffix(piece, []byte("\r\n\r\n"))
}

var (
	openAI  = &wire{serverSentEvents, sse.Keepalive, openAIFailure, event("", openAIFailure)}
	builtIn = &wire{serverSentEvents, sse.Keepalive, openAIFailure, event("", failureWithStatus)}
	// OpenAI's SDKs refuse any event before response.created, so the keepalive is a comment here too.
	responses = &wire{serverSentEvents, sse.Keepalive, openAIFailure, event("response.failed", responseFailed)}
	anthropic = &wire{serverSentEvents, "event: ping\ndata: {\"type\":\"ping\"}\n\n", anthropicFailure, event("error", anthropicFailure)}
	// Ollama's clients parse every line, even an empty one. A space becomes the start of the next.
	ollama = &wire{jsonLines, " ", ollamaFailure, ollamaFailure}
)

func (d *wire) writeError(w http.ResponseWriter, err error) {
	fault.WriteHeader(w, err)
	_, _ = w.Write(d.failure(err))
}

func jsonLine[T any](value T) []byte {
	encoded, _ := json.Marshal(value) // of plain fields, or JSON that has been parsed
	return append(encoded, '\n')
}

func event(name string, line func(error) []byte) func(error) []byte {
	prefix := "data: "
	if name != "" {
		prefix = "event: " + name + "\n" + prefix
	}
	return func(err error) []byte { return []byte(prefix + string(line(err)) + "\n") }
}

func openAIFailure(err error) []byte { return jsonLine(envelopeOf(err)) }

func failureWithStatus(err error) []byte {
	failed := envelopeOf(err)
	failed.Error.Status = fault.Status(err)
	return jsonLine(failed)
}

// responseFailed has the error twice: Codex reads the response's, and OpenAI's SDKs raise only the outer one.
func responseFailed(err error) []byte {
	var failed struct {
		Type     string `json:"type"`
		Response struct {
			ID     string     `json:"id"`
			Object string     `json:"object"`
			Status string     `json:"status"`
			Output []struct{} `json:"output"`
			Error  struct {
				Code    string `json:"code"`
				Message string `json:"message"`
			} `json:"error"`
		} `json:"response"`
		envelope
	}
	failed.Type, failed.envelope = "response.failed", envelopeOf(err)
	response := &failed.Response
	response.ID, response.Object, response.Status, response.Output = "resp_"+secret.Random(12), "response", "failed", []struct{}{}
	response.Error.Code, response.Error.Message = cmp.Or(codeOf(err), failed.Error.Type), err.Error()
	return jsonLine(failed)
}

var anthropicTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
	http.StatusServiceUnavailable: "overloaded_error", http.StatusGatewayTimeout: "timeout_error",
}

func anthropicFailure(err error) []byte {
	var failed struct {
		Type  string `json:"type"`
		Error struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"error"`
	}
	status, otherwise := fault.Status(err), "invalid_request_error"
	if status >= http.StatusInternalServerError {
		otherwise = "api_error"
	}
	failed.Type, failed.Error.Type, failed.Error.Message = "error", cmp.Or(anthropicTypes[status], otherwise), err.Error()
	if codeOf(err) == codeOverflow { // Anthropic's errors have no code, so its clients go by these words
		failed.Error.Message = "prompt is too long: " + failed.Error.Message
	}
	return jsonLine(failed)
}

func ollamaFailure(err error) []byte { return jsonLine(map[string]string{"error": err.Error()}) }
