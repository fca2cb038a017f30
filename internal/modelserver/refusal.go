package modelserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

// Error is the server's own refusal, as a status or inside a 200 stream.
type Error struct {
	Status  int    // 0 for an error in a stream that named none
	Type    string // as in model_not_loaded
	Code    string // as in context_length_exceeded
	Message string
}

func (e *Error) Error() string { return e.Message }

// ErrorIn returns the error that a reply or an event declares, or nil.
func (e Endpoint) ErrorIn(body []byte) *Error {
	var envelope struct {
		Error  json.RawMessage `json:"error"`
		Object string          `json:"object"`
		Type   string          `json:"type"`
	}
	_ = json.Unmarshal(body, &envelope) // what is not JSON declares no error
	switch {
	case isSet(envelope.Error) && string(envelope.Error) != "true":
		return e.describe(envelope.Error)
	case isSet(envelope.Error), envelope.Object == "error", envelope.Type == "error":
		return e.describe(body)
	}
	return nil
}

func isSet(field json.RawMessage) bool {
	return !slices.Contains([]string{"", "null", "false"}, string(field))
}

// RefusalIn reads a body that is known to be a failure, whatever its shape.
func (e Endpoint) RefusalIn(body []byte, ifSilent string) *Error {
	refusal := e.ErrorIn(body)
	if refusal == nil {
		refusal = e.describe(body)
	}
	refusal.Message = cmp.Or(refusal.Message, ifSilent)
	return refusal
}

func (e Endpoint) describe(raw []byte) *Error {
	var found struct {
		Message string          `json:"message"`
		Detail  string          `json:"detail"`
		Type    string          `json:"type"`
		Code    json.RawMessage `json:"code"` // a name or a status
		Status  int             `json:"status_code"`
	}
	if json.Unmarshal(raw, &found.Message) != nil {
		_ = json.Unmarshal(raw, &found) // keep whichever fields fit
	}
	words := secret.Hide(strings.TrimSpace(cmp.Or(found.Message, found.Detail, string(raw))), e.Key)
	return &Error{Status: found.Status, Type: found.Type, Code: strings.Trim(string(found.Code), `"`), Message: plain.Cut(words, 2000)}
}

// RefusalOf returns the server's own refusal, or nil for any other outcome.
func RefusalOf(err error) *Error {
	refusal, _ := errors.AsType[*Error](err)
	return refusal
}

// RefusalStatus is the status with which a server refused, or 0 for any other outcome.
func RefusalStatus(err error) int { return cmp.Or(RefusalOf(err), &Error{}).Status }

// IsOverflow reports whether a server refused a prompt as longer than the model's context.
func IsOverflow(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.Type == "exceed_context_size_error" || refusal.Code == "context_length_exceeded" || SaysOverflow(refusal.Message))
}

// SaysOverflow is IsOverflow for a refusal that has only words, as from vLLM, LM Studio or an agent that relays one.
func SaysOverflow(words string) bool {
	return slices.ContainsFunc([]string{"context length", "context_length", "available context size", "context window"},
		func(phrase string) bool { return strings.Contains(strings.ToLower(words), phrase) })
}

// RefusesKey reports whether a server wants a key, or another one.
func RefusesKey(err error) bool {
	return RefusalStatus(err) == http.StatusUnauthorized || RefusalStatus(err) == http.StatusForbidden
}

// IsCrowded reports llama-server's failure when the requests that share a context have filled it. Only its words tell it from any other.
func IsCrowded(err error) bool {
	refusal := RefusalOf(err)
	return refusal != nil && strings.Contains(refusal.Message, "Context size has been exceeded")
}
