package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

// refusal is a fault with the fields that OpenAI's errors add.
type refusal struct {
	cause       error
	code, param string
	from        error     // the server's own failure, if it was one
	original    *original // nil unless the server put that into words
}

// original is a refusal as the server sent it. In a stream, its status is 200.
type original struct {
	status int
	body   []byte
}

func (r *refusal) Error() string { return r.cause.Error() }

func (r *refusal) Unwrap() []error { return []error{r.cause, r.from} }

func coded(code string, cause error) error { return &refusal{cause: cause, code: code} }

// The codes of the failures after which a request is sent once more.
const (
	codeGone       = "model_server_unreachable"
	codeKeyRefused = "model_server_refused_key"
	codeSwappedOut = modelserver.SwappedOut
)

const codeOverflow = "context_length_exceeded"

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
		Status  int     `json:"status_code,omitempty"` // only for the built-in agent, whose stream has begun by then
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
	e.Error.Message = err.Error()
	e.Error.Code, e.Error.Param = plain.OrNull(fields.code), plain.OrNull(fields.param)
	return e
}

// gone is the failure of a server that gave no answer, or only part of one.
func gone(server *models.Server, what string, cause error) error {
	failure := fault.New(http.StatusBadGateway, "the model server at %s %s: %w", server.BaseURL, what, cause)
	return &refusal{code: codeGone, cause: failure.Fix("%s", server.RemedyForSilence()), from: modelserver.ErrUnreachable}
}

// errorInReply translates a reply that is no success. Whatever its shape, the caller gets its words.
func errorInReply(s *models.Server, request *http.Request, response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	said := s.RefusalIn(body, "the model server answered "+response.Status)
	if response.StatusCode == http.StatusNotFound && !strings.Contains(strings.ToLower(string(body)), "model") {
		lack := fault.New(http.StatusNotFound, "the model server at %s has no route %s: %s", s.BaseURL, request.URL.Path, said.Message)
		return coded("route_not_supported", lack.Fix("use another route, or a server that has this one"))
	}
	said.Status = response.StatusCode
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return translate(said, body, response.StatusCode, time.Duration(seconds)*time.Second)
}

// errorInEvent translates an event's data, or returns nil if that is no whole error. The data of an event named error needs no envelope.
func errorInEvent(s *models.Server, data []byte, named bool) error {
	said := s.ErrorIn(data)
	if said == nil && named {
		said = s.RefusalIn(data, "the model server failed, and did not say why")
	}
	if said == nil {
		return nil
	}
	return translate(said, slices.Clone(data), 0, 0)
}

// translate gives one of the server's many forms of error the status and code that OpenAI's clients know.
func translate(said *modelserver.Error, body []byte, status int, retryAfter time.Duration) error {
	var text, number = envelope{}, struct{ Error struct{ Code int } }{}
	_, _ = json.Unmarshal(body, &text), json.Unmarshal(body, &number) // a code is one or the other, or absent
	failure := fault.New(cmp.Or(said.Status, number.Error.Code), "%s", said.Message).Retry(retryAfter)
	translated := &refusal{cause: failure, code: *cmp.Or(text.Error.Code, new("")), param: *cmp.Or(text.Error.Param, new("")), from: said}
	translated.original = &original{cmp.Or(status, http.StatusOK), body}
	switch {
	case said.IsSwappedOut(): // by a program that goes to the server directly
		failure.Status, failure.RetryAfter, translated.code = http.StatusServiceUnavailable, time.Second, codeSwappedOut
	case modelserver.IsOverflow(said):
		failure.Status, translated.code = http.StatusBadRequest, codeOverflow
	case failure.Status == 0 && modelserver.IsCrowded(said):
		failure.Status = http.StatusInternalServerError
	case failure.Status == 0 && said.Type == "invalid_request_error":
		failure.Status = http.StatusBadRequest
	case failure.Status == http.StatusUnauthorized: // a 401 would blame the caller's key
		refused := fault.New(http.StatusBadGateway, "the model server refused the key that it was given: %s", said.Message)
		return &refusal{
			code: codeKeyRefused, from: said,
			cause: refused.Fix("check LEMONADE_API_KEY or the stored key, an added server's key, or a cloud model's provider key"),
		}
	case failure.Status == http.StatusNotImplemented: // the model is not one for this route
		failure.Status = http.StatusBadRequest
	case failure.Status < http.StatusBadRequest || failure.Status > 599:
		failure.Status = http.StatusBadGateway
	}
	return translated
}
