package main

import (
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/client"
	"gaiad/internal/metrics"
)

// The relay and the OpenAI port pass bodies on, so the document holds only what gaiad itself reads or adds.

func priorityHeader() *openapi3.Parameter {
	return header(client.PriorityHeader, aString("interactive", "background"),
		"background lowers the claim on the model slot; nothing raises it")
}

func relayTopic() topic {
	operations := []operation{
		op("POST /v1/:agent/query", "queryAgent", "Ask a running agent; the stream always ends in a final or error event",
			content{"text/event-stream": listOf{client.RunEvent{}}}).takes(client.Query{}, "query", "run_id", "context").
			with(priorityHeader(), header(client.ClientHeader, aString(), "Who is asking, for `gaiad ps`; the first 120 bytes count")),
	}
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "DELETE", "POST", "PUT", "PATCH"} {
		other := op(method+" /v1/:agent/:path", "relay"+capitalised(strings.ToLower(method)),
			"Pass any other "+method+" on to a running agent", anyContent())
		if strings.HasPrefix(method, "P") {
			other = other.takes(anyContent())
		}
		operations = append(operations, other)
	}
	return topic{"Relay", "An agent's own API, with the agent's token in place of the daemon's. Its path, query string, status and bodies " +
		"pass unchanged. The relay's own refusals are a Failure: 400, 401, 403, 404, 429, 500, 502 or 503.", operations}
}

func openAITopic() topic {
	naming := func() *openapi3.Schema { return anObject().WithProperty("model", aString()) }
	post := func(path, id, summary string, reply any) operation {
		return op("POST "+path, id, summary, reply, 404, 410, 415, 429, 502, 503, 504, 507, 508).with(priorityHeader()).takes(naming())
	}
	inference := func(path, id, summary string, reply any) operation {
		return post("/v1/"+path, id, summary, reply).takes(content{"application/json": naming(), "multipart/form-data": naming()})
	}
	generation := func(path, id, summary string) operation {
		return post("/v1/"+path, id, summary,
			content{"application/json": anObject(), "text/event-stream": listOf{anyOf{anObject(), aString("[DONE]")}}}).
			takes(naming().WithProperty("stream", aFlag(false)))
	}
	ollamaGeneration := func(path, id, summary string) operation {
		return post("/api/"+path, id, summary, content{"application/json": anObject(), "application/x-ndjson": ""}).
			takes(naming().WithProperty("stream", aFlag(true)))
	}
	listing := func(path, id, summary string) operation {
		return op("GET "+path, id, summary, anObject(), 404, 429, 502, 503, 504, 508)
	}
	const about = "The OpenAI-compatible port, which also serves Anthropic's and Ollama's APIs. Messages, Responses and Ollama " +
		"requests are translated to chat completions; any other body keeps its fields, and its answer is the server's. " +
		"/api/v1 may stand for /v1, and health, infill and tokenize need no prefix. " +
		"The key may also be sent as x-api-key, or as the first part of the path. An OPTIONS from a listed origin is answered 204."
	return topic{"OpenAI port", about, []operation{
		op("GET /metrics", "scrapeMetrics", "Get the metrics in Prometheus' format", content{metrics.ContentType: ""}, 503),
		op("GET /v1/health", "checkOpenAIPort", "Check the port, and start nothing; beyond loopback it takes a key", anObject()),
		listing("/v1/models", "listOpenAIModels", "List the models"),
		listing("/v1/models/:id", "getOpenAIModel", "Describe a model"),
		generation("chat/completions", "createChatCompletion", "Continue a chat"),
		generation("completions", "createCompletion", "Continue a text"),
		generation("responses", "createResponse", "Make a response"),
		generation("infill", "createInfill", "Fill a gap in a text"),
		post("/v1/tokenize", "tokenize", "Split a text into tokens", anObject()),
		inference("embeddings", "createEmbeddings", "Embed texts", anObject()),
		inference("reranking", "createReranking", "Rank documents for a query", anObject()),
		inference("rerank", "rerank", "Rank documents for a query, under the route's other name", anObject()),
		inference("classify", "classify", "Classify a text", anObject()),
		inference("audio/transcriptions", "createTranscription", "Transcribe speech", anyContent()),
		inference("audio/speech", "createSpeech", "Speak a text", anyContent()),
		inference("audio/generations", "createAudio", "Generate audio", anyContent()),
		inference("images/generations", "createImage", "Generate an image", anyContent()),
		inference("images/edits", "editImage", "Edit an image", anyContent()),
		inference("images/variations", "varyImage", "Make variations of an image", anyContent()),
		inference("images/upscale", "upscaleImage", "Enlarge an image", anyContent()),
		generation("messages", "createAnthropicMessage", "Continue a chat, in Anthropic's dialect"),
		post("/v1/messages/count_tokens", "countAnthropicTokens", "Count a chat's tokens, in Anthropic's dialect", anObject()),
		ollamaGeneration("chat", "ollamaChat", "Continue a chat, in Ollama's dialect"),
		ollamaGeneration("generate", "ollamaGenerate", "Continue a text, in Ollama's dialect"),
		post("/api/embed", "ollamaEmbed", "Embed texts, in Ollama's dialect", anObject()),
		post("/api/embeddings", "ollamaEmbeddings", "Embed one text, in Ollama's older form", anObject()),
		post("/api/show", "ollamaShow", "Describe a model, in Ollama's dialect", anObject()),
		listing("/api/tags", "ollamaTags", "List the models, in Ollama's dialect"),
		listing("/api/ps", "ollamaPs", "List the loaded models, in Ollama's dialect"),
		listing("/api/version", "ollamaVersion", "Get the version of Ollama that the server stands for"),
	}}
}
