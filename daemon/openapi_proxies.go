//go:build openapi

package daemon

import (
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/client"
	"gaiad/internal/metrics"
)

// The relay and the OpenAI port pass bodies on, so the document holds only what gaiad itself reads or adds.

func priorityHeader() *openapi3.Parameter {
	return header(client.PriorityHeader, aString("interactive", "background"), "background lowers the claim on the model slot; nothing raises it")
}

func relayTopic() topic {
	operations := []operation{
		op("POST /v1/:agent/query", "queryAgent", "Ask a running agent; the stream always ends in a final or error event",
			content{"text/event-stream": listOf{client.RunEvent{}}}).takes(client.Query{}, "query", "run_id", "context").
			with(priorityHeader(), header(client.ClientHeader, aString(), "Who is asking, for `gaiad ps`; the first 120 bytes count")),
	}
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "DELETE", "POST", "PUT", "PATCH"} {
		other := op(method+" /v1/:agent/:path", "relay"+capitalised(strings.ToLower(method)), "Pass any other "+method+" on to a running agent", anyContent())
		if strings.HasPrefix(method, "P") {
			other = other.takes(anyContent())
		}
		operations = append(operations, other)
	}
	return topic{"Relay", "An agent's own API, with the agent's token in place of the daemon's. Its path, query string, status and bodies " +
		"pass unchanged. The relay's own refusals are a Failure: 400, 401, 403, 404, 429, 500, 502 or 503.", operations}
}

func openAITopic() topic {
	naming := func() *openapi3.Schema { return anObject().WithProperty("model", aString().WithMinLength(1)) }
	inference := func(path, id, summary string, reply any) operation {
		return op("POST /v1/"+path, id, summary, reply, 404, 429, 502, 503, 504, 507).with(priorityHeader()).
			takes(content{"application/json": naming(), "multipart/form-data": naming()}, "model")
	}
	generation := func(path, id, summary string) operation {
		return inference(path, id, summary, content{"application/json": anObject(), "text/event-stream": listOf{anyOf{anObject(), aString("[DONE]")}}}).
			takes(naming().WithProperty("stream", aFlag(false)), "model")
	}
	return topic{"OpenAI port", "The OpenAI-compatible port. A POST waits for the model slot, and its body reaches the model server unchanged, " +
		"so the other fields and the answer are that server's. An OPTIONS from a listed origin is answered 204.", []operation{
		op("GET /metrics", "scrapeMetrics", "Get the metrics in Prometheus' format", content{metrics.ContentType: ""}, 503),
		op("GET /v1/models", "listOpenAIModels", "List the models", anObject(), 429, 502, 503, 504),
		op("GET /v1/models/:id", "getOpenAIModel", "Describe a model", anObject(), 404, 429, 502, 503, 504),
		generation("chat/completions", "createChatCompletion", "Continue a chat"),
		generation("completions", "createCompletion", "Continue a text"),
		generation("responses", "createResponse", "Make a response"),
		inference("embeddings", "createEmbeddings", "Embed texts", anObject()),
		inference("reranking", "createReranking", "Rank documents for a query", anObject()),
		inference("rerank", "rerank", "Rank documents for a query, under the route's other name", anObject()),
		inference("audio/transcriptions", "createTranscription", "Transcribe speech", anyContent()),
		inference("audio/speech", "createSpeech", "Speak a text", anyContent()),
		inference("audio/generations", "createAudio", "Generate audio", anyContent()),
		inference("images/generations", "createImage", "Generate an image", anyContent()),
		inference("images/edits", "editImage", "Edit an image", anyContent()),
		inference("images/variations", "varyImage", "Make variations of an image", anyContent()),
		inference("images/upscale", "upscaleImage", "Enlarge an image", anyContent()),
	}}
}
