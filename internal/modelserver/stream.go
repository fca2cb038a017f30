package modelserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/sse"
)

// answerReader builds an answer from a stream. Whatever it cannot pass on is a failure.
type answerReader struct {
	server Endpoint
	said   transcript
	answer Answer
	done   bool
	onWait func([]byte)
}

func (e Endpoint) readAnswer(stream io.Reader, emit func(Piece), onWait func([]byte)) (Answer, error) {
	r := answerReader{server: e, onWait: onWait, said: transcript{emit: emit}}
	err := r.readEvents(stream)
	r.answer.Text, r.answer.Reasoning = r.said.finish()
	return r.answer, cmp.Or(err, r.checkEnd())
}

func (r *answerReader) readEvents(stream io.Reader) error {
	for event, err := range sse.ReadLoose(stream) {
		if err != nil {
			return fmt.Errorf("the model server broke off its answer: %w", err)
		}
		if err := r.readEvent(event); err != nil || r.done {
			return err
		}
	}
	return nil
}

func (r *answerReader) readEvent(event sse.Event) error {
	if event.Name == "error" {
		return r.server.RefusalIn(slices.Concat(event.Data, event.Rest), "the model server failed, and did not say why")
	}
	if event.Name == WaitEvent && r.onWait != nil {
		r.onWait(event.Data)
		return nil
	}
	if event.Name == "ping" {
		return nil
	}
	data, done := bytes.CutSuffix(bytes.TrimSpace(event.Data), []byte("[DONE]"))
	r.done = done
	if err := r.readChunks(data); err != nil {
		return err
	}
	if words, found := bytes.CutPrefix(event.Rest, []byte("error:")); found { // llama.cpp's older framing
		return r.server.RefusalIn(words, "the model server failed, and did not say why")
	}
	return r.readChunks(event.Rest) // a server that ignores "stream" sends plain JSON
}

func (r *answerReader) readChunks(data []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		unread := data[decoder.InputOffset():]
		var raw json.RawMessage
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return r.unreadable(unread)
		}
		if err := r.readChunk(raw); err != nil {
			return err
		}
	}
}

func (r *answerReader) readChunk(raw []byte) error {
	if refusal := r.server.ErrorIn(raw); refusal != nil {
		return refusal
	}
	var chunk chatChunk
	if json.Unmarshal(raw, &chunk) != nil || (chunk.Choices == nil && chunk.Usage == nil && chunk.Type != "ping") {
		return r.unreadable(raw)
	}
	if chunk.Usage != nil {
		r.answer.Usage.PromptTokens, r.answer.Usage.CompletionTokens = chunk.Usage.PromptTokens, chunk.Usage.CompletionTokens
	}
	r.answer.Usage.TokensPerSecond = cmp.Or(chunk.Timings.TokensPerSecond, r.answer.Usage.TokensPerSecond)
	r.answer.Usage.ReusedTokens = cmp.Or(chunk.Timings.Reused, r.answer.Usage.ReusedTokens)
	for _, choice := range chunk.Choices {
		if isSet(choice.Error) {
			return r.server.RefusalIn(choice.Error, "the model server failed, and did not say why")
		}
		for _, piece := range choice.pieces() {
			r.said.add(piece)
		}
		r.answer.FinishReason = cmp.Or(choice.FinishReason, r.answer.FinishReason)
	}
	if r.said.size > maxReply {
		return fmt.Errorf("the answer is over the limit of %s", plain.Bytes(maxReply))
	}
	return nil
}

func (r *answerReader) unreadable(raw []byte) error {
	refusal := r.server.RefusalIn(raw, "nothing")
	refusal.Message = "the model server sent something other than an answer: " + refusal.Message
	return refusal
}

func (r *answerReader) checkEnd() error {
	answer := r.answer
	switch {
	case !r.done && answer.FinishReason == "":
		return errors.New("the model server ended its answer before it was complete")
	case slices.Contains([]string{"error", "abort", "content_filter"}, answer.FinishReason):
		return &Error{Message: "the model server stopped its answer, with the reason " + answer.FinishReason}
	case strings.TrimSpace(answer.Text) != "":
		return nil
	case answer.Cut() && answer.Reasoning != "":
		return fault.Errorf("%w: it reached its length limit while still reasoning", ErrNoAnswer).Fix(moreRoom)
	case answer.Cut():
		return fault.Errorf("%w: it reached its length limit first", ErrNoAnswer).Fix(moreRoom)
	case answer.Reasoning != "":
		return fmt.Errorf("%w, only reasoning", ErrNoAnswer)
	}
	return ErrNoAnswer
}

const moreRoom = "shorten the prompt, or give the model a larger context with `gaiad models set`"

type chatChunk struct {
	Type    string       `json:"type"`
	Choices []chatChoice `json:"choices"`
	Usage   *Usage       `json:"usage"`
	Timings struct {
		TokensPerSecond float64 `json:"predicted_per_second"`
		Reused          int     `json:"cache_n"`
	} `json:"timings"`
}

type chatChoice struct {
	Delta        *chatDelta      `json:"delta"`
	Message      *chatDelta      `json:"message"` // of a reply that is not streamed
	Text         content         `json:"text"`
	FinishReason string          `json:"finish_reason"`
	Error        json.RawMessage `json:"error"`
}

type chatDelta struct {
	Content          content `json:"content"`
	Refusal          content `json:"refusal"`
	ReasoningContent string  `json:"reasoning_content"`
	Reasoning        string  `json:"reasoning"` // vLLM sends it under both names
}

func (c chatChoice) pieces() []Piece {
	delta := cmp.Or(c.Delta, c.Message)
	if delta == nil {
		return c.Text
	}
	reasoning := content{{Text: cmp.Or(delta.ReasoningContent, delta.Reasoning), Reasoning: true}}
	return slices.Concat(reasoning, delta.Content, delta.Refusal)
}

// content is a string, a typed part, or a list of either.
type content []Piece

func (c *content) UnmarshalJSON(raw []byte) error {
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return err
	}
	return c.add(value, false)
}

func (c *content) add(value any, reasoning bool) error {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		*c = append(*c, Piece{Text: value, Reasoning: reasoning})
		return nil
	case []any:
		for _, part := range value {
			if err := c.add(part, reasoning); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		for _, field := range []string{"text", "refusal", "thinking"} {
			if inner, found := value[field]; found {
				return c.add(inner, reasoning || field == "thinking" || value["type"] == "reasoning")
			}
		}
	}
	return errors.New("content that is not text")
}
