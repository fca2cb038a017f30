// Package fault is the error that crosses the API: a status, a cause and the next step.
package fault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// StatusClientGone is nginx's status for a caller that hung up. Nobody receives it.
const StatusClientGone = 499

// Error is a failure with what its caller needs to act on it. Code branches on Status or Kind, never on wording.
type Error struct {
	Status     int // 0 leaves it to the cause
	Cause      error
	Remedy     string        // what the user should do next
	Kind       string        // the X-GAIA-Error-Kind header
	RetryAfter time.Duration // tells clients that the failure will pass
	LogPath    string        // of the child that failed
	LogTail    string        // the end of that log, which can hold a prompt and so stays out of the journal
}

// New formats the cause as fmt.Errorf does.
func New(status int, format string, args ...any) *Error {
	return &Error{Status: status, Cause: fmt.Errorf(format, args...)}
}

// Errorf is New for a failure of gaiad's own, or one that never crosses the API. It keeps the status of an error that it wraps.
func Errorf(format string, args ...any) *Error { return New(0, format, args...) }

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
	return e.Cause.Error() + e.remedyText() + e.logText()
}

func (e *Error) remedyText() string {
	if e.Remedy == "" {
		return ""
	}
	return "; " + e.Remedy
}

func (e *Error) logText() string {
	switch {
	case e.LogPath == "":
		return ""
	case e.LogTail == "":
		return ", and logged nothing in " + e.LogPath
	}
	return "; the end of " + e.LogPath + ":\n" + e.LogTail
}

// WithLog adds the end of a child's log.
func (e *Error) WithLog(path, tail string) *Error {
	e.LogPath, e.LogTail = path, tail
	return e
}

// Parts are an error's text, as fields.
type Parts struct {
	Kind    string `json:"kind,omitempty"`
	Cause   string `json:"cause,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
	LogPath string `json:"log_path,omitempty"`
	LogTail string `json:"log_tail,omitempty"`
}

// Explain gathers the outermost kind, remedy and log of those that err wraps. Cause is the rest of its text.
func Explain(err error) Parts {
	parts := Parts{Cause: err.Error()}
	for known, ok := errors.AsType[*Error](err); ok; known, ok = errors.AsType[*Error](known.Cause) {
		parts.Kind = cmp.Or(parts.Kind, known.Kind)
		if parts.LogPath == "" && known.LogPath != "" {
			parts.LogPath, parts.LogTail = known.LogPath, known.LogTail
			parts.Cause = strings.Replace(parts.Cause, known.logText(), "", 1)
		}
		if parts.Remedy == "" && known.Remedy != "" {
			parts.Remedy = known.Remedy
			parts.Cause = strings.Replace(parts.Cause, known.remedyText(), "", 1)
		}
	}
	return parts
}

// WithoutLogTail is err's text, with the path of a log in place of what the child wrote there.
func WithoutLogTail(err error) string {
	parts := Explain(err)
	if parts.LogTail == "" {
		return err.Error()
	}
	return strings.Replace(err.Error(), (&Error{LogPath: parts.LogPath, LogTail: parts.LogTail}).logText(), "; see "+parts.LogPath, 1)
}

// Envelope is an error on the wire. GAIA's clients print Detail, which has all the parts in one text.
type Envelope struct {
	Detail string `json:"detail"`
	Parts
}

func (e *Error) Unwrap() error { return e.Cause }

// Stopping is the answer to work that a stop or a restart refuses or cuts short.
func Stopping() *Error {
	return New(http.StatusServiceUnavailable, "gaiad is stopping or restarting").
		Fix("try again in a moment, or run `gaiad start`").Retry(time.Second)
}

// Status is the HTTP status for err: 500 unless err says otherwise.
func Status(err error) int {
	if errors.Is(err, context.Canceled) {
		return StatusOr(err, StatusClientGone)
	}
	return StatusOr(err, http.StatusInternalServerError)
}

// StatusOr is the outermost status that err has been given, or otherwise.
func StatusOr(err error, otherwise int) int {
	for known, ok := errors.AsType[*Error](err); ok; known, ok = errors.AsType[*Error](known.Cause) {
		if known.Status != 0 {
			return known.Status
		}
	}
	return otherwise
}

// Write answers with an Envelope. An error that is only a cause has only "detail".
func Write(w http.ResponseWriter, err error) {
	WriteHeader(w, err)
	envelope := Envelope{err.Error(), Explain(err)}
	if envelope.Parts == (Parts{Cause: envelope.Detail}) {
		envelope.Cause = ""
	}
	_ = json.NewEncoder(w).Encode(envelope)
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
