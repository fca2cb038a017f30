package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"gaiad/internal/sse"
)

// Every vocabulary has at least so many tokens.
const commonTokens = 256

var errTooMuch = errors.New("the seat no longer holds the prompt")

// reading is one request to read tokens into a seat.
type reading struct {
	Tokens   []int32 `json:"prompt"`
	Seat     int     `json:"id_slot"`
	Reuse    bool    `json:"cache_prompt"`
	Predict  int     `json:"n_predict"`
	Choices  int     `json:"n_probs,omitempty"`
	Grammar  string  `json:"grammar"`
	Stream   bool    `json:"stream"`
	Progress bool    `json:"return_progress"`

	most   int            // tokens that may be read; 0 for no limit
	onRead func(read int) // told of the tokens that are in the seat, as they grow
}

// result is what a reading did.
type result struct {
	reused, read int
	took         time.Duration
	likeliest    map[int32]float64 // the log probabilities of the next token
}

// read sends tokens. They must not be exactly those that the seat holds or once held: a hybrid model then aborts the server.
func (s *server) read(ctx context.Context, r reading) (done result, err error) {
	r.Stream, r.Progress = true, true
	r.Grammar = `root ::= [a-z]+` // the server always writes a token, and fails if that is a part of a character
	response, err := s.endpoint.Open(ctx, http.MethodPost, "/completion", r)
	if err != nil {
		return done, err
	}
	defer response.Body.Close()
	for event, err := range sse.Read(response.Body) {
		if err != nil {
			return done, err
		}
		var chunk struct {
			Progress *struct{ Cache, Processed int } `json:"prompt_progress"`
			Timings  *struct {
				Read int     `json:"prompt_n"`
				Took float64 `json:"prompt_ms"`
			}
			Next []struct {
				Top []struct {
					ID      int32
					Logprob float64
				} `json:"top_logprobs"`
			} `json:"completion_probabilities"`
		}
		if err := json.Unmarshal(event.Data, &chunk); err != nil {
			return done, err
		}
		if p := chunk.Progress; p != nil {
			done.reused, done.read = p.Cache, max(p.Processed-p.Cache, 0)
			if r.most > 0 && len(r.Tokens)-p.Cache > r.most {
				return done, errTooMuch
			}
			if r.onRead != nil {
				r.onRead(p.Processed)
			}
		}
		if len(chunk.Next) > 0 && done.likeliest == nil {
			done.likeliest = map[int32]float64{}
			for _, choice := range chunk.Next[0].Top {
				done.likeliest[choice.ID] = choice.Logprob
			}
		}
		if t := chunk.Timings; t != nil {
			done.reused, done.read, done.took = len(r.Tokens)-t.Read, t.Read, time.Duration(t.Took*float64(time.Millisecond))
			return done, nil
		}
	}
	return done, fmt.Errorf("the server did not finish reading: %w", io.ErrUnexpectedEOF)
}

// readAside is read for work that no request needs.
func (c *Cache) readAside(ctx context.Context, s *server, r reading) (result, error) {
	done, err := s.read(ctx, r)
	c.count(s.model, counts{aside: int64(done.read)})
	return done, err
}

// vacate empties a seat. The server's own erase leaves the checkpoints, which would then be used with the next restored file.
func (c *Cache) vacate(ctx context.Context, s *server, seat int) error {
	_, err := c.readAside(ctx, s, reading{Tokens: noise(1), Seat: seat})
	return err
}

func noise(length int) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = rand.Int32N(commonTokens)
	}
	return tokens
}

// astray is tokens with another ending, which no seat has held. The server takes a checkpoint just before it.
func astray(tokens []int32) []int32 {
	last := len(tokens) - 1
	return slices.Concat(tokens[:last], []int32{(tokens[last] + 1) % commonTokens}, noise(2))
}

// cut makes a seat hold exactly tokens, which are the start of what it holds. It goes by way of astray, to be safe in read.
func (c *Cache) cut(ctx context.Context, s *server, r reading) error {
	detour := r
	detour.Tokens = astray(r.Tokens)
	if _, err := c.readAside(ctx, s, detour); err != nil {
		return err
	}
	r.Reuse = true
	_, err := c.readAside(ctx, s, r)
	return err
}

