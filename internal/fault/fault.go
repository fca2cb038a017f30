// Package fault is the error that crosses the API: a status, a cause and the next step.
package fault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// StatusClientGone is nginx's status for a caller that hung up. Nobody receives it.
const StatusClientGone = 499

// Error is a failure whose HTTP status is known. Code branches on Status or Kind, never on wording.
type Error struct {
	Status     int
	Cause      error
	Remedy     string        // what the user should do next
	Kind       string        // the X-GAIA-Error-Kind header
	RetryAfter time.Duration // tells clients that the failure will pass
}

// New formats the cause as fmt.Errorf does.
func New(status int, format string, args ...any) *Error {
	return &Error{Status: status, Cause: fmt.Errorf(format, args...)}
}

// Fix adds the next step, formatted as fmt.Sprintf does.
func (e *Error) Fix(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

// OfKind adds a machine-readable kind.
func (e *Error) OfKind(kind string) *Error {
	e.Kind = kind
	return e
}

// Retry marks the failure as one that will pass.
func (e *Error) Retry(after time.Duration) *Error {
	e.RetryAfter = after
	return e
}

func (e *Error) Error() string {
	if e.Remedy == "" {
		return e.Cause.Error()
	}
	return e.Cause.Error() + "; " + e.Remedy
}

func (e *Error) Unwrap() error { return e.Cause }

// Stopping is the answer to work that a stop or a restart refuses or cuts short.
func Stopping() *Error {
	return New(http.StatusServiceUnavailable, "gaiad is stopping or restarting").
		Fix("try again in a moment, or run `gaiad start`").Retry(time.Second)
}

// Status is the HTTP status for err: 500 unless err says otherwise.
func Status(err error) int {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	if errors.Is(err, context.Canceled) {
		return StatusClientGone
	}
	return http.StatusInternalServerError
}

// Write answers with the {"detail": ...} envelope that GAIA's clients print.
func Write(w http.ResponseWriter, err error) {
	WriteHeader(w, err)
	_ = json.NewEncoder(w).Encode(struct {
		Detail string `json:"detail"`
	}{err.Error()})
}

// WriteHeader sends the status and headers for err, ahead of a JSON body.
func WriteHeader(w http.ResponseWriter, err error) {
	header, status := w.Header(), Status(err)
	header.Set("Content-Type", "application/json")
	if status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	if known, ok := errors.AsType[*Error](err); ok {
		if known.Kind != "" {
			header.Set("X-GAIA-Error-Kind", known.Kind)
		}
		if known.RetryAfter > 0 {
			header.Set("Retry-After", strconv.Itoa(max(1, int(known.RetryAfter.Seconds()))))
		}
	}
	w.WriteHeader(status)
}
