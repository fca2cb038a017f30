package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
)

// refusal is a fault with the fields that OpenAI's errors add.
type refusal struct {
	cause       error
	code, param string
}

func (r *refusal) Error() string { return r.cause.Error() }

func (r *refusal) Unwrap() error { return r.cause }

func coded(code string, cause error) error { return &refusal{cause: cause, code: code} }

// The codes of the failures after which a request is sent once more.
const (
	codeGone       = "model_server_unreachable"
	codeKeyRefused = "model_server_refused_key"
	codeSwappedOut = modelserver.SwappedOut
)

func codeOf(err error) string {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known.code
	}
	return ""
}

// envelope is an error as OpenAI writes it, in a body or in an event.
type envelope struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    *string `json:"code"`
	} `json:"error"`
}

func envelopeOf(err error) (e envelope) {
	details, _ := errors.AsType[*refusal](err)
	fields := *cmp.Or(details, &refusal{})
	switch status := fault.Status(err); {
	case status >= http.StatusInternalServerError:
		e.Error.Type = "server_error"
	case status == http.StatusTooManyRequests:
		e.Error.Type, fields.code = "rate_limit_error", cmp.Or(fields.code, "rate_limit_exceeded")
	default:
		e.Error.Type = "invalid_request_error"
	}
	if e.Error.Message = err.Error(); fields.code != "" {
		e.Error.Code = &fields.code
	}
	if fields.param != "" {
		e.Error.Param = &fields.param
	}
	return e
}

func writeError(w http.ResponseWriter, err error) {
	fault.WriteHeader(w, err)
	_ = json.NewEncoder(w).Encode(envelopeOf(err))
}

// gone is the failure of a server that gave no answer, or only part of one.
func (s *server) gone(what string, cause error) error {
	failure := fault.New(http.StatusBadGateway, "the model server at %s %s: %w", s.BaseURL, what, cause)
	if s.External {
		return coded(codeGone, failure.Fix("check that it is running, as gaiad starts only GAIA's own"))
	}
	return coded(codeGone, failure.Fix("see `gaiad lemonade status`"))
}

// errorInReply translates a reply that is no success.
func (s *server) errorInReply(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	said := cmp.Or(s.ErrorIn(body), &modelserver.Error{Message: "the model server answered " + response.Status})
	said.Status = response.StatusCode
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return translate(said, body, time.Duration(seconds)*time.Second)
}

// errorInEvent translates a piece of a stream that is one error event. For any other it returns nil.
func (s *server) errorInEvent(piece []byte) error {
	if !bytes.HasPrefix(piece, []byte(`data: {"error"`)) {
		return nil
	}
	data := piece[len("data: "):]
	if said := s.ErrorIn(data); said != nil {
		return translate(said, data, 0)
	}
	return nil
}

// translate gives one of the server's many forms of error the status and code that OpenAI's clients know.
func translate(said *modelserver.Error, body []byte, retryAfter time.Duration) error {
	var text, number = envelope{}, struct{ Error struct{ Code int } }{}
	_, _ = json.Unmarshal(body, &text), json.Unmarshal(body, &number) // a code is one or the other, or absent
	failure := fault.New(cmp.Or(said.Status, number.Error.Code), "%s", said.Message).Retry(retryAfter)
	translated := &refusal{cause: failure, code: *cmp.Or(text.Error.Code, new("")), param: *cmp.Or(text.Error.Param, new(""))}
	switch {
	case said.Type == codeSwappedOut: // by a program that goes to the server directly
		failure.Status, failure.RetryAfter, translated.code = http.StatusServiceUnavailable, time.Second, codeSwappedOut
	case said.Type == "exceed_context_size_error":
		failure.Status, translated.code = http.StatusBadRequest, "context_length_exceeded"
	case failure.Status == http.StatusUnauthorized: // a 401 would blame the caller's key
		return coded(codeKeyRefused, fault.New(http.StatusBadGateway, "the model server refused the key that it was given: %s", said.Message).
			Fix("check LEMONADE_API_KEY or the stored key, or a cloud model's provider key"))
	case failure.Status == http.StatusNotImplemented: // the model is not one for this route
		failure.Status = http.StatusBadRequest
	case failure.Status < http.StatusBadRequest || failure.Status > 599:
		failure.Status = http.StatusBadGateway
	}
	return translated
}