// transfer is the server's account of a save or a restore.
type transfer struct {
	Saved    int   `json:"n_saved"`
	Restored int   `json:"n_restored"`
	Written  int64 `json:"n_written"`
}

func (s *server) transfer(ctx context.Context, action string, seat int, name string) (done transfer, err error) {
	path := fmt.Sprintf("/slots/%d?action=%s", seat, action)
	err = s.endpoint.Call(ctx, http.MethodPost, path, map[string]string{"filename": name}, &done)
	return done, err
}

// chat is a request, of which only the messages are looked into.
type chat struct {
	fields   map[string]json.RawMessage
	messages []json.RawMessage
}

// largeBounds are the least values at which Lemonade takes a bound out of a tool's schema.
var largeBounds = map[string]int64{"minLength": 2000, "maxLength": 2000, "minItems": 2001, "maxItems": 2001}

func dropLargeBounds(schema any) {
	switch schema := schema.(type) {
	case []any:
		for _, part := range schema {
			dropLargeBounds(part)
		}
	case map[string]any:
		for name, part := range schema {
			number, _ := part.(json.Number)
			if bound, err := number.Int64(); err == nil && largeBounds[name] > 0 && bound >= largeBounds[name] {
				delete(schema, name)
			}
			dropLargeBounds(part)
		}
	}
}

// parseChat gives a request as Lemonade passes it on: without large bounds, and with sorted keys. Templates print tools as they get them.
func parseChat(body []byte) (c chat, err error) {
	var value map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return c, err
	}
	dropLargeBounds(value["tools"])
	sorted, _ := json.Marshal(value) // it has just been decoded
	if err := json.Unmarshal(sorted, &c.fields); err != nil {
		return c, err
	}
	err = json.Unmarshal(c.fields["messages"], &c.messages)
	return c, err
}

// instructions are the messages that begin each of an app's conversations.
func (c chat) instructions() []json.RawMessage {
	for i, raw := range c.messages {
		var message struct{ Role string }
		if json.Unmarshal(raw, &message) != nil || (message.Role != "system" && message.Role != "developer") {
			return c.messages[:i]
		}
	}
	return c.messages
}

// tokens gives the prompt that the server would make of a request with these messages.
func (s *server) tokens(ctx context.Context, c chat, messages ...json.RawMessage) ([]int32, error) {
	c.fields["messages"], _ = json.Marshal(messages) // they have been parsed once
	return s.endpoint.ChatTokens(ctx, c.fields)
}

// prompt is a request with its tokens.
type prompt struct {
	chat
	all []int32
}

func (s *server) prompt(ctx context.Context, body []byte) (p prompt, err error) {
	if s.altered.Load() {
		return p, errors.New("its Lemonade alters requests")
	}
	p.chat, err = parseChat(body)
	if err == nil {
		p.all, err = s.tokens(ctx, p.chat, p.messages...)
	}
	return p, err
}

var (
	anAnswer  = json.RawMessage(`{"role":"assistant","content":"§"}`)
	aQuestion = json.RawMessage(`{"role":"user","content":"§"}`)
)

// startShared is the start of a prompt that it shares with another list of messages, but for its last token.
// That may merge with what follows, and without it no request is exactly a saved prompt.
func (s *server) startShared(ctx context.Context, p prompt, messages ...[]json.RawMessage) []int32 {
	other, _ := s.tokens(ctx, p.chat, slices.Concat(messages...)...) // a template that refuses them shares nothing
	return p.all[:max(shared(p.all, other)-1, 0)]
}

// conversation is the part of a prompt that its next turn will begin with. Templates rewrite what follows.
func (s *server) conversation(ctx context.Context, p prompt) []int32 {
	return s.startShared(ctx, p, p.messages, []json.RawMessage{anAnswer, aQuestion})
}

// instructions is the part of a prompt that a new conversation would begin with.
func (s *server) instructions(ctx context.Context, p prompt) []int32 {
	return s.startShared(ctx, p, p.instructions(), []json.RawMessage{aQuestion})
}
