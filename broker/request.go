package broker

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/proc"
)

const (
	defaultWait  = 300 * time.Second // of the blocking form; a stream waits without limit
	maxModel     = 512
	maxName      = 128
	sharedAnswer = 2048    // reserved for a lease that shares, whose answer the broker cannot follow
	maxTokens    = 1 << 30 // keeps sums of them from overflowing
)

// Request asks for the slot.
type Request struct {
	Model    string
	Priority client.Priority
	Holder   string         // from the caller's credential, never from its request
	Name     string         // what those who wait are told, if not the holder
	Process  proc.Process   // if set, its death frees the slot
	Wait     *time.Duration // nil waits without limit
	MaxHold  time.Duration  // 0 for the default
	Work     *Work          // nil for a plain lease
	Exempt   bool           // from a deferral, unless it is a step of a run that is deferred

	renewable   bool // the lease lapses unless it is renewed
	defaultWait bool // its caller did not choose Wait
}

// wireRequest is raw where GAIA tells null from absent, or takes a value of any type.
type wireRequest struct {
	Model     string          `json:"model"`
	Priority  json.RawMessage `json:"priority"`
	Timeout   json.RawMessage `json:"timeout"`
	MaxHold   *float64        `json:"max_hold_s"`
	Stream    json.RawMessage `json:"stream"`
	Renewable json.RawMessage `json:"renewable"`
	PID       *int            `json:"pid"`
	Name      string          `json:"name"`
	Share     bool            `json:"share"`
	Tokens    int             `json:"context_tokens"`
}

// ParseRequest reads the body of an acquire, and says whether the caller wants queue updates.
func ParseRequest(holder string, body []byte) (request Request, stream bool, err error) {
	var wire wireRequest
	if jsonbody.IsObject(body) {
		wire, err = jsonbody.Parse[wireRequest](body)
		if err != nil {
			return request, false, err
		}
	}
	stream = string(wire.Stream) == "true"
	request = Request{Model: wire.Model, Holder: holder, Name: wire.Name, renewable: string(wire.Renewable) == "true"}
	switch {
	case wire.Model == "" || len(wire.Model) > maxModel:
		return request, false, invalid(`"model" must be a model's name, of 1 to %d bytes, in a JSON object`, maxModel)
	case len(wire.Name) > maxName:
		return request, false, invalid(`"name" must be at most %d bytes`, maxName)
	case wire.Tokens < 0:
		return request, false, invalid(`"context_tokens" must be a number from 0`)
	case wire.MaxHold != nil && *wire.MaxHold <= 0:
		return request, false, invalid(`"max_hold_s" must be a number of seconds above 0, or null`)
	case wire.MaxHold != nil && request.renewable:
		request.MaxHold = max(clock.Duration(*wire.MaxHold), time.Millisecond)
	}
	if wire.Share {
		request.Work = &Work{Prompt: min(wire.Tokens, maxTokens), Answer: sharedAnswer}
	}
	request.Priority, err = parsePriority(wire.Priority)
	if err != nil {
		return request, false, err
	}
	request.Wait, err = parseWait(wire.Timeout, stream)
	if err != nil {
		return request, false, err
	}
	request.defaultWait = wire.Timeout == nil
	if wire.PID != nil {
		entry, err := proc.Find(*wire.PID)
		if err != nil {
			return request, false, invalid(`"pid" must be a running process, and %d is not`, *wire.PID)
		}
		request.Process = entry.Process
	}
	return request, stream, nil
}

func parsePriority(raw json.RawMessage) (client.Priority, error) {
	var word client.Priority
	_ = json.Unmarshal(raw, &word) // stays empty for anything but a string
	word = client.Priority(strings.ToLower(strings.TrimSpace(string(word))))
	switch {
	case word == client.Interactive, string(raw) == "1":
		return client.Interactive, nil
	case word == client.Background, string(raw) == "0", raw == nil:
		return client.Background, nil
	}
	return "", invalid(`"priority" must be "interactive" or "background"`)
}

func parseWait(raw json.RawMessage, stream bool) (*time.Duration, error) {
	switch {
	case string(raw) == "null", raw == nil && stream:
		return nil, nil
	case raw == nil:
		return new(defaultWait), nil
	}
	var seconds float64
	if json.Unmarshal(raw, &seconds) != nil || seconds < 0 {
		return nil, invalid(`"timeout" must be a number of seconds from 0, or null for no limit`)
	}
	return new(clock.Duration(seconds)), nil
}

func invalid(format string, args ...any) error {
	return fault.New(http.StatusUnprocessableEntity, format, args...)
}

// who names the caller for a person.
func (r Request) who() string { return cmp.Or(r.Name, r.Holder) }

func (r Request) user() client.SlotUser {
	return client.SlotUser{Model: r.Model, Holder: r.Holder, Name: r.Name, PID: r.Process.PID, Priority: r.Priority}
}
